"""A file's first bytes, which tell its format."""

from pathlib import Path


def first_bytes(path: Path, count: int) -> bytes:
    """They are empty for a folder, or a path at which there is nothing."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(count)
