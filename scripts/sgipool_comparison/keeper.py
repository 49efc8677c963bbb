"""Usage: keeper.py SPECIFICATION
Runs a command, and sees to it that none of its processes outlives the caller.

The keeper adopts the command's orphans, so a daemon stays among its descendants. It ends when they
are all gone. It stops them first if the command fails or its own stdin closes, which happens
however the caller ends.
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time

PR_SET_CHILD_SUBREAPER = 36
GRACE_SECONDS = 5
POLL_SECONDS = 0.02


def descendants(ancestor: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            parent = int(file.read().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(name))
    found = [ancestor]
    for pid in found:
        found += children.pop(pid, [])
    return found[1:]


def reap(codes: dict[int, int]) -> bool:
    """Notes the exit code of each child that has ended. Returns whether any is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def signal_all(ancestor: int, number: int) -> None:
    for pid in descendants(ancestor):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def stop_all() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    deadline = time.monotonic() + GRACE_SECONDS
    signal_all(os.getpid(), signal.SIGTERM)
    while reap({}):
        if time.monotonic() > deadline:
            signal_all(os.getpid(), signal.SIGKILL)
        time.sleep(POLL_SECONDS)


def keep(words: list[str], settings: dict[str, str], stdin: str) -> int:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    codes: dict[int, int] = {}
    try:
        with open(stdin, "rb") as file:
            # In a group of its own, so that a script's `kill 0` spares the keeper.
            command = subprocess.Popen(
                words, stdin=file, env={**os.environ, **settings}, start_new_session=True
            )
        while reap(codes) and not codes.get(command.pid):
            if select.select([sys.stdin], [], [], POLL_SECONDS)[0]:
                break
    finally:
        stop_all()
    code = codes.get(command.pid, 0)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(keep(**json.loads(sys.argv[1])))
