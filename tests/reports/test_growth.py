import re

import pytest

SIGNAL = {"SIGNAL": "RTMIN+1", "SAMPLE": "32K"}


def growth(report):
    """The heading, and each row's rate, gain and stack."""
    heading, *rows = report[report.index("Growth"):report.index("Live memory")].splitlines()
    found = [re.match(r" +(\S+) MiB/\w+ +\+(\S+) MiB  (.*)", row) for row in rows]
    return heading, [(float(row[1]), float(row[2]), row[3]) for row in found if row]


def test_the_second_report_leads_with_what_grew(start):
    puppet = start(**SIGNAL)
    assert "Growth" not in puppet.do("build_table 100", "leak 5", "send_signal 1")
    report = puppet.do("leak 20", "pass_ms 120000", "send_signal 1")
    heading, [(rate, gain, stack)] = growth(report)
    assert heading.startswith("Growth in the last 2.0 min (+") and "MiB/min" in heading
    assert "leak < " in stack and (rate, gain) == pytest.approx((10, 20), rel=0.2)
    assert "build_table" in report.split("Live memory")[1].splitlines()[1]
    assert "(no stack grew)" in puppet.do("pass_ms 1000", "send_signal 1")


@pytest.mark.parametrize("work, resident, part, advice", [
    ("leak 30", 30, "live", None),
    ("map 30", 30, "outside malloc", "Most of the growth is outside malloc"),
    ("map_file 30", 30, "outside malloc", "Most of the growth is mapped files"),
    ("thin_out 30", 30, "idle", "Most of the growth is idle"),
    ("reserve 30", 0, "live", None),
])
def test_growth_accounts_for_all_of_rss(start, work, resident, part, advice):
    puppet = start(PURGE_DELAY="never", **SIGNAL)
    puppet.do("build_table 50", "send_signal 1")
    report = puppet.do(work, "pass_ms 1000", "send_signal 1")
    whole, parts = growth(report)[0].split("): ")
    whole = float(re.search(r"\((\S+) MiB resident", whole)[1])
    parts = {name: float(size) for size, name in re.findall(r"([-+]\S+) ([^,]+)", parts)}
    assert sum(parts.values()) == pytest.approx(whole, abs=0.3)
    assert (whole, parts[part]) == pytest.approx((resident, 30), abs=5)
    assert advice in report if advice else "Most " not in report


def test_a_large_mapping_is_not_blamed_for_a_leak(start):
    puppet = start(**SIGNAL)
    assert "Most memory is outside" in puppet.do("map 100", "send_signal 1")
    assert "Most " not in puppet.do("leak 10", "send_signal 1")


def test_the_interval_gives_the_first_report_a_point_after_start_up(start):
    puppet = start(INTERVAL="1s", **SIGNAL)
    puppet.do(*["build_table 20", "pass_seconds 1"] * 3, *["leak 1", "pass_seconds 1"] * 13)
    heading, rows = growth(puppet.do("fail") + puppet.do("send_signal 1"))
    assert heading.startswith("Growth in the last 8.0 s")
    assert [(round(gain / 8), "leak < " in stack) for _, gain, stack in rows] == [(1, True)]


def test_a_failure_shows_growth_too(start):
    report = start(INTERVAL="1s", LIMIT="1G").do("pass_seconds 1", "leak 30", "pass_ms 500", "fail")
    assert "leak < " in growth(report)[1][0][2]


def test_a_worker_starts_its_own_history(start):
    puppet = start(**SIGNAL)
    puppet.do("send_signal 1", "leak 5", "fork_worker")
    assert "Growth" not in puppet.do("send_signal 1")


def test_a_slow_leak_is_not_taken_for_idle_memory(start):
    """A large heap is extended by several MiB of huge pages at a time."""
    puppet = start(**SIGNAL)
    puppet.do("leak 220", "send_signal 1")
    assert "no leak" not in puppet.do(*["leak 1", "pass_ms 100", "send_signal 1"] * 20)
