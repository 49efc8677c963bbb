import gzip
import re
import shutil
import subprocess

import pytest
from harness import SHARED, TESTS, build, succeed

NAMED = "stacks/named.c"


def tool(*words, **options):
    if not shutil.which(words[0]):
        pytest.skip(f"needs {words[0]}")
    return succeed(*words, preload=None, **options).stdout


def pprof(*words):
    return tool("go", "tool", "pprof", "-symbolize=none", "-unit=mb", *words)


def profile(folder, program, *words, prefix="p.pprof", **options):
    """The report, and the profiles in the order of their numbers."""
    done = succeed(program, *words, cwd=folder, SIGNAL="USR2", PROFILE=prefix, **options)
    return done, sorted(folder.glob(f"{prefix}.*"))


def line_of(source, words):
    lines = (TESTS / source).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if words in line]
    return f"{source}:{number}"


def copy(program, folder, name="app"):
    return shutil.copy(program, folder / name)


@pytest.mark.parametrize("reader", ["jeprof", "google-pprof", "go tool pprof"])
def test_every_reader_of_the_text_format_blames_the_line_of_the_call(reader, tmp_path):
    program = build(NAMED)
    _, [path, _] = profile(tmp_path, program, "plainly", prefix="p")
    tool("file", program)  # without it, jeprof finds no lines
    listing = tool(*reader.split(), "--text", "--lines", program, path)
    assert re.search(rf"leak_here \S*{line_of(NAMED, 'the guilty line')}\b", listing)


@pytest.mark.parametrize("compiler, dwarf", [(None, "-gdwarf-4"), (None, "-g"), ("clang++", "-g")])
def test_a_diff_leads_to_the_guilty_line_with_no_binary(compiler, dwarf, tmp_path):
    source = "stacks/service.cpp"
    program = copy(build(source, "-O2", dwarf, "-Wl,--build-id=0xabcdef0123456789",
                         compiler=compiler), tmp_path)
    _, [before, after, _] = profile(tmp_path, program)
    program.unlink()
    assert re.search(r" 64(\.\d+)?MB .* shop::load_table\(\)", pprof("-top", after))
    grown = pprof("-top", "-lines", f"-diff_base={before}", after)
    assert "Build ID: abcdef0123456789" in grown and "load_table" not in grown
    assert re.search(rf" 16MB .* shop::remember.*{line_of(source, 'guilty line')} \(inline", grown)
    assert re.search(rf" 16MB .*shop::serve<\.\.\.>\(.*{line_of(source, 'its caller')}\n", grown)


def test_the_caller_of_a_programs_own_new_is_blamed(tmp_path):
    _, [path, *_] = profile(tmp_path, build("stacks/service.cpp", "-static-libstdc++"))
    listing = pprof("-top", path)
    assert "shop::load_table" in listing and "operator new" not in listing


@pytest.mark.parametrize("mib", range(40, 120, 8))
def test_a_limit_too_small_for_libcs_lines_keeps_the_programs(mib, tmp_path):
    _, [path, _] = profile(tmp_path, build(NAMED), "plainly", LIMIT=f"{mib}M")
    assert line_of(NAMED, "the guilty line") in pprof("-top", "-lines", path)


def test_the_profile_at_exit_shows_what_made_the_peak(tmp_path):
    _, [*_, path] = profile(tmp_path, build(NAMED), "a_batch_job")

    def flat(*options):
        rows = re.findall(r"^ *(\S+)MB .* (\w+)$", pprof("-top", *options, path), re.MULTILINE)
        return {name: round(float(size)) for size, name in rows}

    assert flat("-sample_index=peak_space") == {"load": 32, "sort": 48}
    assert flat() == {"load": 32, "write_out": 16}


def test_pprof_estimates_agree_with_the_text_format(tmp_path):
    words = (build("oom/reported.c"), "two_leaks")
    succeed(*words, LIMIT="8G", SAMPLE="128K", PROFILE=tmp_path / "p.pprof")
    listing = pprof("-top", max(tmp_path.iterdir()))
    flat = {name: float(size) for size, name in re.findall(r"^ *(\S+)MB .* (\w+)$", listing, re.M)}
    assert (flat["leak_small"], flat["leak_large"]) == pytest.approx((300, 100), rel=0.2)
    assert "busy_and_short_lived" in pprof("-top", "-alloc_space", max(tmp_path.iterdir()))


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("is_rebuilt", [False, True])
@pytest.mark.parametrize("prefix", ["p", "p.pprof"])
def test_an_unloaded_plugin_keeps_its_own_blame(prefix, is_rebuilt, build_id, tmp_path):
    for name in ("guilty", "benign", "reborn"):
        built = build("stacks/plugin.c", f"-DNAME={name}", f"-Wl,--build-id={build_id}", *SHARED,
                      f"-Wl,-soname,{name}")
        copy(built, tmp_path, f"{name}.so")
    program = build(NAMED)
    done, [path, _] = profile(tmp_path, program, "one_plugin_after_another", "./guilty.so",
                              "./benign.so", *["reborn.so"] * is_rebuilt, prefix=prefix)
    assert done.stdout == "same address\n"
    blamed = r"(guilty\.so\+|0x)\w+" if is_rebuilt else "guilty"
    assert re.search(rf" 48\.0 MiB  {blamed} < ", done.stderr)
    assert " 16.0 MiB  benign < plugin_leak < " in done.stderr
    listing = tool("jeprof", "--text", program, path) if prefix == "p" else pprof("-top", path)
    assert re.search(r"^ *16(\.0|MB) .* benign$", listing, re.M) and "reborn" not in listing
    assert is_rebuilt or re.search(r"^ *48(\.0|MB) .* guilty$", listing, re.M)


@pytest.mark.parametrize("prefix", ["p", "p.pprof"])
@pytest.mark.parametrize("words", [
    "with_few_descriptors 0", "with_few_descriptors 1", "with_few_descriptors 5",
    "after_the_main_thread", "after_an_upgrade", "with_no_address_space_left",
])
def test_frames_are_named_in_hard_times(words, prefix, tmp_path):
    program = copy(build(NAMED), tmp_path)
    done, [path, *_] = profile(tmp_path, program, *words.split(), prefix=prefix)
    assert " 32.0 MiB  leak_here < " in done.stderr
    if prefix == "p":
        assert "libc" in path.read_text().partition("MAPPED_LIBRARIES:")[2]
    else:
        assert re.search(r" 32MB .* leak_here\n", pprof("-top", path))


def split_debug_file(program, debug):
    debug.parent.mkdir(exist_ok=True)
    for words in (["--only-keep-debug", "--compress-debug-sections", program, debug],
                  ["--strip-all", f"--add-gnu-debuglink={debug}", program]):
        subprocess.run(["objcopy", *words], check=True)


@pytest.mark.parametrize("place, build_id", [("app.debug", "sha1"), (".debug/app", "none")])
def test_a_linked_debug_file_is_used_only_if_it_is_the_right_one(place, build_id, tmp_path):
    flags = (f"-Wl,--build-id={build_id}",)
    program = copy(build(NAMED, *flags), tmp_path)
    split_debug_file(program, tmp_path / place)
    done, [path, _] = profile(tmp_path, program, "plainly")
    assert "MiB  leak_here < " in done.stderr
    assert line_of(NAMED, "the guilty line") in pprof("-top", "-lines", path)
    split_debug_file(copy(build(NAMED, *flags, "-Dleak_here=elsewhere"), tmp_path, "other"),
                     tmp_path / place)
    assert "MiB  app+0x" in profile(tmp_path, program, "plainly")[0].stderr


def test_libcs_debug_file_is_found_by_its_build_id(tmp_path):
    if "install ok installed" not in subprocess.getoutput("dpkg-query -s libc6-dbg"):
        pytest.skip("needs libc6-dbg")
    _, [path, _] = profile(tmp_path, build(NAMED), "plainly")
    assert re.search(r"__libc_start_\w+ \S+\.[ch]:\d+", pprof("-top", "-lines", path))


@pytest.mark.parametrize("library", [b"not a library", None])
def test_names_outlive_a_libdw_that_is_missing_or_crashes(library, tmp_path):
    if library:
        (tmp_path / "libdw.so.1").write_bytes(library)
    else:
        (tmp_path / "crash.c").write_text(
            "__attribute__((constructor)) void crash(void) { __builtin_trap(); }")
        copy(build(tmp_path / "crash.c", *SHARED), tmp_path, "libdw.so.1")
    _, [path, _] = profile(tmp_path, build(NAMED), "plainly",
                           env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert b"leak_here" in gzip.decompress(path.read_bytes())
    assert re.search(r" 32MB .* leak_here\n", pprof("-top", "-lines", path))


def test_the_helper_survives_every_call_to_libcs_heap(tmp_path):
    (tmp_path / "trims.c").write_text(
        "#include <malloc.h>\n__attribute__((constructor)) void trim(void)"
        "{ malloc_trim(0); mallinfo(); malloc_stats(); }")
    copy(build(tmp_path / "trims.c", "-w", *SHARED), tmp_path, "libunwind.so.8")
    done = succeed(build("oom/reported.c"), "the_report_leaves_no_trace", LIMIT="8G",
                   env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert "libunwind found no frame" in done.stderr


def test_a_failed_realloc_takes_no_blame():
    done = succeed(build(NAMED), "after_a_failed_realloc", SIGNAL="USR2")
    assert " 32.0 MiB  allocate_here < " in done.stderr


def test_a_path_stays_text(tmp_path):
    program = copy(build(NAMED), tmp_path, "é\x1b[2J\udcff")
    _, [path, _] = profile(tmp_path, program, "plainly")
    assert "File: é?[2J?\n" in pprof("-top", path)


def test_a_number_is_never_reused(tmp_path):
    _, paths = profile(tmp_path, build(NAMED), "across_deletions_and_exec", prefix="p")
    assert [path.name.split(".")[2] for path in paths] == ["3", "4", "5"]
