"""The checks of readers and writers."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from specflow.api.opening import open_raster
from specflow.api.raster import Raster
from specflow.arrays import Array
from specflow.engine.writer import Chunk, Writer
from specflow.engine.writing import WriteOptions, write
from specflow.raster.source import Reader
from specflow.testing.shared import (
    check_options,
    check_spec,
    check_threads,
    example_raster,
    require,
    same,
    sent_to_worker,
)


def check_reader(
    reader: Reader, path: str | Path, expected: Array | None = None, **options: Any
) -> None:
    """Check a reader on a small file, whose stored (band, y, x) values are `expected` if given."""
    file, name = Path(path), f"the reader {reader.name}"
    require(reader.accepts(file), f"{name} does not accept {file}")
    source = reader.open(file, **dict(reader.options(**options)))
    spec = source.spec
    check_spec(spec, name)
    require(
        file.resolve() in [each.resolve() for each in source.files],
        f"{name} must list {file} in `files`, or a run could overwrite it",
    )
    whole = source.read(spec.window).copy()
    require(
        (whole.shape, whole.dtype) == (spec.shape, spec.dtype),
        f"{name} declares {spec.dtype} of {spec.shape} but returns {whole.dtype} of {whole.shape}; "
        "return (band, y, x) in the machine's byte order",
    )
    require(expected is None or same(whole, expected), f"{name} reads other values than expected")
    windows = list(spec.window.split((spec.height // 4 + 1, spec.width // 3 + 1)))
    for window in reversed(windows):
        require(
            same(source.read(window), whole[:, window.rows, window.columns]),
            f"{name} gives other values for {window} alone than for the whole image",
        )
    check_threads(source.read, windows, f"{name} (is a file shared? use `sf.FileSource`)")
    copy = sent_to_worker(source, f"the source of {name}")
    require(same(copy.read(spec.window), whole), f"the source of {name} changes when pickled")


def check_writer(
    writer: Writer, raster: Raster | None = None, read: Callable[[Path], Array] | None = None
) -> None:
    """Check a writer on a small raster, by default `example_raster()`.

    The output must read back through `sf.open`. For a format that specflow cannot open, or that
    loses something on purpose, `read` gives its pixels, which must not depend on the chunks.
    """
    check_options(writer)
    raster, name = raster or example_raster(), f"the writer {writer.name}"
    image, file_name = raster.read(), "output" + writer.suffixes[0]

    sink = sent_to_worker(writer.plan(raster.spec, file_name, 16), f"the sink of {name}")
    first = sink.window(Chunk(0, 0, 0))
    block = image[:, first.rows, first.columns].copy()
    sink.encode(block, Chunk(0, 0, 0))
    require(same(block, image[:, first.rows, first.columns]), f"{name} changed its block")

    results = []
    with tempfile.TemporaryDirectory() as folder:
        for chunk, workers in ((None, 1), (16, 4), (23, 2)):
            path = Path(folder, str(chunk), file_name)
            write(raster.recipe, path, writer, WriteOptions(chunk=chunk, workers=workers))
            require(path.exists(), f"{name} left nothing called {file_name}; use the sink's `name`")
            require(writer.recognises(path), f"{name} does not recognise its own output")
            results.append(read(path) if read else _read_back(path, raster, name))
        (stranger := Path(folder, file_name)).mkdir()
        (stranger / "notes.txt").touch()
        require(
            not writer.recognises(stranger),
            f"{name} recognises any folder, which --overwrite would then delete",
        )
    require(
        all(same(result, results[0]) for result in results),
        f"{name} gives other pixels for other chunks; place each by `sink.window(chunk)`",
    )


def _read_back(path: Path, raster: Raster, name: str) -> Array:
    found = open_raster(path).read(decode=True)
    require(
        same(found, raster.read(decode=True)),
        f"the output of {name} does not read back as it was written; check values and nodata",
    )
    return found
