#include "stacks/symbols.h"

#include "base/private_fds.h"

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
        frame->address = address;
        frame->name[0] = '\0';
    }
    return frame;
}

static void name_in_mapping(const struct mapping *mapping, void *context)
{
    struct job *job = context;
    struct binary *binary = &job->scratch->binary;
    struct address_list places = address_list_between(job->places, mapping->start, mapping->end);
    if (!places.count)
        return;
    binary_open(binary, mapping);
    binary_match(binary, places);
    for (const struct call_address *place = places.at; place < places.at + places.count; place++) {
        struct frame *frame = &job->frames->at[place->number];
        binary_name(binary, place, frame->name, sizeof frame->name);
    }
    binary_close(binary);
}

static int name_places(void *data)
{
    struct job *job = data;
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
        job.places.at[job.places.count++] =
            (struct call_address){.address = address - 1, .number = i};
        snprintf(frame->name, sizeof frame->name, "0x%zx", address);
    }
    address_list_sort(job.places);
    private_fds_run(name_places, &job);
}
