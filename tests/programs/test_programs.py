"""Real programs must give the same output with and without the library."""

import json
import os
import random
import re
import shutil
import subprocess
import time

import pytest
from harness import BUILD, CHECKED, ROOT, TESTS, run, succeed

SHELL_LINES = {
    "bash": "declare -A seen; while read -r w; do seen[$w]+=x; done < words; "
            "printf '%s\\n' \"${!seen[@]}\" | sort | tail -n 50",
    "sort": "sort --parallel=4 -S 1M words words words words | uniq -c",
    "g++": f"g++ -O1 -S -o - -I{ROOT}/include {TESTS}/oom/runaway.cpp",
    "git": "git init -q r && cd r && split -l 100 ../words && git add . && "
           "git write-tree && git -c pack.threads=4 gc -q && git grep --cached -c ab; rm -rf ../r",
    "perl": f"perl {ROOT}/bench/programs/words.pl words 3",
    "python3": "PYTHONMALLOC=malloc /usr/bin/python3 -c 'import collections, concurrent.futures as "
               "f; print(list(f.ThreadPoolExecutor(4).map(lambda n: collections.Counter(w[:n] for "
               "w in open(\"words\")).most_common(9), range(8))))'",
    "sqlite3": f"sqlite3 < {ROOT}/bench/programs/queries.sql",
}
QUICK_MODULES = ["test_dict", "test_json", "test_fork1", "test_thread", "test_ctypes"]
NETWORK_MODULES = """
    test_asyncio test_asynchat test_asyncore test_docxmlrpc test_ftplib test_httplib
    test_httpservers test_imaplib test_logging test_nntplib test_poplib test_robotparser test_smtpd
    test_smtplib test_smtpnet test_socket test_socketserver test_ssl test_telnetlib test_timeout
    test_urllib test_urllib2 test_urllib2_localnet test_urllib2net test_urllibnet test_wsgiref
    test_xmlrpc test_xmlrpc_net
""".split()


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed; make test-programs installs it")
    return program


@pytest.mark.parametrize("name", SHELL_LINES)
def test_same_output(name, tmp_path):
    rng = random.Random(1)
    words = ("".join(rng.choices("abcdefgh", k=rng.randint(1, 40))) for _ in range(20000))
    (tmp_path / "words").write_text("\n".join(words) + "\n")
    log = tmp_path / "stats"
    outputs = [
        succeed("bash", "-ec", SHELL_LINES[name], cwd=tmp_path, **options).stdout
        for options in ({"preload": None}, {},
                        {"preload": CHECKED, "LIMIT": "4G", "STATS": "json", "LOG": log})
    ]
    assert outputs[0] and outputs[0] == outputs[1] == outputs[2]
    assert sum(json.loads(line)["pool_requests"] for line in log.open()) > 100


def failures(words, folder, **options):
    """The modules that fail, and the cases in them."""
    done = run("/usr/bin/python3", "-m", "test", f"-j{os.cpu_count()}", "-W", "--timeout=900",
               *words, env={"PYTHONMALLOC": "malloc"}, timeout=7200, cwd=folder, **options)
    assert "Tests result" in done.stdout, done.stdout[-2000:] + done.stderr
    summary = done.stdout[done.stdout.rindex("== Tests result"):]
    print(summary)
    listed = re.search(r"tests? failed:\n(.*?)\n\n", summary, re.DOTALL)
    cases = re.findall(r"^(?:FAIL|ERROR): (\w+ \([\w.]+\))", done.stdout + done.stderr, re.M)
    return set(listed[1].split() if listed else []), set(cases)


@pytest.mark.parametrize("words", [
    pytest.param(QUICK_MODULES, id="quick"),
    pytest.param(["-x", *NETWORK_MODULES], id="whole", marks=pytest.mark.slow),
])
def test_cpython_has_no_failure_of_ours(words, tmp_path):
    if run("/usr/bin/python3", "-c", "import test.test_dict").returncode:
        pytest.skip("CPython's tests are not installed; make test-programs installs them")
    modules, cases = failures(words, tmp_path)
    if modules:
        glibc_modules, glibc_cases = failures(sorted(modules), tmp_path, preload=None)
        assert modules <= glibc_modules and cases <= glibc_cases


def test_stress_ng(tmp_path):
    done = succeed(need("stress-ng"), "--malloc", 2, "--malloc-pthreads", 4, "--malloc-bytes", "1K",
                   "--verify", "--timeout", 3, cwd=tmp_path)
    assert "successful run completed" in done.stderr and "unsuccessful" not in done.stderr


@pytest.mark.parametrize("settings", [{}, {"LIMIT": "8G"}], ids=str)
def test_node(settings):
    script = """
        const zlib = require("zlib"), { promisify } = require("util");
        const jobs = Array.from({ length: 500 }, (_, i) => promisify(zlib.gzip)("x".repeat(i * 99))
            .then(promisify(zlib.gunzip)).then((data) => eval(`${data.length} / 99`)));
        Promise.all(jobs).then((sizes) => console.log(sizes.reduce((a, b) => a + b)));
    """
    assert succeed(need("node"), "-e", script, **settings).stdout == "124750\n"


@pytest.mark.parametrize("settings", [{}, {"LIMIT": "8G"}], ids=str)
def test_java(settings, tmp_path):
    (tmp_path / "Sum.java").write_text("""
        public class Sum {
            public static void main(String[] words) {
                System.out.println(java.util.stream.IntStream.range(0, 200000).parallel()
                    .map(i -> java.nio.ByteBuffer.allocateDirect(i % 200).capacity()).sum());
            }
        }
    """)
    assert succeed(need("java"), tmp_path / "Sum.java", **settings).stdout == "19900000\n"


# Each makes 3 GB of garbage, and keeps as many of the last pieces of 100 kB as its argument says.
CHURNERS = {
    "Java": ("java", "Churn.java", "OutOfMemoryError: Java heap space", """
        public class Churn {
            public static void main(String[] words) {
                byte[][] kept = new byte[Integer.parseInt(words[0])][];
                for (int i = 0; i < 30000; i++) {
                    kept[i % kept.length] = new byte[100000];
                    java.nio.ByteBuffer.allocateDirect(200);
                }
            }
        }"""),
    "Node": ("node", "churn.js", "JavaScript heap out of memory", """
        for (let i = 0, kept = []; i < 30000; i++) {
            kept[i % process.argv[2]] = new Array(12500).fill(i);
            Buffer.alloc(200);
        }"""),
}


@pytest.mark.parametrize("runtime", CHURNERS)
def test_a_runtime_with_the_cap_of_the_docs_manages_its_own_heap(runtime, tmp_path):
    program, file, its_complaint, source = CHURNERS[runtime]
    (tmp_path / file).write_text(source)
    page = (ROOT / "docs/out-of-memory.md").read_text()
    name, cap = re.search(rf'^\| {runtime} \| `(\w+)="(.*)"`', page, re.M).groups()
    container = {"_JAVA_OPTIONS": "-XX:MaxRAM=1g"}
    healthy, leaking = (run(need(program), tmp_path / file, kept, env={name: cap, **container},
                            LIMIT="0.8G", OOM_HANDLER="exit") for kept in (2000, 30000))
    assert healthy.returncode == 0, healthy.stderr
    assert its_complaint in leaking.stdout + leaking.stderr and "sgipool" not in leaking.stderr


@pytest.mark.slow
def test_a_parallel_build_of_this_project(tmp_path):
    succeed("make", "-j8", "-C", ROOT, f"BUILD={tmp_path}", timeout=600)
    assert "statistics" in succeed("ls", BUILD, preload=tmp_path / "libsgipool.so", STATS=1).stderr


def test_redis_which_is_linked_with_jemalloc(tmp_path):
    rng = random.Random(1)
    changes = "".join(rng.choice([f"APPEND s{key} {'x' * rng.randint(1, 300)}\n", f"DEL s{key}\n",
                                  f"HSET h{key % 9} {key} {key}\n", f"UNLINK h{key % 900}\n"])
                      for key in rng.choices(range(2000), k=5000))
    socket = tmp_path / "socket"

    def session(preload):
        with subprocess.Popen([need("redis-server"), "--port", "0", "--unixsocket", socket,
                               "--enable-debug-command", "yes"], cwd=tmp_path,
                              env={**os.environ, "LD_PRELOAD": str(preload)}) as server:
            try:
                while not socket.exists() and server.poll() is None:
                    time.sleep(0.01)
                said = succeed("redis-cli", "-s", socket, preload=None, stdin=changes +
                               "MEMORY PURGE\nDEBUG RELOAD\nDEBUG DIGEST\nFLUSHALL\n").stdout
            finally:
                server.terminate()
        assert server.returncode == 0 and re.search(r"^[0-9a-f]{40}$", said, re.M)
        return said

    assert session(CHECKED) == session("")
