"""What the benchmarks share: timing, peak memory, and the real data's folder."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

THREADS = 2
SIZES = ("smoke", "small", "large")
"""`smoke` shows that a benchmark runs, and fills the compiler's cache for the others."""


@dataclass
class Timing:
    """One job: our seconds, and each peer's seconds for the same amount of work."""

    job: str
    seconds: float
    peers: dict[str, float] = field(default_factory=dict)
    note: str = ""


def data_folder():
    if not (folder := os.environ.get("SPECFLOW_TEST_DATA")):
        raise FileNotFoundError("needs real files: set SPECFLOW_TEST_DATA to their folder")
    return Path(folder).absolute()


def timed(function, repeats=1):
    """The least wall time of `repeats` calls, and the last result."""
    best = float("inf")
    for _ in range(repeats):
        started = time.perf_counter()
        result = function()
        best = min(best, time.perf_counter() - started)
    return best, result


# A child starts with its parent's peak memory, so the command gets a small parent of its own.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def process(*words, cwd=None):
    """Seconds and peak bytes of a command, start-up included."""
    command = [sys.executable, "-S", "-c", _MEASURE, *map(str, words)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command[4:])} failed:\n{done.stderr}")
    seconds, peak = done.stdout.split()
    return float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)


def specflow(line, cwd):
    """Seconds and peak bytes of `specflow LINE`, run in the folder `cwd`."""
    return process(sys.executable, "-m", "specflow", *line.split(), cwd=cwd)
