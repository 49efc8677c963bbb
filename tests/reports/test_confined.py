import os

import pytest
from harness import SHARED, build, run

NOT_ALLOWED_HERE = 77


def confined(folder, *words, profile="p", **options):
    """Returns the log."""
    done = run(build("reports/confined.c"), *words, cwd=folder, SIGNAL="USR1", STATS=1, LIMIT="1G",
               LOG=folder / "log", METRICS=folder, PROFILE=folder / profile, **options)
    if done.returncode == NOT_ALLOWED_HERE:
        pytest.skip("unshare is not allowed here")
    assert done.returncode == 0, done.stdout + done.stderr
    log = (folder / "log").read_text()
    assert "wrote the profile" in log and " MiB resident: " in log
    return log


@pytest.mark.parametrize("name", ["threads_and_then_no_clone", "threads_and_no_close_range",
                                  "no_close_range_and_no_free_descriptor"])
def test_a_sandbox_has_nothing_to_kill_for(name, tmp_path):
    confined(tmp_path, name)


def test_a_plugin_is_unwound_in_a_sandbox(tmp_path):
    plugin = build("stacks/plugin.c", "-DNAME=guilty", "-O2", *SHARED)
    log = confined(tmp_path, "a_plugin_and_no_process_vm_readv", plugin)
    assert "< plugin_call < a_plugin_and_no_process_vm_readv < main" in log


def test_a_lone_thread_stays_alone(tmp_path):
    confined(tmp_path, "a_child_of_threads_unshares")


def test_the_programs_child_is_the_init_of_its_namespace(tmp_path):
    confined(tmp_path, "between_a_new_pid_namespace_and_its_init", profile="p.pprof")


def test_a_profile_keeps_nothing_of_the_programs_open(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "libdw.so.1").symlink_to(build("reports/waiting.c", *SHARED))
    confined(tmp_path, "a_pipe_is_closed_during_a_profile", profile="p.pprof",
             env={"LD_LIBRARY_PATH": str(tmp_path)})
