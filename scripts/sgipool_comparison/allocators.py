"""Which allocators there are to compare, and whether one really serves a command."""

import argparse
import os
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Callable, Mapping, Optional, Sequence

OURS = "sgipool"
GLIBC = "glibc"
PEERS = {
    "jemalloc": "libjemalloc.so",
    "mimalloc": "libmimalloc.so",
    "tcmalloc": "libtcmalloc_minimal.so",
    "snmalloc": "libsnmallocshim.so",
}


class Problem(Exception):
    """Something that makes a comparison meaningless."""


@dataclass(frozen=True)
class Allocator:
    name: str
    library: str = ""
    settings: Mapping[str, str] = field(default_factory=dict)
    # Words to put before a command, to run it on another glibc.
    loader: Sequence[str] = ()

    def environment(self) -> dict[str, str]:
        return {"LD_PRELOAD": self.library, **self.settings}

    def variant(self, name: str, settings: Mapping[str, str]) -> "Allocator":
        return replace(self, name=name, settings={**self.settings, **settings})


def check_takeover(run: Callable[[Allocator], object], allocator: Allocator) -> list[str]:
    """Ask the loader where malloc went. Returns notes on processes that bypass the allocator."""
    with tempfile.TemporaryDirectory() as directory:
        logged = {"LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": f"{directory}/ld"}
        run(allocator.variant(allocator.name, logged))
        logs = [log.read_text(errors="replace") for log in Path(directory).iterdir()]
    # dlsym's look-ups are logged too, but without a version.
    pattern = r"binding file \S*/libc\.so\.6 \[0\] to (.*) \[0\]: normal symbol `malloc' \["
    owners = {owner for log in logs for owner in re.findall(pattern, log)}
    # A program that takes malloc's address stands in for it, and then binds it itself.
    for owner in sorted(owners):
        onward = rf"binding file {re.escape(owner)} \[0\] to (.*) \[0\]: normal symbol `malloc' \["
        targets = {target for log in logs for target in re.findall(onward, log)} - {owner}
        owners = owners - {owner} | targets if targets else owners
    if not owners:
        raise Problem("the command is statically linked or setuid, so nothing can be preloaded")
    others = sorted(o for o in owners if not o.endswith(allocator.library or "/libc.so.6"))
    if len(others) == len(owners):
        raise Problem(
            f"{allocator.library} did not take over malloc"
            if others[0].endswith("/libc.so.6")
            else f"the command brings its own allocator: malloc is in {others[0]}"
        )
    return [f"one of its processes takes malloc from {other}" for other in others]


def parse_given(given: Sequence[str], libc: str) -> dict[str, str]:
    """The library of each [NAME=]PATH, by name."""
    libraries = {}
    for text in given:
        name, _, path = ("", "", text) if os.path.exists(text) else text.partition("=")
        if not os.path.isfile(path):
            raise Problem(f"no such library: {path or text}")
        name = name or Path(path).name
        if name == libc:
            raise Problem(f"the name {libc} is taken by the run without a preload")
        libraries[name] = os.path.abspath(path)
    return libraries


def find_allocators(ours: Path, given: Sequence[str]) -> list[Allocator]:
    """glibc, us, the peers that the loader knows, and each [NAME=]PATH given."""
    listing = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout
    libraries = {GLIBC: "", OURS: str(ours)}
    for name, file in PEERS.items():
        found = re.search(rf"^\s*{re.escape(file)}\S* \(.*64.*\) => (.*)$", listing, re.MULTILINE)
        if found:
            libraries[name] = found.group(1)
    libraries.update(parse_given(given, GLIBC))
    for library in libraries.values():
        if re.search("[ :]", library):
            raise Problem(f"LD_PRELOAD cannot name a path with a space or colon: {library}")
    return [Allocator(name, library) for name, library in libraries.items()]


def named(allocators: Sequence[Allocator], name: str) -> Allocator:
    for allocator in allocators:
        if allocator.name == name:
            return allocator
    raise Problem(f"{name!r} is none of the allocators: {', '.join(a.name for a in allocators)}")


def parse_variant(allocators: Sequence[Allocator], text: str) -> Allocator:
    """[ALLOCATOR] NAME=VALUE... With no allocator, SGIPOOL_* means ours and the rest glibc."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise Problem(f"cannot read the variant {text!r}: {error}") from None
    if words and "=" in words[0]:
        words.insert(0, OURS if any(word.startswith("SGIPOOL_") for word in words) else GLIBC)
    if len(words) < 2 or not all(re.match(r"\w+=", word) for word in words[1:]):
        raise Problem(f"a variant is [ALLOCATOR] NAME=VALUE..., not {text!r}")
    settings = dict(word.split("=", 1) for word in words[1:])
    return named(allocators, words[0]).variant(" ".join(words), settings)


def narrow(allocators: Sequence[Allocator], against: str, *always: str) -> list[Allocator]:
    """Those that --against names, if it was given."""
    names = {named(allocators, name.strip()).name for name in against.split(",") if name}
    return [a for a in allocators if not against or a.name in {*names, *always}]


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def add_common_options(parser: argparse.ArgumentParser, rounds: Optional[int]) -> None:
    add = parser.add_argument
    add("--with", dest="given", action="append", default=[], metavar="[NAME=]PATH",
        help="another allocator to compare; may be repeated")
    add("--against", default="", metavar="NAME,...", help="leave the other allocators out")
    add("--rounds", type=count, default=rounds, metavar="N",
        help=f"turns for each allocator ({rounds or 'as the group says'})")
    add("--json", metavar="FILE", help="also write the results here; - prints them instead")
