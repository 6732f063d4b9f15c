"""Flat-fielding beside rioxarray, corrections beside a plain copy, and filters beside SciPy."""

import json
import shutil
import sys
import time

import numpy as np

import specflow as sf
from benchmarks.harness import THREADS, Timing, process, specflow

BANDS, DETECTORS = 200, 1000
CUBE_LINES = {"smoke": 16, "small": 500, "large": 5000}
STRIP_WIDTH = 4000
STRIP_LINES = {"smoke": 64, "small": 2000, "large": 25000}
FILTER_LINES = {"smoke": 64, "small": 1000, "large": 10000}
# A virtual machine hands freed memory back to its host after two seconds, and then writes to it
# slowly. Without a pause, a job that writes at once would gain on one that first reads.
_PAUSE = 4

# The peers get our codec, unlocked reads, whole-line chunks, and GDAL's fastest way to read BIL.
_PEER = f"""
import json, os, sys, warnings
os.environ |= {{"GDAL_ONE_BIG_READ": "YES", "GDAL_CACHEMAX": "64"}}
warnings.simplefilter("ignore")
import dask, numcodecs, numpy as np, rioxarray
dask.config.set(num_workers={THREADS})

def read(path, lines):
    return rioxarray.open_rasterio(path, chunks={{"band": -1, "y": lines, "x": -1}}, lock=False)

def write(array):
    codec = json.loads(sys.argv[1])
    array.attrs, array.encoding = {{}}, {{}}
    encoding = {{"data": {{"compressors": [numcodecs.get_codec(codec)]}}}} if codec else None
    array.to_dataset(name="data").to_zarr("peer.zarr", zarr_format=2, encoding=encoding)
"""
_FLAT_FIELD = """
dark, white = (read(f"{n}.raw", 16).mean("y").astype("f4").compute() for n in ("dark", "white"))
write((read("cube.raw", 16) - dark) * (1 / (white - dark)))
"""
_FILTER = """
from scipy import ndimage

def mean(block):
    return ndimage.uniform_filter(block.astype("f4"), (1, 9, 9))

def deviation(block):
    block = block.astype("f8")
    first, second = (ndimage.uniform_filter(each, (1, 9, 9)) for each in (block, block * block))
    return np.sqrt(np.maximum(second - first * first, 0)).astype("f4")

def gaussian(block):
    return ndimage.gaussian_filter(block.astype("f4"), (0, 2, 2))

def majority(block):
    votes = [ndimage.uniform_filter((block == c).astype("f4"), (1, 5, 5)) for c in range(8)]
    return np.argmax(votes, axis=0).astype("u1")

name, path, halo, dtype = sys.argv[2:]
image = read(path, 512).chunk(x=1024)
depth = (0, int(halo), int(halo))
result = image.data.map_overlap(globals()[name], depth, "none", meta=np.empty((0, 0, 0), dtype))
write(image.copy(data=result))
"""


def _ours(line, folder):
    """The better of two runs, as for the peers: the first pays for memory that is still cold."""
    times = []
    for _ in range(2):
        times.append(specflow(f"run -o ours.zarr --workers {THREADS} {line}", folder)[0])
        codec = json.loads((folder / "ours.zarr/data/.zarray").read_text())["compressor"]
        shutil.rmtree(folder / "ours.zarr")
    return min(times), codec


def _peer(script, codec, folder, *arguments):
    command = sys.executable, "-c", _PEER + script, json.dumps(codec), *arguments
    times = []
    for _ in range(2):
        times.append(process(*command, cwd=folder)[0])
        shutil.rmtree(folder / "peer.zarr")
    return min(times)


def _write_bil(path, lines, low, high, rng):
    """Noise between two levels: simulated, and as hard to compress as real counts."""
    with path.with_suffix(".raw").open("wb") as file:
        some = rng.integers(low, high, (min(lines, 50), BANDS, DETECTORS), np.uint16)
        for start in range(0, lines, len(some)):
            some[: lines - start].tofile(file)
    path.write_text(
        f"ENVI\nsamples = {DETECTORS}\nlines = {lines}\nbands = {BANDS}\n"
        "data type = 12\ninterleave = bil\nbyte order = 0\n"
    )


def _cube_jobs(folder, size, rng):
    lines = CUBE_LINES[size]
    _write_bil(folder / "cube.hdr", lines, 300, 3000, rng)
    _write_bil(folder / "dark.hdr", min(lines, 100), 80, 120, rng)
    _write_bil(folder / "white.hdr", min(lines, 100), 3400, 3600, rng)
    seconds, codec = _ours("cube.hdr ! flat-field --dark dark.hdr --white white.hdr", folder)
    peers = {
        "rioxarray and Dask, with our codec": _peer(_FLAT_FIELD, codec, folder),
        "with Zarr's default": _peer(_FLAT_FIELD, None, folder),
    }
    gigabytes = (folder / "cube.raw").stat().st_size / 1e9
    yield Timing(f"flat-field, {gigabytes:.2g} GB of BIL to Zarr", seconds, peers)
    (folder / "cube.raw").unlink()


def _strip_jobs(folder, size, rng):
    counts = rng.integers(300, 3000, (4, STRIP_LINES[size], STRIP_WIDTH), np.uint16)
    sf.from_array(counts, capture="line").write(folder / "strip.hdr")
    for name, level in {"gains": 0.25, "darks": 60, "whites": 3500}.items():
        rows = rng.normal(level, level / 50, (STRIP_WIDTH, 4)).tolist()
        sf.write_table(folder / f"{name}.csv", list("abcd"), rows)

    def seconds(output, line, pause):
        time.sleep(pause if size == "large" else 0)
        taken, _ = specflow(f"run strip.hdr --workers {THREADS} -o {output} {line}", folder)
        written = folder / output.split()[0]
        shutil.rmtree(written) if written.is_dir() else written.unlink()
        return taken

    radiance = "! radiance --gain gains.csv --dark darks.csv --integration-time 2.5"
    jobs = {
        "a copy to float32": "--dtype float32",
        "flat-field": "! flat-field --dark darks.csv --white whites.csv",
        "linearize": "! linearize --gamma 2.2 --white 4095",
        "radiance": radiance,
        "radiance, dark-object and cross-track": f"{radiance} ! dark-object ! cross-track",
    }
    plain = "out.tif --compress none"
    for output, pause in (("out.zarr", _PAUSE), ("out.tif", _PAUSE), (plain, _PAUSE), (plain, 0)):
        # In turns, so that a slow spell of the machine falls on all alike.
        rounds = [[seconds(output, line, pause) for line in jobs.values()] for _ in range(3)]
        (peer, copy), *others = zip(jobs, np.min(rounds, axis=0), strict=True)
        for job, ours in others:
            name = f"{job}, {counts[0].size / 1e6:.3g} Mpx of 4 bands to {output}"
            note = f"{ours / copy:.2f} times the copy" + ("" if pause else ", without the pause")
            yield Timing(name, ours, {peer: copy}, note)


def _filter_jobs(folder, size, rng):
    shape = FILTER_LINES[size], STRIP_WIDTH
    image = sf.from_array(rng.integers(300, 3000, (4, *shape), np.uint16))
    image.write(folder / "image.tif", compress="none")
    image.write(folder / "deflated.tif")
    labels = sf.from_array(rng.integers(0, 8, (4 * shape[0], shape[1]), np.uint8))
    labels.write(folder / "map.tif", compress="none")
    for stage, *peer in [
        ("smooth --sigma 2", "gaussian", "image.tif", 8, "f4"),
        ("smooth --sigma 2", "gaussian", "deflated.tif", 8, "f4"),
        ("local-mean --radius 4 --no-keep", "mean", "image.tif", 4, "f4"),
        ("local-std --radius 4 --no-keep", "deviation", "image.tif", 4, "f4"),
        ("majority --radius 2", "majority", "map.tif", 2, "u1"),
    ]:
        seconds, codec = _ours(f"{peer[1]} ! {stage}", folder)
        job = f"{stage}, {4 * np.prod(shape) / 1e6:.3g} million cells of {peer[1]}"
        yield Timing(job, seconds, {"Dask and SciPy": _peer(_FILTER, codec, folder, *peer)})


def compare(folder, size):
    rng = np.random.default_rng(0)
    for jobs in (_cube_jobs, _strip_jobs, _filter_jobs):
        yield from jobs(folder, size, rng)
