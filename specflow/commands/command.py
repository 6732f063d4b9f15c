"""What a command is: options, and a result that can be shown as text or as JSON."""

from abc import abstractmethod
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from specflow.identity import files_in
from specflow.options import Options


class Outcome(Protocol):
    """A command's result. `str` of it is printed; an `exit_status` attribute is obeyed."""

    def figures(self) -> Any:
        """What `--json` prints."""


@dataclass(frozen=True)
class Message:
    """An outcome that is only text and figures."""

    text: str
    data: Any
    exit_status: int = 0

    def figures(self) -> Any:
        return self.data

    def __str__(self) -> str:
        return self.text


class Command(Options):
    """`specflow NAME ...` and `sf.NAME(...)`. Subclasses set `name`, add fields and write `run`.

    Fields declared `positional` are the arguments, with lists last. A `stages` field, as in
    `StageOptions`, takes what follows `!`; a `progress` field is switched on at the command line.
    """

    @abstractmethod
    def run(self) -> Outcome:
        """Do the work."""

    def named_files(self, but: Container[str] = ("output",)) -> tuple[Path, ...]:
        """The files that the options name, which no output may replace."""
        return files_in([value for name, value in self if name not in but])
