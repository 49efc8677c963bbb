"""Builds test programs and runs them with the library."""

import contextlib
import functools
import os
import re
import resource
import shlex
import signal
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TESTS = ROOT / "tests"
BUILD = ROOT / os.environ.get("BUILD", "build")
LIBRARY = BUILD / "libsgipool.so"
CHECKED = BUILD / "checked/libsgipool.so"
CC, CXX = os.environ.get("CC", "cc"), os.environ.get("CXX", "c++")
EMULATOR = shlex.split(os.environ.get("EMULATOR", ""))
LINKED = (f"-L{BUILD}", "-lsgipool", f"-Wl,-rpath,{BUILD}")
SHARED = ("-shared", "-fPIC")
MIB = 1 << 20
[VERSION] = re.findall(r'SGIPOOL_VERSION "(.*)"', (ROOT / "include/sgipool.h").read_text())
IS_FILTERED = "Seccomp:\t2" in Path("/proc/self/status").read_text()
# The limit of every run whose test sets none.
USUAL_SETTINGS = {"LIMIT": os.environ["TEST_LIMIT"]} if os.environ.get("TEST_LIMIT") else {}

IS_MUSL = "__GLIBC__" not in subprocess.check_output(
    [*shlex.split(CC), "-dM", "-E", "-include", "limits.h", "-xc", os.devnull], text=True)
LIBC_FLAGS = ("-include", TESTS / "musl/prelude.h", "-idirafter", BUILD / "kernel",
              "-Wl,--eh-frame-hdr") * IS_MUSL
LEFT_OUT = re.findall(r"^[^#\n]+", (TESTS / "musl/left_out").read_text(), re.M) * IS_MUSL

SCRATCH = tempfile.TemporaryDirectory(prefix="sgipool-tests-")


@functools.lru_cache(maxsize=None)
def build(source, *flags, compiler=None):
    compiler = compiler or (CXX if str(source).endswith(".cpp") else CC)
    output = Path(tempfile.mkdtemp(dir=SCRATCH.name), Path(source).stem)
    subprocess.run(
        [*shlex.split(compiler), "-O1", "-g", "-fno-builtin", "-D_GNU_SOURCE", "-pthread",
         f"-I{TESTS}", f"-I{ROOT}/include", *LIBC_FLAGS, TESTS / source, *flags, "-ldl",
         "-o", output],
        check=True,
    )
    return output


def scenarios(source):
    names = re.findall(r"^SCENARIO\((\w+)\)", (TESTS / source).read_text(), re.MULTILINE)
    return [name for name in names if name not in LEFT_OUT]


def run(*words, preload=LIBRARY, limits=None, env=None, timeout=60, stdin="", cwd=None, **settings):
    """Keyword arguments in capitals are settings: LIMIT="200M" sets SGIPOOL_LIMIT."""
    def prepare():
        os.setpgid(0, 0)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell ignores it for background jobs
        for kind, most in {resource.RLIMIT_CORE: 0, **(limits or {})}.items():
            resource.setrlimit(kind, (most, most))

    if IS_MUSL and words[0] in ("true", "/bin/true", "echo"):
        words = (build("musl/echo.c"), *words[1:])
    settings = {**USUAL_SETTINGS, **settings}
    variables = {name: value for name, value in os.environ.items() if "SGIPOOL_" not in name}
    variables.update({f"SGIPOOL_{name}": str(value) for name, value in settings.items()})
    variables.update(env or {})
    variables["QEMU_SET_ENV" if EMULATOR else "LD_PRELOAD"] = (
        "LD_PRELOAD=" * bool(EMULATOR) + str(preload or "")
    )
    with subprocess.Popen(
        [*EMULATOR, *map(str, words)], env=variables, preexec_fn=prepare, cwd=cwd, text=True,
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, errors="replace",
    ) as process:
        try:
            output = process.communicate(stdin, timeout)
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # its children may be the ones that hang
            raise
    return subprocess.CompletedProcess(process.args, process.returncode, *output)


def succeed(*words, **options):
    done = run(*words, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done
