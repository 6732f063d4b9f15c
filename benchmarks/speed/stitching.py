"""Simulated frames to a pyramidal master, beside ASHLAR and libvips, which are told the grid.

libvips moves frames by whole pixels.
"""

import importlib.util
import shutil
import sys

import numpy as np
import tifffile

from benchmarks.gantry import painting, places
from benchmarks.harness import THREADS, Timing, process, specflow
from benchmarks.speed.artwork import train_models

# A frame's rows and columns, the grid that is compared, and the grid for peak memory.
JOBS = {"smoke": ((304, 400), (2, 1), (2, 1)), "small": ((2000, 3000), (3, 3), (4, 3))}
JOBS["large"] = (4000, 6000), (3, 3), (10, 5)
OVERLAP = 0.12
OPTIONS = f"--each --overviews --overwrite --workers {THREADS}"
BALANCED = f"run colour/*.tif -o master.tif {OPTIONS} --dtype uint16 ! stitch ! balance ! merge"
MASTER = (
    f"run colour/*.tif -o master.tif {OPTIONS} ! flat-field --white flat.tif ! stitch ! balance "
    "! merge ! predict --model colour.npz ! render"
)

VIPS_SCRIPT = """
import glob, sys, pyvips
columns, overlap = int(sys.argv[1]), float(sys.argv[2])
frames = [pyvips.Image.new_from_file(path) for path in sorted(glob.glob("grey/*.tif"))]
across, down = (round(side * (1 - overlap)) for side in (frames[0].width, frames[0].height))
whole = None
for row in range(len(frames) // columns):
    strip = frames[row * columns]
    for column in range(1, columns):
        frame = frames[row * columns + column]
        strip = strip.mosaic(frame, "horizontal", strip.width - frame.width + across, 0, 0, 0)
    if whole is not None:
        strip = whole.mosaic(strip, "vertical", 0, whole.height - strip.height + down, 0, 0)
    whole = strip
whole.tiffsave(
    "vips.tif", tile=True, tile_width=512, tile_height=512, pyramid=True, compression="deflate",
    level=1,
)
"""


def write_frames(folder, shape, grid, bands):
    """Uncompressed 16-bit frames: a picture at an eighth of their size, with fine grain on it."""
    folder.mkdir()
    corners = places(*grid, shape, OVERLAP)[:, 1::-1, 2].round().astype(int)
    picture = painting(tuple((corners.max(axis=0) + shape) // 8 + 2))[0]
    picture = (40000 * picture).astype(np.uint16)
    grain = (3000 * painting((1021, 1031), seed=1)[0]).astype(np.uint16)
    for number, (top, left) in enumerate(corners):
        y, x = np.arange(shape[0]) + top, np.arange(shape[1]) + left
        frame = picture[y // 8][:, x // 8] + grain[y % 1021][:, x % 1031]
        frame = np.dstack([frame, frame // 4 * 3, frame // 2]) if bands == 3 else frame
        tifffile.imwrite(folder / f"{number:03}.tif", frame, rowsperstrip=16)


def libvips(folder, grid):
    words = "env", f"VIPS_CONCURRENCY={THREADS}", sys.executable, "-c", VIPS_SCRIPT
    return process(*words, grid[0], OVERLAP, cwd=folder)[0]


def ashlar(folder, grid):
    frames = f"pattern={{series:3}}.tif|overlap={OVERLAP}|width={grid[0]}|height={grid[1]}"
    return process("ashlar", f"fileseries|grey|{frames}", "-o", "ashlar.ome.tif", cwd=folder)[0]


def prepare_master(folder, shape, grid):
    write_frames(folder / "colour", shape, grid, 3)
    tifffile.imwrite(folder / "flat.tif", np.full((*shape, 3), 50000, np.uint16), rowsperstrip=16)
    train_models(folder)


def beside_peers(folder, size):
    """ASHLAR would take minutes, so its frames are a quarter as wide and high."""
    (height, width), grid, _ = JOBS[size]
    peers = [("libvips", libvips, 1, 2)] if importlib.util.find_spec("pyvips") else []
    peers += [("ASHLAR", ashlar, 4, 1)] if shutil.which("ashlar") and size != "smoke" else []
    for name, peer, shrink, repeats in peers:
        (folder / name).mkdir()
        write_frames(folder / name / "grey", (height // shrink, width // shrink), grid, 1)
        line = f"run grey/*.tif -o ours.tif {OPTIONS} ! stitch ! merge"
        ours = min(specflow(line, folder / name)[0] for _ in range(2))
        theirs = min(peer(folder / name, grid) for _ in range(repeats))
        job = f"{np.prod(grid)} grey frames of {width // shrink} x {height // shrink} to a pyramid"
        yield Timing(job, ours, {name: theirs})


def compare(folder, size):
    yield from beside_peers(folder, size)
    shape, _, large_grid = JOBS[size]
    frames = f"frames of {shape[1]} x {shape[0]}"
    prepare_master(folder, shape, large_grid)
    for result, line in (("a balanced pyramid", BALANCED), ("a pyramidal master", MASTER)):
        seconds, peak = specflow(line, folder)
        job = f"{np.prod(large_grid)} colour {frames} to {result}"
        yield Timing(job, seconds, note=f"peak memory {peak / 1e6:.0f} MB")
