import signal

import pytest
from harness import IS_MUSL, MIB, build, run, scenarios, succeed

SOURCE = "misuse/misuse.c"
FAULTS = ["double free", "invalid pointer", "corrupted"]
MISUSES = [(name, fault) for name in scenarios(SOURCE) for fault in FAULTS
           if name.startswith(fault.replace(" ", "_"))]


@pytest.mark.parametrize("size", [32, 48, 128])
@pytest.mark.parametrize("name, fault", MISUSES)
def test_misuse_aborts_with_one_line(name, fault, size):
    done = run(build(SOURCE), name, size)
    assert done.returncode == -signal.SIGABRT
    [line] = done.stderr.splitlines()
    assert line.startswith("sgipool: ") and fault in line and f" at {done.stdout} " in line


@pytest.mark.parametrize("name, size", [
    *((name, size) for name in scenarios(SOURCE) if name.startswith("libc_")
      for size in (200, 1024, 4096, 50000)),
    ("overflow_into_the_next_header", 4096),
])
def test_misuse_of_libcs_blocks_still_aborts(name, size):
    done = run(build(SOURCE), name, size)
    if IS_MUSL and not done.stderr:  # its own checks end in an instruction that traps
        assert -done.returncode in (signal.SIGSEGV, signal.SIGILL, signal.SIGTRAP)
    else:
        assert done.returncode == -signal.SIGABRT and done.stderr


@pytest.mark.parametrize("size", [200, 4096, 65536, 2 * MIB, 24 * MIB])
@pytest.mark.parametrize("name", [name for name in scenarios(SOURCE) if "shelved_" in name])
def test_misuse_of_a_shelved_block_is_named(name, size):
    done = run(build(SOURCE), name, size, PURGE_DELAY="60s")
    assert done.returncode == -signal.SIGABRT
    [line] = done.stderr.splitlines()
    assert line.startswith("sgipool: corrupted" if "written" in name else "sgipool: double free")
    assert f" at {done.stdout} " in line


def test_with_reports_on_the_call_is_named():
    done = run(build(SOURCE), "double_free_at_once", 32, OOM_HANDLER="report")
    assert done.returncode == -signal.SIGABRT
    assert "double_free_at_once < main" in done.stderr.splitlines()[1]


def test_innocent_contents_pass_and_the_address_is_random():
    addresses = {int(succeed(build(SOURCE), "innocent_contents", 32).stdout, 16) >> 21
                 for _ in range(4)}
    assert len(addresses) > 2
