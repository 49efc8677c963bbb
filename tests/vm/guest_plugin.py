"""A pytest plugin that makes harness.run start its programs in the virtual machine, so that any
folder of tests can run under another setting of transparent huge pages."""

import os
import resource
import shlex
import shutil

import pytest

EMULATION_SLOWDOWN = 10
ULIMITS = {  # the flag, and its unit
    resource.RLIMIT_AS: ("-v", 1024), resource.RLIMIT_DATA: ("-d", 1024),
    resource.RLIMIT_STACK: ("-s", 1024), resource.RLIMIT_MEMLOCK: ("-l", 1024),
    resource.RLIMIT_NOFILE: ("-n", 1),
}


def pytest_addoption(parser):
    parser.addoption("--huge-pages", choices=["always", "madvise", "never"], default="madvise")


def pytest_configure(config):
    import harness  # only now, after conftest.py has asked for its assertions to be rewritten
    from vm.machine import Machine

    machine = Machine()
    config.add_cleanup(machine.close)

    def run(program, *words, preload=harness.LIBRARY, limits=None, env=None, timeout=60, stdin="",
            **settings):
        variables = {f"SGIPOOL_{name}": value for name, value in settings.items()}
        variables.update(env or {}, LD_PRELOAD=preload or "")
        program = shutil.which(str(program))
        assignments = [f"{name}={value}" for name, value in variables.items()]
        lines = [
            f"echo {config.option.huge_pages} >/sys/kernel/mm/transparent_hugepage/enabled",
            *(f"ulimit {ULIMITS[kind][0]} {most // ULIMITS[kind][1]}"
              for kind, most in (limits or {}).items()),
            "exec " + shlex.join(map(str, ["env", *assignments, program, *words])),
        ]
        files = [program, *filter(os.path.isfile, str(preload or "").split())]
        return machine.run("\n".join(lines), files, stdin, timeout * EMULATION_SLOWDOWN)

    harness.run = run


def pytest_collection_modifyitems(config, items):
    """A test that skips itself when huge pages are off has asked the host, not the machine."""
    for item in items:
        for mark in list(item.own_markers):
            if mark.name == "skipif" and "huge pages" in mark.kwargs["reason"]:
                item.own_markers.remove(mark)
                item.add_marker(pytest.mark.skipif(config.option.huge_pages == "never",
                                                   reason=mark.kwargs["reason"]))
