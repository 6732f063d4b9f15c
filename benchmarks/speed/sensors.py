"""Estimating three channels, and simulating a camera on a cube. The data is simulated."""

import sys

import numpy as np

import specflow as sf
from benchmarks.harness import THREADS, Timing, process, specflow, timed

_SIDE = {"smoke": 64, "small": 1024, "large": 4096}
_NM = np.arange(400.0, 701, 5)

_WITH_DASK = f"""
import dask.array as da, numpy as np
cube, weights = da.from_zarr("cube.zarr", component="data"), np.load("weights.npy")

def record(block, block_id=None):
    signal = np.tensordot(weights, block.astype(np.float32), 1)
    signal *= 1 + 0.01 * np.random.default_rng(block_id).standard_normal(signal.shape, np.float32)
    return np.rint(4095 * np.clip(signal, 0, 1) ** (1 / 2.2)).astype(np.uint16)

cube = cube.rechunk({{0: -1}})
counts = cube.map_blocks(record, chunks=((3,), *cube.chunks[1:]), meta=np.uint16([[[0]]]))
counts.to_zarr("theirs.zarr", compute=False).compute(num_workers={THREADS})
"""


def _chart_and_camera():
    colour = sf.colour_science()
    patches = colour.SDS_COLOURCHECKERS["babel_average"].values()
    chart = sf.SpectralTable(_NM, [np.interp(_NM, p.wavelengths, p.values) for p in patches])
    curves = colour.MSDS_CAMERA_SENSITIVITIES["Nikon 5100 (NPL)"]
    table = sf.SpectralTable(curves.wavelengths, curves.values.T, ("R", "G", "B"))
    return chart, sf.Sensor("nikon", table.at(_NM))


def _estimates(folder, chart, camera):
    sf.write_spectra(folder / "chart.csv", chart)
    shot = sf.simulate(chart, sensor=camera, illuminant="D65", snr=50, output=folder / "rgb.csv")
    for method in ("average", "tikhonov", "fourier"):
        options = {"spectra": chart, "illuminant": "D65", "method": method}
        seconds, _ = timed(lambda given=options: sf.sensitivity(shot.values, **given), 2)
        yield Timing(f"three channels at 2 nm by {method}, in Python", seconds)
    seconds, _ = specflow("sensitivity rgb.csv --spectra chart.csv --illuminant D65", folder)
    yield Timing("three channels at 2 nm, as a command", seconds)


def _simulation(folder, side, chart, camera):
    import dask.array

    library = (1e4 * chart.values.T).astype(np.uint16)

    def pixels(block):
        rng = np.random.default_rng(0)
        patches = rng.integers(len(chart), size=block.shape[1:])
        return library[:, patches] + rng.integers(32, size=block.shape, dtype=np.uint16)

    empty = dask.array.empty((len(_NM), side, side), chunks=(-1, 256, 256), dtype=np.uint16)
    cube = empty.map_blocks(pixels, meta=np.uint16([[[0]]]))
    sf.from_array(cube, wavelengths=_NM).write(folder / "cube.zarr")
    light = sf.load_light("D65")
    sf.write_spectra(folder / "light.csv", light)
    sf.write_spectra(folder / "nikon.csv", camera.responses)
    np.save(folder / "weights.npy", np.float32(1e-4 * camera.weights(_NM, light)))
    line = (
        "simulate cube.zarr --sensor nikon.csv --illuminant light.csv --exposure 0.0001 --snr 40 "
        f"--gamma 2.2 --bits 12 -o ours.zarr --overwrite --workers {THREADS}"
    )
    seconds = min(specflow(line, folder)[0] for _ in range(2))  # the first may compile
    peer, _ = process(sys.executable, "-c", _WITH_DASK, cwd=folder)
    theirs = dask.array.from_zarr(folder / "theirs.zarr")[:, :64, :64].compute()
    ours = sf.open(folder / "ours.zarr").read(sf.Window(0, 0, 64, 64))
    np.testing.assert_allclose(ours, theirs, rtol=0.05)
    return Timing(f"a noisy RGB camera on {side} x {side} x 61", seconds, {"a Dask script": peer})


def compare(folder, size):
    chart, camera = _chart_and_camera()
    yield from _estimates(folder, chart, camera)
    yield _simulation(folder, _SIDE[size], chart, camera)
