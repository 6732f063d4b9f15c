"""Finds the reader for a file."""

from pathlib import Path

from specflow import limits
from specflow.errors import InputError
from specflow.raster.source import Source
from specflow.registry.discovery import registry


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
    if path.is_dir():
        raise InputError(f"{path} is a folder; name the files in it, as in '{path / '*.tif'}'")
    names = ", ".join(reader.name for reader in readers)
    raise InputError(f"{path} is not a raster that an installed reader ({names}) knows")
