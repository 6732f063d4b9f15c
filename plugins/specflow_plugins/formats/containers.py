"""Files of arrays whose axes GDAL misreads, or which it does not know: they are refused."""

import re
from pathlib import Path

import specflow as sf
from specflow_plugins.formats.gdal import open_dataset

_HDF5 = b"\x89HDF"
_ARRAY = "sf.from_array({}).write('cube.zarr')"
# By a file's first bytes: its kind, and the Python that converts it.
_KINDS = {
    b"MATLAB 7.3": ("MATLAB 7.3", _ARRAY.format("h5py.File({path!r})[NAME][:].swapaxes(-1, -2)")),
    b"MATLAB": ("MATLAB", _ARRAY.format("scipy.io.loadmat({path!r})[NAME].transpose(2, 0, 1)")),
    b"\x93NUMPY": ("NumPy", _ARRAY.format("numpy.load({path!r}).transpose(2, 0, 1)")),
    b"CDF": ("NetCDF", "sf.from_xarray(xarray.open_dataset({path!r})[NAME]).write('cube.zarr')"),
    _HDF5: ("HDF5", _ARRAY.format("h5py.File({path!r})[NAME][:].transpose(2, 0, 1)")),
}


def refuse_container(path: Path) -> None:
    """Refuse such a file, unless GDAL finds one image on a map grid in it."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        start = file.read(16)
    signature = next(filter(start.startswith, _KINDS), None)
    if signature is None or _is_map(path):
        return
    is_netcdf4 = signature == _HDF5 and path.suffix.lower() in (".nc", ".nc4")
    kind, example = _KINDS[b"CDF" if is_netcdf4 else signature]
    raise sf.InputError(
        f"{path} is in {kind} format, whose arrays specflow cannot open by itself. Convert the "
        "image in Python. Order its axes as (band, y, x), give from_array any nodata value, and "
        "put for NAME its variable: " + example.format(path=str(path))
    )


def _is_map(path: Path | str) -> bool:
    from rasterio.errors import RasterioError

    try:
        with open_dataset(path) as dataset:
            if dataset.driver not in ("netCDF", "HDF5", "HDF5Image"):
                return True  # a raster format that is built on HDF5, such as KEA
            if not dataset.count and dataset.subdatasets:
                return _is_map(dataset.subdatasets[0])
            # GDAL makes bands of the leading dimensions, even if those are the rows.
            leading = dataset.tags().get("NETCDF_DIM_EXTRA", "")
            rows_lead = re.search(r"\b(x|y|lat|lon|latitude|longitude)\b", leading, re.IGNORECASE)
            return bool(dataset.count and not dataset.transform.is_identity and not rows_lead)
    except RasterioError:
        return False
