"""Writes a new layer batch by batch, so that it is never whole in memory."""

from __future__ import annotations

import queue
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

import specflow as sf
from specflow.errors import WriteError
from specflow.vector import GEOPACKAGE

_GEOMETRY = "geom"


def as_table(geometries: sf.Array, columns: Mapping[str, sf.Array]) -> Any:
    """An Arrow table of features. NaN and masked cells are NULL, and objects become text."""
    import pyarrow
    import shapely

    def cells(column: sf.Array) -> Any:
        if column.dtype.kind in "biuf":
            return pyarrow.array(
                np.ma.getdata(column), mask=np.ma.getmaskarray(column), from_pandas=True
            )
        texts = [None if cell is None else str(cell) for cell in column.tolist()]
        return pyarrow.array(texts, pyarrow.string())

    outlines = pyarrow.array(shapely.to_wkb(geometries), pyarrow.binary())
    return pyarrow.table(
        {_GEOMETRY: outlines} | {name: cells(each) for name, each in columns.items()}
    )


@contextmanager
def new_layer(path: Path, kind: str, crs: str | None) -> Iterator[Callable[[Any], None]]:
    """Yield a function that adds a table from `as_table` to a layer of polygons or points.

    GDAL builds the spatial index quickly only in a single call, which asks for its batches. That
    call therefore has a thread of its own.
    """
    from pyogrio.errors import DataLayerError, DataSourceError

    waiting: queue.Queue[Any] = queue.Queue(2)

    def add(table: Any) -> None:
        while not writing.done():
            with suppress(queue.Full):
                return waiting.put(table, timeout=0.1)
        return writing.result()

    try:
        with ThreadPoolExecutor(1) as pool, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            writing: Future[None] = pool.submit(_write, waiting, path, kind, crs)
            try:
                yield add
            finally:
                add(None)
            writing.result()
    except (DataLayerError, DataSourceError) as error:
        raise WriteError(f"cannot write {path.name}: {error}") from error


def _write(waiting: queue.Queue[Any], path: Path, kind: str, crs: str | None) -> None:
    import pyarrow
    import pyogrio.raw

    if (first := waiting.get()) is None:
        return

    def batches() -> Iterator[Any]:
        table = first
        while table is not None:
            yield from table.to_batches()
            table = waiting.get()

    pyogrio.raw.write_arrow(
        pyarrow.RecordBatchReader.from_batches(first.schema, batches()),
        path,
        layer=path.stem.removeprefix("gpkg") or "objects",  # the format reserves that prefix
        geometry_name=_GEOMETRY,
        geometry_type=kind,
        crs=crs,
        dataset_options=GEOPACKAGE if path.suffix.lower() == ".gpkg" else None,
    )
