"""ENVI images, opened by header or by data file."""

from io import FileIO
from pathlib import Path

import specflow as sf
from specflow.tables import EnviHeader, read_envi_header
from specflow_plugins.formats.envi_metadata import read_spec
from specflow_plugins.formats.flat_file import FlatLayout
from specflow_plugins.formats.magic import first_bytes
from specflow_plugins.formats.recoded import with_sidecar_nodata


class EnviSource(sf.FileSource):
    def __init__(self, header_file: Path, named: Path | None = None) -> None:
        header = read_envi_header(header_file)
        self.spec = read_spec(header)
        self.layout = FlatLayout(header.shape, header.dtype, header.interleave, header.offset)
        data = header.data_file(named)
        self.path = data.absolute()
        self.files = (named, header_file) if named else (header_file, data)
        self.block_shape = 1, self.spec.width

    def open_handle(self) -> FileIO:
        return FileIO(self.path)

    def read(self, window: sf.Window) -> sf.Array:
        try:
            with self.handle() as file:
                return self.layout.read(file, window)
        except OSError as error:
            raise sf.InputError(f"cannot read {self.path}: {error.strerror}") from error


class EnviReader(sf.Reader):
    """A raw cube with a text header."""

    name = "envi"

    def accepts(self, path: Path) -> bool:
        if path.suffix.lower() == ".hdr":
            return True
        # Instruments leave previews and logs of the same name beside a header.
        is_data = path.suffix.lower() in EnviHeader.DATA_SUFFIXES and path.is_file()
        header = header_beside(path) if is_data else None
        return header is not None and not read_envi_header(header).is_of_another_format

    def open(self, path: Path) -> sf.Source:
        header = None if path.suffix.lower() == ".hdr" else header_beside(path)
        source = EnviSource(header, path) if header else EnviSource(path)
        return with_sidecar_nodata(source, Path(f"{source.path}.aux.xml"))

    def describe(self, path: Path) -> sf.RasterSpec | None:
        if path.suffix.lower() != ".hdr":
            return None
        header = read_envi_header(path)
        return None if header.data_files() else read_spec(header)


def header_beside(data: Path) -> Path | None:
    """The ENVI header of a data file. ESRI's headers have the same suffix, and are left to GDAL."""
    names = (stem + suffix for stem in (data.name, data.stem) for suffix in (".hdr", ".HDR"))
    return next(filter(is_envi_header, map(data.with_name, names)), None)


def is_envi_header(path: Path) -> bool:
    return b"ENVI" in first_bytes(path, 32).upper()
