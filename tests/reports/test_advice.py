"""What a report tells the user of each runtime to do next."""

import re
import shutil

import pytest
from harness import succeed

REPORT = "import signal; signal.raise_signal(signal.SIGRTMIN + 1)"


def python(code, **variables):
    return succeed("/usr/bin/python3", "-c", f"{code}; {REPORT}", SIGNAL="RTMIN+1",
                   env=variables).stderr


@pytest.mark.parametrize("allocator, advice", [("pymalloc", "PYTHONMALLOC=malloc"),
                                               ("malloc", "tracemalloc")])
def test_pythons_objects_get_advice(allocator, advice):
    said = python("kept = [str(i) for i in range(1000000)]", PYTHONMALLOC=allocator)
    assert advice in said and ("PYTHONMALLOC" in said) == (allocator == "pymalloc")
    assert "-X perf" in said


def test_tracemalloc_is_not_advised_for_a_leak_in_openssl():
    said = python("import _ssl; kept = [_ssl._SSLContext(16) for _ in range(2000)]",
                  PYTHONMALLOC="malloc")
    assert re.search("CRYPTO_|SSL_|libcrypto", said.split("Live memory")[1].splitlines()[1])
    assert "tracemalloc" not in said


@pytest.mark.skipif(not shutil.which("ruby"), reason="run scripts/install-packages runtimes")
def test_ruby_is_said_to_have_no_flag():
    code = "kept = Array.new(5000) { 'x' * 4000 }; Process.kill(35, $$); sleep 0"
    assert "Ruby has no flag" in succeed("ruby", "-e", code, SIGNAL="35").stderr


@pytest.mark.skipif(not shutil.which("node"), reason="run scripts/install-packages runtimes")
def test_growth_of_v8s_heap_leads_to_v8s_tools():
    code = ("process.kill(process.pid, 35);"
            "kept = Array.from({length: 1000000}, (_, i) => ({i})); process.kill(process.pid, 35)")
    said = succeed("node", "-e", code, SIGNAL="35").stderr.split("Growth")[1]
    assert "Most of the growth is outside malloc" in said and "--heapsnapshot-signal" in said
    assert "--perf-basic-prof" not in said
