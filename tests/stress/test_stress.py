import statistics

import pytest
from harness import BUILD, ROOT, build, succeed

SOURCE = "stress/stress.c"
CORE = [source for source in sorted(ROOT.glob("src/*/*.c"))
        if not source.name.startswith("next")]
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
    means = [statistics.mean(sizes[i * tenth:(i + 1) * tenth]) / 2**20 for i in range(10)]
    print(f"{len(sizes)} generations; MiB in each tenth:", *(f"{mean:.1f}" for mean in means))
    assert statistics.mean(means[7:]) < statistics.mean(means[1:4]) * 1.1
