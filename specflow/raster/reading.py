"""Finds the reader for a file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from specflow import limits
from specflow.errors import InputError, OptionError
from specflow.options import flag
from specflow.raster.source import Reader, Source
from specflow.registry.discovery import registry
from specflow.remote import RemotePath


def open_source(path: Path) -> Source:
    """The file at `path`, through the reader that accepts it."""
    return open_sources([path], None, {})[0]


def open_sources(
    paths: Sequence[Path], reader_name: str | None, options: Mapping[str, Any]
) -> list[Source]:
    """Each file through its reader, with those of `options` that the reader declares."""
    sources, unused = [], set(options)
    for given in paths:
        path, inner = file_and_variable(given)
        limits.require_file(path)
        try:
            reader = _reader_for(path, reader_name)
            own = {name: options[name] for name in options.keys() & reader.options.model_fields}
            if inner and "variable" not in reader.options.model_fields:
                limits.require_file(given)
            own |= {"variable": inner} if inner else {}
            checked = dict(reader.options(**own))
            sources.append(source := reader.open(path, **checked))
        except InputError as error:
            if path.name in str(error):
                raise
            raise InputError(f"{path}: {error}") from error
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror or error}") from error
        if own or reader_name:
            source.opened_with = (reader.name, checked)
        unused -= own.keys()
    for name in sorted(unused):
        owners = " or ".join(r.name for r in registry.readers if name in r.options.model_fields)
        raise OptionError(f"{flag(name)} is for files that the reader {owners} opens; leave it out")
    return sources


def file_and_variable(path: Path) -> tuple[Path, str]:
    """A path may go on into a file of named arrays, as in scene.mat/labels."""
    if isinstance(path, RemotePath) or path.exists():
        return path, ""
    file = next(filter(Path.is_file, path.parents), None)
    return (file, path.relative_to(file).as_posix()) if file else (path, "")


def variables_in(path: Path, reader_name: str | None) -> dict[str, str]:
    """The images that a file holds, if its format names them."""
    return _reader_for(path, reader_name).variables(path)


def _reader_for(path: Path, name: str | None) -> Reader:
    """The one that is named, or else the first to accept: plugins' go before the built-in ones."""
    is_remote = isinstance(path, RemotePath)
    if name:
        reader = registry.readers[name]
        if (is_remote and not reader.reads_urls) or not reader.accepts(path):
            raise InputError(f"the reader {name} does not accept {path}; leave out --reader")
        return reader
    readers = sorted(
        (reader for reader in registry.readers if reader.reads_urls or not is_remote),
        key=lambda reader: (reader.fallback, registry.readers.provider(reader.name).is_built_in),
    )
    for reader in readers:
        if reader.accepts(path):
            return reader
    if path.is_dir():
        raise InputError(f"{path} is a folder; name the files in it, as in '{path / '*.tif'}'")
    if is_remote:
        raise InputError(
            f"{path} is neither TIFF nor Zarr, the rasters that are read from a URL; download it "
            "with any files that belong to it, and give its path"
        )
    names = ", ".join(reader.name for reader in readers)
    raise InputError(f"{path} is not a raster that an installed reader ({names}) knows")
