/* Reading values, cgroup trees and lines, and writing text. */
#include "unit.h"

#include "base/descriptor.h"
#include "base/file.h"
#include "base/parse.h"
#include "base/text.h"
#include "limit/cgroup.h"
#include "limit/memory_info.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static void put(const char *path, const char *content)
{
    char folder[256];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        mkdir(folder, 0700);
    }
    int fd = file_open(path, O_WRONLY | O_CREAT | O_TRUNC);
    assert_true(file_write(fd, content, strlen(content)));
    file_close(fd);
}

UNIT(sizes_read_as_people_type_them)
{
    static const char *const good[] = {"512M", "512m",   "512MB",   "512Mi",    "512 MiB",
                                       "0.5G", ".5 gib", "524288k", "536870912"};
    static const char *const bad[] = {"",    "M",   "-1M",   "1e9",      "0x10", "1,5G",
                                      "1.5", "2MM", "2 M B", "9999999T", "2X",   "inf"};
    size_t bytes;
    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_true(parse_size(good[i], &bytes) && bytes == 512 * MIB);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(parse_size(bad[i], &bytes));
}

UNIT(signals_read_by_name_or_number)
{
    static const char *const bad[] = {"KILL", "9", "SEGV", "0", "32", "65", "SIG", "RTMIN+99"};
    int number;
    assert_true(parse_signal("sigusr2", &number) && number == SIGUSR2);
    assert_true(parse_signal("12", &number) && number == SIGUSR2);
    assert_true(parse_signal("SIGRTMIN+2", &number) && number == SIGRTMIN + 2);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(parse_signal(bad[i], &number));
}

#define UNIFIED_MOUNT "30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"
#define MEMORY_MOUNT(subtree) "31 1 0:27 " subtree " /v1\\040memory rw - cgroup cgroup rw,memory\n"

UNIT(cgroup_2_takes_the_least_limit_on_the_path)
{
    put("./proc/self/cgroup", "0::/pods/a:b/app\n");
    put("./proc/self/mountinfo", UNIFIED_MOUNT);
    put("./sys/fs/cgroup/pods/a:b/app/memory.max", "max\n");
    put("./sys/fs/cgroup/pods/a:b/memory.max", "300000000\n");
    put("./sys/fs/cgroup/pods/memory.max", "200000000\n");
    assert_int_equal(memory_available("."), 200000000);
}

UNIT(a_container_may_lack_the_listed_path)
{
    put("./proc/self/cgroup", "0::/host/only/path\n");
    put("./proc/self/mountinfo", UNIFIED_MOUNT);
    put("./sys/fs/cgroup/memory.max", "100000000\n");
    assert_int_equal(memory_available("."), 100000000);
}

UNIT(a_hybrid_host_keeps_memory_on_version_1)
{
    put("./proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/id/job\n0::/\n");
    put("./proc/self/mountinfo", UNIFIED_MOUNT MEMORY_MOUNT("/docker/id"));
    put("./sys/fs/cgroup/memory.max", "5\n");
    put("./v1 memory/memory.stat", "hierarchical_memory_limit 400000000\n");
    put("./v1 memory/job/memory.stat", "cache 7\nhierarchical_memory_limit 150000000\n");
    assert_int_equal(memory_available("."), 150000000);
}

UNIT(another_cgroups_subtree_is_not_ours)
{
    put("./v1 memory/memory.limit_in_bytes", "100000000\n");
    put("./proc/self/cgroup", "4:memory:/docker/id2\n");
    put("./proc/self/mountinfo", MEMORY_MOUNT("/docker/id"));
    assert_int_equal(memory_available("."), memory_installed());
    put("./proc/self/mountinfo", MEMORY_MOUNT("/") MEMORY_MOUNT("/docker/id"));
    assert_int_equal(memory_available("."), memory_installed());
    put("./proc/self/cgroup", "4:memory:/../sibling\n");
    put("./proc/self/mountinfo", MEMORY_MOUNT("/"));
    assert_int_equal(memory_available("."), memory_installed());
}

UNIT(version_1_needs_no_statistics)
{
    put("./proc/self/cgroup", "4:memory:/\n");
    put("./proc/self/mountinfo", MEMORY_MOUNT("/"));
    put("./v1 memory/memory.limit_in_bytes", "100000000\n");
    put("./v1 memory/memory.usage_in_bytes", "7000\n");
    assert_int_equal(memory_available("."), 100000000);
    assert_int_equal(cgroup_read_use(0).total, 7000);
}

UNIT(the_use_is_read_where_the_limit_is_least)
{
    put("./proc/self/cgroup", "0::/pod/app\n");
    put("./proc/self/mountinfo", UNIFIED_MOUNT);
    put("./sys/fs/cgroup/pod/memory.max", "5000\n");
    put("./sys/fs/cgroup/pod/memory.current", "4000\n");
    put("./sys/fs/cgroup/pod/memory.stat", "anon_thp 7\nanon 1000\nshmem 500\ninactive_file 2000\n"
                                           "active_file 300\nslab_reclaimable 100\n");
    put("./sys/fs/cgroup/pod/app/memory.high", "max\n");
    put("./sys/fs/cgroup/pod/app/memory.current", "900\n");
    assert_int_equal(memory_available("."), 5000);
    cgroup_keep_files();
    struct cgroup_use use = cgroup_read_use(0);
    assert_true(use.total == 1600 && use.anonymous == 1000 && use.shared == 500);
    assert_int_equal(use.kernel, 100);
    put("./sys/fs/cgroup/pod/app/memory.high", "3000\n");
    assert_int_equal(cgroup_read_limit().bytes, 3000);
    assert_int_equal(cgroup_read_use(0).total, 900);
}

UNIT(without_a_limit_it_is_ram)
{
    size_t ram = memory_available(".");
    assert_true(ram > 100 * MIB && ram < MIB * MIB * 64);
    put("./proc/self/cgroup", "4:memory:/\n");
    put("./proc/self/mountinfo", MEMORY_MOUNT("/"));
    put("./v1 memory/memory.stat", "hierarchical_memory_limit 9223372036854771712\n");
    assert_int_equal(memory_available("."), ram);
}

static void allow_descriptors(rlim_t count)
{
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){count, count}), 0);
}

UNIT(kept_descriptors_are_high_and_leave_the_program_half)
{
    struct descriptor kept[4] = {0};
    assert_int_equal(descriptor_number(&kept[0]), -1);
    allow_descriptors(18);
    for (int i = 0; i < 3; i++) {
        assert_true(descriptor_open(&kept[i], "/dev/null", O_RDONLY));
        assert_int_equal(descriptor_number(&kept[i]), 11 - i);
        assert_int_equal(fcntl(11 - i, F_GETFD), FD_CLOEXEC);
    }
    assert_false(descriptor_copy(&kept[3], STDERR_FILENO));
    assert_true(descriptor_is_same_file(&kept[3], STDERR_FILENO));
    allow_descriptors(3);
    assert_int_equal(descriptor_number(&kept[0]), 11);
}

UNIT(a_number_that_the_program_took_is_left_alone)
{
    struct descriptor kept = {0};
    static const char *const paths[] = {"/dev/zero", "/dev/null"};
    for (int same_file = 0; same_file < 2; same_file++) {
        assert_true(descriptor_open(&kept, "/dev/null", O_RDONLY));
        int number = dup2(open(paths[same_file], O_RDONLY), descriptor_number(&kept));
        assert_int_equal(descriptor_number(&kept), same_file ? number : -1);
        descriptor_close(&kept);
        assert_int_equal(close(number), 0);
    }
}

static void add_line(char *line, void *text)
{
    text_add(text, "[%s]", line);
}

UNIT(lines_longer_than_the_buffer_are_skipped)
{
    char buffer[8], seen[64];
    struct text text = {.fd = -1, .buffer = seen, .size = sizeof seen};
    put("./lines", "one\ntwo\nfar too long to fit here\n\nlast\n");
    file_each_line("lines", buffer, sizeof buffer, add_line, &text);
    assert_string_equal(seen, "[one][two][][last]");
}

UNIT(outside_text_stays_text)
{
    char seen[128];
    struct text text = {.fd = -1, .buffer = seen, .size = sizeof seen};
    text_add(&text, "%s", "a\n\033b ");
    text_add_json_string(&text, "\"\\\n\xc3\xa9\xff\xed\xa0\x80");
    assert_string_equal(seen, "a??b \"\\u0022\\u005c\\u000a\xc3\xa9\\ufffd\\ufffd\\ufffd\\ufffd\"");
}
