"""Where tasks run: Dask's threads, or a cluster."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from specflow.engine.settings import Resources
from specflow.threads import for_each_in_order

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Runner:
    """Runs tasks on this machine's threads, and hands their results back in order."""

    resources: Resources
    progress: bool = False

    def run(
        self,
        work: Callable[[T], R],
        items: Iterable[T],
        consume: Callable[[R], object],
        workers: int,
    ) -> None:
        """Call `consume(work(item))` for each item, with at most `workers` at work on a machine."""
        for_each_in_order(work, items, consume, workers=workers, ahead=2 * workers)

    def check_shared(self, paths: Iterable[Path]) -> None:
        """Refuse files that the workers cannot see. Threads see them all."""
