"""The `crop` stage."""

from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

import specflow as sf
from specflow.options import Numbers
from specflow.raster import Placement
from specflow.vector import to_map

_ROUNDING = 1e-6  # of a pixel: bounds typed on a pixel's edge must not take in the next one


def _as_span(value: Any) -> Any:
    ends = value.replace(",", ":").split(":") if isinstance(value, str) else value
    ends = (ends.start, ends.stop) if isinstance(ends, slice | range) else ends
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise ValueError("write START:STOP, such as 100:900")
    return ends[0] or 0, None if ends[1] == "" else ends[1]


Span = Annotated[tuple[int, int | None], BeforeValidator(_as_span)]


class Crop(sf.Stage):
    """Keep a rectangle of the image, given in pixels or on the map. Only that part is read."""

    name = "crop"

    columns: Span | None = sf.option(
        None,
        "Counted from 0, and without STOP itself. Either end may be left out.",
        per_capture=True,
        metavar="START:STOP",
    )
    rows: Span | None = sf.option(None, "As --columns.", per_capture=True, metavar="START:STOP")
    bounds: Numbers | None = sf.option(
        None,
        "Or map coordinates in the image's CRS. Every pixel that they touch is kept.",
        per_capture=True,
        metavar="WEST,SOUTH,EAST,NORTH",
        min_length=4,
        max_length=4,
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        if bool(self.bounds) == bool(self.columns or self.rows):
            raise sf.OptionError("crop: give --columns and --rows, or else --bounds")
        top, height = _extent(self.rows, spec.height, "--rows")
        left, width = _extent(self.columns, spec.width, "--columns")
        if self.bounds:
            top, left, height, width = _touched(self.bounds, spec)
        return sf.Step(
            spec.cropped(sf.Window(top, left, height, width)),
            lambda block, window: block,
            stored=True,
            reads=lambda window: sf.Window(window.top + top, window.left + left, *window.shape),
            neutral=True,
            placement=Placement.shifted(top, left),
        )


def _extent(span: Span | None, size: int, flag: str) -> tuple[int, int]:
    start, stop = span or (0, None)
    stop = size if stop is None else stop
    if not 0 <= start < stop <= size:
        raise sf.OptionError(f"crop: {flag} {start}:{stop} is empty or not within 0:{size}")
    return start, stop - start


def _touched(bounds: tuple[float, ...], spec: sf.RasterSpec) -> sf.Window:
    if spec.transform is None:
        raise sf.OptionError("crop: the input is not on a map; give --columns and --rows")
    west, south, east, north = bounds
    if west >= east or south >= north:
        raise sf.OptionError("crop: give --bounds in the order WEST,SOUTH,EAST,NORTH")
    corners = np.array([~spec.transform @ (x, y) for x in (west, east) for y in (south, north)])
    window = sf.Window.around(corners, _ROUNDING).intersect(spec.window)
    if not window.pixels:
        own = to_map(spec.window.corners, spec)
        shown = ",".join(f"{edge:.10g}" for edge in (*own.min(axis=0), *own.max(axis=0)))
        raise sf.OptionError(f"crop: --bounds miss the image, which spans {shown} in its own CRS")
    return window
