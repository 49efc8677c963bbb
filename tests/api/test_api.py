import re
import shutil
import signal

import pytest
from harness import BUILD, LIBRARY, LINKED, ROOT, build, run, succeed

STATIC, CHECKED_STATIC = (BUILD / "libsgipool.a",), (BUILD / "checked/libsgipool.a",)
WAYS = {
    "linked": (LINKED, None),
    "linked and preloaded": (LINKED, LIBRARY),
    "static": (STATIC, None),
    "static and preloaded": ((*STATIC, "-rdynamic"), LIBRARY),
    "checked": (CHECKED_STATIC, None),
}
STRICT = ("-O2", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.no_limit
def test_sized_calls(way):
    flags, preload = WAYS[way]
    program = build("api/sized.c", *flags)
    succeed(program, "sixteen_lists_in_steps_of_8", preload=preload)
    succeed(program, "sized_and_plain_blocks_grow_side_by_side", preload=preload)
    is_ours = succeed(program, "whose_malloc", preload=preload).stdout == "1\n"
    assert is_ours == (way not in ("static", "checked"))


def test_a_plugin_with_the_archive_can_be_closed():
    plugin = build("api/sized.c", "-shared", "-fPIC", *STATIC)
    succeed(build("lifecycle/host.c"), "a_thread_outlives_the_plugin", plugin, preload=None)


@pytest.mark.no_limit
def test_hits_stay_inline():
    program = build("api/sized.c", "-DCOUNT_MISSES", "-Wl,--wrap=sgipool_free_miss", *STATIC)
    succeed(program, "hits_stay_inline", preload=None)


@pytest.mark.parametrize("flags", [LINKED, CHECKED_STATIC], ids=["linked", "static"])
def test_the_limit_and_the_report_see_sized_blocks(flags):
    done = succeed(build("api/sized.c", *flags), "hoard_until_the_limit", preload=None, LIMIT="40M")
    assert "sgipool_alloc(24) would exceed" in done.stderr
    assert re.search(r"100% .* hoard_until_the_limit < main", done.stderr)


@pytest.mark.parametrize("sizes", [(24, 32), (32, 24), (24, 500), (500, 24), (500, 1000)])
def test_a_wrong_size_is_caught_in_the_checked_build(sizes):
    done = run(build("api/sized.c", *CHECKED_STATIC), "a_wrong_size", *sizes, preload=None)
    assert done.returncode == -signal.SIGABRT and "wrong size" in done.stderr
    succeed(build("api/sized.c", *STATIC), "a_wrong_size", *sizes, preload=None)


@pytest.mark.parametrize("standard", [11, 14, 17, 20])
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.no_limit
def test_containers_and_pooled_classes(compiler, standard):
    flags = LINKED if standard == 17 else CHECKED_STATIC
    program = build("api/containers.cpp", f"-std=c++{standard}", *STRICT, "-Wold-style-cast",
                    *flags, compiler=compiler)
    succeed(program, preload=None)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_header_is_strict_c11(compiler, tmp_path):
    source = tmp_path / "strict.c"
    source.write_text("#include <sgipool.h>\n"
                      "int main(void) { sgipool_free(sgipool_alloc(8), 8); }\n")
    succeed(build(source, "-std=c11", *STRICT, *LINKED, compiler=compiler), preload=None)


def test_a_program_that_dropped_the_cpp_runtime_still_has_operators(tmp_path):
    source = tmp_path / "bare.cpp"
    source.write_text("int main() { int *volatile number = new int; delete number; }\n")
    succeed(build(source, "-Wl,--as-needed", *LINKED), preload=None)


def test_another_layout_fails_to_load(tmp_path):
    headers = shutil.copytree(ROOT / "include", tmp_path / "include")
    layout = headers / "sgipool_list.h"
    layout.write_text(re.sub(r"_layout\d+", "_layout0", layout.read_text()))
    program = build("api/sized.c", "-include", layout, *LINKED, "-shared", "-fPIC")
    done = run("/bin/true", preload=program)
    assert done.returncode == 127 and "sgipool_thread_cache_layout0" in done.stderr
