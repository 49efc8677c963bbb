#include "base/object.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

static struct object describe(const struct dl_phdr_info *info)
{
    return (struct object){basename(info->dlpi_name), info->dlpi_addr, info->dlpi_phdr,
                           info->dlpi_phnum};
}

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

struct search {
    const void *address;
    struct object found;
};

static int match_address(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct search *search = context;
    search->found = describe(info);
    return object_holds(&search->found, search->address);
}

struct object object_at(const void *address)
{
    struct search search = {.address = address};
    return dl_iterate_phdr(match_address, &search) ? search.found : (struct object){.name = ""};
}

static const Elf64_Dyn *dynamic_section(const struct object *object)
{
    static const Elf64_Dyn none = {DT_NULL, {0}};
    for (size_t i = 0; i < object->segment_count; i++)
        if (object->segments[i].p_type == PT_DYNAMIC)
            return (const Elf64_Dyn *)(object->bias + object->segments[i].p_vaddr);
    return &none;
}

/* The loader has added the bias to these addresses, unless the section is read-only. */
static void *dynamic_table(const struct object *object, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *entry = dynamic_section(object); entry->d_tag != DT_NULL; entry++) {
        char *address = (char *)entry->d_un.d_ptr;
        if (entry->d_tag == tag)
            return object_holds(object, address) ? address : address + object->bias;
    }
    return NULL;
}

static int match_needed(struct dl_phdr_info *info, size_t size, void *prefix)
{
    (void)size;
    struct object object = describe(info);
    const char *strings = dynamic_table(&object, DT_STRTAB);
    for (const Elf64_Dyn *entry = dynamic_section(&object); entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED && strings &&
            strncmp(strings + entry->d_un.d_val, prefix, strlen(prefix)) == 0)
            return true;
    return false;
}

bool object_is_needed(const char *prefix)
{
    return dl_iterate_phdr(match_needed, (void *)prefix);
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
    const struct gnu_hash *table = dynamic_table(object, DT_GNU_HASH);
    Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
    const char *strings = dynamic_table(object, DT_STRTAB);
    const uint32_t *buckets = (const uint32_t *)&table->filter[table->filter_words];
    const uint32_t *chains = buckets + table->bucket_count;
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    for (uint32_t index = buckets[hash % table->bucket_count]; index; index++) {
        uint32_t link = chains[index - table->first_symbol];
        if ((link | 1) == (hash | 1) && (!previous || &symbols[index] > previous) &&
            strcmp(strings + symbols[index].st_name, name) == 0)
            return &symbols[index];
        if (link & 1)
            break;
    }
    return NULL;
}

void *object_symbol(const struct object *object, const char *name)
{
    const Elf64_Sym *symbol =
        dynamic_table(object, DT_GNU_HASH) ? find_symbol(object, name, NULL) : NULL;
    return symbol && symbol->st_value ? (void *)(object->bias + symbol->st_value) : NULL;
}

/* An object with only the older kind of hash table may define anything. */
static int match_definition(struct dl_phdr_info *info, size_t size, void *name)
{
    (void)size;
    struct object object = describe(info);
    if (object_holds(&object, match_definition))
        return false;
    if (!dynamic_table(&object, DT_GNU_HASH))
        return strncmp(object.name, "linux-", strlen("linux-")) != 0; /* but not the vDSO */
    return find_symbol(&object, name, NULL) != NULL;
}

bool object_may_define(const char *name)
{
    return dl_iterate_phdr(match_definition, (void *)name);
}

bool object_redefine(const struct object *object, const struct definition *definitions,
                     size_t count)
{
    Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
    const Elf64_Phdr *segment = segment_at(object, symbols);
    if (!segment || !dynamic_table(object, DT_GNU_HASH))
        return false;
    char *start = (char *)((uintptr_t)symbols & -getauxval(AT_PAGESZ));
    size_t size = object->bias + segment->p_vaddr + segment->p_memsz - (uintptr_t)start;
    int protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0) |
                     (segment->p_flags & PF_W ? PROT_WRITE : 0);
    if (mprotect(start, size, protection | PROT_WRITE) != 0)
        return false;
    /* The loader passes over a symbol whose value is zero. */
    for (const struct definition *new = definitions; new < definitions + count; new ++)
        for (Elf64_Sym *symbol = NULL; (symbol = find_symbol(object, new->name, symbol));)
            symbol->st_value = new->address ? (uintptr_t) new->address - object->bias : 0;
    mprotect(start, size, protection);
    return true;
}
