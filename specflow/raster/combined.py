"""What the sources that are made of other sources share."""

import copy
import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError
from specflow.identity import digest
from specflow.raster.heights import height_unit
from specflow.raster.history import as_chain, merge_histories, value_changes
from specflow.raster.metadata import Band
from specflow.raster.source import ArraySource, Source
from specflow.raster.spec import RasterSpec
from specflow.raster.tone import same_colours
from specflow.raster.window import Window

_SHARED = (
    "quantity",
    "capture",
    "sensor",
    "white_level",
    "full_scale",
    "tone",
    "resolution",
)


class CombinedSource(Source):
    """Parts as one source. With `decodes`, it gives their decoded values, with NaN for nodata."""

    def __init__(self, parts: Sequence[Source], *, decodes: bool) -> None:
        self.parts = tuple(parts)
        self.decodes = decodes
        specs = [part.spec.decoded() if decodes else part.spec for part in parts]
        placed = next((spec for spec in specs if spec.transform), specs[0])
        self.spec = specs[0].replace(
            dtype=np.result_type(*{spec.dtype for spec in specs}),
            crs=next((spec.crs for spec in specs if spec.crs), None),
            transform=placed.transform,
            history=merge_histories([spec.history for spec in specs]),
            marks_saturation=any(spec.marks_saturation for spec in specs),
            icc_profile=next((spec.icc_profile for spec in specs if spec.icc_profile), None),
            **{name: _common(specs, name) for name in _SHARED},
        )
        self.block_shape = parts[0].block_shape
        self.files = tuple(dict.fromkeys(path for part in parts for path in part.files))

    def read_part(self, part: Source, window: Window) -> Array:
        block = part.read(window)
        return part.spec.decode(block) if self.decodes else block

    def fingerprint(self) -> str:
        return digest(type(self).__name__, self.parts, self.spec)


def _common(specs: Sequence[RasterSpec], field: str) -> Any:
    first = getattr(specs[0], field)
    return first if all(getattr(spec, field) == first for spec in specs) else None


def _names(spec: RasterSpec) -> tuple[str, ...]:
    """The bands' names without letter case, unless only that tells two of them apart."""
    names = spec.band_names or ()
    lower = tuple(name.lower() for name in names)
    return lower if len(set(lower)) == len(set(names)) else names


def name_pair(one: Source, other: Source) -> str:
    return " and ".join(str(each.files[0]) if each.files else "an array" for each in (one, other))


def check_same_meaning(verb: str, parts: Sequence[Source]) -> None:
    """Refuse parts whose values are not of one kind, band for band."""
    _check_same_stages(verb, parts)
    _check_same_colours(verb, parts)
    reference = next((part for part in parts if part.spec.band_names), parts[0])
    first = reference.spec
    for part in parts:
        spec = part.spec
        pairs: list[tuple[Any, ...]] = [
            ("band counts", len(first.bands), len(spec.bands)),
            ("band names", _names(first), _names(spec)),
            ("wavelengths", first.wavelengths, spec.wavelengths),
            ("quantities", first.quantity, spec.quantity),
            ("units", *(height_unit(each.bands[0].unit) for each in (first, spec))),
            ("tone curves", first.tone, spec.tone),
            ("classes", *([(c.value, c.name) for c in each.classes] for each in (first, spec))),
        ]
        if not (first.is_scaled or spec.is_scaled or spec.classes):
            widths = (each.dtype.kind != "f" and each.dtype.name for each in (first, spec))
            pairs.append(("types", *widths))
        for what, ours, theirs in pairs:
            if ours and theirs and ours != theirs:
                raise InputError(
                    f"cannot {verb} {name_pair(reference, part)}: their {what} differ "
                    f"({ours!s:.60} against {theirs!s:.60}); leave one of them out"
                )


def _check_same_stages(verb: str, parts: Sequence[Source]) -> None:
    known = [(part, part.spec.history) for part in parts if part.spec.history is not None]
    for (one, ours), (other, theirs) in itertools.pairwise(known):
        if value_changes(ours) != value_changes(theirs):
            raise InputError(
                f"cannot {verb} {name_pair(one, other)}: they have been through different stages "
                f"({as_chain(ours)} against {as_chain(theirs)}); leave one of them out"
            )


def _check_same_colours(verb: str, parts: Sequence[Source]) -> None:
    known = [(part, part.spec.icc_profile) for part in parts if part.spec.icc_profile]
    for (one, ours), (other, theirs) in itertools.pairwise(known):
        if not same_colours(ours, theirs):
            raise InputError(
                f"cannot {verb} {name_pair(one, other)}: their ICC profiles are of different "
                "colour spaces; bring them into one with `! render`"
            )


def in_one_band_order(parts: Sequence[Source]) -> list[Source]:
    """The parts, with those that have the same named bands as the first put in its order."""
    wanted = next((_names(part.spec) for part in parts if part.spec.band_names), ())

    def ordered(part: Source) -> Source:
        present = _names(part.spec)
        if present == wanted or sorted(set(wanted)) != sorted(present):
            return part
        return _ReorderedSource(part, [present.index(name) for name in wanted])

    return [ordered(part) for part in parts]


def common_spec(
    verb: str, specs: Sequence[RasterSpec], names: Sequence[str]
) -> tuple[RasterSpec, list[list[int]]]:
    """What the decoded values of several rasters share, and where each has those bands.

    Rasters whose values are not of one kind are refused, as ones that the user cannot `verb`.
    """
    described = [ArraySource(None, spec) for spec in specs]
    for part, name in zip(described, names, strict=True):
        part.files = (Path(name),)
    parts = in_one_band_order(described)
    check_same_meaning(verb, parts)
    spec = _Description(parts, decodes=True).spec
    orders = [
        part.order if isinstance(part, _ReorderedSource) else list(range(len(spec.bands)))
        for part in parts
    ]
    named = next((part.spec for part in parts if part.spec.band_names), spec)
    bands = with_all_bad_marks(named.signature.bands, [part.spec for part in parts])
    return spec.replace(bands=bands), orders


def with_all_bad_marks(bands: Sequence[Band], parts: Sequence[RasterSpec]) -> tuple[Band, ...]:
    """A band that is bad in any part is bad in the whole."""
    return tuple(
        dataclasses.replace(band, bad=any(part.bands[index].bad for part in parts))
        for index, band in enumerate(bands)
    )


class _Description(CombinedSource):
    def read(self, window: Window) -> Array:
        raise NotImplementedError


class _ReorderedSource(CombinedSource):
    def __init__(self, source: Source, order: list[int]) -> None:
        super().__init__([source], decodes=False)
        self.order = order
        self.spec = self.spec.of_bands(order).replace(icc_profile=None)

    def __copy__(self) -> Source:
        # A mosaic copies a tile so that its handles close with the copy.
        return _ReorderedSource(copy.copy(self.parts[0]), self.order)

    def read(self, window: Window) -> Array:
        return self.parts[0].read(window)[self.order]


class AlphaSource(CombinedSource):
    """A source without its last band, which is a mask: where that is 0, the rest are nodata."""

    def __init__(self, source: Source) -> None:
        if len(source.spec.bands) < 2:
            raise InputError(f"--alpha needs a band besides the mask; {source.files[0]} has none")
        super().__init__([source], decodes=True)
        self.spec = dataclasses.replace(self.spec, bands=self.spec.bands[:-1])

    def read(self, window: Window) -> Array:
        values = self.read_part(self.parts[0], window)
        return np.where(values[-1] > 0, values[:-1], np.nan)
