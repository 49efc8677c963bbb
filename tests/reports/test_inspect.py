import gzip
import json
import os
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import BUILD, CHECKED, LIBRARY, MIB, SHARED, VERSION, build, run

TOOL = BUILD / "sgipool-inspect"
LEASE_MS = 3000


def launch(*words, launcher=()):
    return subprocess.Popen([*launcher, TOOL, "--wait=1m", *map(str, words)], text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def work_until(puppet, condition):
    while not condition():
        puppet.do("pass_ms 0")
        time.sleep(0.002)


def answer(puppet, tool):
    work_until(puppet, lambda: tool.poll() is not None)
    out, errors = tool.communicate()
    assert tool.returncode == 0, errors
    return out


def ask(puppet, *words, pid=None, **options):
    puppet.do("pass_ms 0")
    return answer(puppet, launch(*words, pid or puppet.pid, **options))


def begin_watch(puppet, *words, pid=None):
    puppet.do("pass_ms 0")
    tool = launch("--watch=1h", *words, pid or puppet.pid)
    os.set_blocking(tool.stderr.fileno(), False)
    work_until(puppet, lambda: tool.stderr.buffer.peek() or tool.poll() is not None)
    os.set_blocking(tool.stderr.fileno(), True)
    assert "watching process" in tool.stderr.readline()
    return tool


def end_watch(puppet, tool):
    tool.terminate()
    return answer(puppet, tool)


def refusal(*words, status=1, launcher=()):
    done = run(*launcher, TOOL, *words, preload=None)
    assert (done.returncode, done.stdout) == (status, "")
    return done.stderr


def gain(report, function):
    return sum(map(float, re.findall(rf"\+([\d.]+) MiB  (?:fill < )?{function} <", report)))


def is_sampling(puppet):
    return "sampled" in puppet.do("say_if_sampled")


def outward_state(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return (re.findall(r"^(?:Sig(?:Cgt|Ign)|TracerPid|Threads).*", status, re.M),
            sorted(os.listdir(f"/proc/{pid}/fd")))


def require(*command):
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip(f"{command[0]} is not allowed here")
    return command


def test_statistics_need_no_setting(start):
    puppet = start()
    puppet.do("build_table 10", "leak 20", "map 30")
    text, figures = ask(puppet), json.loads(ask(puppet, "--json"))
    assert f"statistics for puppet (pid {puppet.pid})" in text and "requests" not in text
    assert re.search(r"MiB resident: 30\.\d live, .* 3\d\.\d outside malloc", text)
    assert (figures["pid"], figures["occasion"]) == (puppet.pid, "inspection")
    assert [round(figures[key] / MIB) for key in ("pool_live", "libc_live")] == [10, 20]
    assert puppet.finish() == ""
    assert re.search(r"requests +\d{4}", ask(start(STATS=1)))


def test_one_miss_is_enough_for_an_answer(start):
    puppet = start()
    puppet.do("leak_one 1000")
    tool = launch(puppet.pid)
    while not re.search(r"(?s)State:\tS.*SigCgt:\t\w{12}4002",
                        Path(f"/proc/{tool.pid}/status").read_text()):
        assert tool.poll() is None  # its first sleep with handlers set comes after its request
        time.sleep(0.002)
    puppet.do("leak_one 1000")
    assert "statistics" in tool.communicate()[0]


@pytest.mark.parametrize("max_size", [128, 4096], ids=["libc", "pool"])
def test_trim_says_what_went_back(start, max_size):
    puppet = start(PURGE_DELAY="never", MAX_SIZE=max_size)
    puppet.do("thin_out 40")
    went = [float(re.search(r"([\d.]+) MiB went back", ask(puppet, "--trim"))[1]) for _ in "12"]
    assert 30 < went[0] < 42 and went[1] < 1


@pytest.mark.parametrize("settings", [{}, {"SAMPLE": "64K"}])
def test_a_watch_shows_only_what_grew_meanwhile(start, settings):
    puppet = start(**settings)
    for grows, other in ("leak", "build_table"), ("build_table", "leak"):
        puppet.do(f"{other} 20")
        tool = begin_watch(puppet)
        puppet.do(f"{grows} 40", "churn 100")
        report = end_watch(puppet, tool)
        assert 30 < gain(report, grows) < 50, report
        assert other not in report and "churn" not in report
    assert puppet.finish() == ""


def test_a_watch_ends_at_its_time(start):
    assert "Growth in the last" in ask(start(), "--watch", "50 ms")


def test_a_slow_leak_is_sampled_from_its_first_block(start):
    puppet = start()
    for _ in range(2):
        tool = begin_watch(puppet, "--sample=4K")
        puppet.do("leak_large 10")
        assert gain(end_watch(puppet, tool), "leak_large") == 2.0
        puppet.do("leak_large 1")


def test_a_watch_leaves_the_settings_at_work(start):
    puppet = start(SIGNAL="RTMIN+1", SAMPLE="64K")
    puppet.do("send_signal 1", "build_table 20")
    end_watch(puppet, begin_watch(puppet))
    report = puppet.do("pass_ms 0", "leak 20", "send_signal 1")
    assert gain(report, "build_table") > 12 and gain(report, "leak") > 12


def test_the_profile_is_the_tools_to_write(start, tmp_path):
    puppet, path = start(), tmp_path / "a b.pprof"
    path.write_text("an earlier, longer profile" * 10000)
    tool = begin_watch(puppet, "--profile", path)
    puppet.do("leak 40", "use_up_descriptors 32")
    assert gain(end_watch(puppet, tool), "leak") > 30
    assert b"inuse_space" in gzip.decompress(path.read_bytes())
    listing = run("go", "tool", "pprof", "-symbolize=none", "-top", path, preload=None).stdout
    assert re.search(r" [34]\d\.\d+MB .* leak\n", listing)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL, signal.SIGSTOP])
def test_the_process_is_left_as_it_was(start, ending):
    def mapped():
        status = Path(f"/proc/{puppet.pid}/status").read_text()
        return int(re.search(r"VmSize:\s*(\d+)", status)[1]) * 1024

    puppet = start()
    puppet.do("pass_ms 0")
    before, size = outward_state(puppet.pid), mapped()
    tool = begin_watch(puppet, "--sample=16")
    assert is_sampling(puppet)
    tool.send_signal(ending)
    if ending == signal.SIGINT:
        assert "Growth" in answer(puppet, tool)
        puppet.do("pass_ms 0")
    else:
        os.waitid(os.P_PID, tool.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
        puppet.do("pass_ms 0", f"pass_ms {LEASE_MS}")
        assert is_sampling(puppet)
        puppet.do("pass_ms 1")
        tool.send_signal(signal.SIGCONT)
        assert ("took it for gone" in tool.communicate()[1]) == (ending == signal.SIGSTOP)
    assert not is_sampling(puppet)
    assert outward_state(puppet.pid) == before and mapped() < size + MIB
    assert puppet.finish() == ""


def test_a_forked_child_is_not_watched(start):
    puppet = start()
    tool = begin_watch(puppet, "--sample=16")
    puppet.do("fork_worker")
    assert not is_sampling(puppet)
    assert json.loads(ask(puppet, "--json"))["pid"] == puppet.pid != puppet.process.pid
    puppet.process.stdin.write("end\npass_ms 0\n")
    puppet.process.stdout.readline()
    puppet.process.stdout.readline()
    assert is_sampling(puppet)
    end_watch(puppet, tool)


def test_an_answer_needs_little_stack(start, tmp_path):
    puppet = start()
    puppet.do("pass_ms 0", "shrink_stack 2048")
    tool = begin_watch(puppet, "--profile", tmp_path / "p.pprof")
    puppet.do("leak 5")
    assert "leak <" in end_watch(puppet, tool) and "went back" in ask(puppet, "--trim")


def test_the_library_is_found_whatever_its_file_is(start, tmp_path):
    puppet = start(library=shutil.copy(CHECKED, tmp_path / "renamed"))
    puppet.do("pass_ms 0")
    (tmp_path / "renamed").unlink()
    assert "statistics" in ask(puppet)


def test_the_static_library_answers_too(serve):
    program = build("reports/inspected.c", "-no-pie", "-Wl,--gc-sections,-u,sgipool_trim",
                    BUILD / "libsgipool.a")
    process = serve("silence", "", program, BACKGROUND="on")
    assert "statistics" in launch(process.pid).communicate()[0]


def test_a_container_is_no_obstacle(start, tmp_path):
    """It has its own pids, its own /proc, a filter, and a program that only it can see."""
    unshare = require("unshare", "--pid", "--kill-child", "--mount-proc")
    script = 'mount -t tmpfs none "$0" && cp "$1" "$0/app" && shift && exec "$@"'
    puppet = start(program=tmp_path / "app", launcher=[
        *unshare, "sh", "-c", script, tmp_path, start.program, build("stacks/filtered.c")])
    puppet.do("pass_ms 0")
    pid = int(Path("/proc/{0}/task/{0}/children".format(puppet.process.pid)).read_text())
    tool = begin_watch(puppet, "--profile", tmp_path / "p.pprof", pid=pid)
    inside = ["nsenter", "-t", pid, "--pid", "--mount", build("stacks/filtered.c")]
    assert "another sgipool-inspect" in refusal(1, launcher=inside)
    puppet.do("leak 20")
    report = end_watch(puppet, tool)
    assert "watched app (pid 1)" in report and gain(report, "leak") > 12
    assert b"leak" in gzip.decompress((tmp_path / "p.pprof").read_bytes())


def test_no_such_process():
    assert "there is no process 4194305. Give the pid" in refusal(4194305)
    with subprocess.Popen(["true"]) as ended:
        os.waitid(os.P_PID, ended.pid, os.WEXITED | os.WNOWAIT)
        assert "has ended" in refusal(ended.pid)


def test_a_process_that_ends_meanwhile(start):
    puppet = start()
    tool = begin_watch(puppet)
    puppet.finish()
    assert "has ended" in tool.communicate()[1] and tool.returncode == 1


def test_no_library_or_another_version(serve, tmp_path):
    def message(library):
        return refusal(serve("silence", library).pid)

    assert "has not loaded libsgipool: restart it with LD_PRELOAD" in message("")
    without_note = shutil.copy(build("stacks/plugin.c", "-DNAME=old", *SHARED),
                               tmp_path / "libsgipool.so.0.2.0")
    assert "from before 0.3.0" in message(without_note)
    later, count = re.subn(rb"(?s)....(sgipool\0....)" + VERSION.encode() + rb"\0",
                           b"c\0\0\0\\g<1>" + re.sub(r"\d", "9", VERSION).encode() + b"\0",
                           LIBRARY.read_bytes(), 1)
    (tmp_path / "later.so").write_bytes(later)
    assert count and re.search(r"has libsgipool 9+\.9.*use the sgipool-inspect that came with",
                               message(tmp_path / "later.so"))


def test_no_permission(start):
    puppet = start()
    puppet.do("forbid_debuggers")
    powerless = require("setpriv", "--bounding-set=-all") if os.geteuid() == 0 else ()
    assert re.search("no permission .* sudo.* SYS_PTRACE", refusal(puppet.pid, launcher=powerless))


def test_one_tool_at_a_time(start):
    puppet, other = start(), start()
    tool = begin_watch(puppet, "--sample=16")
    assert "another sgipool-inspect is at work" in refusal("--trim", puppet.pid)
    assert is_sampling(puppet) and "statistics" in ask(other)
    tool.kill()
    tool.communicate()
    assert "statistics" in ask(puppet) and not is_sampling(puppet)


def test_no_answer_withdraws_the_request(start):
    puppet = start()
    puppet.do("pass_ms 0")
    assert re.search("too few calls .* --wait .* SGIPOOL_BACKGROUND=on",
                     refusal("--watch=1h", "--sample=16", "--wait=20ms", puppet.pid))
    puppet.do("pass_ms 0")
    assert not is_sampling(puppet)
    puppet.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, puppet.pid, os.WSTOPPED)
    assert "which is stopped" in refusal("--wait=20ms", puppet.pid)


def test_a_sandbox_is_asked_only_by_force(start):
    puppet = start(launcher=[build("stacks/filtered.c")])
    puppet.do("pass_ms 0")
    assert re.search("seccomp filter of its own.* --force", refusal(puppet.pid))
    assert "statistics" in ask(puppet, "--force")
    assert "statistics" in ask(puppet, launcher=[build("stacks/filtered.c")])


def test_a_profile_that_cannot_be_written_stops_the_watch(start, tmp_path):
    puppet = start()
    puppet.do("pass_ms 0")
    tool = launch("--watch=1h", "--profile", tmp_path / "no/p.pprof", puppet.pid)
    work_until(puppet, lambda: tool.poll() is not None)
    assert "cannot write the profile" in tool.communicate()[1] and tool.returncode == 1


def test_a_process_without_memory_says_so(start):
    puppet = start()
    puppet.do("pass_ms 0")
    subprocess.run(["prlimit", f"--pid={puppet.pid}", "--as=1"], check=True)
    tool = launch(puppet.pid)
    work_until(puppet, lambda: tool.poll() is not None)
    assert re.search("could not answer: .*memory", tool.communicate()[1])


@pytest.mark.parametrize("words, cause", [
    ("", "one PID"), ("1 2", "one PID"), ("puma", "number of a process"),
    ("--watch 30 1", "with its unit"), ("--watch 0 1", "with its unit"),
    ("--json --trim 1", "choose one"), ("--profile p.pprof 1", "go with --watch"),
    ("--watch 1s --sample 3 1", "from 16 bytes"), ("--fast 1", "--help"),
])
def test_a_mistake_on_the_command_line(words, cause):
    assert cause in refusal(*words.split(), status=2)


def test_a_hundred_tools_are_killed_at_random(serve, tmp_path):
    """The process checks its blocks and its children as it goes, and its heap at exit."""
    def ask_busy(*words):
        tool = launch(*words, process.pid)
        out, errors = tool.communicate()
        assert tool.returncode == 0, errors
        return out

    process = serve("threads_that_fork")
    before, draw = outward_state(process.pid), random.Random(1)
    watch = ["--watch=10ms", "--sample=4K"]
    requests = [[], ["--json"], ["--trim"], watch, [*watch, "--profile", tmp_path / "p.pprof"]]
    lives = []
    for words in requests:
        began = time.monotonic()
        ask_busy(*words)
        lives.append(time.monotonic() - began)
    for _ in range(100):
        kind = draw.randrange(len(requests))
        tool = launch(*requests[kind], process.pid)
        time.sleep(draw.uniform(0, min(lives[kind], 0.2)))
        tool.send_signal(draw.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
        errors = tool.communicate()[1]
        assert tool.returncode != 1, errors
    assert "replace_blocks <" in ask_busy("--watch=200ms", "--sample=16")
    assert json.loads(ask_busy("--json"))["pid"] == process.pid
    assert outward_state(process.pid)[1] == before[1]
