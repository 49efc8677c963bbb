"""The rows of `make bench`."""

import getpass
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Mapping, Optional, Sequence

from sgipool_comparison.allocators import Allocator
from sgipool_comparison.timing import Command

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("BUILD", "build")
WORKLOADS = BUILD / "bench"
INPUTS = WORKLOADS / "inputs"
PROGRAMS = ROOT / "bench/programs"


@dataclass(frozen=True)
class Row:
    name: str
    command: Command
    # What the table shows, by title. With none, it shows time, spread and peak RSS.
    figures: Mapping[str, str] = field(default_factory=dict)
    # Another glibc's loader does not reach the programs that a command starts.
    starts_programs: bool = False
    # It uses several cores, or reads a figure of the whole machine, so no row runs beside it.
    is_alone: bool = False

    def suits(self, allocator: Allocator) -> bool:
        if allocator.name in NODE_POOLS:
            return self.name.startswith("std::")
        return not (allocator.loader and self.starts_programs)


@dataclass(frozen=True)
class Group:
    title: str
    rows: Sequence[Row]
    # Our columns beside the default one, from VARIANTS.
    variants: Sequence[str] = ()
    mean: bool = False
    timed: bool = True
    # Each allocator's turns. A timed row takes as many as it needs.
    rounds: Optional[int] = None
    has_inputs: bool = False


def workload(name: str, line: str, **figures: str) -> Row:
    program, *arguments = line.split()
    command = Command([str(WORKLOADS / program), *arguments], reports_figures=True)
    return Row(name, command, figures, starts_programs="/bin/" in line,
               is_alone="returned" in figures)


def alone(row: Row) -> Row:
    return replace(row, is_alone=True)


def program(name: str, *words: object, **settings: str) -> Row:
    return Row(name, Command([str(word) for word in words], settings))


def arrays(name: str, line: str) -> Row:
    words = ["/usr/bin/python3", str(PROGRAMS / "arrays.py"), *line.split()]
    command = Command(words, {"OPENBLAS_NUM_THREADS": "1"}, reports_figures=True)
    return Row(name, command, is_alone="at_once" in line)


SMALL = [
    workload("hot pair", "pair 64 25000000"),
    workload("batches of 1,000", "batches 1000 12500"),
    workload("churn, 1,000 blocks", "churn 1000 12500000 1 8 128"),
    workload("churn, 2 million blocks", "churn 2000000 8000000 1 8 128"),
    alone(workload("churn, 4 threads", "churn 50000 15000000 4 8 128")),
    workload("build and free a tree", "tree 20 12"),
    workload("C++ node containers", "containers 10000 40"),
    workload("list in an aged heap", "aged 2000000 48 8"),
    alone(workload("producer and consumer", "handoff 1024 5000")),
    workload("calloc and realloc growth", "growth 1000 7500000 128"),
]

RESIZED = [
    workload("hot pair, 17 bytes", "pair 17 25000000"),
    workload("batches of 60,000", "batches 60000 150"),
    workload("churn, 50 blocks", "churn 50 12500000 1 1 64"),
    workload("churn, 300,000 blocks", "churn 300000 6000000 1 24 96"),
    alone(workload("churn, 16 threads", "churn 5000 30000000 16 8 128")),
    workload("tree of depth 13", "tree 13 750"),
    workload("C++ containers of 200", "containers 200 2500"),
    workload("aged heap, 112 bytes", "aged 500000 112 20"),
    alone(workload("handoff in batches of 128", "handoff 128 25000")),
    workload("growth, 100,000 buffers", "growth 100000 5000000 96"),
]

LARGE = [
    workload("hot pair, 512 bytes", "pair 512 15000000"),
    workload("churn, 129 to 1,024 bytes", "churn 1000 6000000 1 129 1024"),
    workload("churn, 1 to 64 KiB", "churn 1000 1000000 1 1024 65536"),
    workload("aligned to 64, small", "churn 1000 2000000 1 8 128 64"),
    workload("aligned to 256, up to 4 KiB", "churn 1000 1000000 1 256 4096 256"),
    workload("realloc across the boundary", "growth 1000 2500000 512"),
    workload("rounds of 1,000, a tenth up to 4 KiB", "rounds 1000 4000 4096"),
    workload("rounds of 30,000, a tenth up to 40 KB", "rounds 30000 50 40000"),
    alone(workload("server-like mix, 2 threads", "server 200000 2")),
]

PATHS = [
    workload("300 MiB of strings", "strings 300 150 850"),
    workload("300 MiB of strings, in a thread", "strings 300 150 850 thread"),
    workload("C++ maps of strings", "maps 30000 3"),
    workload("loop over three large buffers", "buffers 300 300000 1000000 4000000"),
    workload("hot pair, 1 MB, never filled", "pair 1000000 500000"),
    alone(workload("frees in key destructors", "destructors 200 20000")),
    workload("realloc between 100 and 200 bytes", "resize 100 200 5000000"),
]

CALLS = [
    workload("malloc_usable_size, 64 B", "usable 64 1000 15000"),
    workload("malloc_usable_size, 1,000 B", "usable 1000 1000 15000"),
    workload("malloc_usable_size, 1,000 B, cold", "usable 1000 50000 50"),
    workload("realloc by 8 B, up to 128 B", "append 8 128 250000"),
    workload("realloc by 100 B, up to 64 KB", "append 100 64000 4000"),
    workload("realloc by 4 KiB, up to 8 MB", "append 4096 8000000 30"),
    workload("realloc by doubling, up to 4 MiB", "append 0 4194304 100"),
    workload("calloc, 64 B", "zeroed 64 100 60000"),
    workload("calloc, 1,000 B", "zeroed 1000 100 15000"),
    workload("calloc, 200 KB", "zeroed 200000 10 200"),
]

ARRAYS = [
    arrays("NumPy, 8 threads in turn", "frame 64 in_turn"),
    arrays("NumPy, 8 threads at once", "frame 64 at_once"),
    arrays("Pillow, 8 threads in turn", "picture 48 in_turn"),
    arrays("Pillow, 8 threads at once", "picture 48 at_once"),
    arrays("np.zeros of 4 MiB, partly used", "zeros 1000 alone"),
    arrays("np.bincount into 8 MiB", "bincount 200 alone"),
]

THREADS = [
    workload("200 runs of /bin/true", "spawn 200 /bin/true"),
    workload("200 runs of cat, which allocates", "spawn 200 /bin/cat /dev/null"),
    workload("2,500 threads in turn", "spawn 2500"),
    *(workload(f"churn, {n} threads", f"churn 1000 30000000 {n} 8 128") for n in (2, 8, 64)),
]

SIZES = (16, 40, 64, 128)
RETURNED = {"returned": "returned to the system, %"}
LINGERED = {"left": "left after 1.5 s of light use, %"}
SLOWEST = {"slowest_malloc_ms": "slowest malloc, ms", "slowest_free_ms": "slowest free, ms"}
SCALING = {
    "overhead": "peak above the blocks, %",
    "malloc_ns": "malloc and fill, ns",
    "free_ns": "mean free, ns",
    **SLOWEST,
    **RETURNED,
    "mappings": "mappings",
}
MEMORY = [
    *(
        workload(f"400 MiB of {size} B", f"release order {size} 400",
                 overhead="peak above the blocks, %", left="left after freeing in order, %")
        for size in SIZES
    ),
    *(
        workload(f"400 MiB of {size} B", f"release {shape} {size} 400", left=title)
        for shape, title in {
            "random": "left after freeing at random, %",
            "thread": "left after another thread frees, %",
        }.items()
        for size in SIZES
    ),
    *(
        workload(f"400 MiB of {size} B", f"release sparse {size} 400",
                 left="left with 1 in 1,000 kept, %", returned="returned to the system then, %")
        for size in SIZES
    ),
    *(
        workload(f"400 MiB of {size:,} B, {how}", f"release {shape} {size} 400 1500",
                 **LINGERED, **RETURNED, **SLOWEST)
        for size, shape, how in [
            (400, "random", "at random"),
            (1000, "sparse", "1 in 1,000 kept"),
            (20000, "thread", "freed by a thread"),
        ]
    ),
    workload("1,000 threads", "idle 1000", resident_mib="resident, MiB"),
    workload("small and large phases", "phases 200 64 1024 32 8192 64 512 64 64 200000 128",
             peak_over_live="peak over live"),
    workload("rebuilding a tree", "tree 21 10", faults="page faults in rounds 3 to 10"),
    workload("sleep 1", "sleeper /bin/sleep", resident_kib="resident, KiB"),
    workload("400 MiB of 96 B", "release order 96 400", **SCALING),
    workload("4 GiB of 96 B", "release order 96 4096", **SCALING),
]

RELEASE = [
    workload("400 MiB of 96 B, at random", "release random 96 400 1500",
             calls_ms="ms in calls, giving it back included", free_ns="mean free, ns",
             slowest_free_ms="slowest free, ms", **LINGERED),
]
LONGEST = {"longest_ms": "longest call, ms", "longest_mib": "given back in it, MiB"}
PAUSES = [
    workload(f"2 GiB of {size} B, {how}", f"release {shape} {size} 2048 1500",
             **LONGEST, **LINGERED)
    for size in (96, 400)
    for shape, how in {"order": "in order", "random": "at random"}.items()
]

QUERY = "map({name, n: (.tags | length), city: .place.city}) | group_by(.city) | map(length) | add"
INTERPRETERS = [
    program("python3", "/usr/bin/python3", PROGRAMS / "records.py", INPUTS / "records.json",
            PYTHONMALLOC="malloc"),
    program("perl", "perl", PROGRAMS / "words.pl", INPUTS / "words.txt", 1),
    alone(program("perl, 2 threads", "perl", PROGRAMS / "words.pl", INPUTS / "words.txt", 2)),
    program("lua", "lua5.4", PROGRAMS / "objects.lua"),
    program("jq", "jq", QUERY, INPUTS / "records.json"),
    program("xmllint", "xmllint", "--xpath", "count(//tag)", INPUTS / "records.xml"),
]
MARIADB = [
    "/usr/sbin/mariadbd", "--no-defaults", "--bootstrap", f"--datadir={INPUTS / 'mariadb'}",
    f"--user={getpass.getuser()}", "--innodb-flush-log-at-trx-commit=0", "--debug-no-sync",
    "--innodb-log-file-size=16M",
]
ORDINARY = [
    replace(program("g++", "g++", "-O1", "-S", "-o", "-", ROOT / "bench/services/rows.cpp"),
            starts_programs=True),
    Row("MariaDB, CPU time", Command(MARIADB, stdin=str(PROGRAMS / "orders.sql"), by_cpu=True)),
    program("git", "git", "--git-dir", INPUTS / "history.git", "log", "--stat", "--patch", "main",
            GIT_CONFIG_GLOBAL=os.devnull),
    program("gawk", "gawk", "-f", PROGRAMS / "report.awk", *[INPUTS / "words.txt"] * 2),
    program("sort", "sort", "--parallel=1", "-k2", *[INPUTS / "words.txt"] * 8, LC_ALL="C.UTF-8"),
    program("sqlite3", "sqlite3", ":memory:", f".read '{PROGRAMS / 'queries.sql'}'"),
    program("clang-format", "clang-format", "--style=LLVM", INPUTS / "functions.c"),
]

VARIANTS = {
    "limit": {"SGIPOOL_LIMIT": "8G"},
    "stats": {"SGIPOOL_STATS": "1"},
    "metrics": {"SGIPOOL_METRICS": str(WORKLOADS / "%p.prom")},
}
WATCHED = ("limit", "stats")
GROUPS = {
    "small": Group("Small objects", SMALL, WATCHED, mean=True),
    "programs": Group("Interpreters and parsers", INTERPRETERS, (*WATCHED, "metrics"), mean=True,
                      has_inputs=True),
    "ordinary": Group("Ordinary programs", ORDINARY, ("limit",), mean=True, has_inputs=True),
    "arrays": Group("NumPy and Pillow", ARRAYS, mean=True),
    "pauses": Group("The longest call", PAUSES, timed=False, rounds=1),
    "resized": Group("Small objects, other sizes", RESIZED, mean=True),
    "large": Group("Large and aligned requests", LARGE, WATCHED, mean=True),
    "paths": Group("Other paths", PATHS, WATCHED),
    "calls": Group("malloc_usable_size, realloc and calloc", CALLS),
    "threads": Group("Start-up and threads", [alone(row) for row in THREADS]),
    "release": Group("Freeing a large heap", RELEASE, timed=False, rounds=3),
    "memory": Group("Memory", MEMORY, timed=False, rounds=1),
}

# Here the columns are ways to allocate, and the variable WAY tells the workload which.
API = Group("The inlined API", [
    workload("hot pair", "api pair 64 50000000"),
    workload("std::list", "api list 10000 500"),
    workload("std::map", "api map 10000 50"),
    workload("std::unordered_map", "api unordered_map 10000 150"),
])
NODE_POOLS = {"pmr pool": "pmr", "__pool_alloc": "sgi"}
