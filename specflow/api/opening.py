"""Rasters from files."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from specflow.api.overrides import Overrides, can_hold
from specflow.api.raster import Raster
from specflow.arrays import Array
from specflow.errors import OptionError
from specflow.file_order import expand, natural_key, stack_order
from specflow.identity import digest
from specflow.limits import require_file
from specflow.options import Options, flag, locate, option
from specflow.raster.combined import AlphaSource
from specflow.raster.crs import as_wkt
from specflow.raster.mosaic import MosaicSource
from specflow.raster.reading import file_and_variable, open_sources
from specflow.raster.source import Source
from specflow.raster.spec import RasterSpec
from specflow.raster.stack import AverageSource, StackSource
from specflow.raster.window import Window
from specflow.registry.discovery import registry
from specflow.remote import as_path

PathLike = str | os.PathLike[str]

COMBINATIONS: dict[str, Callable[[Sequence[Source]], Source]] = {
    "stack": StackSource,
    "mosaic": MosaicSource,
    "average": AverageSource,
}


class OpenOptions(Overrides):
    """How files become one raster."""

    stack: bool = option(
        False,
        "The inputs are the bands of one image, in the order given; a numbered series that a "
        "shell's * put in the order 1, 10, 2 goes by number.",
    )
    keep_order: bool = option(False, "With --stack, never reorder the inputs.")
    mosaic: bool = option(
        False, "The inputs are georeferenced tiles of one image. Later ones lie on top."
    )
    average: bool = option(
        False, "The inputs, or the pages of one TIFF, are repeats of a frame; take their mean."
    )
    alpha: bool = option(False, "The last band of each file is a mask, with 0 for nodata.")
    crs: Any = option(
        None, "The CRS of the inputs' coordinates, which a world file lacks.", metavar="EPSG:N"
    )
    reader: str | None = option(
        None, "The reader to use where several accept a file.", metavar="NAME"
    )
    extras: dict[str, Any] = {}  # noqa: RUF012

    @classmethod
    def extra_options(cls) -> list[type[Options]]:
        declared = dict.fromkeys(reader.options for reader in registry.readers)
        return [options for options in declared if options.model_fields]

    @property
    def command_extras(self) -> dict[str, Any]:
        """The extra options that are not for readers."""
        for_readers = OpenOptions.option_names()
        return {name: value for name, value in self.extras.items() if name not in for_readers}

    @model_validator(mode="after")
    def _one_way_to_combine(self) -> Self:
        if len(ways := [flag(name) for name in COMBINATIONS if getattr(self, name)]) > 1:
            raise ValueError(f"{' and '.join(ways)} exclude each other; give one")
        return self

    @property
    def combination(self) -> str | None:
        return next((name for name in COMBINATIONS if getattr(self, name)), None)

    def describe(self, spec: RasterSpec) -> RasterSpec:
        return super().describe(spec if self.crs is None else spec.replace(crs=as_wkt(self.crs)))

    def open_inputs(self, inputs: Iterable[Path | Raster]) -> Raster:
        """Files, patterns and rasters as one raster."""
        listed = expanded(inputs)
        if len(listed) > 1 and not self.combination:
            # A stray word, such as the 200 of `--at 150 200`, is likelier than a forgotten option.
            if isinstance(last := listed[-1], Path):
                require_file(file_and_variable(last)[0])
            raise OptionError(
                f"{len(listed)} inputs can combine in several ways; say which with --stack "
                "(bands), --mosaic (tiles), --average (repeats) or --each (separate scenes)"
            )
        if len(listed) == 1 and isinstance(listed[0], Raster):
            if not self.values_for(OpenOptions):
                return listed[0]
        elif self.stack and not self.keep_order and all(isinstance(e, Path) for e in listed):
            listed = [*stack_order([each for each in listed if isinstance(each, Path)])]
        for_readers = {name: self.extras[name] for name in self.extras.keys() - self.command_extras}
        paths = [each for each in listed if isinstance(each, Path)]
        opened = iter(open_sources(paths, self.reader, for_readers))
        parts = [next(opened) if isinstance(e, Path) else _as_source(e) for e in listed]
        if self.average and len(parts) == 1 and isinstance(parts[0], StackSource):
            parts = list(parts[0].parts)
        if len(parts) == 1 and not self.alpha:
            return Raster(self.applied_to(parts[0]))
        parts = [AlphaSource(part) if self.alpha else part for part in self._marked(parts)]
        whole = COMBINATIONS[str(self.combination)](parts) if len(parts) > 1 else parts[0]
        return Raster(self.model_copy(update={"nodata": None}).applied_to(whole))

    def _marked(self, parts: Sequence[Source]) -> Iterator[Source]:
        """Each part with --nodata and --white-level, on which combining them depends."""
        marks = self.nodata is not None and any(can_hold(p.spec.dtype, self.nodata) for p in parts)
        for part in parts:
            # In a stack of an image and heights, the marker of one cannot occur in the other.
            exempt = marks and not can_hold(part.spec.dtype, self.nodata)
            facts = Overrides(nodata=None if exempt else self.nodata, white_level=self.white_level)
            yield facts.applied_to(part)


def expanded(inputs: Iterable[Path | Raster]) -> list[Path | Raster]:
    """The inputs, with each pattern replaced by the files that it matches."""
    listed = [each for one in inputs for each in (expand(one) if isinstance(one, Path) else [one])]
    if not listed:
        raise OptionError("there is no input; name a file")
    return list(listed)


class _Computed(Source):
    """A raster with stages, as a part of another."""

    def __init__(self, raster: Raster) -> None:
        self.raster, self.spec, self.files = raster, raster.spec, raster.files
        self.recipe = raster.prepare()

    def read(self, window: Window) -> Array:
        return self.recipe.compute(window)

    def fingerprint(self) -> str:
        return digest(self.raster, self.spec)


def _as_source(raster: Raster) -> Source:
    return _Computed(raster) if raster.recipe.stages else raster.prepare().source


def as_inputs(given: Any) -> tuple[Path | Raster, ...]:
    """One input or several, as a tuple."""
    if isinstance(given, str | os.PathLike) or not isinstance(given, Iterable):
        given = [given]
    elif isinstance(given, set | frozenset):
        given = sorted(given, key=natural_key)
    return tuple(as_path(e) if isinstance(e, str | os.PathLike) else e for e in given)


def open_raster(paths: PathLike | Iterable[PathLike | Raster], **options: Any) -> Raster:
    """Open a raster file, or several as one, without reading its pixels.

    A path may be a pattern, such as "bands/*.png". The options are those of the command line:
    `bands`, `wavelengths`, `sensor`, `nodata`, `stack`, `mosaic`, `average` and so on.
    """
    inputs = as_inputs(paths)
    if not all(isinstance(each, Path | Raster) for each in inputs):
        raise OptionError("sf.open takes paths and rasters; for an array, use sf.from_array")
    return OpenOptions(**options).open_inputs(inputs)


def _as_raster(value: Any) -> Any:
    if not isinstance(value, str | os.PathLike):
        return value
    files = expand(locate(value))
    return open_raster(files, mosaic=len(files) > 1)


RasterInput = Annotated[Raster, BeforeValidator(_as_raster)]
"""An option that takes a raster file, a pattern that matches the tiles of one, or a `Raster`."""
