"""Writes a new layer batch by batch, so that it is never whole in memory."""

import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

import specflow as sf
from specflow.errors import WriteError
from specflow.vector import GEOPACKAGE

Add = Callable[[sf.Array, Mapping[str, sf.Array]], None]
"""Takes geometries and their columns. NaN and masked cells are NULL, and objects become text."""


@contextmanager
def new_layer(path: Path, kind: str, crs: str | None) -> Iterator[Add]:
    """Yield a function that adds features to a layer of polygons or points.

    GDAL builds a spatial index quickly only in a single call, so the batches go to a draft first.
    """
    import pyogrio.raw
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            yield partial(_append, draft := Path(folder, "draft.gpkg"), kind, crs)
            with pyogrio.raw.open_arrow(draft, batch_size=8192) as (stored, stream):
                pyogrio.raw.write_arrow(
                    stream,
                    path,
                    layer=path.stem.removeprefix("gpkg") or "objects",  # a reserved prefix
                    geometry_name=stored["geometry_name"],
                    geometry_type=kind,
                    crs=crs,
                    dataset_options=GEOPACKAGE if path.suffix.lower() == ".gpkg" else None,
                )
    except (DataLayerError, DataSourceError) as error:
        raise WriteError(f"cannot write {path.name}: {error}") from error


def _append(
    draft: Path, kind: str, crs: str | None, geometries: sf.Array, columns: Mapping[str, sf.Array]
) -> None:
    import pyogrio.raw
    import shapely

    def cells(column: sf.Array) -> sf.Array:
        if column.dtype.kind in "biuf":
            return np.ma.getdata(column)
        return np.array([None if cell is None else str(cell) for cell in column.tolist()], object)

    pyogrio.raw.write(
        draft,
        shapely.to_wkb(geometries),
        list(map(cells, columns.values())),
        list(columns),
        list(map(np.ma.getmaskarray, columns.values())),
        geometry_type=kind,
        crs=crs,
        append=draft.exists(),
        layer_options={"SPATIAL_INDEX": "NO"},
    )
