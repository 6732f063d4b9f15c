"""Work on all the scenes of a job, which waits, like a first pass, until pixels are asked for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from specflow.engine.runners import Runner
    from specflow.pipeline.recipe import Recipe


class Deferred(ABC):
    """Stands in a recipe for its source or for a step's function, until the scenes are measured."""

    @abstractmethod
    def prepare(self, runner: Runner, cache: Path | None, *, overwrite: bool) -> Recipe:
        """The recipe up to and including this place, ready to make pixels."""
