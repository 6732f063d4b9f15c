"""What the machine can do at most, and how long specflow takes to start."""

import sys

import imagecodecs
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import THREADS, Timing, process, specflow, timed


def compare(folder, size):
    if size == "large":
        return
    rng = np.random.default_rng(0)
    for dtype in ("float32", "float64"):
        matrix = rng.random((2000, 2000)).astype(dtype)
        with threadpool_limits(THREADS):
            seconds, _ = timed(lambda matrix=matrix: matrix @ matrix, 3)
        yield Timing(
            f"Machine: matrix product, {dtype}", seconds, note=f"{16 / seconds:.0f} GFLOP/s"
        )
    counts = rng.normal(3000, 100, 2**25).astype(np.uint16)
    target = counts.copy()
    jobs = {
        "copy in memory": lambda: np.copyto(target, counts),
        "write to a file": lambda: counts.tofile(folder / "counts"),
        "Blosc LZ4": lambda: imagecodecs.blosc_encode(counts, 5, compressor="lz4", numthreads=1),
        "deflate, level 1": lambda: imagecodecs.deflate_encode(counts, 1),
    }
    for name, job in jobs.items():
        seconds, _ = timed(job, 2)
        rate = f"{counts.nbytes / seconds / 1e6:.0f} MB/s on one core"
        yield Timing(f"Machine: {name}, noisy uint16", seconds, note=rate)

    for line in ("--help", "stages"):
        turns = [
            (specflow(line, folder)[0], process(sys.executable, "-c", "import numpy")[0])
            for _ in range(15)
        ]
        seconds, numpy = np.median(turns, axis=0)
        yield Timing(f"`specflow {line}`", seconds, note=f"{seconds / numpy:.1f}x `import numpy`")
