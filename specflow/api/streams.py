"""Rasters from live streams."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO, Literal

import numpy as np
from pydantic import PositiveInt

from specflow import limits
from specflow.api.arrays import georeferencing
from specflow.api.overrides import Overrides
from specflow.api.raster import Raster
from specflow.arrays import Array
from specflow.engine.storage import StorageType
from specflow.engine.streams import StreamSource, as_block
from specflow.errors import InputError, OptionError
from specflow.options import Options, option
from specflow.raster.metadata import Band
from specflow.raster.spec import RasterSpec

_LONGEST_LINE = 2**30


def _stream(items: Iterable[Any], frames: bool, crs: Any, transform: Any, facts: Any) -> Raster:
    overrides, remaining = Overrides(**facts), iter(items)
    if (first := next(remaining, None)) is None:
        raise InputError(f"the stream ended before its first {'frame' if frames else 'line'}")
    block = as_block(first, frames=frames).copy()
    spec = RasterSpec(
        bands=(Band(),) * len(block),
        height=block.shape[1] if frames else limits.SIDE,
        width=block.shape[2],
        dtype=block.dtype,
        capture="frame" if frames else "line",
        history=(),
        # A stream cannot be searched beforehand, but its start may show that all bits are in use.
        white_level=65535.0 if block.dtype == np.uint16 and block.max(initial=0) >= 2**14 else None,
        live=True,
        **georeferencing(crs, transform),
    )
    return Raster(
        overrides.applied_to(StreamSource(chain([block], remaining), spec, frames=frames))
    )


def from_lines(
    lines: Iterable[Any], *, crs: Any = None, transform: Any = None, **facts: Any
) -> Raster:
    """A raster from a line scanner: each item is (band, x), or several lines as (band, y, x).

    The first line is taken now, to learn its shape; the rest as `write` gets to them. The options
    are those of `sf.from_array`.
    """
    return _stream(lines, False, crs, transform, facts)


def from_frames(frames: Iterable[Any], **facts: Any) -> Raster:
    """A raster from a frame camera: each item is (band, y, x).

    Stages see each frame as an image of its own; the output has the frames one under another.
    """
    return _stream(frames, True, None, None, facts)


class RawLineOptions(Options):
    """The layout of raw lines on standard input."""

    line_width: PositiveInt | None = option(None, "For the input `-`: pixels in a raw line.")
    line_bands: PositiveInt | None = option(None, "For the input `-`: bands in a raw line.")
    line_dtype: StorageType = option(
        "uint16", "For the input `-`: the type of a value, little-endian."
    )
    line_interleave: Literal["bil", "bip"] = option(
        "bil", "For the input `-`: band after band in each line, or pixel after pixel."
    )

    def lines(self, stream: BinaryIO) -> Iterator[Array]:
        """Each line as (band, x)."""
        if not (self.line_width and self.line_bands):
            raise OptionError("raw lines have no header; give --line-width and --line-bands")
        dtype = np.dtype(self.line_dtype).newbyteorder("<")
        size = self.line_width * self.line_bands * dtype.itemsize
        if size > _LONGEST_LINE:
            raise OptionError(f"a line of {size:,} bytes is past the limit of 1 GiB")
        while data := stream.read(size):
            if len(data) < size:
                raise InputError(
                    f"the input ended {len(data):,} bytes into a line of {size:,}; "
                    "check --line-width, --line-bands and --line-dtype"
                )
            values = np.frombuffer(data, dtype)
            if self.line_interleave == "bil":
                yield values.reshape(-1, self.line_width)
            else:
                yield values.reshape(-1, self.line_bands).T
