import re
import shlex
import subprocess

import pytest
from harness import BUILD, CC, LIBRARY, ROOT, build, succeed

# Programs have the layout inlined, and only the soname tells the loader and the package manager
# that it has changed. So a row never changes once it is released: a new layout gets a new row.
LAST_LAYOUT_OF = {"libsgipool.so.0": 3, "libsgipool.so.1": 4}
LAYOUT = int(re.search(r"_layout(\d+)", (ROOT / "include/sgipool_list.h").read_text())[1])

EXPORTS = """
    malloc free calloc realloc aligned_alloc memalign posix_memalign valloc pvalloc
    malloc_usable_size free_sized free_aligned_sized cfree malloc_trim mallinfo mallinfo2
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


def test_install_use_and_uninstall(tmp_path):
    prefix = tmp_path / "prefix"
    make = ("make", "-C", ROOT, f"BUILD={BUILD.relative_to(ROOT)}", f"PREFIX={prefix}", "DESTDIR=/")
    output(*make, "install")
    flags = output("pkg-config", "--cflags", "--libs", "sgipool",
                   env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"})
    found = {"LD_LIBRARY_PATH": f"{prefix}/lib"}
    assert output(build("api/sized.c", *shlex.split(flags)), "whose_malloc", env=found) == "1\n"
    assert "statistics" in succeed("ls", preload="libsgipool.so", env=found, STATS=1).stderr
    assert "sgipool" in output(prefix / "bin/sgipool-compare", "--rounds=1", "--", "ls")
    output(*make, "uninstall")
    assert [path for path in prefix.rglob("*") if not path.is_dir()] == []


@pytest.mark.parametrize("flag", ["-U__linux__", "-U__LP64__"])
def test_an_unsupported_platform_is_named(flag):
    done = subprocess.run([*shlex.split(CC), flag, "-E", ROOT / "src/base/compiler.h"],
                          capture_output=True, text=True)
    assert done.returncode and "libsgipool needs 64-bit" in done.stderr
