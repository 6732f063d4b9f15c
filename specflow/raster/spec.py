"""`RasterSpec`: all that is known of a raster before a pixel is read."""

from __future__ import annotations

import dataclasses
import functools
import json
import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

import numpy as np
from pydantic import TypeAdapter, ValidationError

from specflow import limits
from specflow.arrays import Array
from specflow.errors import InputError, OptionError
from specflow.options import suggest
from specflow.raster.control import GroundControl, RationalPolynomials
from specflow.raster.credits import Credits
from specflow.raster.metadata import (
    LINEAR_QUANTITIES,
    Category,
    Quantity,
    Signature,
    StageRecord,
    Tone,
    Viewing,
)
from specflow.raster.tone import profile_tone
from specflow.raster.window import Window

if TYPE_CHECKING:
    from affine import Affine
    from numpy.typing import DTypeLike

Capture = Literal["line", "frame", "ortho"]

SATURATION_BITS = 0x7FC05A70

_WKT = re.compile(r"\s*\w+\s*[\[(]")
_CHOICES = {"quantity": get_args(Quantity), "capture": get_args(Capture), "tone": get_args(Tone)}


@dataclass(frozen=True, kw_only=True)
class RasterSpec(Signature):
    """The shape, type, place and meaning of a raster, whose axes are (band, y, x)."""

    height: int
    width: int
    dtype: np.dtype[Any]
    nodata: float | None = None
    """The stored value that marks a missing cell. NaN is always missing."""
    crs: str | None = None
    """WKT."""
    transform: Affine | None = None
    """From (column, row) at a pixel's corner to map coordinates."""
    gcps: GroundControl | None = dataclasses.field(default=None, repr=False)
    """Ground control points. They have a CRS of their own; `crs` is that of `transform`."""
    rpcs: RationalPolynomials | None = dataclasses.field(default=None, repr=False)
    capture: Capture | None = None
    """A column is one detector ("line"), a pixel is one ("frame"), or neither ("ortho")."""
    sensor: str | None = None
    white_level: float | None = None
    """The value at which the sensor saturates."""
    full_scale: float | None = None
    """The largest code that was recorded, where the type does not tell: see `largest_code`."""
    marks_saturation: bool = False
    """Clipped cells are missing, and marked: by `SATURATED`, or by the highest free integer."""
    icc_profile: bytes | None = dataclasses.field(default=None, repr=False)
    resolution: tuple[float, float] | None = None
    """Pixels an inch, along x and y."""
    orientation: int = 1
    """The TIFF and Exif code. Pixels stay in stored order; the code is passed on."""
    credits: Credits | None = None
    object_means: bool | None = False
    live: bool = False
    """Lines are still arriving, so `height` is only an upper limit."""
    paths: tuple[str, ...] = dataclasses.field(default=(), repr=False, compare=False)
    """The files that it was opened from, in order."""

    SATURATED: ClassVar[np.float32] = np.uint32(SATURATION_BITS).view(np.float32)
    """The NaN that marks a cell where the sensor clipped.

    It is nodata to every program. Arithmetic and files keep a NaN's payload, so a picture can still
    show such a cell as white and not as a hole.
    """

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", np.dtype(self.dtype).newbyteorder("="))
        if self.dtype.kind not in "uif":
            raise InputError(f"pixels must be integers or floats, not {self.dtype}")
        if not 0 < len(self.bands) <= limits.BANDS:
            raise InputError(f"a raster has 1 to {limits.BANDS} bands, not {len(self.bands)}")
        if self.icc_profile:
            object.__setattr__(self, "tone", profile_tone(self.icc_profile) or self.tone)
        for name, choices in _CHOICES.items():
            if (value := vars(self)[name]) not in (None, *choices):
                raise InputError(f"a raster's {name} is one of {', '.join(choices)}, not {value!r}")
        if self.crs and not (isinstance(self.crs, str) and _WKT.match(self.crs)):
            raise InputError(
                f"a spec's CRS is WKT, not {self.crs!r:.40}; "
                f"give `rasterio.CRS.from_user_input(crs).to_wkt()`"
            )
        too_large = self.height * self.width > limits.PIXELS and not self.live
        if min(self.shape) < 1 or max(self.shape) > limits.SIDE or too_large:
            raise InputError(
                f"a raster of {self.width} x {self.height} pixels is empty or past the limits "
                f"({limits.SIDE} a side, {limits.PIXELS:.0e} in all)"
            )

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.bands), self.height, self.width

    @property
    def window(self) -> Window:
        """The window that covers the whole raster."""
        return Window(0, 0, self.height, self.width)

    @property
    def pixel_bytes(self) -> int:
        return len(self.bands) * self.dtype.itemsize

    @property
    def is_scaled(self) -> bool:
        return any(band.scale != 1 or band.offset != 0 for band in self.bands)

    @property
    def needs_decoding(self) -> bool:
        """Whether arithmetic on the stored values would be wrong. Labels are taken as stored."""
        has_nodata = self.nodata is not None and not self.classes
        return self.is_scaled or has_nodata or self.saturation_code is not None

    @property
    def largest_code(self) -> float | None:
        """The value that a tone curve or an ICC profile takes as 1, such as 4095 for 12 bits.

        It is `full_scale`, or else the top of an unscaled integer type. Other values have none.
        """
        if self.full_scale or self.dtype.kind == "f" or self.is_scaled or self.classes:
            return self.full_scale
        return float(np.iinfo(self.dtype).max)

    @property
    def saturation_level(self) -> float | None:
        """The white level, or else the largest code that was recorded; None if it is not known."""
        return self.white_level or self.largest_code

    @property
    def may_have_gaps(self) -> bool:
        """Whether any stored value can mean that a cell is missing."""
        return self.nodata is not None or self.dtype.kind == "f" or self.marks_saturation

    @property
    def glint_level(self) -> float | None:
        """Where the sensor clipped. Not the top of 8 bits: a stretch puts sound ground there."""
        return self.white_level if self.largest_code == 255 else self.saturation_level

    @property
    def held_level(self) -> float | None:
        """The `glint_level`, below which a blend may not pull a cell. A picture's white blends."""
        return None if self.tone == "encoded" else self.glint_level

    @property
    def float_dtype(self) -> np.dtype[Any]:
        """The smallest float that holds every stored value exactly."""
        return np.result_type(self.dtype, np.float32)

    @property
    def signature(self) -> Signature:
        """The meaning of the decoded values."""
        bands = tuple(dataclasses.replace(band, scale=1.0, offset=0.0) for band in self.bands)
        facts: dict[str, Any] = {name: vars(self)[name] for name in Signature.__dataclass_fields__}
        return dataclasses.replace(Signature(**facts), bands=bands)

    def replace(self, **changes: Any) -> RasterSpec:
        """A copy with some fields changed. GCPs and RPCs do not outlive a change of size."""
        if (changes.get("height", self.height), changes.get("width", self.width)) != self.shape[1:]:
            changes = {"gcps": None, "rpcs": None} | changes
        return dataclasses.replace(self, **changes)

    def as_floats(self) -> RasterSpec:
        """The spec of the same stored values as floats, with NaN for nodata."""
        return self.replace(dtype=self.float_dtype, nodata=math.nan, full_scale=self.largest_code)

    def decoded(self) -> RasterSpec:
        """The spec of the same values as `decode` gives them. Their meaning is kept whole."""
        return self.as_floats().replace(bands=self.signature.bands)

    def cropped(self, window: Window) -> RasterSpec:
        """The spec of the pixels in `window`, which keep their place on the ground."""
        grid = self.transform
        return self.replace(
            height=window.height,
            width=window.width,
            transform=grid and grid @ grid.translation(window.left, window.top),
            gcps=self.gcps and self.gcps.measured_from(window.top, window.left),
            rpcs=self.rpcs and self.rpcs.measured_from(window.top, window.left),
        )

    def derive(self, **changes: Any) -> RasterSpec:
        """The spec of new values on the same grid: unscaled floats, with NaN for nodata.

        What described the old values (units, white level, full scale, profile, classes) is dropped.
        A stage whose values keep their scale, such as a filter, uses `decoded` instead.
        """
        decoded = self.decoded()
        fresh: dict[str, Any] = {
            "bands": tuple(dataclasses.replace(band, unit=None) for band in decoded.bands),
            "quantity": None if self.quantity == "class" else self.quantity,
            "classes": (),
            "white_level": None,
            "full_scale": None,
            "icc_profile": None,
            "tone": "linear" if changes.get("quantity") in LINEAR_QUANTITIES else self.tone,
        }
        if np.dtype(changes.get("dtype", float)).kind != "f":
            fresh["marks_saturation"] = False
        return decoded.replace(**(fresh | changes))

    def edited_elsewhere(self) -> RasterSpec:
        """The spec of values that another program may have changed, though it kept our metadata."""
        if self.classes:
            return self
        stale = "quantity", "tone", "white_level", "full_scale", "icc_profile", "viewing"
        edit = StageRecord("(edited in another program)", key="edited")
        return self.replace(**dict.fromkeys(stale), history=(*(self.history or ()), edit))

    def band_index(self, band: str | int) -> int:
        """The position of a band given by name, by number from 1, or by wavelength ("660nm")."""
        text = str(band).strip().lower()
        names = [(known.name or "").lower() for known in self.bands]
        if names.count(text) > 1:
            raise OptionError(f"several bands are called {band!r}; give its number")
        if text and text in names:
            return names.index(text)
        if text.isdecimal() and 1 <= int(text) <= len(self.bands):
            return int(text) - 1
        number = text.removesuffix("nm").strip()
        if self.wavelengths and text.endswith("nm") and number.replace(".", "", 1).isdecimal():
            return self._nearest_band(float(number), self.wavelengths)
        named = suggest(text, names) if all(names) else "name them with --bands"
        raise OptionError(
            f"there is no band {band!r}; {named} (or give a number, 1 to {len(names)})"
        )

    def _nearest_band(self, target: float, centres: Sequence[float]) -> int:
        index = int(np.argmin(np.abs(np.subtract(centres, target))))
        if abs(centres[index] - target) > max(self.bands[index].fwhm or 0, 20):
            raise OptionError(
                f"no band is near {target:g} nm; the nearest is {centres[index]:g} nm"
            )
        return index

    def missing(self, block: Array) -> Array:
        """Which cells of a stored block are nodata."""
        masks = [np.isnan(block)] if block.dtype.kind == "f" else []
        if self.nodata is not None and not math.isnan(self.nodata):
            masks.append(block == self._stored_nodata(self.nodata))
        if self.saturation_code is not None:
            masks.append(block == self.saturation_code)
        return reduce(operator.ior, masks) if masks else np.zeros(block.shape, bool)

    @property
    def saturation_code(self) -> int | None:
        """The integer that marks a clipped cell, if one does."""
        if not self.marks_saturation or self.dtype.kind == "f":
            return None
        top = int(np.iinfo(self.dtype).max)
        return top - 1 if self.nodata == top else top

    def saturated(self, block: Array) -> Array:
        """Which of the missing cells of a stored block are marked as clipped."""
        if block.dtype.kind != "f":
            return np.asarray(block == self.saturation_code)
        bits = block.astype(np.float32, copy=False).view(np.uint32)
        return np.asarray(bits & 0x7FFFFFFF == SATURATION_BITS)  # arithmetic may flip the sign

    def saturated_pixels(self, block: Array, gaps: Array) -> Array:
        """Which of the pixels `gaps` are missing because some band clipped."""
        found = np.zeros(gaps.shape, bool)
        if self.marks_saturation and gaps.any():
            found[gaps] = self.saturated(block[:, gaps]).any(axis=0)
        return found

    def _stored_nodata(self, nodata: float) -> float:
        # As a Python int it compares in the block's own type, several times faster.
        return int(nodata) if self.dtype.kind != "f" and float(nodata).is_integer() else nodata

    def decode(self, block: Array, dtype: DTypeLike | None = None) -> Array:
        """A stored block (bands first) as values: floats, scaled, with NaN for nodata."""
        has_marker = self.nodata is not None and not math.isnan(self.nodata)
        values = block.astype(dtype or self.float_dtype, "C", copy=has_marker or self.is_scaled)
        if self.is_scaled:
            by_band = (-1, *[1] * (block.ndim - 1))
            scales = np.reshape([band.scale for band in self.bands], by_band)
            # Where the scales lose nothing by it, the narrower type gives the same, faster.
            narrow = scales.astype(values.dtype)
            values *= narrow if np.array_equal(narrow, scales) else scales
            if any(band.offset for band in self.bands):
                values += np.reshape([band.offset for band in self.bands], by_band)
        if has_marker and (missing := self.missing(block)).any():
            np.copyto(values, np.nan, where=missing)
        if self.saturation_code is not None and (saturated := self.saturated(block)).any():
            np.copyto(values, self.SATURATED, where=saturated)
        return values

    def pixel_centres(self) -> dict[str, Array]:
        """Map coordinates along "y" and "x"; none if the grid is rotated or has no transform."""
        if self.transform is None or self.transform.b or self.transform.d:
            return {}
        return {
            "y": self.transform.f + self.transform.e * (np.arange(self.height) + 0.5),
            "x": self.transform.c + self.transform.a * (np.arange(self.width) + 0.5),
        }

    def grid_mapping(self) -> dict[str, str]:
        """The CRS and transform as the attributes that GDAL and rioxarray look for."""
        attributes = {"crs_wkt": self.crs, "spatial_ref": self.crs} if self.crs else {}
        if self.transform is not None:
            attributes["GeoTransform"] = " ".join(repr(float(n)) for n in self.transform.to_gdal())
        return attributes

    def annotations(self) -> str:
        """As JSON, what file formats have no place of their own for."""
        values = {name: getattr(self, name) for name in _Annotations.__dataclass_fields__}
        return json.dumps(dataclasses.asdict(_Annotations(**values)))

    def with_annotations(self, text: str | None) -> RasterSpec:
        """This spec with what `annotations` wrote. A file without any has had no stage run."""
        try:
            stored = _annotations_adapter().validate_json(text or "{}")
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(f"its specflow metadata is damaged: {problem['msg']}") from error
        known = {name: value for name, value in vars(stored).items() if value is not None}
        if any(flags := known.pop("saw_labels", ())):
            # If another program has added or dropped bands, any of them may be the marked ones.
            flags = flags if len(flags) == len(self.bands) else (True,) * len(self.bands)
            known["bands"] = tuple(
                dataclasses.replace(band, saw_labels=flag)
                for band, flag in zip(self.bands, flags, strict=True)
            )
        return self.replace(**({"history": stored.history} | known))


@dataclass(frozen=True)
class _Annotations:
    quantity: Quantity | None = None
    classes: tuple[Category, ...] = ()
    viewing: Viewing | None = None
    history: tuple[StageRecord, ...] | None = ()
    capture: Capture | None = None
    sensor: str | None = None
    white_level: float | None = None
    full_scale: float | None = None
    marks_saturation: bool | None = None
    tone: Tone | None = None
    resolution: tuple[float, float] | None = None
    gcps: GroundControl | None = None
    rpcs: RationalPolynomials | None = None
    credits: Credits | None = None
    saw_labels: tuple[bool, ...] = ()


@functools.cache
def _annotations_adapter() -> TypeAdapter[_Annotations]:
    return TypeAdapter(_Annotations)
