import statistics

import pytest
from harness import BUILD, ROOT, build, succeed

SOURCE = "stress/stress.c"
CORE = [source for source in sorted(ROOT.glob("src/*/*.c"))
        if source.name not in ("next.c", "object.c")]
SANITIZERS = {
    # ThreadSanitizer lets a program map only in a few windows; this one starts at 64 GiB.
    "thread": ("-fsanitize=thread", "-DRANGE_WINDOW=0x1000000000"),
    "undefined": ("-fsanitize=undefined", "-fno-sanitize-recover=all"),
}


@pytest.mark.parametrize("settings", [{}, {"LIMIT": "8G", "SAMPLE": "64K"}], ids=str)
@pytest.mark.parametrize("sanitizer", SANITIZERS)
def test_clean_under_sanitizer(sanitizer, settings):
    program = build(SOURCE, "-DSGIPOOL_CHECKED", f"-I{ROOT}/src", *CORE, *SANITIZERS[sanitizer],
                    compiler="gcc")
    # Older ThreadSanitizers cannot cope with the address randomisation of newer kernels.
    done = succeed("setarch", "-R", program, "stress", 4, preload=None, timeout=240, **settings)
    assert done.stderr == ""


def test_valid_at_full_speed():
    succeed(build(SOURCE, BUILD / "checked/libsgipool.a"), "stress", 3, preload=None)


@pytest.mark.soak
def test_ten_minutes_with_flat_memory():
    done = succeed(build(SOURCE, BUILD / "checked/libsgipool.a"), "stress", 600,
                   preload=None, timeout=700)
    sizes = [int(line) for line in done.stdout.split()]
    tenth = len(sizes) // 10
    early, late = statistics.mean(sizes[tenth:2 * tenth]), statistics.mean(sizes[-tenth:])
    print(f"{len(sizes)} generations: {early / 2**20:.1f} MiB early, {late / 2**20:.1f} MiB late")
    assert late < early * 1.1
