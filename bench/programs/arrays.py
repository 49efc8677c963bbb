"""arrays.py JOB COUNT alone|in_turn|at_once: prints the seconds that COUNT jobs take.

They run in the main thread, or in a pool of threads that gets them one at a time or all at once.
"""
import json
import sys
import time
from multiprocessing.pool import ThreadPool

import numpy as np
from PIL import Image, ImageOps  # type: ignore[import]

RANDOM = np.random.default_rng(1)
FRAME = RANDOM.integers(0, 256, (1080, 1920, 3), dtype=np.uint8)
PICTURE = Image.fromarray(FRAME)
BINS = 1 << 20
SAMPLES = RANDOM.integers(0, BINS, 2000)


def frame(number: int) -> float:
    grey = FRAME[:, :, number % 3].astype(np.float32) / 255
    edges = np.abs(grey[1:] - grey[:-1])
    return float((edges > 0.5).sum() + (grey * grey).mean())


def picture(number: int) -> float:
    turned = ImageOps.mirror(PICTURE).crop((number % 64, 0, 1920, 1080))
    return len(turned.reduce(2).tobytes()) + len(turned.convert("L").tobytes())


def zeros(number: int) -> float:
    """A canvas, of which a corner is drawn on."""
    canvas = np.zeros((512, 1024))
    canvas[:48, :200] = number
    return float(canvas[:48].sum())


def bincount(number: int) -> float:
    return float(np.bincount(SAMPLES, minlength=BINS)[number])


job = {job.__name__: job for job in (frame, picture, zeros, bincount)}[sys.argv[1]]
numbers, way = range(int(sys.argv[2])), sys.argv[3]
pool = None if way == "alone" else ThreadPool(8)
start = time.monotonic()
if pool and way == "at_once":
    pool.map(job, numbers, chunksize=1)
else:
    for number in numbers:
        pool.apply(job, [number]) if pool else job(number)
print(json.dumps({"seconds": time.monotonic() - start}))
