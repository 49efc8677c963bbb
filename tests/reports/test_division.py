import json
import re

import pytest
from harness import MIB, build, succeed

DIVISION = (r"(\S+) MiB resident: (\S+) live, (\S+) idle in the pool, (\S+) idle in libc's heap, "
            r"(\S+) outside malloc")


def test_the_parts_add_up_in_every_output(start):
    puppet = start(SIGNAL="RTMIN+1", STATS=1, LIMIT="8G")
    said = puppet.do("build_table 20", "leak 30", "map 25", "send_signal 1", "fail")
    rows = [[float(number) for number in row] for row in re.findall(DIVISION, said)]
    assert len(rows) == 3 and "Most memory is outside" not in said
    for resident, live, pool_idle, libc_idle, outside in rows:
        assert live + pool_idle + libc_idle + outside == pytest.approx(resident, abs=0.3)
        assert (live, outside) == pytest.approx((50, 29), abs=4)


@pytest.mark.parametrize("huge_pages, most_ahead", [("off", 0), ("auto", 8)])
def test_free_memory_in_libcs_heap_is_not_called_outside(start, huge_pages, most_ahead):
    puppet = start(SIGNAL="RTMIN+1", STATS="json", PURGE_DELAY="never", HUGE_PAGES=huge_pages)
    said = puppet.do("thin_out 200", "send_signal 1")
    _, live, _, libc_idle, outside = map(float, re.search(DIVISION, said).groups())
    assert live == pytest.approx(200 / 64, abs=3) and outside < 8
    assert -3 <= libc_idle - 200 * 63 / 64 <= 3 + most_ahead
    stats = json.loads(said.splitlines()[-1])
    assert stats["libc_idle"] == pytest.approx(libc_idle * MIB, abs=MIB)
    assert "Most memory is outside" not in said


def test_memory_that_libc_has_given_back_is_not_called_idle(start):
    puppet = start(STATS="json", PURGE_DELAY="0")
    puppet.do("thin_out 200", "map 100", "pass_seconds 5")
    stats = json.loads(puppet.finish())
    assert stats["libc_given_back"] > 180 * MIB and stats["libc_idle"] < 10 * MIB
    assert stats["outside_malloc"] == pytest.approx(105 * MIB, abs=6 * MIB)


def test_statistics_give_the_share_of_bytes_too(start):
    puppet = start(STATS=1)
    puppet.do("build_table 10", "reserve 990")
    said = puppet.finish()
    assert re.search(r"requests .*\(100\.0%\).*\n  bytes .*\(1\.0%\)", said)


@pytest.mark.parametrize("work, is_hinted", [("churn 100", False), ("leak 20", True)])
def test_a_greater_max_size_is_suggested_only_for_blocks_that_stay(start, work, is_hinted):
    assert ("SGIPOOL_MAX_SIZE=" in start(STATS=1).finish(work)) == is_hinted


def test_untouched_blocks_are_not_called_resident(start):
    said = start(SIGNAL="RTMIN+1").do("reserve 500", "send_signal 1")
    assert "live (not all of it resident), " in said


def test_a_large_mapping_gets_advice(start):
    assert "pmap -x" in start(SIGNAL="RTMIN+1").do("leak 10", "map 50", "send_signal 1")


def test_long_rows_stay_readable():
    said = succeed(build("reports/names.cpp", "-std=c++17", "-O0"), LIMIT="1G",
                   SAMPLE="64K").stderr
    assert max(map(len, said.splitlines())) <= 170
    top = re.search(r"MiB  (std::.*?descend)\n", said, re.DOTALL)[1]
    own = "a_rather_long_namespace::with_internal_details::"
    assert re.split(r"\s+< ", top) == ["std::map::operator[]", own + "Keeper::operator()",
                                       own + "Keeper::operator<", own + "descend"]
    assert "descend < main" in said and said.count("descend") == said.count("operator<")
    failing = said[said.index("Failing call"):].splitlines()
    assert len(failing) == 3 and failing[2].endswith("< ...")


def test_a_long_row_names_a_stripped_file_once():
    said = succeed(build("reports/names.cpp", "-std=c++17", "-O0", "-s"), LIMIT="1G").stderr
    assert re.search(r"Failing call: names\+0x\w+ < \+0x\w+ < \+0x", said)
