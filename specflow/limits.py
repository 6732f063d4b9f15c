"""Limits on inputs, set well above real use, so that a damaged file is refused quickly."""

import re
from pathlib import Path

from specflow.errors import InputError, MissingFileError, OptionError
from specflow.remote import RemotePath

BANDS = 20_000
SIDE = 2**31 - 1
PIXELS = 10**13
CLASSES = 65_000
HEADER_BYTES = 16 * 2**20
PIPELINE_BYTES = 2**20
STAGES = 1000
TABLE_BYTES = 512 * 2**20
MODEL_BYTES = 2 * 2**30
MODEL_ARRAYS = 100_000
MANIFEST_BYTES = 64 * 2**20

# A path has one slash where the URL had two. One letter before the colon is a Windows drive.
_URL = re.compile(r"[a-z][a-z0-9+:.-]+:/|/vsi[a-z0-9_]+[/?]", re.IGNORECASE)


def refuse_url(path: Path) -> None:
    """Refuse a URL in a local path, which would be taken for a folder such as `s3:`."""
    if not isinstance(path, RemotePath) and _URL.match(f"{path.as_posix()}/"):
        raise OptionError(
            f"{path.as_posix().replace(':/', '://', 1)} is a URL that cannot be used here; give "
            "a local path, and copy the file from or to there"
        )


def require_file(path: Path) -> None:
    """Refuse a path at which there is nothing."""
    refuse_url(path)
    if not path.exists():
        raise MissingFileError(f"{path} does not exist; check the path")


def read_text(path: Path, limit: int = HEADER_BYTES, *, errors: str = "strict") -> str:
    """The text of a UTF-8 file of at most `limit` bytes."""
    require_file(path)
    if path.stat().st_size > limit:
        raise InputError(f"{path} is larger than the limit of {limit // 2**20} MiB for such files")
    try:
        return path.read_text(encoding="utf-8-sig", errors=errors)
    except UnicodeDecodeError as error:
        raise InputError(
            f'{path} is not UTF-8 text; save it as UTF-8 ("CSV UTF-8" in Excel)'
        ) from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
