"""Reading ENVI cubes, tiles and stacks of frames. The data is simulated."""

import sys

import imagecodecs
import numpy as np
import rasterio
import spectral.io.envi
from affine import Affine

import specflow as sf
from benchmarks.harness import THREADS, Timing, process, specflow, timed
from specflow.engine import parallel_map

_LINES = {"smoke": 16, "small": 500, "large": 2500}
_TILES_A_SIDE = {"smoke": 2, "small": 5, "large": 10}
_FRAME_SIDE = {"smoke": 64, "small": 1024, "large": 2048}

_MERGE = f"""
import glob, rasterio.merge
options = dict(tiled=True, compress="deflate", zlevel=1, predictor=2, num_threads={THREADS},
               blockxsize=512, blockysize=512)
rasterio.merge.merge(sorted(glob.glob("tile_*.tif")), dst_path="theirs.tif", dst_kwds=options)
"""


def _counts(*shape):
    slope = np.linspace(500, 3000, shape[-1]).astype(np.uint16)
    return slope + np.random.default_rng(0).integers(64, size=shape, dtype=np.uint16)


def _envi(folder, size, interleave):
    header = folder / f"cube.{interleave}.hdr"
    sf.from_array(_counts(200, _LINES[size], 1000)).write(header)

    def with_gdal():
        with rasterio.Env(GDAL_ONE_BIG_READ=True), rasterio.open(header.with_suffix("")) as dataset:
            return dataset.read()

    def with_spectral_python():
        return spectral.io.envi.open(header).open_memmap(interleave="bsq").copy()

    seconds, ours = timed(lambda: sf.open(header).read(workers=THREADS), 3)
    peers = {}
    for name, read in ("rasterio", with_gdal), ("Spectral Python", with_spectral_python):
        peers[name], theirs = timed(read, 3)
        np.testing.assert_array_equal(ours[:, -1], theirs[:, -1])
    header.with_suffix("").unlink()
    return Timing(f"ENVI {interleave.upper()} into a (band, y, x) array", seconds, peers)


def _mosaic(folder, size):
    count, side = _TILES_A_SIDE[size], 1024
    profile = {"count": 4, "height": side, "width": side, "dtype": "uint16", "crs": "EPSG:32635"}
    pixels = _counts(4, side, side)
    for row, column in np.ndindex(count, count):
        place = Affine(1, 0, column * side, 0, -1, 7e6 - row * side)
        with rasterio.open(
            folder / f"tile_{row}_{column}.tif", "w", transform=place, **profile
        ) as f:
            f.write(pixels)
    seconds, _ = specflow(f"run tile_*.tif --mosaic -o ours.tif --workers {THREADS}", folder)
    peer, _ = process(sys.executable, "-c", _MERGE, cwd=folder)
    return Timing(f"{count**2} tiles into one GeoTIFF", seconds, {"rasterio.merge": peer})


def _frames(folder, size):
    files = [folder / f"band_{number:02}.png" for number in range(31)]
    encoded = imagecodecs.png_encode(_counts(*[_FRAME_SIDE[size]] * 2), level=1)
    for file in files:
        file.write_bytes(encoded)

    def decode(file):
        return imagecodecs.png_decode(file.read_bytes())

    seconds, ours = timed(lambda: sf.open(files, stack=True).read(workers=THREADS))
    peer, theirs = timed(lambda: np.stack(parallel_map(decode, files, THREADS)))
    np.testing.assert_array_equal(ours, theirs)
    note = "both spend their time in libpng"
    return Timing("31 PNG bands into an array", seconds, {"imagecodecs": peer}, note)


def compare(folder, size):
    for interleave in ("bil", "bip"):
        yield _envi(folder, size, interleave)
    yield _mosaic(folder, size)
    yield _frames(folder, size)
