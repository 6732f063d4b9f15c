"""A TIFF at a URL, for GDAL, which gets its bytes from us and makes no request of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import affine
import rasterio
from rasterio.abc import FileContainer
from rasterio.errors import RasterioError

import specflow as sf
from specflow.remote import RemotePath, concurrently
from specflow_plugins.formats.gdal import configure, root_cause

_WORLD_FILES = (".tfw", ".TFW", ".tifw", ".wld")
_OTHER_PLACES = (".RPB", ".rpb", "_RPC.TXT", "_rpc.txt", ".tab")


def with_sidecars(path: RemotePath) -> tuple[RemotePath, ...]:
    """The TIFF, and those files beside it that hold only facts."""
    sidecars = [path.with_name(f"{path.name}.aux.xml"), *map(path.with_suffix, _WORLD_FILES)]
    unread = [path.with_name(path.stem + end) for end in (f"{path.suffix}.msk", *_OTHER_PLACES)]
    concurrently(RemotePath.is_file, sidecars + unread)
    for file in filter(RemotePath.is_file, unread):
        raise sf.InputError(
            f"{path} needs {file.name}, which is not read from a URL; download both, and give "
            "the path"
        )
    return path, *filter(RemotePath.is_file, sidecars)


def with_world_file(spec: sf.RasterSpec, files: tuple[Any, ...]) -> sf.RasterSpec:
    """GDAL reads no lines of text from a file that rasterio lends it."""
    world = next((file for file in files if file.suffix in _WORLD_FILES), None)
    if spec.transform is not None or not world:
        return spec
    try:
        return spec.replace(transform=affine.loadsw(world.read_text().replace(",", ".")))
    except ValueError as error:
        raise sf.InputError(f"{world} does not hold six numbers; mend or remove it") from error


class _Files(FileContainer):  # type: ignore[misc]
    """All that GDAL can see."""

    def __init__(self, files: tuple[Any, ...]) -> None:
        self.files = {f"remote/{file.name}": file for file in files}
        self.opened: list[Any] = []

    def open(self, path: str, mode: str = "r", **options: Any) -> Any:
        if path not in self.files:
            raise FileNotFoundError(path)
        self.opened.append(_Forgiving(self.files[path].open("rb")))
        return self.opened[-1]

    def isfile(self, path: str) -> bool:
        return path in self.files

    def isdir(self, path: str) -> bool:
        return path == "remote"

    def ls(self, path: str) -> list[str]:
        return [file.name for file in self.files.values()]

    def mtime(self, path: str) -> int:
        return 0

    def size(self, path: str) -> int:
        return int(self.files[path].stat().st_size) if path in self.files else 0

    def rm(self, path: str) -> None:
        raise PermissionError(path)


class _Forgiving:
    """A file that keeps its error for later, since none can pass through GDAL."""

    def __init__(self, file: Any) -> None:
        self.file = file
        self.error: BaseException | None = None
        self.seek, self.tell, self.close = file.seek, file.tell, file.close

    def read(self, size: int = -1) -> bytes:
        try:
            return b"" if self.error else bytes(self.file.read(size))
        except BaseException as error:
            self.error = error
            return b""

    def __enter__(self) -> "_Forgiving":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


@contextmanager
def open_remote(files: tuple[Any, ...]) -> Iterator[Any]:
    """rasterio ties such a dataset to the thread that opened it, so it cannot be lent."""
    configure()
    visible = _Files(files)
    try:
        with rasterio.open(f"remote/{files[0].name}", driver="GTiff", opener=visible) as dataset:
            yield dataset
    except RasterioError as error:
        raise sf.InputError(f"{files[0]} cannot be read: {root_cause(error)}") from error
    finally:
        for file in visible.opened:
            if file.error:
                raise file.error
