import re

import pytest
from harness import SHARED, build, scenarios, succeed

BUILDS = {
    "optimised": ("-O2", "-fomit-frame-pointer"),
    "debug": ("-O0", "-no-pie"),
}


def plugin(*flags):
    return build("stacks/plugin.c", "-DNAME=guilty", "-O2", *SHARED, *flags)


@pytest.mark.parametrize("kind", BUILDS)
@pytest.mark.parametrize("name", scenarios("stacks/ordinary.c"))
def test_a_sample_has_the_stack_that_glibc_finds(name, kind, tmp_path):
    program = build("stacks/ordinary.c", *BUILDS[kind])
    done = succeed(program, name, plugin(), SAMPLE="1K", PROFILE=tmp_path / "p")
    [profile] = tmp_path.iterdir()
    rows = re.findall(r"^\d: (?:777777|1555554) .* @ \S+ (.*)", profile.read_text(), re.MULTILINE)
    expected = [int(word, 16) for word in done.stdout.split()]
    assert rows and len(expected) >= 4
    for row in rows:
        found = [int(word, 16) for word in row.split()]
        if name == "in_a_coroutine":  # what follows its first function is made up
            found, expected = found[:4], expected[:4]
        # The instruction that a signal interrupted is stored as if it were a return address.
        assert found == pytest.approx(expected, abs=int(name == "on_a_signal_stack"))


def test_a_sample_is_named():
    done = succeed(build("stacks/named.c"), "plainly", SIGNAL="USR2")
    assert " 32.0 MiB  leak_here < plainly < main\n" in done.stderr


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("name", scenarios("stacks/hostile.c"))
def test_sampling_survives(name, build_id, tmp_path):
    program = build("stacks/hostile.c", "-U_FORTIFY_SOURCE")
    succeed(program, name, plugin(f"-Wl,--build-id={build_id}"), SAMPLE="16", LIMIT="8G",
            PROFILE=tmp_path / "p")
    assert re.search(r"\[\d+: \d+000\] @ 0x", max(tmp_path.iterdir()).read_text())
