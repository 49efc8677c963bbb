"""The service of scripts/bench_services.py, for gunicorn."""
import json
import random
import time
from typing import Any, Callable

TEXT = b"lorem ipsum " * 200
PAGE, KEEP_ONE_IN = 500, 100
CACHE: list[object] = [None] * 1000


def fetch(count: int, rng: random.Random) -> list[object]:
    rows: list[object] = []
    for number in range(count):
        if number and number % PAGE == 0:
            time.sleep(0.002)
        body = TEXT[:30 + int(rng.random() * 1501)].decode()
        rows.append({"id": number, "name": f"row-{number}", "body": body})
        if rng.random() * KEEP_ONE_IN < 1:
            CACHE[rng.randrange(len(CACHE))] = rows[-1]
    return rows


def application(request: dict[str, Any], respond: Callable[..., object]) -> list[bytes]:
    count, seed = map(int, request["PATH_INFO"].split("/")[1:])
    answer = json.dumps(fetch(count, random.Random(seed))).encode()
    respond("200 OK", [("Content-Type", "application/json"), ("Content-Length", str(len(answer)))])
    return [answer]
