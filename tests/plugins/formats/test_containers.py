"""Files of arrays are read right, or refused with Python that converts them."""

import numpy as np
import pytest
import rasterio.shutil
import scipy.io
import xarray

import specflow as sf
from support import TRANSFORM, write_tiff

CUBE = np.arange(60, dtype=np.float32).reshape(4, 5, 3)  # rows, columns, bands


def save(name):
    """Write the cube, and give the libraries that read it."""
    if name == "a.npy":
        np.save(name, CUBE)
    elif name == "a.mat":
        scipy.io.savemat(name, {"cube": CUBE})
    elif name.endswith(".nc"):
        dataset = xarray.Dataset({"cube": (("y", "x", "band"), CUBE)})
        if name == "two.nc":
            dataset["mask"] = dataset["cube"][..., 0]
        (dataset.transpose("band", ...) if name == "planes.nc" else dataset).to_netcdf(name)
    else:
        h5py, is_matlab = pytest.importorskip("h5py"), name.endswith(".mat")
        with h5py.File(name, "w", userblock_size=512 * is_matlab) as file:
            file["cube"] = CUBE.T if is_matlab else CUBE
        with open(name, "r+b") as file:  # noqa: PTH123
            file.write(b"MATLAB 7.3 MAT-file" * is_matlab)
        return {"h5py": h5py}
    return {"numpy": np, "scipy": scipy, "xarray": xarray}


@pytest.mark.parametrize(
    "name", ["a.npy", "a.mat", "v73.mat", "a.h5", "a.nc", "planes.nc", "two.nc"]
)
def test_the_advised_conversion_gives_the_cube(cli, name):
    libraries = save(name)
    with pytest.raises(sf.InputError, match="Convert the image") as refusal:
        sf.open(name)
    exec(str(refusal.value).partition("variable: ")[2], {"sf": sf, "NAME": "cube", **libraries})
    np.testing.assert_array_equal(sf.open("cube.zarr").read(), CUBE.transpose(2, 0, 1))


def test_a_netcdf_map_is_read(tmp_path):
    image = CUBE[None, ..., 0]
    rasterio.shutil.copy(write_tiff(tmp_path / "a.tif", image), tmp_path / "a.nc", driver="netCDF")
    raster = sf.open(tmp_path / "a.nc")
    assert raster.spec.transform == TRANSFORM
    np.testing.assert_array_equal(raster.read(), image)
