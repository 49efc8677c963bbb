#include "base/object.h"

#include "base/syscall.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

static const Elf64_Phdr *segment_at(const struct object *object, const void *address)
{
    for (size_t i = 0; i < object->segment_count; i++) {
        const Elf64_Phdr *segment = &object->segments[i];
        if (segment->p_type == PT_LOAD &&
            (uintptr_t)address - object->bias - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

bool object_holds(const struct object *object, const void *address)
{
    return segment_at(object, address);
}

static const Elf64_Phdr *segment_of_type(const struct object *object, Elf64_Word type)
{
    for (size_t i = 0; i < object->segment_count; i++)
        if (object->segments[i].p_type == type)
            return &object->segments[i];
    return NULL;
}

static const Elf64_Dyn *dynamic_section(const struct object *object)
{
    static const Elf64_Dyn none = {DT_NULL, {0}};
    const Elf64_Phdr *segment = segment_of_type(object, PT_DYNAMIC);
    return segment ? (const Elf64_Dyn *)(object->bias + segment->p_vaddr) : &none;
}

/* The loader has added the bias to these addresses, unless the section is read-only. */
static void *table_of(const struct object *object, const Elf64_Dyn *entry)
{
    char *address = (char *)entry->d_un.d_ptr;
    return object_holds(object, address) ? address : address + object->bias;
}

static struct object describe(const struct dl_phdr_info *info)
{
    const char *path = info->dlpi_name ?: "", *slash = strrchr(path, '/');
    struct object object = {.name = slash ? slash + 1 : path,
                            .bias = info->dlpi_addr,
                            .segments = info->dlpi_phdr,
                            .segment_count = info->dlpi_phnum};
    for (const Elf64_Dyn *entry = dynamic_section(&object); entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_GNU_HASH)
            object.hash = table_of(&object, entry);
        else if (entry->d_tag == DT_SYMTAB)
            object.symbols = table_of(&object, entry);
        else if (entry->d_tag == DT_STRTAB)
            object.strings = table_of(&object, entry);
        else if (entry->d_tag == DT_STRSZ)
            object.strings_size = entry->d_un.d_val;
    return object;
}

typedef bool object_test(const struct object *object, const void *argument);

struct search {
    object_test *test;
    const void *argument;
    struct object found;
};

static int visit(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct search *search = context;
    search->found = describe(info);
    return search->test(&search->found, search->argument);
}

static struct object first_object(object_test *test, const void *argument)
{
    struct search search = {.test = test, .argument = argument};
    return dl_iterate_phdr(visit, &search) ? search.found : (struct object){.name = ""};
}

struct object object_at(const void *address)
{
    return first_object(object_holds, address);
}

static bool needs(const struct object *object, const void *prefix)
{
    for (const Elf64_Dyn *entry = dynamic_section(object); entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED &&
            strncmp(object->strings + entry->d_un.d_val, prefix, strlen(prefix)) == 0)
            return true;
    return false;
}

bool object_is_needed(const char *prefix)
{
    return first_object(needs, prefix).segments;
}

/* The start of a DT_GNU_HASH table. The filter is followed by the buckets, then by the chains. */
struct gnu_hash {
    uint32_t bucket_count, first_symbol, filter_words, filter_shift;
    uint64_t filter[];
};

/* The object's next entry for a name, after previous (NULL: the first). A name has one for each of
 * its versions. */
static Elf64_Sym *find_symbol(const struct object *object, const char *name, Elf64_Sym *previous)
{
    const struct gnu_hash *table = object->hash;
    Elf64_Sym *symbols = object->symbols;
    const uint32_t *buckets = (const uint32_t *)&table->filter[table->filter_words];
    const uint32_t *chains = buckets + table->bucket_count;
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    for (uint32_t index = buckets[hash % table->bucket_count]; index; index++) {
        uint32_t link = chains[index - table->first_symbol];
        if ((link | 1) == (hash | 1) && (!previous || &symbols[index] > previous) &&
            strcmp(object->strings + symbols[index].st_name, name) == 0)
            return &symbols[index];
        if (link & 1)
            break;
    }
    return NULL;
}

void *object_symbol(const struct object *object, const char *name)
{
    const Elf64_Sym *symbol = object->hash ? find_symbol(object, name, NULL) : NULL;
    return symbol && symbol->st_value ? (void *)(object->bias + symbol->st_value) : NULL;
}

static bool defines(const struct object *object, const void *name)
{
    return object_symbol(object, name);
}

/* By a name that glibc and musl both define, and that nobody has a reason to interpose. */
struct object object_of_libc(void)
{
    return first_object(defines, "__ctype_get_mb_cur_max");
}

struct inquiry {
    const char *const *names;
    size_t count;
    const struct object *ignored;
    uint64_t *found;
};

static bool is_exempt(const struct object *object, const struct inquiry *inquiry)
{
    return object_holds(object, is_exempt) ||
           (inquiry->ignored && object->segments == inquiry->ignored->segments);
}

/* An object with only the older kind of hash table may define anything, unless it is the vDSO. */
static bool note_definitions(const struct object *object, const void *argument)
{
    const struct inquiry *inquiry = argument;
    if (is_exempt(object, inquiry) || strncmp(object->name, "linux-", strlen("linux-")) == 0)
        return false;
    for (size_t i = 0; i < inquiry->count; i++)
        if (!object->hash || find_symbol(object, inquiry->names[i], NULL))
            *inquiry->found |= (uint64_t)1 << i;
    return false;
}

uint64_t object_others_may_define(const char *const *names, size_t count,
                                  const struct object *ignored)
{
    uint64_t found = 0;
    first_object(note_definitions, &(struct inquiry){names, count, ignored, &found});
    return found;
}

/* Reading a long table would take more time than the answer can save. */
static bool may_mention(const struct object *object, const void *argument)
{
    const struct inquiry *inquiry = argument;
    if (!object->strings || is_exempt(object, inquiry))
        return false;
    for (const char *const *name = inquiry->names; name < inquiry->names + inquiry->count; name++)
        if (object->strings_size > 32 * KIB ||
            memmem(object->strings, object->strings_size, *name, strlen(*name) + 1))
            return true;
    return false;
}

bool object_others_may_mention(const char *const *names, size_t count, const struct object *ignored)
{
    return first_object(may_mention, &(struct inquiry){names, count, ignored, NULL}).segments;
}

#ifdef __aarch64__
/* Older headers lack these names, and what is built with them runs on newer systems. */
enum {
    PROPERTY_SEGMENT = 0x6474e553, /* PT_GNU_PROPERTY */
    PROCESSOR_HAS_BTI = 1 << 17,   /* HWCAP2_BTI */
    OBJECT_HAS_BTI = 1,            /* GNU_PROPERTY_AARCH64_FEATURE_1_BTI */
    GUARDED = 0x10                 /* PROT_BTI */
};
#define FEATURE_PROPERTY 0xc0000000U /* GNU_PROPERTY_AARCH64_FEATURE_1_AND */

struct property {
    uint32_t type, size;
    uint32_t data[]; /* padded to 8 bytes */
};

/* The loader guards the code of an object that is marked for branch target identification. */
static int branch_protection(const struct object *object)
{
    const Elf64_Phdr *segment = segment_of_type(object, PROPERTY_SEGMENT);
    if (!segment || !(getauxval(AT_HWCAP2) & PROCESSOR_HAS_BTI))
        return 0;
    const char *note = (const char *)(object->bias + segment->p_vaddr);
    for (size_t at = sizeof(Elf64_Nhdr) + sizeof "GNU"; at < segment->p_memsz;) {
        const struct property *property = (const struct property *)(note + at);
        if (property->type == FEATURE_PROPERTY)
            return property->data[0] & OBJECT_HAS_BTI ? GUARDED : 0;
        at += sizeof *property + round_up(property->size, 8);
    }
    return 0;
}
#else
static int branch_protection(const struct object *object)
{
    (void)object;
    return 0;
}
#endif

static int loaded_protection(const struct object *object, const Elf64_Phdr *segment)
{
    return PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
           (segment->p_flags & PF_X ? PROT_EXEC | branch_protection(object) : 0);
}

/* Where a segment holds both, linkers put the dynamic tables before the code. */
static bool is_before_code(const struct object *object, const Elf64_Phdr *segment, uintptr_t end)
{
    for (const Elf64_Dyn *entry = dynamic_section(object); entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_STRTAB || entry->d_tag == DT_RELA || entry->d_tag == DT_JMPREL) {
            const void *table = table_of(object, entry);
            if (segment_at(object, table) == segment && end <= (uintptr_t)table)
                return true;
        }
    return false;
}

struct pages {
    uintptr_t start, end;
};

/* From the first to the last page that holds a symbol of these names. */
static struct pages pages_of_symbols(const struct object *object,
                                     const struct definition *definitions, size_t count)
{
    uintptr_t page_size = getauxval(AT_PAGESZ);
    struct pages pages = {UINTPTR_MAX, 0};
    for (size_t i = 0; i < count; i++)
        for (Elf64_Sym *symbol = NULL;
             (symbol = find_symbol(object, definitions[i].name, symbol));) {
            pages.start = min_size(pages.start, (uintptr_t)symbol & -page_size);
            pages.end = max_size(pages.end, round_up((uintptr_t)&symbol->st_size, page_size));
        }
    return pages;
}

static bool protect(struct pages pages, int protection)
{
    return os_syscall(SYS_mprotect, pages.start, pages.end - pages.start, protection) == 0;
}

bool object_redefine(const struct object *object, const struct definition *definitions,
                     size_t count)
{
    const Elf64_Phdr *segment = segment_at(object, object->symbols);
    if (!segment || !object->hash)
        return false;
    struct pages pages = pages_of_symbols(object, definitions, count);
    if (!pages.end)
        return true;
    /* Hardened systems refuse pages that are writable and executable, so ask for that only if
     * code may lie on these: some thread may be running it. */
    int loaded = loaded_protection(object, segment);
    int needed =
        is_before_code(object, segment, pages.end) ? loaded & (PROT_READ | PROT_WRITE) : loaded;
    if (!protect(pages, needed | PROT_WRITE))
        return false;
    /* The loader passes over a symbol whose value is zero. */
    for (const struct definition *new = definitions; new < definitions + count; new ++)
        for (Elf64_Sym *symbol = NULL; (symbol = find_symbol(object, new->name, symbol));) {
            symbol->st_value = new->address ? (uintptr_t) new->address - object->bias : 0;
            if (new->is_indirect)
                symbol->st_info = ELF64_ST_INFO(ELF64_ST_BIND(symbol->st_info), STT_GNU_IFUNC);
        }
    /* They also refuse to make a page executable again. */
    if (!protect(pages, loaded))
        protect(pages, needed);
    return true;
}
