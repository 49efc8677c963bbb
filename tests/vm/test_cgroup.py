"""SGIPOOL_LIMIT=80% in a real cgroup of 200M."""

import glob
import re
from types import SimpleNamespace

import pytest
from harness import LIBRARY, MIB, TESTS, build
from vm.machine import Machine

pytestmark = pytest.mark.slow

HEADLINE = "sgipool: out of memory in "
SHARED_SCRIPT = TESTS / "vm/cgroup.sh"
SHELL = "/bin/bash"
UNWINDER = glob.glob("/usr/lib/x86_64-linux-gnu/libunwind.so.8")


@pytest.fixture(scope="module", params=[2, 1], ids="version_{}".format)
def container(request):
    """Runs a script, and sees that the kernel killed nothing."""
    def run(script, kills=0):
        worker = build("vm/worker.c")
        done = machine.run(
            f"VERSION={request.param} LIBRARY='{LIBRARY}' WORKER='{worker}'\n"
            f". '{SHARED_SCRIPT}'\n{script}", [LIBRARY, worker, SHELL, SHARED_SCRIPT, *UNWINDER])
        print(done.stdout, done.stderr)
        assert done.returncode == 0 and f"kills {kills}\n" in done.stdout
        got = [int(size) / MIB for size in re.findall(r"^got (\d+)$", done.stdout, re.MULTILINE)]
        return SimpleNamespace(got=got, reports=done.stderr.count(HEADLINE), text=done.stderr)

    machine = Machine()
    run.version = request.param
    yield run
    machine.close()


def figure(label, text):
    return float(re.search(rf"^  cgroup .* {label} ([\d.]+)", text, re.MULTILINE)[1])


def leakers(count, size=1000):
    return f"leak_together {count} {size}"


def test_without_a_limit_a_leaker_is_killed(container):
    assert container("unset SGIPOOL_LIMIT; start leak 1000; await 1", kills=1).got == []


def test_one_leaker(container):
    done = container(leakers(1))
    assert done.reports == 1 and 150 < done.got[0] < 160
    assert "(167772160 bytes) for the cgroup: 80% of 200.0 MiB, the memory." in done.text


def test_four_leakers(container):
    done = container(leakers(4))
    assert done.reports == 4 and 145 < sum(done.got) < 185
    assert figure("other processes", done.text) > 40


@pytest.mark.parametrize("count, size", [(12, 64), (12, 1000), (12, 500000), (32, 1000)])
def test_many_leakers(container, count, size):
    done = container(leakers(count, size))
    assert done.reports == count and 130 < sum(done.got) < 185


def test_a_leaker_beside_tmpfs(container):
    done = container(f"inside fallocate -l 80M file; {leakers(1)}")
    assert done.reports == 1 and 70 < done.got[0] < 85
    assert figure("shared memory", done.text) == pytest.approx(80, abs=1)


def test_a_leaker_that_forks(container):
    done = container("start leak_and_fork; await 4")
    assert done.reports == 4 and 120 < sum(done.got) < 185


def test_a_leaker_in_a_chroot(container):
    done = container("inside fallocate -l 80M file; start shut_in_and_leak; await 1")
    assert done.reports == 1 and 70 < done.got[0] < 85


@pytest.mark.parametrize("mib", [120, 300], ids=["lowered", "raised"])
def test_the_limit_changes_while_running(container, mib):
    done = container(f"start resize_and_leak $LIMIT {mib}M; await 1")
    assert done.reports == 1 and 0.75 * mib < done.got[0] < 0.8 * mib


def test_a_lower_limit_appears_at_another_level(container):
    file = "memory.high" if container.version == 2 else "memory.limit_in_bytes"
    done = container(f"start resize_and_leak $GROUP/inner/{file} 100M; await 1")
    assert 75 < done.got[0] < 80 and re.search(f"the {file} of /sys/fs/cgroup/.*/inner", done.text)


def test_a_size_stays_per_process(container):
    done = container(f"SGIPOOL_LIMIT=80M; {leakers(2)}")
    assert done.reports == 2 and all(75 < got < 80 for got in done.got)


def test_a_small_bystander_works_beside_a_leaker(container):
    assert container(f"{leakers(1)}; inside $WORKER fit 12").reports == 1


def test_a_tiny_bystander_works_in_a_cgroup_that_is_all_but_full(container):
    assert container(f"inside fallocate -l 190M file; inside {SHELL} -c 'rm file'").reports == 0


def test_a_large_bystander_that_does_not_grow_keeps_working(container):
    done = container("start serve 120; server=$!; await 1; start leak 1000; await 2\n"
                     "kill -USR1 $server; await 3")
    assert done.reports == 1 and done.got[2] >= 24


def test_a_worker_is_not_blamed_for_what_it_shares_with_its_master(container):
    done = container("start preload_and_fork 8; await 3")
    assert done.reports == 1 and 50 < done.got[0] < 70 and done.got[1] >= 8
    assert re.search(r"^  forked   with 10\d\.", done.text, re.MULTILINE)


def test_page_cache_is_room(container):
    done = container("""
        mke2fs /dev/nvme0n1 >/dev/null; mkdir -p /disk; mount -t ext4 /dev/nvme0n1 /disk
        truncate -s 300M /disk/file; inside dd if=/disk/file of=/dev/null bs=1M 2>/dev/null
        inside dd if=/dev/zero of=/disk/dirty bs=1M count=40 2>/dev/null
        cache=$(awk '$1 == "file" || $1 == "total_cache" { print $2 }' $GROUP/memory.stat)
        [ $cache -gt 190000000 ]
        inside $WORKER fit 145; umount /disk
    """)
    assert done.reports == 0
