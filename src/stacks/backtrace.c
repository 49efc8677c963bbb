#include "stacks/backtrace.h"

#include "base/os.h"
#include "base/stack.h"
#include "stacks/eh_frame.h"
#include "stacks/table_memory.h"

#include <signal.h>
#include <sys/auxv.h>
#include <ucontext.h>

enum {
    SITE_BITS = 13,
    STRAY_BITS = 11,
    STRAY_RETRY_BITS = 6, /* one visit in 64 */
    MOST_STEPS = 256,
    MOST_FRAMES = 65536,
};

/* A stack pointer further than this from what is known of the thread's stack is on another. */
#define STACK_REACH (8 * MIB)

/* A return address, with the rule that has been worked out for it. */
struct site {
    struct site *next;
    uintptr_t pc, tag;
    struct rule rule;
    const struct module *module;
    uintptr_t function;
};

static struct site *sites[1 << SITE_BITS] BULKY;

enum stray { STRAY_NOT, STRAY_UNREADABLE, STRAY_GENERATED, STRAY_TRAMPOLINE };

/* Pages that lay in no module, each with its kind added. Something else may come to lie there. */
static uintptr_t strays[1 << STRAY_BITS] BULKY;

/* One site stands for every address in such a page, since generated code comes and goes. */
static const struct site *stray_site(enum stray kind)
{
    static const struct site generated = {.tag = MODULE_TAG_NONE};
    static const struct site trampoline = {.tag = MODULE_TAG_NONE,
                                           .rule = {RULE_FROM_SP, 16, OFFSET_UNCHANGED, -8}};
    return kind == STRAY_GENERATED ? &generated : kind == STRAY_TRAMPOLINE ? &trampoline : NULL;
}

struct span {
    uintptr_t low, high;
};

/* The part of the thread's own stack that has been found readable, and stays so. */
static THREAD_LOCAL struct span own_stack;
/* An unreadable page lies here, so a stack below is not the thread's own. */
static THREAD_LOCAL uintptr_t own_stack_floor;

struct registers {
    uintptr_t pc, sp, fp;
    uintptr_t link; /* the return address, where aarch64 has not stored it yet */
};

/* What one walk has made sure of. */
struct checked {
    struct span readable;
    uint16_t tags[4];
    bool has_guessed; /* and so reads the thread's own stack only, which cannot vanish */
};

/* glibc keeps a thread's variables just above its stack, and the kernel puts the random bytes
 * above the main thread's. */
static NOINLINE void extend_own_stack(uintptr_t sp)
{
    if (!own_stack.high) {
        bool is_main = os_syscall(SYS_gettid) == os_syscall(SYS_getpid);
        own_stack.low = is_main ? getauxval(AT_RANDOM) : (uintptr_t)&own_stack;
        __atomic_signal_fence(__ATOMIC_RELEASE); /* a handler's walk tests high first */
        own_stack.high = own_stack.low & -sizeof(uintptr_t);
    }
    if (sp < own_stack_floor || own_stack.low - sp > STACK_REACH)
        return;
    uintptr_t low = sp & -(uintptr_t)PROBE_PAGE;
    for (uintptr_t page = low; page < own_stack.low; page += PROBE_PAGE)
        if (!probe_is_readable(page)) {
            own_stack_floor = page;
            return;
        }
    own_stack.low = low;
}

ALWAYS_INLINE struct registers begin(struct checked *checked)
{
    struct registers now = {0};
#ifdef __x86_64__
    __asm__ volatile("mov %%rbp, %2; mov %%rsp, %1; lea 0(%%rip), %0"
                     : "=r"(now.pc), "=r"(now.sp), "=r"(now.fp)::"memory");
#else
    __asm__ volatile("mov %2, x29; mov %1, sp; adr %0, . + 4"
                     : "=r"(now.pc), "=r"(now.sp), "=r"(now.fp)::"memory", "x30");
#endif
    if (UNLIKELY(!own_stack.high || now.sp < own_stack.low))
        extend_own_stack(now.sp);
    *checked = (struct checked){.readable = own_stack};
    return now;
}

static NOINLINE bool check_page(struct checked *checked, uintptr_t address)
{
    if (checked->has_guessed || address % sizeof(uintptr_t) || !probe_is_readable(address))
        return false;
    checked->readable.low = address & -(uintptr_t)PROBE_PAGE;
    checked->readable.high = checked->readable.low + PROBE_PAGE;
    return true;
}

/* 0 if it cannot be read. */
ALWAYS_INLINE uintptr_t read_stack(struct checked *checked, uintptr_t address)
{
    bool is_known = address >= checked->readable.low && address < checked->readable.high &&
                    address % sizeof(uintptr_t) == 0;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): page 0 fails both checks
    return LIKELY(is_known) || check_page(checked, address) ? *(const uintptr_t *)address : 0;
}

static NOINLINE bool check_module(struct checked *checked, const struct module *module)
{
    uint16_t number = module->tag >> MODULE_TAG_SHIFT;
    uint16_t *last = &checked->tags[number % COUNT_OF(checked->tags)];
    if (*last != number && !module_is_loaded(module))
        return false;
    *last = number;
    return true;
}

ALWAYS_INLINE struct site **sites_of(uintptr_t pc)
{
    return &sites[(pc ^ pc >> SITE_BITS) % COUNT_OF(sites)];
}

struct lesson {
    uintptr_t pc;
    enum stray stray;
    struct site *site;
};

/* On aarch64 a handler returns to two instructions that need have no table, nor a module. */
static bool is_signal_return(uintptr_t pc)
{
#ifdef __aarch64__
    const uint64_t mov_x8_sigreturn_and_svc = 0xd4000001d2801168;
    return probe_matches(pc, &mov_x8_sigreturn_and_svc, sizeof mov_x8_sigreturn_and_svc);
#else
    (void)pc;
    return false;
#endif
}

/* Python calls each function through a copy of this code. Its other forms keep a frame pointer. */
static bool is_in_bare_trampoline(uintptr_t pc)
{
#ifdef __x86_64__
    /* sub $8, %rsp; call *%rcx; add $8, %rsp; ret */
    static const uint8_t code[] = {0x48, 0x83, 0xec, 8, 0xff, 0xd1, 0x48, 0x83, 0xc4, 8, 0xc3};
    const size_t up_to_return = 6;
    return probe_matches(pc - up_to_return, code, sizeof code);
#else
    (void)pc;
    return false;
#endif
}

/* The call lies before its return address, which may be past the end of the function. */
static void add_site(void *data)
{
    struct lesson *lesson = data;
    struct site site = {.pc = lesson->pc, .module = module_at(lesson->pc - 1)};
    site.tag = site.module ? site.module->tag : 0;
    if (site.module && (!eh_frame_find(site.module, site.pc - 1, &site.rule, &site.function) ||
                        !module_is_loaded(site.module)))
        return;
    if (site.rule.kind == RULE_NONE && is_signal_return(site.pc))
        site.rule.kind = RULE_SIGNAL;
    if (!site.module && site.rule.kind == RULE_NONE)
        lesson->stray = !probe_is_readable(site.pc)      ? STRAY_UNREADABLE
                        : is_in_bare_trampoline(site.pc) ? STRAY_TRAMPOLINE
                                                         : STRAY_GENERATED;
    if (lesson->stray || !(lesson->site = table_memory_alloc(sizeof site)))
        return;
    *lesson->site = site;
    PREPEND(*sites_of(site.pc), lesson->site) {}
}

/* Reading tables takes most of a KiB, which a coroutine may not have. Nobody waits for a spare
 * stack, since its user may have been left behind by a fork. The acquire pairs with the release. */
static void run_on_spare_stack(void (*job)(void *data), void *data)
{
    static struct spare {
        char memory[12 * KIB - 1];
        bool taken;
    } spares[8] BULKY;
    for (struct spare *spare = spares; spare < spares + COUNT_OF(spares); spare++) {
        if (__atomic_exchange_n(&spare->taken, true, __ATOMIC_ACQUIRE))
            continue;
        /* A sandbox may answer our calls by SIGSYS, and the kernel kills if that is blocked. */
        uint64_t held = ~((uint64_t)1 << (SIGSYS - 1)), mask;
        bool blocked = os_syscall(SYS_rt_sigprocmask, SIG_BLOCK, &held, &mask, sizeof mask) == 0;
        stack_run(spare->memory + sizeof spare->memory, job, data);
        __atomic_store_n(&spare->taken, false, __ATOMIC_RELEASE);
        if (blocked)
            os_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
        return;
    }
    job(data);
}

static NOINLINE const struct site *learn_site(uintptr_t pc)
{
    uintptr_t page = pc - pc % PROBE_PAGE, *entry = &strays[scramble(page) >> (64 - STRAY_BITS)];
    uintptr_t known = PEEK(*entry) ^ page;
    if (!page)
        return NULL;
    if (known < PROBE_PAGE && os_draw() >> (64 - STRAY_RETRY_BITS))
        return stray_site(known);
    struct lesson lesson = {.pc = pc};
    run_on_spare_stack(add_site, &lesson);
    if (lesson.stray || known < PROBE_PAGE)
        POKE(*entry, lesson.stray ? page + lesson.stray : 0);
    return lesson.stray ? stray_site(lesson.stray) : lesson.site;
}

ALWAYS_INLINE const struct site *find_site(struct checked *checked, uintptr_t pc)
{
    for (const struct site *site = FIRST(*sites_of(pc)); site; site = site->next)
        if (LIKELY(site->pc == pc) && (LIKELY(!site->tag) || check_module(checked, site->module)))
            return site;
    return learn_site(pc);
}

ALWAYS_INLINE uintptr_t strip_signature(uintptr_t pc)
{
#ifdef __aarch64__
    register uintptr_t link __asm__("x30") = pc;
    __asm__("hint 7" : "+r"(link)); /* xpaclri */
    return link;
#else
    return pc;
#endif
}

/* The interrupted instruction has not run, so one is added to make it read as a return address. */
ALWAYS_INLINE void leave_signal(struct checked *checked, struct registers *now)
{
#define SAVED(name) read_stack(checked, context + offsetof(ucontext_t, uc_mcontext.name))
#ifdef __x86_64__
    uintptr_t context = now->sp;
    *now = (struct registers){SAVED(gregs[REG_RIP]) + 1, SAVED(gregs[REG_RSP]),
                              SAVED(gregs[REG_RBP]), 0};
#else
    uintptr_t context = now->sp + sizeof(siginfo_t);
    *now = (struct registers){SAVED(pc) + 1, SAVED(sp), SAVED(regs[29]), SAVED(regs[30])};
#endif
}

/* Moves to the caller's frame. Only a signal or stack_run can have led to a lower stack. */
ALWAYS_INLINE bool step(struct checked *checked, const struct site *site, struct registers *now)
{
    struct rule rule = site->rule;
    uintptr_t cfa = (rule.kind == RULE_FROM_SP ? now->sp : now->fp) + rule.cfa_offset;
    if (LIKELY(rule.kind == RULE_FROM_SP || rule.kind == RULE_FROM_FP)) {
        if (rule.fp_offset != OFFSET_UNCHANGED)
            now->fp = rule.fp_offset == OFFSET_LOST ? 0 : read_stack(checked, cfa + rule.fp_offset);
    } else if (rule.kind == RULE_REALIGNED) {
        cfa = read_stack(checked, cfa);
        now->fp = read_stack(checked, now->fp);
    } else if (rule.kind == RULE_SIGNAL) {
        leave_signal(checked, now);
        return now->sp;
    } else {
        return false;
    }
    if (UNLIKELY(cfa < now->sp) && site->function != (uintptr_t)stack_run)
        return false;
    now->pc = strip_signature(rule.return_offset == OFFSET_UNCHANGED
                                  ? now->link
                                  : read_stack(checked, cfa + rule.return_offset));
    now->sp = cfa;
    now->link = 0;
    return now->pc;
}

/* The step for code without a table. The frame pointer leads to the caller's, with the return
 * address above it. Code that keeps none may have anything in that register. */
ALWAYS_INLINE bool guess_step(struct checked *checked, struct registers *now)
{
    uintptr_t frame = now->fp;
    if (now->sp < own_stack.low || frame < now->sp)
        return false;
    checked->readable = own_stack;
    checked->has_guessed = true;
    *now = (struct registers){strip_signature(read_stack(checked, frame + sizeof frame)),
                              frame + 2 * sizeof frame, read_stack(checked, frame), 0};
    return now->pc;
}

/* A made-up address in the bits of a tag would be taken for a module's. */
size_t backtrace_from(const void *caller, uintptr_t addresses[BACKTRACE_DEPTH])
{
    struct checked checked;
    struct registers now = begin(&checked);
    size_t depth = 0, after_generated = 0;
    probe_mute_valgrind(1);
    for (size_t steps = 0; steps < MOST_STEPS && !(now.pc & MODULE_TAG_MASK); steps++) {
        const struct site *site = find_site(&checked, now.pc);
        if (UNLIKELY(!site) && checked.has_guessed)
            break;
        if (depth || !caller || now.pc == (uintptr_t)caller) {
            if (UNLIKELY(site && site->tag == MODULE_TAG_NONE)) {
                depth = after_generated ?: depth;
                after_generated = depth + 1;
            }
            addresses[depth++] = now.pc | (site ? site->tag : 0);
        }
        if (!site || depth == BACKTRACE_DEPTH)
            break;
        if (UNLIKELY(!step(&checked, site, &now)) &&
            (site->function || site->rule.kind != RULE_NONE || !guess_step(&checked, &now)))
            break;
    }
    probe_mute_valgrind(-1);
    if (!depth && caller)
        addresses[depth++] = (uintptr_t)caller & ~MODULE_TAG_MASK;
    return depth;
}

size_t backtrace_first_generated(const uintptr_t *addresses, size_t depth)
{
    size_t level = 0;
    while (level < depth && !module_is_generated(addresses[level]))
        level++;
    return level;
}

enum presence backtrace_find_frame(const void *function, uintptr_t local)
{
    struct checked checked;
    struct registers now = begin(&checked);
    enum presence presence = FRAME_UNKNOWN;
    for (size_t count = 0; count < MOST_FRAMES; count++) {
        if (now.sp > local)
            presence = FRAME_GONE;
        const struct site *site = find_site(&checked, now.pc);
        if (site && site->function == (uintptr_t)function)
            return FRAME_PRESENT;
        if (!site || !step(&checked, site, &now))
            break;
    }
    return presence;
}
