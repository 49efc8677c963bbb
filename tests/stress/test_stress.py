import statistics

import pytest
from harness import BUILD, CHECKED, LIBRARY, ROOT, TESTS, build, succeed

SOURCE = "stress/stress.c"
CORE = [source for source in sorted(ROOT.glob("src/*/*.c"))
        if "next" not in source.name and source.parent.name != "musl"]
SANITIZERS = {
    # ThreadSanitizer lets a program map only in a few windows; this one starts at 64 GiB.
    "thread": ("-fsanitize=thread", "-DRANGE_WINDOW=0x1000000000"),
    "undefined": ("-fsanitize=undefined", "-fno-sanitize-recover=all"),
}
FAMILY = "stress/family.c"
# A sanitizer keeps the usual names for itself. The attribute called malloc is renamed too.
RENAMED = ["-Wno-attributes"] + [f"-D{name}=renamed_{name}" for name in (
    "malloc", "free", "calloc", "realloc", "memalign", "aligned_alloc", "posix_memalign", "valloc",
    "pvalloc", "malloc_usable_size", "malloc_trim", "cfree", "free_sized", "free_aligned_sized",
    "open_memstream")]
FAMILY_SETTINGS = [{}, {"PURGE_DELAY": "0"}, {"LIMIT": "8G", "SAMPLE": "64K"}]


def run_sanitized(source, flags, sanitizer, *words, **settings):
    program = build(source, "-DSGIPOOL_CHECKED", f"-I{ROOT}/src", *flags, *SANITIZERS[sanitizer],
                    compiler="gcc")
    # Older ThreadSanitizers cannot cope with the address randomisation of newer kernels.
    done = succeed("setarch", "-R", program, *words, preload=None, timeout=240, **settings)
    assert done.stderr == ""


@pytest.mark.parametrize("settings", [{}, {"LIMIT": "8G", "SAMPLE": "64K"}], ids=str)
@pytest.mark.parametrize("sanitizer", SANITIZERS)
def test_clean_under_sanitizer(sanitizer, settings):
    run_sanitized(SOURCE, CORE, sanitizer, "stress", 4, **settings)


@pytest.mark.parametrize("settings", [*FAMILY_SETTINGS, {"env": {"OPERATORS_ARE_REPLACED": "1"}}],
                         ids=str)
@pytest.mark.parametrize("sanitizer", SANITIZERS)
def test_malloc_family_is_clean_under_sanitizer(sanitizer, settings):
    sources = [*(ROOT / f"preload/{name}.c" for name in ("malloc", "operators", "extensions")),
               TESTS / "stress/real_glibc.c",
               *(source for source in CORE if source.name != "native_linked.c")]
    run_sanitized(FAMILY, RENAMED + sources, sanitizer, "family", 1, 24, **settings)


@pytest.mark.parametrize("settings", FAMILY_SETTINGS, ids=str)
@pytest.mark.parametrize("library, arenas", [(LIBRARY, 16), (CHECKED, 1)],
                         ids=["arena for each thread", "one arena, checked"])
def test_malloc_family_under_the_preload(library, arenas, settings):
    succeed(build(FAMILY, "-lstdc++"), "family", 2, 48, preload=library,
            env={"MALLOC_ARENA_MAX": str(arenas)}, **settings)


def test_valid_at_full_speed():
    succeed(build(SOURCE, BUILD / "checked/libsgipool.a"), "stress", 3, preload=None)


@pytest.mark.soak
def test_ten_minutes_with_flat_memory():
    done = succeed(build(SOURCE, BUILD / "checked/libsgipool.a"), "stress", 600,
                   preload=None, timeout=700)
    sizes = [int(line) for line in done.stdout.split()]
    tenth = len(sizes) // 10
    means = [statistics.mean(sizes[i * tenth:(i + 1) * tenth]) / 2**20 for i in range(10)]
    print(f"{len(sizes)} generations; MiB in each tenth:", *(f"{mean:.1f}" for mean in means))
    assert statistics.mean(means[7:]) < statistics.mean(means[1:4]) * 1.1
