"""Follows docs/leaks.md, with the page's own commands."""

import itertools
import os
import re
import shlex
import shutil
import subprocess

import pytest
from harness import LIBRARY, ROOT, TESTS, build, succeed

PAGE = (ROOT / "docs/leaks.md").read_text()
SOURCE = "reports/shop.cpp"


@pytest.mark.skipif(not shutil.which("go"), reason="run scripts/install-packages monitoring")
def test_the_page_leads_to_the_guilty_line(tmp_path, fetch):
    shutil.copy(build(SOURCE, "-O2"), tmp_path)
    [launch] = re.findall(r"^ +(SGIPOOL.*) >/dev/null &", PAGE, re.MULTILINE)
    customers = itertools.count()
    with subprocess.Popen(
        ["env", *launch.replace("libsgipool.so", str(LIBRARY)).split()], cwd=tmp_path, text=True,
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=1,
        env={"PATH": os.environ["PATH"]},
    ) as shop:
        commands = re.findall(r"^    \$ (.*)", PAGE.replace("26189", str(shop.pid)), re.MULTILINE)
        first_signal, second_signal, subtract, serve = commands

        def report_after(requests, command):
            for customer in itertools.islice(customers, requests):
                shop.stdin.write(f"customer-{customer}\n")
                assert shop.stdout.readline() == "400\n"
            succeed("bash", "-c", command, preload=None)
            return list(itertools.takewhile(lambda line: "wrote the" not in line, shop.stderr))

        first, second = report_after(100, first_signal), report_after(10000, second_signal)
        shop.communicate()
    assert first[3].startswith("Live memory") and "Catalog::load" in first[4]
    assert second[3].startswith("Growth") and "Sessions::open" in second[4]

    (tmp_path / "shop").unlink()
    listing = succeed(*shlex.split(subtract), cwd=tmp_path, preload=None).stdout
    line = int(re.search(r"cum%\n.* Sessions::open.*shop.cpp:(\d+)", listing)[1])
    assert f"shop.cpp:{line}\n" in PAGE
    assert (TESTS / SOURCE).read_text().splitlines()[line - 1] in PAGE.splitlines()

    # `go tool` would leave pprof running when it is killed itself.
    pprof = succeed("go", "tool", "-n", "pprof", preload=None).stdout.strip()
    with subprocess.Popen([pprof, *shlex.split(serve.replace(":8080", ":"))[3:]], cwd=tmp_path,
                          stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line.split()[-1] for line in server.stderr if "http://127.0.0.1:" in line)
            graph = fetch(url + "/ui/flamegraph")
        finally:
            server.kill()
    assert "Sessions::open" in graph
