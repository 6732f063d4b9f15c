"""`warp` and `calc` beside GDAL's programs, from file to file. The data is simulated."""

import shutil

import numpy as np
import rasterio

from benchmarks.harness import THREADS, Timing, process, specflow
from benchmarks.scenes import write_scene

_SIDE = {"smoke": 256, "small": 4000, "large": 10_000}
_LIBRARY = np.array([[600, 900, 700, 3000], [1500, 1400, 1300, 1800], [300, 400, 200, 150]])
_NDVI = "(b4-b1)/(b4+b1)"


def _peer(folder, line):
    if not shutil.which(program := line.split()[0]):
        raise FileNotFoundError(f"needs {program}")
    return process(*line.split(), cwd=folder)


def _middles(folder):
    for name in ("ours.tif", "theirs.tif"):
        with rasterio.open(folder / name) as file:
            middle = file.height // 2
            yield file.read(window=((middle - 50, middle + 50), (0, file.width))).astype(float)
        (folder / name).unlink()


def _timing(folder, job, stage, peer, compress="none"):
    ours = f"run scene.tif -o ours.tif --compress {compress} --workers {THREADS} ! {stage}"
    (seconds, peak), (theirs, their_peak) = specflow(ours, folder), _peer(folder, peer)
    alike = np.isclose(*_middles(folder), rtol=0.01, atol=1e-6).mean()
    note = f"{peak / 2**20:.0f} MB against {their_peak / 2**20:.0f}; {alike:.1%} of values alike"
    return Timing(job, seconds, {peer.split()[0]: theirs}, note)


def warp(folder, method):
    peer = (
        f"gdalwarp -q -multi -wo NUM_THREADS={THREADS} -t_srs EPSG:32634 -r {method} "
        # Without these two, GDAL blurs a turned window as if it were shrunk, and is slower.
        "-wo XSCALE=1 -wo YSCALE=1 "
        "-co TILED=YES -co BIGTIFF=IF_SAFER scene.tif theirs.tif"
    )
    stage = f"warp --crs EPSG:32634 --resampling {method}"
    return _timing(folder, f"`warp` to the next UTM zone, {method}", stage, peer)


def calc(folder, compress):
    peer = (
        "gdal_calc.py --quiet -A scene.tif --A_band 4 -B scene.tif --B_band 1 --type Float32 "
        "--calc (A.astype(float32)-B)/(A.astype(float32)+B) --co TILED=YES --outfile theirs.tif"
    )
    if compress == "deflate":
        peer += f" --co COMPRESS=DEFLATE --co ZLEVEL=1 --co PREDICTOR=3 --co NUM_THREADS={THREADS}"
    job = f"`calc` of NDVI, compression {compress}"
    return _timing(folder, job, f"calc --expression {_NDVI}", peer, compress)


def compare(folder, size):
    write_scene(folder / "scene.tif", _LIBRARY, _SIDE[size], _SIDE[size])
    for method in ("nearest", "bilinear", "cubic"):
        yield warp(folder, method)
    for compress in ("deflate", "none"):
        yield calc(folder, compress)
