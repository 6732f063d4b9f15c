"""Every error and warning that specflow raises on purpose."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from specflow.keywords import for_caller

__all__ = [
    "MissingFileError",
    "OutputExistsError",
    "PluginError",
    "TransferError",
    "WriteError",
    "listed",
]

_URL = re.compile(
    r"""\b([a-z][a-z0-9]+://?)(?:[^/\s]*@)?([^\s?'"]*)(?:\?[^\s'"]+)?""", re.IGNORECASE
)


def without_secrets(text: str) -> str:
    """Text in which no URL has a login or a query, since those may grant access."""
    return _URL.sub(r"\1\2", text)


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few of `names`, for a message."""
    texts = list(map(str, names))
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


class SpecflowError(Exception):
    """The root of specflow's errors. The command line prints these without a traceback."""

    exit_status = 1

    def __str__(self) -> str:
        return without_secrets(for_caller(super().__str__()))


class UsageError(SpecflowError, ValueError):
    """A mistake that the user can mend. The message names the file or option and the remedy."""

    exit_status = 2


class OptionError(UsageError):
    """An option is unknown, missing, out of range or at odds with another."""


class InputError(UsageError):
    """An input is damaged, unreadable or not what the job needs."""


class MissingFileError(InputError, FileNotFoundError):
    """An input does not exist."""


class OutputExistsError(UsageError, FileExistsError):
    """Writing would replace something that must be kept."""


class WriteError(SpecflowError, OSError):
    """An output could not be written: the disk is full, say."""


class TransferError(SpecflowError):
    """A server did not answer as it should, though it was asked several times."""


class PluginError(SpecflowError, RuntimeError):
    """A plugin raised, or broke its contract."""


class SpecflowWarning(UserWarning):
    """Something the user should know about a result that is still right."""


@contextmanager
def plugin_errors(what: str) -> Iterator[None]:
    """Turn what a plugin raises into an error that starts with `what`, which names the plugin."""
    try:
        yield
    except (SpecflowError, MemoryError):
        raise
    except Exception as error:
        raise PluginError(f"{what}: {type(error).__name__}: {error}") from error


def notify(message: str) -> None:
    """Tell the user: a `SpecflowWarning` in Python, a note on stderr at the command line."""
    warnings.warn(for_caller(message), SpecflowWarning, stacklevel=2)
