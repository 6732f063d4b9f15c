"""Numbers that users give for every band or detector: typed, in a table or in an image."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

import specflow as sf
from specflow_plugins.radiometry.references import as_raster

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
BY_BAND_HELP = "one number, one for each band, or pairs such as red=0.4,nir=0.7"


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
        if self.values.shape == (count, 1):
            return self.values.T
        if self.values.shape[1] not in (1, count):
            raise sf.OptionError(
                f"{what} gives {self.values.shape[1]} bands, but the input has {count}"
            )
        return np.broadcast_to(self.values, (len(self.values), count))

    def by_band(self, spec: sf.RasterSpec, flag: str) -> sf.Array:
        """One number a band, as a field."""
        if len(rows := self.rows(spec, flag)) > 1:
            raise sf.OptionError(f"{flag} takes one number a band, not {len(rows)} rows of them")
        return rows.T[:, None]


class _TableFile(sf.Options):
    path: sf.InputFile


def read_band_table(path: Any) -> BandTable:
    file = _TableFile(path=path).path
    table = sf.read_table(file)
    return BandTable(table.numbers(range(len(table.rows[0]))), table.header, (file,))


def _as_table(value: Any) -> BandTable:
    if isinstance(value, BandTable):
        return value
    if isinstance(value, str | Path) and Path(value).suffix.lower() in _TABLE_SUFFIXES:
        return read_band_table(value)
    if isinstance(value, str):
        items = [item.rpartition("=") for item in value.split(",")]
        named = all(name for name, _, _ in items)
        value = {name.strip(): n for name, _, n in items} if named else value.split(",")
    names = tuple(map(str, value)) if isinstance(value, Mapping) else None
    try:
        numbers = np.array(list(value.values()) if names else value, np.float64, ndmin=2)
    except (TypeError, ValueError):
        raise ValueError(f"give {BY_BAND_HELP}") from None
    if numbers.ndim > 2 or not numbers.size or not np.isfinite(numbers).all():
        raise ValueError(f"give {BY_BAND_HELP}")
    return BandTable(numbers, names)


def _as_table_or_image(value: Any) -> BandTable | sf.Raster:
    if isinstance(value, sf.Raster) or (isinstance(value, np.ndarray) and value.ndim > 1):
        return as_raster(value)
    if isinstance(value, str | Path):
        suffix = Path(value).suffix.lower()
        if suffix[1:2].isalpha() and suffix not in _TABLE_SUFFIXES and "=" not in suffix:
            return as_raster(value)
    return _as_table(value)


ByBand = Annotated[BandTable, BeforeValidator(_as_table)]
ByDetector = Annotated[BandTable | sf.Raster, BeforeValidator(_as_table_or_image)]
