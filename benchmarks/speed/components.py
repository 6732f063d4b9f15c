"""`pca`, `mnf` and `match` on a simulated cube, from file to file, beside Spectral Python."""

import sys

import numpy as np

import specflow as sf
from benchmarks.harness import THREADS, Timing, process, specflow

LINES = {"smoke": 20, "small": 270, "large": 2700}
WIDTH, BANDS, SPECTRA, COMPONENTS = 1000, 186, 100, 10
MATCHED_LINES = 100  # The peer's time grows with the lines, so it is given only some.

PEER = f"""
import sys, numpy as np, spectral
job, cube = sys.argv[1], np.asarray(spectral.open_image("cube.hdr").open_memmap())
if job == "match":
    library = np.load("library.npy")
    result = spectral.spectral_angles(cube[:{MATCHED_LINES}], library).argmin(-1).astype(np.uint8)
elif job == "pca":
    result = spectral.principal_components(cube).reduce(num={COMPONENTS}).transform(cube)
else:
    found = spectral.mnf(spectral.calc_stats(cube), spectral.noise_from_diffs(cube))
    result = found.reduce(cube, num={COMPONENTS}).real.astype(np.float32)
result.tofile("theirs.raw")
"""


def write_cube(folder, lines):
    rng, nm = np.random.default_rng(0), np.linspace(400, 1000, BANDS)
    library = 0.4 + 0.3 * np.sin(
        rng.uniform(0, 6, (SPECTRA, 1)) + nm / rng.uniform(40, 200, (SPECTRA, 1))
    )
    np.save(folder / "library.npy", library)
    sf.write_spectra(folder / "library.csv", sf.SpectralTable(nm, library))
    noise = rng.normal(0, 0.005, (WIDTH + lines, BANDS)).astype(np.float32)
    with (folder / "cube.img").open("wb") as file:
        for line in range(lines):
            pigments = library.astype(np.float32)[(np.arange(WIDTH) // 50 + line // 50) % SPECTRA]
            (pigments + np.roll(noise, 7 * line, axis=0)[:WIDTH]).T.copy().tofile(file)
    (folder / "cube.hdr").write_text(
        f"ENVI\nsamples = {WIDTH}\nlines = {lines}\nbands = {BANDS}\ndata type = 4\n"
        "byte order = 0\ninterleave = bil\n"
        f"wavelength units = nm\nwavelength = {{{', '.join(map(str, nm))}}}\n"
    )


def compare(folder, size, jobs=("pca", "mnf", "match")):
    write_cube(folder, lines := LINES[size])
    for job in jobs:
        options = "--library library.csv" if job == "match" else f"--components {COMPONENTS}"
        fitting, first = specflow(f"train {job} cube.hdr {options} -o {job}.npz", folder)
        predict = f"--workers {THREADS} --overwrite ! predict --model {job}.npz"
        specflow(f"run cube.hdr -o warm.hdr {predict} ! crop --rows :2", folder)
        applying, second = specflow(f"run cube.hdr -o {job}.hdr {predict}", folder)
        peer, theirs = process(sys.executable, "-c", PEER, job, cwd=folder)
        note = f"peak {max(first, second) / 1e6:.0f} MB against {theirs / 1e6:.0f} MB"
        if job == "match" and lines > MATCHED_LINES:
            peer, note = peer * lines / MATCHED_LINES, f"{note}; the peer's time is scaled up"
        name = f"`{job}` of {4e-9 * lines * WIDTH * BANDS:.2g} GB, fitted and applied"
        yield Timing(name, fitting + applying, {"Spectral Python": peer}, note)
