/* The messages and their fields are those of pprof's profile.proto. A message may refer to a
 * string or an id that comes later, so nothing is held back. */
#include "report/pprof.h"

#include "base/os.h"
#include "base/settings.h"
#include "base/text.h"
#include "report/protobuf.h"
#include "stacks/binary.h"
#include "stacks/helper.h"
#include "stacks/names.h"
#include "stacks/perf_map.h"
#include "stacks/sampler.h"
#include "stacks/source_lines.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION };
enum { PROFILE_FUNCTION = 5, PROFILE_STRING, PROFILE_DROP_FRAMES, PROFILE_TIME = 9 };
enum { PROFILE_PERIOD_TYPE = 11, PROFILE_PERIOD, PROFILE_DEFAULT_SAMPLE_TYPE = 14 };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE };
enum { MAPPING_ID = 1, MAPPING_START, MAPPING_END, MAPPING_OFFSET, MAPPING_FILE };
enum { MAPPING_BUILD_ID = 6, MAPPING_HAS_FUNCTIONS, MAPPING_HAS_FILES, MAPPING_HAS_LINES };
enum { MAPPING_HAS_INLINED = 10 };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYMBOL, FUNCTION_FILE };

enum { TABLE_BITS = 16, TABLE_SIZE = 1 << TABLE_BITS };

/* The program's thread waits for the helper, so lines get only part of the helper's time. */
enum { TIME_LIMIT_MS = 4000, LINES_TIME_MS = 1500 };
#define HELPER_HEAP (512 * MIB)

/* Gives numbers to keys, which stand in the place of addresses. */
struct table {
    size_t count;
    struct call_address at[TABLE_SIZE];
};

static struct workspace {
    struct table locations, strings, functions;
    struct binary binary;
    char line[8 * KIB], symbol[4 * KIB], text[2 * PATH_MAX];
    struct helper_memory helper;
} * space;

struct writer {
    struct protobuf out;
    struct address_list places;
    uint32_t string_count, function_count, mapping_count;
    bool is_in_helper;
    uint64_t lines_deadline;
};

/* The key's entry, whose number is 0 if it is new. NULL if it is new and the table is full. */
static struct call_address *enter(struct table *table, uint64_t key)
{
    size_t index = scramble(key) >> (64 - TABLE_BITS);
    while (table->at[index].number && table->at[index].address != key)
        index = (index + 1) % TABLE_SIZE;
    if (!table->at[index].number && table->count++ >= TABLE_SIZE - TABLE_SIZE / 8)
        return NULL;
    table->at[index].address = key;
    return &table->at[index];
}

static uint64_t hash_of(const char *string, uint64_t hash)
{
    for (; *string; string++)
        hash = scramble(hash ^ (uint8_t)*string);
    return scramble(hash + 1);
}

static void add_message(struct writer *writer, unsigned field, const struct message *message)
{
    protobuf_add_bytes(&writer->out, field, message->bytes, message->size);
}

/* Strict readers refuse a string that is not UTF-8, and others print it as it is. */
static void add_string(struct writer *writer, const char *string)
{
    char *text = space->text;
    size_t size = strnlen(string, sizeof space->text - 1);
    memmove(text, string, size);
    text[size] = '\0';
    for (size_t at = 0, length; at < size; at += max_size(length, 1)) {
        length = text_utf8_length((const unsigned char *)text + at);
        if (!length || (uint8_t)text[at] < ' ' || text[at] == '\x7f')
            text[at] = '?';
    }
    protobuf_add_bytes(&writer->out, PROFILE_STRING, text, size);
}

static uint32_t string_id(struct writer *writer, const char *string)
{
    if (!*string)
        return 0;
    struct call_address spare = {0}, *entry = enter(&space->strings, hash_of(string, 1)) ?: &spare;
    if (!entry->number) {
        entry->number = ++writer->string_count;
        add_string(writer, string);
    }
    return entry->number;
}

static void add_type(struct writer *writer, unsigned field, const char *name, const char *unit)
{
    struct message type = {0};
    message_add_number(&type, TYPE_NAME, string_id(writer, name));
    message_add_number(&type, TYPE_UNIT, string_id(writer, unit));
    add_message(writer, field, &type);
}

/* The first four types are those of Go's heap profiles, which other readers know by name. */
static void add_header(struct writer *writer)
{
    add_string(writer, "");
    add_type(writer, PROFILE_SAMPLE_TYPE, "alloc_objects", "count");
    add_type(writer, PROFILE_SAMPLE_TYPE, "alloc_space", "bytes");
    add_type(writer, PROFILE_SAMPLE_TYPE, "inuse_objects", "count");
    add_type(writer, PROFILE_SAMPLE_TYPE, "inuse_space", "bytes");
    add_type(writer, PROFILE_SAMPLE_TYPE, "peak_space", "bytes");
    add_type(writer, PROFILE_PERIOD_TYPE, "space", "bytes");
    struct timespec now = {0};
    os_syscall(SYS_clock_gettime, CLOCK_REALTIME, &now);
    struct message fields = {0};
    message_add_number(&fields, PROFILE_TIME, now.tv_sec * 1000000000 + now.tv_nsec);
    message_add_number(&fields, PROFILE_PERIOD, PEEK(sampler.rate));
    message_add_number(&fields, PROFILE_DEFAULT_SAMPLE_TYPE, string_id(writer, "inuse_space"));
    /* A program may bring its own operator, and what matters is who called it. */
    message_add_number(&fields, PROFILE_DROP_FRAMES, string_id(writer, "operator new(\\[\\])?"));
    protobuf_add_fields(&writer->out, &fields);
}

static void add_estimates(struct message *sample, size_t count, size_t bytes)
{
    double weight = sampler_weight(count, bytes);
    message_add_number(sample, SAMPLE_VALUE, (uint64_t)((double)count * weight));
    message_add_number(sample, SAMPLE_VALUE, (uint64_t)((double)bytes * weight));
}

static void add_sample(const struct sample_row *row, void *writer)
{
    struct message sample = {0};
    for (size_t i = 0; i < row->stack->depth; i++) {
        struct call_address *location =
            enter(&space->locations, mappings_resolve(row->stack->addresses[i]) - 1);
        if (!location)
            break;
        if (!location->number)
            location->number = space->locations.count;
        location->is_generated = module_is_generated(row->stack->addresses[i]);
        message_add_number(&sample, SAMPLE_LOCATION, location->number);
    }
    add_estimates(&sample, PEEK(row->total_count), PEEK(row->total_bytes));
    add_estimates(&sample, row->live_count, row->live_bytes);
    message_add_number(&sample, SAMPLE_VALUE, row->peak_estimate);
    add_message(writer, PROFILE_SAMPLE, &sample);
}

static struct address_list list_locations(void)
{
    struct address_list places = {space->locations.at, 0};
    for (size_t i = 0; i < TABLE_SIZE; i++)
        if (places.at[i].number)
            places.at[places.count++] = places.at[i];
    address_list_sort(places);
    return places;
}

/* pprof demangles a name that equals its symbol, so one that is left mangled is not cut. */
static uint32_t function_id(struct writer *writer, const char *symbol, uint32_t file)
{
    struct call_address spare = {0},
                        *entry = enter(&space->functions, hash_of(symbol, file)) ?: &spare;
    if (entry->number)
        return entry->number;
    entry->number = ++writer->function_count;
    char *name = writer->is_in_helper ? names_demangle(symbol) : NULL;
    if (name)
        names_cut(name);
    struct message function = {0};
    message_add_number(&function, FUNCTION_ID, entry->number);
    message_add_number(&function, FUNCTION_NAME, string_id(writer, name ? name : symbol));
    message_add_number(&function, FUNCTION_SYMBOL, string_id(writer, symbol));
    message_add_number(&function, FUNCTION_FILE, file);
    add_message(writer, PROFILE_FUNCTION, &function);
    return entry->number;
}

static uint32_t file_id(struct writer *writer, const struct source_line *source)
{
    if (!source->file)
        return 0;
    snprintf(space->text, sizeof space->text, "%s%s%s", source->folder, *source->folder ? "/" : "",
             source->file);
    return string_id(writer, space->text);
}

/* The function's name is in space->symbol. The place loses its number, to show that it is done. */
static void add_location(struct writer *writer, struct call_address *place, uint32_t mapping,
                         const struct source_line *source)
{
    static const struct source_line unknown;
    struct message location = {0};
    message_add_number(&location, LOCATION_ID, place->number);
    message_add_number(&location, LOCATION_MAPPING, mapping);
    message_add_number(&location, LOCATION_ADDRESS, place->address);
    for (source = source ? source : &unknown; source; source = source->outer) {
        const char *symbol = source->function ? source->function : space->symbol;
        struct message line = {0};
        message_add_number(&line, LINE_FUNCTION,
                           function_id(writer, symbol, file_id(writer, source)));
        message_add_number(&line, LINE_NUMBER, (uint64_t)source->line);
        message_add_message(&location, LOCATION_LINE, &line);
    }
    add_message(writer, PROFILE_LOCATION, &location);
    place->number = 0;
}

static uint32_t add_mapping(struct writer *writer, const struct mapping *mapping, bool has_lines)
{
    struct message message = {0};
    message_add_number(&message, MAPPING_ID, ++writer->mapping_count);
    message_add_number(&message, MAPPING_START, mapping->start);
    message_add_number(&message, MAPPING_END, mapping->end);
    message_add_number(&message, MAPPING_OFFSET, mapping->offset);
    message_add_number(&message, MAPPING_FILE, string_id(writer, mapping->path));
    message_add_number(&message, MAPPING_BUILD_ID, string_id(writer, space->binary.own.build_id));
    message_add_number(&message, MAPPING_HAS_FUNCTIONS, true);
    message_add_number(&message, MAPPING_HAS_FILES, has_lines);
    message_add_number(&message, MAPPING_HAS_LINES, has_lines);
    message_add_number(&message, MAPPING_HAS_INLINED, has_lines);
    add_message(writer, PROFILE_MAPPING, &message);
    return writer->mapping_count;
}

static void add_locations_in(const struct mapping *mapping, void *context)
{
    struct writer *writer = context;
    struct binary *binary = &space->binary;
    struct address_list places = address_list_between(writer->places, mapping->start, mapping->end);
    if (!places.count)
        return;
    binary_open(binary, mapping);
    binary_match(binary, places);
    const struct source_line *lines = writer->is_in_helper
                                          ? source_lines_find(binary_dwarf_fd(binary), places,
                                                              binary->shift, writer->lines_deadline)
                                          : NULL;
    uint32_t id = add_mapping(writer, mapping, lines);
    for (size_t i = 0; i < places.count; i++)
        if (places.at[i].number) {
            binary_name(binary, &places.at[i], space->symbol, sizeof space->symbol);
            add_location(writer, &places.at[i], id, lines ? &lines[i] : NULL);
        }
    binary_close(binary);
}

/* Not in the helper, which has another pid. */
static void add_generated_locations(struct writer *writer)
{
    struct perf_map map;
    perf_map_match(&map, writer->places, space->line, sizeof space->line);
    for (size_t i = 0; i < writer->places.count; i++)
        if (perf_map_name(&map, &writer->places.at[i], space->symbol, sizeof space->symbol))
            add_location(writer, &writer->places.at[i], 0, NULL);
    perf_map_close(&map);
}

static void add_locations(struct writer *writer)
{
    mappings_each(space->line, sizeof space->line, add_locations_in, writer);
    for (size_t i = 0; i < writer->places.count; i++) {
        struct call_address *place = &writer->places.at[i];
        snprintf(space->symbol, sizeof space->symbol, "0x%zx", (size_t)place->address + 1);
        if (place->number)
            add_location(writer, place, 0, NULL);
    }
    protobuf_flush(&writer->out);
}

/* What the helper uses counts against the same container, so a limit bounds it. */
static void add_locations_job(void *data)
{
    struct writer *writer = data;
    helper_enlarge_heap(settings.limit ? min_size(settings.limit / 8, HELPER_HEAP) : HELPER_HEAP);
    writer->is_in_helper = true;
    writer->lines_deadline = os_now_ms() + LINES_TIME_MS;
    add_locations(writer);
}

/* The helper appends to our file. If it fails, nothing else of its work is seen here. */
static bool add_locations_in_helper(struct writer *writer)
{
    protobuf_flush(&writer->out);
    long start = os_syscall(SYS_lseek, writer->out.fd, 0, SEEK_CUR);
    struct writer after = *writer;
    if (helper_run(&space->helper, TIME_LIMIT_MS, add_locations_job, &after, sizeof after,
                   writer->out.fd) == 0 &&
        !after.out.failed) {
        *writer = after;
        return true;
    }
    os_syscall(SYS_ftruncate, writer->out.fd, start);
    os_syscall(SYS_lseek, writer->out.fd, start, SEEK_SET);
    return false;
}

void pprof_prepare(void)
{
    if (!space)
        space = os_map(sizeof *space);
}

bool pprof_write(int fd, char *buffer, size_t size)
{
    if (!space) {
        errno = ENOMEM;
        return false;
    }

    if (!os_purge(space, sizeof *space))
        memset(space, 0, offsetof(struct workspace, binary));
    struct writer writer = {.out = protobuf_begin(fd, buffer, size)};
    add_header(&writer);
    sampler_each_row(add_sample, &writer);
    writer.places = list_locations();
    add_generated_locations(&writer);
    if (!add_locations_in_helper(&writer))
        add_locations(&writer);
    os_purge(space, sizeof *space);
    return protobuf_end(&writer.out);
}
