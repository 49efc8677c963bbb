"""What each key of the JSON statistics means. Keys may be added, but none may change."""

import json
import time

import pytest
from harness import EMULATOR, MIB, build, succeed

COUNT = 1000
pytestmark = [pytest.mark.no_limit,
              pytest.mark.skipif(bool(EMULATOR), reason="RSS and the name are the emulator's")]


def statistics(count, burst_mib=0, **settings):
    done = succeed("sh", "-c", 'echo $$; exec "$@"', "sh", build("contract/figures.c"),
                   "known_requests", count, burst_mib, STATS="json", **settings)
    stats = json.loads(done.stderr.splitlines()[-1])
    assert stats["pid"] == int(done.stdout)
    return stats


def test_every_key():
    start = int(time.time())
    empty, stats, burst = statistics(0), statistics(COUNT), statistics(0, 20)
    unchecked = set(stats) - {"pid"}

    def value(key):
        unchecked.discard(key)
        return stats[key]

    def each(key):
        return (value(key) - empty[key]) / COUNT

    assert (value("program"), value("max_size"), value("occasion")) == ("figures", 128, "exit")
    assert start <= value("time") <= time.time()
    # A realloc in place is a request only if the block is libc's.
    assert (each("pool_requests"), each("libc_requests")) == (3, 9)
    assert value("poolable_requests") == {
        "256": 2 * COUNT, "512": COUNT, "1024": 3 * COUNT, "2048": COUNT, "4096": COUNT}
    assert (each("pool_requested_bytes"), each("pool_live")) == (128 + 16 + 64, 128 + 64)
    held = 129 + 256 + 257 + 1024 + 1025 + 4096 + 4100 + 600
    assert held <= each("libc_live") < held * 1.05
    assert held + 599 <= each("libc_requested_bytes") < (held + 599) * 1.05
    rows = {row.pop("block_size"): row for row in value("classes")}
    assert rows[128] == {"requests": COUNT, "live_blocks": COUNT, "chunks": 2}
    assert (rows[16]["requests"], rows[16]["live_blocks"]) == (COUNT, 0)

    assert stats["pool_live"] <= value("pool_resident") <= value("pool_mapped") < MIB
    assert value("pool_idle") == stats["pool_resident"] - stats["pool_live"]
    parts = "pool_live", "libc_live", "pool_idle", "libc_idle", "outside_malloc"
    assert sum(map(value, parts)) == pytest.approx(value("process_resident"), abs=MIB / 2)
    assert stats["libc_idle"] < 3 * MIB and stats["outside_malloc"] < 5 * MIB

    assert value("pool_peak") == stats["pool_resident"]
    assert burst["pool_resident"] < 5 * MIB and 20 * MIB <= burst["pool_peak"] < 23 * MIB
    for key in "given_back", "libc_given_back":
        assert value(key) == 0 and 15 * MIB < burst[key] < 23 * MIB

    assert value("limit") == value("oom_events") == value("oom_failures") == 0
    assert not unchecked


def test_a_refused_request_is_an_event_and_a_failure():
    done = succeed(build("contract/figures.c"), "one_refused_request", STATS="json", LIMIT="64M")
    stats = json.loads(done.stderr.splitlines()[-1])
    assert (stats["limit"], stats["oom_events"], stats["oom_failures"]) == (64 * MIB, 1, 1)


def test_sampled_blocks_are_libcs_requests():
    plain, sampled = statistics(COUNT), statistics(COUNT, SAMPLE="4K")
    moved = plain["pool_requests"] - sampled["pool_requests"]
    assert moved > 10 and sampled["libc_requests"] - plain["libc_requests"] >= moved
    assert sampled["poolable_requests"] == plain["poolable_requests"]
