"""A NetCDF cube through one stage, beside xarray and Dask. The data is simulated."""

import sys

import numpy as np

import specflow as sf
from benchmarks.harness import THREADS, Timing, process, specflow

_ROWS = {"smoke": 64, "small": 512, "large": 4096}
_COLUMNS, _BANDS = 1280, 200
_NM = np.linspace(400, 2400, _BANDS)
_STORAGE = {
    "deflate": {"chunks": (64, 64, 50), "compression": "gzip", "shuffle": True},
    "uncompressed": {},
}

# Every band is used, so that neither side can leave a chunk unread.
_WITH_XARRAY = f"""
import sys, dask, xarray
chunks = {{"y": 64, "x": -1, "wavelength": -1}}
cube = xarray.open_dataset(sys.argv[1], chunks=chunks)["reflectance"]
means = cube.coarsen(wavelength=50).mean()
with dask.config.set(num_workers={THREADS}):
    means.to_dataset().drop_encoding().to_zarr("theirs.zarr", mode="w")
"""


def write_cube(path, rows, storage):
    import h5netcdf

    rng = np.random.default_rng(0)
    shading = rng.uniform(0.8, 1.2, (64, _COLUMNS, 1))
    block = 3000 * shading * (1 + 0.5 * np.sin(_NM / 200)) + rng.normal(
        0, 20, (64, _COLUMNS, _BANDS)
    )
    with h5netcdf.File(path, "w") as file:
        file.dimensions = {"y": rows, "x": _COLUMNS, "wavelength": _BANDS}
        file.create_variable("wavelength", ("wavelength",), data=_NM)
        cube = file.create_variable("reflectance", tuple(file.dimensions), "i2", **storage)
        cube.attrs["scale_factor"] = np.float32(1e-4)
        for top in range(0, rows, 64):
            cube[top : top + 64] = block.astype("i2") + top // 64


def measure(folder, name):
    import xarray

    groups = np.arange(_BANDS) // 50 == np.arange(4)[:, None]
    sf.write_spectra(
        folder / "four.csv", sf.SpectralTable(_NM, groups, tuple("abcd")), overwrite=True
    )
    line = f"run {name} -o ours.zarr --overwrite --workers {THREADS}"
    seconds, peak = min(
        specflow(f"{line} ! resample-spectra --sensor four.csv", folder) for _ in range(2)
    )
    peer, their_peak = min(
        process(sys.executable, "-c", _WITH_XARRAY, name, cwd=folder) for _ in range(2)
    )
    theirs = xarray.open_zarr(folder / "theirs.zarr")["reflectance"][:64, :64].values
    ours = sf.open(folder / "ours.zarr").read(sf.Window(0, 0, 64, 64), decode=True)
    np.testing.assert_allclose(ours, theirs.transpose(2, 0, 1), rtol=0.01)
    note = f"{peak / 1e9:.2f} GB of memory, and the peer {their_peak / 1e9:.2f} GB"
    return Timing(f"200 bands to four, from {name}", seconds, {"xarray and Dask": peer}, note)


def compare(folder, size):
    for kind, storage in _STORAGE.items():
        write_cube(folder / f"{kind}.nc", _ROWS[size], storage)
        yield measure(folder, f"{kind}.nc")
        (folder / f"{kind}.nc").unlink()
