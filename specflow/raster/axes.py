"""Which axis of a labelled array is which."""

from collections.abc import Sequence

from specflow.errors import InputError

_Y_NAMES = {"y", "lat", "latitude", "row", "line", "northing"}
_X_NAMES = {"x", "lon", "longitude", "col", "column", "sample", "easting"}


def raster_axes(names: Sequence[str]) -> tuple[int, ...]:
    """The positions of (band,) y and x among dimensions; the last two if the names do not tell."""
    if len(names) not in (2, 3):
        raise InputError(f"an image has two or three dimensions, not {len(names)}")
    y = next((axis for axis, name in enumerate(names) if name.lower() in _Y_NAMES), None)
    x = next((axis for axis, name in enumerate(names) if name.lower() in _X_NAMES), None)
    if y is None or x is None:
        y, x = len(names) - 2, len(names) - 1
    return *(axis for axis in range(len(names)) if axis not in (y, x)), y, x
