"""Memory against the strip's length, resuming, and outputs past 4 GB."""

import subprocess
import sys
import time

import numpy as np
import rasterio
import tifffile

import specflow as sf
from benchmarks import scenes
from benchmarks.harness import THREADS, Timing, process, specflow

WIDTH = 12_000
LINES = {"smoke": (600, 1200, 1200), "large": (4000, 40_000, 100_000)}


def write_strip(path, band):
    """To save time, 1000 noisy lines repeat along the flight."""

    def write(lines):
        rows = (band[row % len(band)].tobytes() for row in range(lines))
        layout = {"photometric": "minisblack", "planarconfig": "contig", "rowsperstrip": 1}
        tifffile.imwrite(path, rows, shape=(lines, WIDTH, 4), dtype="u2", bigtiff=True, **layout)

    return write


def killed_at(share, line, folder, journal, chunks):
    job = subprocess.Popen([sys.executable, "-m", "specflow", *line.split()], cwd=folder, stderr=-3)
    while job.poll() is None:
        time.sleep(0.02)
        if journal.exists() and journal.read_bytes().count(b"\n") >= share * chunks:
            job.kill()


def compare(folder, size):
    if size not in LINES:
        return
    short, long, longest = LINES[size]
    spectra, classes, wavelengths = scenes.indian_pines()
    library, rng = scenes.through_ads40(spectra, wavelengths), np.random.default_rng(0)
    pixels, chosen = scenes.noisy_pixels(library, 1000 * WIDTH, rng)
    labels = classes[chosen[:1000]] % 3
    sf.train("svm", pixels[:1000], labels, kernel="gaussian", C=10, gamma=0.25).save(
        folder / "m.npz"
    )
    band = pixels.reshape(1000, WIDTH, 4)
    write = write_strip(folder / "in.tif", band)
    run = f"run in.tif --overwrite --workers {THREADS} -o"

    for stages in (
        "out.tif ! predict --model m.npz",
        "out.zarr ! linearize --gamma 2.2 --white 16383",
    ):
        write(short)
        first = [specflow(f"{run} {stages}", folder) for _ in range(2)][1][1]
        write(long)
        seconds, peak = specflow(f"{run} {stages.replace('out', 'long')}", folder)
        note = f"peak {first / 1e6:.0f} MB at {short:,} lines, {peak / 1e6:.0f} MB at {long:,}"
        yield Timing(f"Strip of {long:,} lines to {stages}", seconds, note=note)

        line = f"{run} {stages.replace('out', 'again')}"
        chunks = -(-long // 512) * -(-WIDTH // 512)
        killed_at(0.8, line, folder, folder / f"{line.split()[6]}.partial/journal", chunks)
        resumed = specflow(line, folder)[0]
        yield Timing(
            "The same, killed at 80% and run again",
            resumed,
            note=f"{resumed / seconds:.0%} of the time",
        )
    subprocess.run("rm -r ./*.zarr", shell=True, cwd=folder, check=True)

    write(longest)
    idle = process(sys.executable, "-c", "import specflow, rasterio, numba, scipy.ndimage, dask")[1]
    seconds, peak = specflow(
        f"{run} big.tif --memory 512MB --dtype uint16 --scale 1 ! smooth --radius 2", folder
    )
    with rasterio.open(folder / "big.tif") as file:
        for _, window in file.block_windows(1):
            last = file.read(window=window)
    assert abs(last.mean() / band.mean() - 1) < 0.05
    note = (
        f"peak {peak / 1e6:.0f} MB, of which imports take {idle / 1e6:.0f}; "
        f"all {(folder / 'big.tif').stat().st_size / 1e9:.1f} GB of the GeoTIFF read back"
    )
    yield Timing(f"Strip of {longest:,} lines, smoothed, under --memory 512MB", seconds, note=note)
