#include "exchange.h"

#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

enum { LONGEST_NAP_MS = 100, WRITING_MS = 60000, NOTICE_MS = 3500 };
#define GREATEST_ANSWER (1024 * MIB)

static struct target target;
static uintptr_t box_address;
static struct mailbox box; /* as last read */
static volatile sig_atomic_t interrupted;

#define STORE(field)                                                                               \
    target_write(&target, box_address + offsetof(struct mailbox, field), &box.field,               \
                 sizeof box.field)

static uint64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static void nap(uint64_t ms)
{
    nanosleep(&(struct timespec){.tv_nsec = (long)min_size(ms, LONGEST_NAP_MS) * 1000000}, NULL);
}

/* Shows the process that the tool is still there. */
static void refresh(void)
{
    if (!target_read(&target, box_address, &box, sizeof box))
        errx(1, "process %d has ended, or has started another program", target.pid);
    box.pulse++;
    if (!STORE(pulse))
        errx(1, "cannot write to process %d: it has ended, or this system forbids it", target.pid);
}

static void refresh_while_open(void)
{
    refresh();
    if (box.closed == box.asked)
        errx(1,
             "process %d heard nothing from this tool for %d seconds, and took it for gone: try "
             "again",
             target.pid, MAILBOX_LEASE_MS / 1000);
}

static void post(enum mailbox_verb verb)
{
    box.asked = (box.asked / MAILBOX_VERBS + 1) * MAILBOX_VERBS + verb;
    STORE(asked);
}

/* This also withdraws a request that has not been taken. */
static void close_mailbox(void)
{
    post(MAILBOX_CLOSE);
}

static void note_signal(int number)
{
    interrupted = number;
}

void exchange_open(struct target process, uintptr_t address, size_t sample)
{
    target = process;
    box_address = address;
    refresh();
    box.sample = sample;
    STORE(sample);
    atexit(close_mailbox);
    struct sigaction once = {.sa_handler = note_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);
}

static _Noreturn void give_up(void)
{
    if (target_is_stopped(&target))
        errx(1, "no answer from process %d, which is stopped: let it continue first", target.pid);
    if (box.taken == box.asked)
        errx(1, "process %d has begun its answer, but not finished it: try again later",
             target.pid);
    errx(1,
         "no answer from process %d, which makes too few calls to malloc and free. Give it some "
         "work, allow more time with --wait 1m, or start it with SGIPOOL_BACKGROUND=on",
         target.pid);
}

int exchange_ask(enum mailbox_verb verb, uint64_t patience_ms)
{
    refresh();
    post(verb);
    bool has_told = false;
    for (uint64_t start = now_ms(), waited = 0; box.answered != box.asked;) {
        if (interrupted)
            errx(128 + interrupted, "interrupted before process %d answered", target.pid);
        bool is_taken = box.taken == box.asked;
        if (waited > patience_ms + (is_taken ? WRITING_MS : 0))
            give_up();
        if (waited > NOTICE_MS && !is_taken && !has_told) {
            warnx("waiting for process %d to call malloc or free: give it some work", target.pid);
            has_told = true;
        }
        nap(waited / 4 + 1);
        waited = now_ms() - start;
        refresh_while_open();
    }
    refresh_while_open(); /* that read may have seen the mark, but not yet the answer */
    return box.error;
}

void exchange_hold(uint64_t ms)
{
    for (uint64_t end = now_ms() + ms; !interrupted && now_ms() < end; refresh_while_open())
        nap(excess(end, now_ms()));
    interrupted = 0;
}

/* The copy is good if the mailbox is still open after it. */
static struct mailbox_span fetch(struct mailbox_span span)
{
    struct mailbox_span copy = {span.size < GREATEST_ANSWER ? malloc(span.size + 1) : NULL,
                                span.size};
    bool whole = copy.start && target_read(&target, (uintptr_t)span.start, copy.start, copy.size);
    refresh_while_open();
    if (!whole)
        errx(1, "cannot read the answer of process %d", target.pid);
    return copy;
}

struct mailbox_span exchange_text(void)
{
    return fetch(box.text);
}

struct mailbox_span exchange_profile(void)
{
    return fetch(box.profile);
}
