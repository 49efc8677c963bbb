"""Names for generated code. The puppet has two such functions, and the tests write its map."""

import gzip
import os
import re
import time
from pathlib import Path

import pytest
from harness import MIB

OUTER, INNER = 0x200000000, 0x200000040
MAP = f"{OUTER:x} 40 outer\n0x{INNER:016x} 0x40 inner()\n".encode()
NAMED, UNNAMED = "inner() < outer", "(unnamed code)"


@pytest.fixture
def puppet(start, tmp_path):
    puppet = start(SIGNAL="RTMIN+1", SAMPLE="32K", LIMIT="8G", PROFILE=tmp_path / "p.pprof")
    puppet.map = Path(f"/tmp/perf-{puppet.pid}.map")
    puppet.map.unlink(missing_ok=True)
    puppet.do("leak_under_jit 4")
    yield puppet
    puppet.map.unlink(missing_ok=True)


def ask(puppet):
    """What stands for the generated code in the top row, and what is said about the map."""
    report = puppet.do("send_signal 1")
    row = re.search(r"leak < (.*?) < leak_under_jit < ", re.sub(r"\n +<", " <", report))
    assert row, report
    return row[1], "".join(re.findall(r"^The perf map .*map, (.*)\.$", report, re.MULTILINE))


def test_without_a_map_the_stack_still_reaches_the_caller(puppet):
    assert ask(puppet) == (UNNAMED, "")


def test_the_report_and_the_profile_have_the_names(puppet, tmp_path):
    puppet.map.write_bytes(MAP)
    assert ask(puppet) == (NAMED, "")
    [profile] = tmp_path.iterdir()
    assert b"inner()" in gzip.decompress(profile.read_bytes())


@pytest.mark.parametrize("text, names", [
    (f"{INNER:x} 40 earlier\n".encode() + MAP, NAMED),
    (MAP + f"{INNER:x} 40 half writt".encode(), NAMED),
    (MAP + f"{INNER:x} 1 too_short\n{INNER:x} 40\n{INNER:x} 40 \n-1 -1 all\n".encode(), NAMED),
    (MAP + f"{INNER:x} ffffffffffffffff wraps\n".encode(), NAMED),
    (b"\0\xff\n\n" + b"x" * MIB + b"\n" + MAP, NAMED),
    (MAP + f"{INNER:x} 40 ".encode() + b"x" * MIB + b"\n", NAMED),
    (MAP.replace(b"inner()", b"%s%n\x1b[2J\r"), "%s%n?[2J? < outer"),
    (MAP.replace(b"inner()", b"py::f:/" + b"folder/" * 20 + b"a.py"), "py::f:a.py < outer"),
], ids=["last", "unfinished", "malformed", "wraps", "junk", "long", "controls", "path"])
def test_a_map_is_only_text(puppet, text, names):
    puppet.map.write_bytes(text)
    assert ask(puppet) == (names, "")


def test_a_map_of_an_earlier_process_is_refused(puppet):
    puppet.map.write_bytes(MAP)
    os.utime(puppet.map, (time.time() - 3600,) * 2)
    assert ask(puppet) == (UNNAMED, "is older than this process")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_map_of_another_user_is_refused(puppet):
    puppet.map.write_bytes(MAP)
    os.chown(puppet.map, 12345, 12345)
    assert ask(puppet) == (UNNAMED, "belongs to another user")


@pytest.mark.parametrize("kind", ["link", "pipe"])
def test_a_map_must_be_a_regular_file(puppet, kind, tmp_path):
    (tmp_path / "target").write_bytes(MAP)
    puppet.map.symlink_to(tmp_path / "target") if kind == "link" else os.mkfifo(puppet.map)
    assert ask(puppet) == (UNNAMED, "is not a regular file")


def test_only_the_end_of_a_huge_map_is_read(puppet):
    outer, inner = MAP.splitlines(keepends=True)
    with puppet.map.open("wb") as file:
        file.write(outer)
        file.seek(100 * 1024 * MIB)
        file.write(b"\n" + inner)
    assert ask(puppet) == (f"inner() < {UNNAMED}", "is larger than 64 MiB, so only its end is read")


def test_a_failing_call_goes_through_generated_code(start):
    said = start(LIMIT="40M").do("leak_under_jit 100")
    assert f"leak < {UNNAMED} < leak_under_jit < " in said.split("Failing call")[1]
