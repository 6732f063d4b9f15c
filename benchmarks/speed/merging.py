"""Simulated flight strips and gantry frames, made to agree and merged."""

import shutil
import sys

import numpy as np
import rasterio
from affine import Affine
from scipy import ndimage

from benchmarks.harness import THREADS, Timing, process, specflow

STRIPS = {"smoke": (3, 0.06), "small": (10, 0.25), "large": (10, 1.0)}
"""How many, and their size as a share of 12,200 x 4,100 pixels."""
FRAMES = {"smoke": (2, 2, 0.05), "small": (5, 10, 0.25), "large": (5, 10, 1.0)}
COUNTS = {"smoke": (4, 16), "large": (200, 2000)}
HEADING = np.radians(5)
PERIOD = 2000
COARSE = 20
ORIGIN = Affine(0.5, 0, 500_000, 0, -0.5, 6_800_000)
RUN = f"--workers {THREADS} --overwrite --compress none"


def ground(bands):
    """A texture that repeats, with detail at several scales."""
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((3, PERIOD, PERIOD), np.float32)
    layers = [
        ndimage.uniform_filter(x, n, mode="wrap") * n
        for x, n in zip(noise, (3, 25, 201), strict=True)
    ]
    mixing = 0.1 + 0.04 * rng.standard_normal((bands, 3))
    return (3000 * np.exp(np.tensordot(mixing, layers, 1))).astype(np.float32)


def part_of(texture, top, left, height, width):
    rows = texture.take(range(top, top + height), 1, mode="wrap")
    return rows.take(range(left, left + width), 2, mode="wrap")


def create(path, shape, transform, **profile):
    count, height, width = shape
    size = {"count": count, "height": height, "width": width, "dtype": "uint16"}
    layout = {"tiled": True, "photometric": "minisblack", "crs": "EPSG:32635"} | profile
    return rasterio.open(path, "w", "GTiff", transform=transform, **size, **layout)


def write_strips(folder, count, scale):
    """Slanting strips with nodata beside them, 30% overlap and a gain each; and a coarse truth."""
    texture, rng = ground(4), np.random.default_rng(1)
    height, width = int(12_200 * scale), int(4100 * scale)
    swath = width - height * np.tan(HEADING)
    for number in range(count):
        left, gains = int(0.7 * swath * number), rng.uniform(0.8, 1.2, (4, 1, 1)).astype("f4")
        place = ORIGIN @ Affine.translation(left, 0)
        with create(folder / f"strip{number}.tif", (4, height, width), place, nodata=0) as file:
            for top in range(0, height, 256):
                rows = min(256, height - top)
                across = np.arange(width) - np.tan(HEADING) * np.arange(top, top + rows)[:, None]
                values = (part_of(texture, top, left, rows, width) * gains).astype(np.uint16)
                values *= (across >= 0) & (across < swath)
                file.write(values, window=((top, top + rows), (0, width)))
    coarse = texture.reshape(4, -1, COARSE, PERIOD // COARSE, COARSE).mean(axis=(2, 4))
    truth = part_of(coarse, -5, -5, height // COARSE + 10, (left + width) // COARSE + 10)
    place = ORIGIN @ Affine.scale(COARSE) @ Affine.translation(-5, -5)
    with create(folder / "truth.tif", truth.shape, place, nodata=0) as file:
        file.write(truth.astype(np.uint16))
    return count * height * width


def write_frames(folder, rows, columns, shape, turn):
    """Frames with 15% overlap, each a fraction of a pixel off the grid and `turn` degrees askew."""
    texture, rng = ground(3).astype(np.uint16), np.random.default_rng(2)
    for row, column in np.ndindex(rows, columns):
        top, left = int(0.85 * row * shape[0]), int(0.85 * column * shape[1])
        place = ORIGIN @ Affine.translation(left + rng.random(), top + rng.random())
        place @= Affine.rotation(rng.uniform(-turn, turn))
        with create(folder / f"frame{row}-{column}.tif", (3, *shape), place, tiled=False) as file:
            file.write(part_of(texture, top, left, *shape))


def orfeo(folder):
    strips = sorted(path.name for path in folder.glob("strip*.tif"))
    options = "-comp.feather large -harmo.method band -harmo.cost rmse -interpolator nn -ram 1000"
    threads = f"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS={THREADS}"
    command = ["env", threads, "otbcli_Mosaic", "-il", *strips, *options.split()]
    return process(*command, "-out", "orfeo.tif?&gdal:co:TILED=YES", "uint16", cwd=folder)[0]


def homonim(folder, strips):
    script = f"""
import sys
from homonim import RasterFuse
for name in sys.argv[1:]:
    with RasterFuse(name, "truth.tif") as fuse:
        options = dict(dtype="uint16", nodata=0, creation_options=dict(tiled=True))
        fuse.process("h-" + name, build_ovw=False, overwrite=True, out_profile=options,
                     block_config=dict(threads={THREADS}))
"""
    return process(sys.executable, "-c", script, *strips, cwd=folder)[0]


def compare(folder, size):
    count, scale = STRIPS[size]
    job = f"{count} strips, {write_strips(folder, count, scale) / 1e6:.0f} Mpx"
    run = f"run strip*.tif --each {RUN} --dtype uint16 --scale 1 -o"
    seconds, peak = min(specflow(f"{run} all.tif ! balance ! merge", folder) for _ in range(2))
    peers = {"Orfeo ToolBox": orfeo(folder)} if shutil.which("otbcli_Mosaic") else {}
    yield Timing(f"balance and merge, {job}", seconds, peers, f"peak {peak / 1e6:.0f} MB")

    seconds = specflow(f"{run} balanced ! balance --reference truth.tif", folder)[0]
    peers = {"homonim": count * homonim(folder, ["strip0.tif", "strip1.tif"]) / 2}
    yield Timing(f"balance --reference, {job}", seconds, peers, "the peer on two strips")
    shutil.rmtree(folder / "balanced")

    rows, columns, scale = FRAMES[size]
    write_frames(folder, rows, columns, shape := (int(4000 * scale), int(6000 * scale)), 0.1)
    line = f"run frame*.tif {RUN} --dtype uint16 --scale 1 --overviews -o all.tif ! merge"
    seconds, peak = specflow(line, folder)
    job = f"merge, {rows * columns} frames of {np.prod(shape) / 1e6:.2g} Mpx, to a pyramid"
    yield Timing(job, seconds, note=f"peak {peak / 1e6:.0f} MB")

    for count in COUNTS.get(size, ()):
        (many := folder / str(count)).mkdir()
        write_frames(many, count // (columns := min(count // 2, 50)), columns, (160, 240), 0)
        seconds, peak = specflow(
            f"run frame*.tif {RUN} --memory 200MB -o all.tif ! balance ! merge", many
        )
        yield Timing(
            f"balance and merge, {count:,} scenes", seconds, note=f"peak {peak / 1e6:.0f} MB"
        )
