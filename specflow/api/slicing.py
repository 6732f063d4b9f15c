"""What `raster[bands, rows, columns]` selects."""

import operator
from typing import Any

import numpy as np

from specflow.errors import OptionError
from specflow.pipeline.stage import Stage, Step
from specflow.raster.grids import regridded
from specflow.raster.placement import Placement
from specflow.raster.spec import RasterSpec


class OutOfRangeError(OptionError, IndexError):
    """An index lies past the end of its axis."""


class Slice(Stage):
    """Rows and columns, each as the start, stop and step of a `range`."""

    name = "slice"

    rows: tuple[int, int, int]
    columns: tuple[int, int, int]

    def plan(self, spec: RasterSpec) -> Step:
        from affine import Affine

        rows, columns = range(*self.rows), range(*self.columns)
        # Each pixel that is kept has its centre where it was.
        left, top = (axis.start + (1 - axis.step) / 2 for axis in (columns, rows))
        to_source = Affine(columns.step, 0, left, 0, rows.step, top)
        placement = Placement.of(to_source)
        return Step(
            regridded(spec, (len(rows), len(columns)), to_source),
            lambda block, window: block[:, :: rows.step, :: columns.step],
            stored=True,
            reads=placement.behind,
            neutral=True,
            placement=placement,
        )


def selection(spec: RasterSpec, key: Any) -> tuple[list[int], Slice | None]:
    """The positions of the bands that an index selects, and the stage for its rows and columns."""
    parts = list(key) if isinstance(key, tuple) else [key]
    if len(parts) > 1 and all(isinstance(part, str) for part in parts):
        parts = [parts]
    ellipses = [index for index, part in enumerate(parts) if part is Ellipsis]
    gap = ellipses[0] if ellipses else len(parts)
    before, after = parts[:gap], parts[gap + 1 :]
    if len(before + after) > 3:
        raise OutOfRangeError("a raster has three axes: bands, rows and columns")
    bands, rows, columns = before + [slice(None)] * (3 - len(before + after)) + after
    down, across = _range(rows, spec.height, "rows"), _range(columns, spec.width, "columns")
    if (down, across) == (range(spec.height), range(spec.width)):
        return _bands(spec, bands), None
    if spec.live and down != range(spec.height):
        raise OptionError("the rows of a live stream are not yet known; use the stage `crop`")
    rows, columns = ((axis.start, axis.stop, axis.step) for axis in (down, across))
    return _bands(spec, bands), Slice(rows=rows, columns=columns)


def _bands(spec: RasterSpec, key: Any) -> list[int]:
    if isinstance(key, str):
        return [spec.band_index(key)]
    if not np.ndim(key):
        return list(_range(key, len(spec.bands), "bands"))
    if np.asarray(key).dtype == bool and len(key) == len(spec.bands):
        key = np.flatnonzero(key)
    if not len(key):
        raise OutOfRangeError("the index selects no bands")
    return [index for each in key for index in _bands(spec, each)]


def _range(key: Any, size: int, axis: str) -> range:
    """The positions along one axis. A whole number keeps the axis, with a length of 1."""
    try:
        if isinstance(key, slice):
            positions = range(size)[key]
        else:
            first = range(size)[operator.index(key)]
            positions = range(first, first + 1)
    except IndexError:
        positions = range(0)
    except (TypeError, ValueError):
        raise OptionError(
            f"{axis} are picked by whole numbers or slices, not {key!r:.40}"
        ) from None
    if not positions:
        raise OutOfRangeError(f"{key} selects none of the raster's {size} {axis}")
    return positions
