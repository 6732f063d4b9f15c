"""The example plugin's Matérn kernel beside the built-in Gaussian, both in float64."""

import sys
from pathlib import Path

import numpy as np

import specflow as sf
from benchmarks.harness import Timing, timed

PIXELS = {"smoke": 1000, "small": 50_000, "large": 500_000}


def compare(folder, size):
    if "matern" not in sf.installed.kernels:
        sys.path.append(str(Path(__file__).parents[2] / "examples/plugin/src"))
        sf.installed.register(__import__("specflow_example"))
    rng = np.random.default_rng(0)
    centres, coefficients = rng.normal(size=(600, 6)), rng.normal(size=(600, 10))
    features = rng.normal(size=(6, PIXELS[size]))

    def seconds(kernel):
        expansion = sf.Expansion.of(sf.Mixture.of(kernel, 0.1), centres, coefficients)
        return timed(lambda: expansion.evaluate(features), repeats=3)[0]

    job = f"A plugin's Matérn kernel, 6 bands, 600 centres, one thread: {PIXELS[size]:,} pixels"
    yield Timing(job, seconds("matern"), {"the Gaussian": seconds("gaussian")})
