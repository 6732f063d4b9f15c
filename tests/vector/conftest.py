import warnings
from types import SimpleNamespace

import numpy as np
import pyogrio.raw
import pytest
import shapely
from rasterio.features import geometry_mask

import specflow as sf
from specflow.vector import regions, scan
from support import CRS, TRANSFORM


def on_map(geometry):
    """A geometry drawn in columns and rows, in the coordinates of the test images."""
    return shapely.transform(geometry, lambda xy: np.column_stack(TRANSFORM @ tuple(xy.T)))


def box(*edges):
    return on_map(shapely.box(*edges))


def write(path, geometries, crs=CRS, layer=None, **fields):
    columns = [np.array(cells) for cells in fields.values()]
    columns = [each.astype(object) if each.dtype.kind == "U" else each for each in columns]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pyogrio.raw.write(
            path,
            shapely.to_wkb(geometries),
            columns,
            list(fields),
            crs=crs,
            layer=layer,
            geometry_type="Unknown",
        )
    return path


def read(path):
    meta, _, _, columns = pyogrio.raw.read(path)
    return {name: column.tolist() for name, column in zip(meta["fields"], columns, strict=True)}


def mask(geometry, shape):
    """The pixels of a geometry, according to GDAL."""
    return geometry_mask([geometry], shape, TRANSFORM, invert=True)


@pytest.fixture(scope="session")
def gis():
    return SimpleNamespace(on_map=on_map, box=box, write=write, read=read, mask=mask)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Small images then have many blocks and tiles, and objects that cross them."""
    monkeypatch.setattr(scan, "_BLOCK_PIXELS", 600)
    monkeypatch.setattr(regions, "_SIDE", 16)


@pytest.fixture
def sample():
    """`sf.sample`, with its notes kept in `sample.notes`."""

    def take(*inputs, **options):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", sf.SpecflowWarning)
            samples = sf.sample(*inputs, **options)
        take.notes = "\n".join(str(each.message) for each in caught)
        return samples

    return take
