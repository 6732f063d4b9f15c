"""Simulated line scanners whose faults are known: a bench camera and an ADS40 strip.

`python examples/line_scanner.py FOLDER` writes their raw files, and the reflectance they saw.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import specflow as sf

BANDS = ("blue", "green", "red", "nir")
COVERS = {
    "black water": (0.0, 0.0, 0.0, 0.0),
    "spruce": (0.02, 0.05, 0.03, 0.22),
    "birch": (0.03, 0.09, 0.05, 0.45),
    "field": (0.10, 0.15, 0.19, 0.30),
}
TARPS = {(100, 24): 0.05, (156, 24): 0.5}
"""The column and row of each grey tarp's centre, and its reflectance."""
SUNLIGHT = np.array([480.0, 470, 420, 260])[:, None, None]
"""The radiance of a perfect white, in W / (m² sr µm)."""
HAZE = np.array([38.0, 22, 13, 4])[:, None, None]
FIELD = 8
"""Pixels along the side of a patch of one cover."""


@dataclass
class Strip:
    counts: np.ndarray
    """(band, y, x), 12 bits in uint16."""
    reflectance: np.ndarray
    noise: np.ndarray
    """The standard deviation of each cell's noise, as a reflectance."""
    gain: np.ndarray
    """(band, x): radiance for one count a millisecond."""
    dark: np.ndarray
    milliseconds: float


def noisy_counts(signal, dark, rng):
    """12-bit counts with read and photon noise, and that noise's standard deviation."""
    deviation = np.sqrt(2.0**2 + signal / 20)
    counts = np.rint(rng.normal(signal + dark, deviation)).clip(0, 4095).astype(np.uint16)
    return counts, np.sqrt(deviation**2 + 1 / 12)


def simulate_strip(lines=1024, width=256, *, milliseconds=2.5, balanced=True, seed=0):
    """An unrectified strip, with uneven detectors, haze, and a side that is brighter.

    With `balanced`, every column has the same mix of covers, which is what `cross-track` assumes.
    """
    rng = np.random.default_rng(seed)
    fields = np.indices((lines // FIELD, width // FIELD))[0] % len(COVERS)
    fields = rng.permuted(fields, axis=0 if balanced else None)
    spectra = np.array(list(COVERS.values())).T
    reflectance = spectra[:, fields.repeat(FIELD, 0).repeat(FIELD, 1)]
    for (x, y), grey in TARPS.items():
        reflectance[:, y - 2 : y + 3, x - 2 : x + 3] = grey

    across = np.linspace(-1, 1, width)
    sunlight = SUNLIGHT * (1 + 0.18 * across + 0.08 * across**2)
    gain = rng.normal(0.25, 0.01, (len(BANDS), width))
    dark = rng.normal(60, 4, gain.shape)
    per_radiance = milliseconds / gain[:, None]
    signal = (sunlight * reflectance + HAZE) * per_radiance
    counts, deviation = noisy_counts(signal, dark[:, None], rng)
    return Strip(counts, reflectance, deviation / per_radiance / sunlight, gain, dark, milliseconds)


def write_strip(folder):
    strip = simulate_strip()
    described = {"bands": BANDS, "sensor": "ads40", "capture": "line"}
    sf.from_array(strip.counts, **described).write(folder / "strip.tif")
    sf.from_array(strip.reflectance, **described).write(folder / "strip-truth.tif")
    sf.write_table(folder / "gains.csv", BANDS, strip.gain.T.tolist())
    sf.write_table(folder / "darks.csv", BANDS, strip.dark.T.tolist())


def write_bench(folder, lines=200, width=160):
    """A leaf on a grey belt under an uneven lamp, seen by a camera with one dead detector."""
    rng = np.random.default_rng(1)
    nm = np.arange(400.0, 1001, 10)[:, None, None]
    leaf = 0.04 + 0.1 * np.exp(-(((nm - 550) / 35) ** 2)) + 0.45 / (1 + np.exp((715 - nm) / 12))
    y, x = np.ogrid[-1 : 1 : lines * 1j, -1 : 1 : width * 1j]
    reflectance = np.where(np.abs(x) < 0.6 * (0.8 - y**2), leaf, 0.2)
    lamp = (400 + 2600 * np.exp(-(((nm - 720) / 220) ** 2))) * (1 - 0.3 * x**2)
    response = lamp * rng.normal(1, 0.03, lamp.shape)
    response[:, :, 77] = 0
    dark = rng.normal(90, 5, lamp.shape)
    references = np.ones((1, 50, 1))
    for name, seen in {
        "scan": reflectance,
        "white": 0.99 * references,
        "dark": 0 * references,
    }.items():
        counts, _ = noisy_counts(seen * response, dark, rng)
        sf.from_array(counts, wavelengths=nm.ravel(), capture="line").write(folder / f"{name}.hdr")
    sf.from_array(reflectance, wavelengths=nm.ravel()).write(folder / "scan-truth.tif")


if __name__ == "__main__":
    destination = Path(sys.argv[1] if len(sys.argv) > 1 else "scanner")
    write_bench(destination)
    write_strip(destination)
    print(f"Wrote a simulated bench scan and ADS40 strip to {destination}")
