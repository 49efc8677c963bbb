"""What wrk, hey and ab print about the requests that they made."""

import re
from dataclasses import dataclass
from typing import Optional

# hey lists the status of only so many responses.
MOST_LISTED = 1_000_000


@dataclass(frozen=True)
class Tally:
    good: int = 0
    # Error responses, broken connections and timeouts.
    errors: int = 0
    # Good responses a second.
    rate: Optional[float] = None


def read_tally(output: str, seconds: float) -> Tally:
    """Of a load that took so long, and may have run several of them."""
    def numbers(pattern: str) -> list[float]:
        return [float(text) for text in re.findall(pattern, output, re.MULTILINE)]

    def total(*patterns: str) -> float:
        return sum(number for pattern in patterns for number in numbers(pattern))

    rates = numbers(r"Requests(?:/sec| per second):\s*(\d+\.?\d*)")
    # wrk. Its count leaves broken connections out.
    counted = total(r"^ *(\d+) requests in ")
    bad = total(r"Non-2xx or 3xx responses: (\d+)")
    lost = total(*(rf"Socket errors:.* {kind} (\d+)"
                   for kind in ("connect", "read", "write", "timeout")))
    # ab. It also calls a response failed whose length differs from the first one's.
    counted += total(r"^Complete requests: +(\d+)")
    bad += total(r"^Non-2xx responses: +(\d+)",
                 *(rf"^ +\(.*\b{kind}: (\d+)" for kind in ("Connect", "Receive", "Exceptions")))
    # hey
    listed, broken = total(r"^ +\[\d+\]\t(\d+) responses"), total(r"^ +\[(\d+)\]\t(?!\d+ resp)")
    answered = listed
    if listed == MOST_LISTED and len(rates) == 1:
        answered = rates[0] * total(r"^ +Total:\t(\d+\.?\d*) secs") - broken
    counted += answered + broken
    bad += total(r"^ +\[[45]\d\d\]\t(\d+) responses") * answered / (listed or 1) + broken

    good = max(counted - bad, 0)
    if not counted:
        return Tally(0, round(lost), rates[0] if rates else None)
    rate = rates[0] * (good / counted) if len(rates) == 1 else good / seconds
    return Tally(round(good), round(bad + lost), rate)
