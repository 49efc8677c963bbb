#include "limit/quota.h"

#include "base/settings.h"
#include "limit/cgroup.h"
#include "limit/memory_info.h"

enum {
    /* A process within this part of the share is never refused for what others hold: it may be
     * the shell that cleans up. */
    TINY_DIVISOR = 128,
    DRIFT_DIVISOR = 32, /* this part of its peak does not count as growing */
    NOTABLE_DIVISOR = 16,
};

static size_t installed;
static size_t peak_within_share; /* this process's greatest use while the cgroup had room */
static size_t inherited;         /* the part of its use that is as old as its fork */

void quota_after_fork_in_child(size_t use)
{
    inherited = use;
}

void quota_start(void)
{
    installed = memory_installed();
    if (settings.limit_share)
        settings_resolve_share(memory_available(""));
    cgroup_keep_files();
}

static size_t share_of(size_t bytes)
{
    return max_size((size_t)(settings.limit_share * (double)min_size(bytes, installed)), MIB);
}

/* The rest above the share is for reports, error messages and growth between measurements. */
static size_t reserve_of(size_t cgroup_limit, size_t share)
{
    return min_size(excess(cgroup_limit, share), share / 4) / 2;
}

/* A worker is not large for what it shares with its master. */
static size_t part_of(size_t share, size_t reserve, size_t own, size_t others)
{
    if (own + others <= share)
        peak_within_share = max_size(peak_within_share, own);
    inherited = min_size(inherited, own);
    size_t added = own - inherited, rest = others + inherited;
    double smallness = rest > added ? (double)(rest - added) / (double)(rest + added) : 0;
    size_t growing = excess(share + (size_t)(smallness * (double)reserve), others);
    size_t steady = min_size(excess(share + reserve, others),
                             peak_within_share + peak_within_share / DRIFT_DIVISOR);
    size_t tiny = max_size(share / TINY_DIVISOR, MIB);
    return min_size(share, max_size(max_size(growing, steady), tiny));
}

struct quota quota_measure(struct usage usage)
{
    if (!settings.limit_share)
        return (struct quota){settings.limit, settings.limit};
    size_t whole = cgroup_read_limit().bytes, share = share_of(whole);
    if (whole >= installed)
        return (struct quota){share, share};
    /* The first reading opens every file that later ones will need. */
    static bool has_read;
    size_t others = excess(cgroup_read_use(has_read ? share / 4 : 0).total, usage.anonymous);
    has_read = true;
    size_t own = usage.heap + usage.outside;
    return (struct quota){share, part_of(share, reserve_of(whole, share), own, others)};
}

static void describe_cgroup(struct text *text, size_t own)
{
    struct cgroup_use use = cgroup_read_use(0);
    if (!use.total)
        return;
    own = min_size(own, use.itemised ? use.anonymous : use.total);
    text_add(text, "  cgroup   " MIB_FORMAT " MiB: this process " MIB_FORMAT, AS_MIB(use.total),
             AS_MIB(own));
    if (use.itemised)
        text_line(text,
                  ", other processes " MIB_FORMAT ", shared memory " MIB_FORMAT
                  ", kernel " MIB_FORMAT "%s",
                  AS_MIB(use.anonymous - own), AS_MIB(use.shared), AS_MIB(use.kernel),
                  use.kernel_counts ? "" : " (not counted)");
    else
        text_line(text, ", the rest " MIB_FORMAT, AS_MIB(use.total - own));
}

void quota_describe(struct text *text, struct usage usage)
{
    struct cgroup_limit whole = cgroup_read_limit();
    size_t limit = settings.limit_share ? share_of(whole.bytes) : settings.limit;
    text_add(text, "  limit    " MIB_FORMAT " MiB (%zu bytes) for ", AS_MIB(limit), limit);
    if (!settings.limit_share) {
        text_line(text, "this process, from SGIPOOL_LIMIT");
    } else if (whole.bytes >= installed) {
        text_line(text, "this process: %s of " MIB_FORMAT " MiB of RAM", settings.limit_text,
                  AS_MIB(installed));
    } else {
        text_line(text, "the cgroup: %s of " MIB_FORMAT " MiB, the %s of %.*s", settings.limit_text,
                  AS_MIB(whole.bytes), whole.file, whole.folder_length, whole.folder);
        describe_cgroup(text, usage.anonymous);
        if (inherited > limit / NOTABLE_DIVISOR)
            text_line(text,
                      "  forked   with " MIB_FORMAT
                      " MiB, which counts as this process's, but may be shared with others",
                      AS_MIB(inherited));
    }
    size_t untouched = excess(usage.heap + usage.outside, usage.anonymous);
    if (untouched > limit / NOTABLE_DIVISOR)
        text_line(text, "  granted  " MIB_FORMAT " MiB that is not resident, but counts in full",
                  AS_MIB(untouched));
}
