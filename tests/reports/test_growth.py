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
