"""Numbers that users give for every band or detector: typed, in a table or in an image."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

import specflow as sf
from specflow.commands import stack_order
from specflow.options import locate
from specflow.remote import as_path, is_url
from specflow.tables import read_table
from specflow_plugins.radiometry.correction import Field, by_band
from specflow_plugins.radiometry.references import matched, require_detectors

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_TYPED = re.compile(r"(?:.*=)?[-+.,\deE\s]*")
BY_BAND_HELP = "one number, one for each band, or pairs such as red=2.1,nir=2.3"


@dataclass(frozen=True, eq=False)
class BandTable:
    """Rows of numbers with a column for each band, or one column for all."""

    values: sf.Array
    columns: tuple[str, ...] | None = None
    files: tuple[Path, ...] = ()

    @property
    def name(self) -> str:
        """How it appears in a raster's history."""
        if len(self.values) > 1:
            return "table"
        keys = [f"{key}=" for key in self.columns] if self.columns else [""] * self.values.size
        return ",".join(f"{key}{n:.15g}" for key, n in zip(keys, self.values[0], strict=True))

    def fingerprint(self) -> str:
        described = f"{self.columns}{self.values.shape}".encode()
        return hashlib.sha256(described + self.values.tobytes()).hexdigest()

    def rows(self, spec: sf.RasterSpec, flag: str) -> sf.Array:
        """The numbers as (rows, bands), in the order of the input's bands."""
        what = f"{flag} {self.files[0].name}" if self.files else flag
        count = len(spec.bands)
        names = [name.lower() for name in self.columns or ()]
        if spec.band_names and names:
            if absent := [name for name in spec.band_names if name.lower() not in names]:
                if len(names) > 1 or not self.files:
                    raise sf.OptionError(
                        f"{what} has nothing for the band {absent[0]}; it names {', '.join(names)}"
                    )
            else:
                return self.values[:, [names.index(name.lower()) for name in spec.band_names]]
        elif names and not self.files:
            raise sf.OptionError(f"{what} names bands, but the input does not; give it --bands")
        if self.values.shape[1] not in (1, count):
            raise sf.OptionError(
                f"{what} gives {self.values.shape[1]} bands, but the input has {count}"
            )
        return np.broadcast_to(self.values, (len(self.values), count))


def is_table_file(value: Any) -> bool:
    return isinstance(value, str | Path) and as_path(value).suffix.lower() in _TABLE_SUFFIXES


def _read_table(file: Path) -> BandTable:
    table = read_table(file)
    if table.width == 2 and not table.is_numeric(0):  # a band's name, and its number
        return BandTable(table.numbers([1]).T, tuple(table.text(0)), (file,))
    return BandTable(table.numbers(range(table.width)), table.header, (file,))


def as_table(value: Any) -> BandTable:
    """A CSV file, typed numbers, an array (rows, bands), or a mapping of columns."""
    if isinstance(value, BandTable):
        return value
    if is_table_file(value):
        return _read_table(locate(value))
    if isinstance(value, str):
        items = [item.rpartition("=") for item in value.split(",")]
        named = all(name for name, _, _ in items)
        value = {name.strip(): n for name, _, n in items} if named else value.split(",")
    names = tuple(map(str, value)) if isinstance(value, Mapping) else None
    try:
        numbers = np.array(list(value.values()) if names else value, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"give {BY_BAND_HELP}") from None
    if numbers.ndim > 2 or not numbers.size or not np.isfinite(numbers).all():
        raise ValueError(f"give {BY_BAND_HELP}")
    return BandTable(np.atleast_2d(numbers.T if names else numbers), names)


def _as_numbers(value: Any) -> Any:
    """Plain numbers where they say it all, so that a history shows them as they were given."""
    table = as_table(value)
    if table.columns or table.files or len(table.values) > 1:
        return table
    first, *others = table.values[0].tolist()
    return (first, *others) if others else float(first)


def _is_image(value: Any) -> bool:
    if isinstance(value, str | Path):  # ENVI data files often have no suffix
        return not (
            is_table_file(value)
            or _TYPED.fullmatch(str(as_path(value) if is_url(value) else value))
        )
    return isinstance(value, sf.Raster) or (isinstance(value, np.ndarray) and value.ndim > 1)


def _as_numbers_or_images(value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    if isinstance(value, str) and not (_is_image(value) and locate(value).exists()):
        items = [part.strip() for part in value.split(",")]
    if not (items and all(map(_is_image, items))):
        return _as_numbers(value)
    if all(isinstance(item, str | Path) for item in items):
        # In the order that --stack gives to the scene's files.
        items = stack_order(list(map(locate, items)))
    return tuple(map(_as_raster, items))


def _as_raster(image: str | Path | sf.Array | sf.Raster) -> sf.Raster:
    if isinstance(image, np.ndarray):  # a matrix is one line of a scanner, (band, x)
        return sf.from_array(image[:, None] if image.ndim == 2 else image)
    return image if isinstance(image, sf.Raster) else sf.open(image, stack=True)


_Numbers = float | tuple[float, ...] | BandTable
ByBand = Annotated[_Numbers, BeforeValidator(_as_numbers)]
ByDetector = Annotated[_Numbers | tuple[sf.Raster, ...], BeforeValidator(_as_numbers_or_images)]


def _rows(given: ByDetector, spec: sf.RasterSpec, flag: str) -> sf.Array:
    table = as_table(given)
    is_a_row_a_band = table.values.shape == (len(spec.bands), 1)
    return table.values.T if is_a_row_a_band and len(table.values) > 1 else table.rows(spec, flag)


def per_band(given: ByBand, spec: sf.RasterSpec, flag: str, *, positive: bool = False) -> sf.Array:
    """An option's number for each band, as a field."""
    if len(rows := _rows(given, spec, flag)) > 1:
        raise sf.OptionError(f"{flag} takes one number a band, not {len(rows)} rows of them")
    if positive and rows.min() <= 0:
        raise sf.OptionError(f"{flag} must be above 0, not {rows.min():g}")
    return by_band(rows)


def images_in(*options: ByDetector | None) -> list[sf.Raster]:
    listed = (item for given in options if isinstance(given, tuple) for item in given)
    return [item for item in listed if isinstance(item, sf.Raster)]


def per_detector(
    given: ByDetector,
    spec: sf.RasterSpec,
    flag: str,
    *,
    lines: bool,
    origin: Sequence[int] | None,
    saturation: float | None = None,
) -> Field:
    """An option's numbers on the scene's grid. With `lines`, images are averaged to one line."""
    if images := images_in(given):
        return matched(images, spec, flag, lines=lines, origin=origin, saturation=saturation)
    if len(rows := _rows(given, spec, flag)) == 1:
        return by_band(rows)
    require_detectors(spec, f"{flag} with a row for each detector")
    left = origin[0] if origin and len(rows) > spec.width else None
    if len(rows) != spec.width and not (left is not None and 0 <= left <= len(rows) - spec.width):
        raise sf.OptionError(
            f"{flag} has {len(rows)} rows, one for each detector, but the scene is {spec.width} "
            "wide; if it shows only some of them, give the first with --origin"
        )
    return np.array(rows[left:][: spec.width].T[:, None], order="C")
