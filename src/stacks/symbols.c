#include "stacks/symbols.h"

#include "base/private_fds.h"
#include "stacks/perf_map.h"

#include <stdio.h>

struct job {
    struct frames *frames;
    struct symbols_scratch *scratch;
    struct address_list places;
};

struct frame *symbols_frame(struct frames *frames, uintptr_t address)
{
    struct frame *frame = frames->at;
    while (frame < frames->at + frames->count && frame->address != address)
        frame++;
    if (frame == frames->at + frames->count) {
        frames->count++;
        *frame = (struct frame){.address = address};
    }
    return frame;
}

static void name_in_mapping(const struct mapping *mapping, void *context)
{
    struct job *job = context;
    struct binary *binary = &job->scratch->binary;
    struct address_list places = address_list_between(job->places, mapping->start, mapping->end);
    const struct runtime *runtime = runtime_of(mapping->path);
    job->frames->runtime = job->frames->runtime ?: runtime;
    if (!places.count)
        return;
    binary_open(binary, mapping);
    binary_match(binary, places);
    for (const struct call_address *place = places.at; place < places.at + places.count; place++) {
        struct frame *frame = &job->frames->at[place->number];
        frame->runtime = runtime;
        if (!frame->is_from_perf_map)
            binary_name(binary, place, frame->name, sizeof frame->name);
    }
    binary_close(binary);
}

static void name_generated(struct job *job)
{
    struct perf_map map;
    perf_map_match(&map, job->places, job->scratch->line, sizeof job->scratch->line);
    for (size_t i = 0; i < job->places.count; i++) {
        struct frame *frame = &job->frames->at[job->places.at[i].number];
        frame->is_from_perf_map =
            perf_map_name(&map, &job->places.at[i], frame->name, sizeof frame->name);
    }
    job->frames->perf_map_problem = map.problem;
    perf_map_close(&map);
}

static int name_places(void *data)
{
    struct job *job = data;
    job->frames->runtime = NULL;
    name_generated(job);
    mappings_each(job->scratch->line, sizeof job->scratch->line, name_in_mapping, job);
    return 0;
}

void symbols_name(struct frames *frames, struct symbols_scratch *scratch)
{
    struct job job = {frames, scratch, {scratch->places, 0}};
    mappings_survey();
    for (uint32_t i = 0; i < frames->count; i++) {
        struct frame *frame = &frames->at[i];
        if (frame->name[0])
            continue;
        uintptr_t address = mappings_resolve(frame->address);
        bool is_generated = module_is_generated(frame->address);
        job.places.at[job.places.count++] = (struct call_address){
            .address = address - 1, .number = i, .is_generated = is_generated};
        if (is_generated || address == FRAMES_OMITTED)
            snprintf(frame->name, sizeof frame->name, is_generated ? UNNAMED_CODE : "...");
        else
            snprintf(frame->name, sizeof frame->name, "0x%zx", address);
    }
    address_list_sort(job.places);
    private_fds_run(name_places, &job);
}
