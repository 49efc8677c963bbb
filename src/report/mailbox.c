#include "report/mailbox.h"

#include "base/file.h"
#include "base/os.h"
#include "base/output.h"
#include "base/output_turn.h"
#include "base/private_fds.h"
#include "decay/decay.h"
#include "report/pprof.h"
#include "report/rss_parts.h"
#include "report/stats.h"
#include "report/watch.h"
#include "stacks/mappings.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define TEXT_SIZE (64 * KIB)
#define QUOTE(word) #word
#define QUOTE_VALUE(macro) QUOTE(macro)

struct mailbox mailbox CACHE_ALIGNED;

/* A note survives strip and static linking, and lies in the file's first page. */
// clang-format off
__asm__(".pushsection .note.sgipool, \"a\", %note\n"
        ".balign 4\n"
        ".long 2f - 1f, 3f - 2f, " QUOTE_VALUE(MAILBOX_NOTE_TYPE) "\n"
        "1: .asciz \"" MAILBOX_OWNER "\"\n"
        "2: .long mailbox - .\n"
        ".asciz \"" SGIPOOL_VERSION "\"\n"
        "3: .balign 4\n"
        ".popsection");
// clang-format on

static uint32_t last_pulse;
static uint64_t heard_at;

static void write_trim(struct text *text)
{
    struct rss_parts before, after;
    rss_parts_read(&before);
    decay_trim(0);
    rss_parts_read(&after);
    text_line(text, "sgipool: trimmed %s (pid %d): " MIB_FORMAT " MiB went back", output_program(),
              getpid(),
              AS_MIB(excess(before.resident - before.files, after.resident - after.files)));
    text_add(text, "  before  ");
    rss_parts_write(&before, text);
    text_add(text, "  after   ");
    rss_parts_write(&after, text);
}

/* The file is in memory, since the process may have no folder that it can write to. */
static int write_profile(void *nothing)
{
    (void)nothing;
    char buffer[16 * KIB];
    int fd = (int)os_syscall(SYS_memfd_create, "sgipool", MFD_CLOEXEC);
    if (fd < 0)
        return -fd;
    pprof_prepare();
    mappings_survey();
    long size = pprof_write(fd, buffer, sizeof buffer) ? os_syscall(SYS_lseek, fd, 0, SEEK_CUR)
                                                       : -(errno ?: EIO);
    long start = size < 0 ? size : os_syscall(SYS_mmap, NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    file_close(fd);
    if (start < 0)
        return (int)-start;
    POKE(mailbox.profile.size, (size_t)size);
    __atomic_store_n(&mailbox.profile.start, (void *)start, __ATOMIC_RELEASE); /* for a fork */
    return 0;
}

/* Returns an errno, or 0. */
static int obey(enum mailbox_verb verb, struct text *text)
{
    switch (verb) {
    case MAILBOX_TEXT:
    case MAILBOX_JSON:
        stats_write_as(verb == MAILBOX_JSON ? STATS_JSON : STATS_TEXT, text, "inspection");
        return 0;
    case MAILBOX_TRIM:
        write_trim(text);
        return 0;
    case MAILBOX_WATCH:
        return watch_begin(PEEK(mailbox.sample)) ? 0 : ENOMEM;
    case MAILBOX_GROWTH:
    case MAILBOX_GROWTH_AND_PROFILE:
        if (!watch_write(text))
            return ETIMEDOUT;
        return verb == MAILBOX_GROWTH ? 0 : private_fds_run(write_profile, NULL);
    default:
        return EINVAL;
    }
}

/* Forgotten first, or the child of a fork might unmap what has since become the program's. */
static void discard(void **start, size_t size)
{
    void *mapping = __atomic_exchange_n(start, NULL, __ATOMIC_SEQ_CST);
    if (mapping)
        os_unmap(mapping, size);
}

static void discard_answer(void)
{
    discard(&mailbox.text.start, TEXT_SIZE);
    discard(&mailbox.profile.start, mailbox.profile.size);
    mailbox.text.size = mailbox.profile.size = 0;
}

static void close_at(uint32_t request)
{
    POKE(mailbox.taken, request);
    POKE(mailbox.closed, request);
    discard_answer();
    watch_end();
}

/* The tool reads the answer once it has seen the release. */
static void answer(uint32_t request)
{
    enum mailbox_verb verb = request % MAILBOX_VERBS;
    POKE(mailbox.taken, request);
    discard_answer();
    /* Without that stack, the report would run on the program's, which may be tiny. */
    mailbox.text.start = output_turn_has_large_stack() ? os_map(TEXT_SIZE) : NULL;
    struct text text = {.fd = -1, .buffer = mailbox.text.start, .size = TEXT_SIZE};
    mailbox.error = text.buffer ? obey(verb, &text) : ENOMEM;
    mailbox.text.size = text.used;
    if (verb != MAILBOX_WATCH)
        watch_end();
    __atomic_store_n(&mailbox.answered, request, __ATOMIC_RELEASE);
}

/* Whoever sees the new pulse, by this acquire, also sees when it was heard. */
static bool tool_is_gone(uint64_t now_ms)
{
    uint32_t pulse = PEEK(mailbox.pulse);
    if (pulse == __atomic_load_n(&last_pulse, __ATOMIC_ACQUIRE))
        return now_ms > PEEK(heard_at) + MAILBOX_LEASE_MS;
    POKE(heard_at, os_now_ms()); /* the thread may have been stopped since it read the clock */
    __atomic_store_n(&last_pulse, pulse, __ATOMIC_RELEASE);
    return false;
}

/* The acquire keeps the pulse and the rate, which the tool writes first, from being older. */
static void serve(void *now_ms)
{
    uint32_t request = __atomic_load_n(&mailbox.asked, __ATOMIC_ACQUIRE);
    if (request % MAILBOX_VERBS == MAILBOX_CLOSE || tool_is_gone(*(uint64_t *)now_ms))
        close_at(request);
    else if (request != mailbox.taken)
        answer(request);
}

void mailbox_answer(uint64_t now_ms)
{
    if (tool_is_gone(now_ms) || mailbox_has_news())
        output_turn_try(serve, &now_ms);
}

void mailbox_after_fork_in_child(void)
{
    if (mailbox.asked)
        close_at(mailbox.asked);
}
