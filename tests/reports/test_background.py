import json
import re
import time
from pathlib import Path

import pytest
from harness import BUILD, LIBRARY, MIB, succeed


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def threads(pid):
    return [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status")]


def ask(pid):
    done = succeed(BUILD / "sgipool-inspect", "--json", "--wait=1m", pid, preload=None, timeout=90)
    return json.loads(done.stdout)


def test_there_is_one_thread_on_request_and_again_in_a_child(start):
    for value, count in [("", 1), ("off", 1), ("on", 2)]:
        puppet = start(BACKGROUND=value)
        for verb in "leak 1", "fork_worker", "fork_worker":
            assert puppet.do(verb) == ""
            assert len(threads(puppet.pid)) == count
    assert ask(puppet.pid)["pid"] == puppet.pid != puppet.process.pid
    assert puppet.finish() == ""


@pytest.mark.parametrize("scenario", ["bursts_in_the_pool", "bursts_in_libc"])
def test_idle_memory_of_a_silent_process_goes_back(serve, scenario):
    def resident(process):
        return int(re.search(r"RssAnon:\s*(\d+)", threads(process.pid)[0])[1]) * 1024

    without, process = (serve(scenario, LIBRARY, BACKGROUND=value) for value in ("off", "on"))
    eventually(lambda: resident(process) < 8 * MIB)
    assert resident(without) > 24 * MIB


def test_metrics_of_a_silent_process_stay_fresh(serve, tmp_path):
    serve("main_ends_alone", BACKGROUND="on", METRICS=tmp_path, INTERVAL="1s")
    for _ in range(2):
        eventually((tmp_path / "sgipool.prom").exists)
        (tmp_path / "sgipool.prom").unlink()


def test_the_thread_takes_no_signal(serve):
    process = serve("a_blocked_signal_stays_pending", BACKGROUND="on")
    eventually(lambda: "Name:\tsgipool\n" in threads(process.pid)[-1])
    blocked = int(re.search(r"SigBlk:\s*(\w+)", threads(process.pid)[-1])[1], 16)
    # SIGKILL, SIGSTOP, and those with which libc talks to its threads.
    assert {bit + 1 for bit in range(64) if not blocked >> bit & 1} <= {9, 19, 32, 33, 34}


def test_the_thread_outlives_main_but_not_the_last_thread(serve):
    process = serve("main_ends_first", BACKGROUND="on")
    for _ in range(3):
        assert ask(process.pid)["pid"] == process.pid


def test_a_process_that_may_have_no_thread_runs_without(start):
    puppet = start(BACKGROUND="on", launcher=["prlimit", f"--stack={1 << 40}", f"--as={1 << 39}"])
    assert "ignoring SGIPOOL_BACKGROUND" in puppet.do("leak 1")
    assert puppet.finish() == ""
