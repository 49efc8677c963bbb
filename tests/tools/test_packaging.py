import re
import shlex
import subprocess

import pytest
from harness import BUILD, CC, LIBRARY, ROOT, TESTS, VERSION, build, run, succeed

# Programs have the layout inlined, and only the soname tells the loader and the package manager
# that it has changed. So a row never changes once it is released: a new layout gets a new row.
LAST_LAYOUT_OF = {"libsgipool.so.0": 3, "libsgipool.so.1": 4}
LAYOUT = int(re.search(r"_layout(\d+)", (ROOT / "include/sgipool_list.h").read_text())[1])

EXPORTS = """
    malloc free calloc realloc aligned_alloc memalign posix_memalign valloc pvalloc
    malloc_usable_size free_sized free_aligned_sized cfree malloc_trim mallinfo mallinfo2
    setrlimit setrlimit64 prlimit prlimit64
    malloc_stats malloc_info mallopt
    __libc_malloc __libc_calloc __libc_memalign __libc_free __libc_realloc
    _Znwm _Znam _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm
""".split()
API = """
    sgipool_alloc_aligned sgipool_alloc_miss sgipool_free_miss sgipool_free_unsized
    sgipool_get_stats sgipool_set_oom_handler sgipool_trim
""".split() + [f"sgipool_thread_cache_layout{LAYOUT}"]


def output(*words, **options):
    return succeed(*words, preload=None, **options).stdout


def defined(*words):
    return sorted(re.findall(r"^\w+ \w (\S+)$", output("nm", "--defined-only", *words), re.M))


def test_exported_symbols_are_pinned():
    assert defined("-D", LIBRARY) == sorted(EXPORTS + API)
    assert defined("-g", BUILD / "libsgipool.a") == sorted(API)


def test_only_libc_is_needed():
    dynamic = output("readelf", "-d", LIBRARY)
    needed = re.findall(r"NEEDED.*\[(\w+)", dynamic)
    assert "libc" in needed and set(needed) <= {"libc", "libdl", "libpthread", "ld"}


def test_a_new_layout_has_a_new_soname():
    [soname] = re.findall(r"SONAME.*\[(.*)\]", output("readelf", "-d", LIBRARY))
    assert soname == list(LAST_LAYOUT_OF)[-1]
    assert LAYOUT <= LAST_LAYOUT_OF[soname], "raise ABI in the Makefile, and add a row"


def make(target, prefix, *words):
    output("make", "-C", ROOT, f"BUILD={BUILD.relative_to(ROOT)}", f"PREFIX={prefix}", "DESTDIR=/",
           *words, target)


def test_install_use_and_uninstall(tmp_path):
    prefix = tmp_path / "prefix"
    make("install", prefix)
    flags = output("pkg-config", "--cflags", "--libs", "sgipool",
                   env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"})
    found = {"LD_LIBRARY_PATH": f"{prefix}/lib"}
    assert output(build("api/sized.c", *shlex.split(flags)), "whose_malloc", env=found) == "1\n"
    assert "statistics" in succeed("ls", preload="libsgipool.so", env=found, STATS=1).stderr
    assert "sgipool" in output(prefix / "bin/sgipool-compare", "--rounds=1", "--", "ls")
    assert "--watch" in output(prefix / "bin/sgipool-inspect", "--help")
    make("uninstall", prefix)
    assert [path for path in prefix.rglob("*") if not path.is_dir()] == []


def configure(folder, prefix, lines):
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.10)
        project(user C)
        {lines}""")
    return run("cmake", "-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}",
               preload=None)


@pytest.mark.parametrize("words", [
    [], ["LIBDIR=$(PREFIX)/sgipool/lib", "INCLUDEDIR=$(PREFIX)/include/a b",
         "LIBEXECDIR=$(BINDIR)"]], ids=["usual folders", "others"])
def test_a_prefix_that_has_moved_serves_cmake_and_the_tools(words, tmp_path):
    make("install", tmp_path / "first place", *words)
    prefix = tmp_path / "second"
    (tmp_path / "first place").rename(prefix)
    done = configure(tmp_path, prefix, f"""
        find_package(sgipool REQUIRED)
        find_package(sgipool REQUIRED)
        add_definitions(-D_GNU_SOURCE -pthread "-I{TESTS}")
        foreach(kind sgipool static)
            add_executable(${{kind}} "{TESTS}/api/sized.c")
            target_link_libraries(${{kind}} sgipool::${{kind}} -pthread)
        endforeach()""")
    assert done.returncode == 0, done.stderr
    output("cmake", "--build", tmp_path / "build")
    assert output(tmp_path / "build/sgipool", "whose_malloc") == "1\n"
    assert output(tmp_path / "build/static", "whose_malloc") == "0\n"
    (tmp_path / "link").symlink_to(prefix / "bin/sgipool-compare")
    assert "sgipool" in output(tmp_path / "link", "--rounds=1", "--", "ls")


def test_pkg_config_follows_a_move_on_request(tmp_path):
    make("install", tmp_path / "first")
    (tmp_path / "first").rename(tmp_path / "second")
    flags = output("pkg-config", "--define-prefix", "--cflags", "--libs", "sgipool",
                   env={"PKG_CONFIG_PATH": f"{tmp_path}/second/lib/pkgconfig"})
    assert flags.split()[:2] == [f"-I{tmp_path}/second/include", f"-L{tmp_path}/second/lib"]


def test_cmake_checks_the_version(tmp_path):
    make("install", tmp_path / "prefix")
    wishes = {"0.1": 1, VERSION: 1, f"{VERSION} EXACT": 1, "0.1 EXACT": 0, "99": 0, "0.1...0.2": 0}
    wishes.update({f"0.1...{VERSION}": 1, f"0.1...<{VERSION}": 0})
    done = configure(tmp_path, tmp_path / "prefix", "".join(
        f'find_package(sgipool {wish} QUIET)\nmessage("${{sgipool_FOUND}}")\n' for wish in wishes))
    assert dict(zip(wishes, map(int, done.stderr.split()))) == wishes


@pytest.mark.parametrize("flag", ["-U__linux__", "-U__LP64__"])
def test_an_unsupported_platform_is_named(flag):
    done = subprocess.run([*shlex.split(CC), flag, "-E", ROOT / "src/base/compiler.h"],
                          capture_output=True, text=True)
    assert done.returncode and "libsgipool needs 64-bit" in done.stderr
