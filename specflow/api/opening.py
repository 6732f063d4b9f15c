"""Rasters from files."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from specflow import limits
from specflow.api.overrides import Overrides
from specflow.api.raster import Raster
from specflow.errors import InputError, OptionError
from specflow.options import locate, option
from specflow.raster.source import Source
from specflow.raster.stack import StackSource
from specflow.registry.discovery import registry

PathLike = str | os.PathLike[str]


class OpenOptions(Overrides):
    """How files become one raster."""

    stack: bool = option(False, "The inputs are the bands of one image.")


def open_source(path: Path) -> Source:
    """The file at `path`, through the reader that accepts it."""
    limits.require_file(path)
    readers = sorted(registry.readers, key=lambda reader: reader.fallback)
    try:
        for reader in readers:
            if reader.accepts(path):
                return reader.open(path)
    except InputError as error:
        if path.name in str(error):
            raise
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    names = ", ".join(reader.name for reader in readers)
    raise InputError(f"{path} is not a raster that an installed reader ({names}) knows")


def open_raster(paths: PathLike | Sequence[PathLike], **options: Any) -> Raster:
    """Open a raster file, or several as one, without reading its pixels.

    The options are those of the command line: `bands`, `wavelengths`, `sensor`, `nodata`, `stack`.
    """
    settings = OpenOptions(**options)
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    files = [Path(path).expanduser() for path in listed]
    if not files:
        raise OptionError("there is no input; name a file")
    if len(files) > 1 and not settings.stack:
        raise OptionError(
            f"{len(files)} inputs can combine in several ways; say which with "
            "--stack (bands), --mosaic (tiles) or --each (separate scenes)"
        )
    sources = [open_source(file) for file in files]
    return Raster(settings.applied_to(StackSource(sources) if len(files) > 1 else sources[0]))


def _as_raster(value: Any) -> Any:
    return open_raster(locate(str(value))) if isinstance(value, str | os.PathLike) else value


RasterInput = Annotated[Raster, BeforeValidator(_as_raster)]
"""An option that takes a raster file, or a `Raster`."""
