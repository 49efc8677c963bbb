"""What the real programs of `make bench` work on."""

import json
import random
import shutil
import subprocess
from pathlib import Path
from typing import Sequence

from bench_rows import INPUTS

WRITTEN = INPUTS / "written"


def write_history(lines: Sequence[str], rng: random.Random) -> None:
    """A repository of 100 files, and 1,500 commits that each edit three of them."""
    files = [list(lines[start:start + 250]) for start in range(0, 25000, 250)]
    stream = []
    for number in range(1500):
        stream.append(f"commit refs/heads/main\ncommitter bench <> {number} +0000\ndata 0\n")
        for index in rng.sample(range(len(files)), 3):
            for line in rng.sample(lines, 4):
                files[index][rng.randrange(250)] = line
            text = "".join(files[index])
            stream.append(f"M 644 inline {index % 7}/{index}.txt\ndata {len(text)}\n{text}")
    git = ["git", "--git-dir", str(INPUTS / "history.git")]
    subprocess.run([*git, "init", "--quiet", "--bare"], check=True)
    subprocess.run([*git, "fast-import", "--quiet"], input="".join(stream), text=True, check=True)
    subprocess.run([*git, "repack", "-adfq", "--threads=1"], check=True)


def write_inputs() -> None:
    """Made-up data, the same every time."""
    if WRITTEN.exists() and WRITTEN.stat().st_mtime > Path(__file__).stat().st_mtime:
        return
    rng = random.Random(1)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(3, 12))) for _ in range(20000)]
    records = [
        (number, rng.choice(words), rng.sample(words, rng.randint(1, 6)), rng.choice(words[:500]))
        for number in range(75000)
    ]
    files = {
        "records.json": json.dumps([
            {"id": number, "name": name, "tags": tags, "place": {"city": city, "zip": number % 997}}
            for number, name, tags, city in records
        ]),
        "records.xml": "<all>%s</all>" % "".join(
            f'<record id="{number}" city="{city}"><name>{name}</name>'
            + "".join(f"<tag>{tag}</tag>" for tag in tags) + "</record>\n"
            for number, name, tags, city in records
        ),
        "words.txt": "".join(" ".join(rng.choices(words, k=10)) + "\n" for _ in range(25000)),
        "functions.c": "".join(
            f"int {name}_{number}(int {city}_) {{ if ({city}_ > {number}) return "
            + " + ".join(f"{tag}_({city}_, {len(tag)})" for tag in tags) + "; return 0; }\n"
            for number, name, tags, city in records[:2500]
        ),
    }
    shutil.rmtree(INPUTS, ignore_errors=True)
    (INPUTS / "mariadb").mkdir(parents=True)
    for name, text in files.items():
        (INPUTS / name).write_text(text)
    write_history(files["words.txt"].splitlines(keepends=True), rng)
    WRITTEN.touch()
