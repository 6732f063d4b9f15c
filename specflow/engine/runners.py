"""Where tasks run: Dask's threads, or a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from specflow.engine.settings import Resources
from specflow.threads import available_cores, for_each_in_order

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class Runner(ABC):
    """Runs tasks, and hands their results back in order."""

    workers: int
    """Threads that share one memory budget."""

    @abstractmethod
    def run(
        self,
        work: Callable[[T], R],
        items: Iterable[T],
        consume: Callable[[R], object],
        workers: int,
    ) -> None:
        """Call `consume(work(item))` for each item, with at most `workers` at work on a machine."""

    def check_shared(self, paths: Iterable[Path]) -> None:  # noqa: B027
        """Refuse files that the workers cannot see."""


class Threads(Runner):
    def run(
        self,
        work: Callable[[T], R],
        items: Iterable[T],
        consume: Callable[[R], object],
        workers: int,
    ) -> None:
        for_each_in_order(work, items, consume, workers=workers, ahead=2 * workers)


@contextmanager
def runner_for(resources: Resources) -> Iterator[Runner]:
    """The runner that the user asked for."""
    if resources.scheduler in (None, "threads"):
        yield Threads(resources.workers or available_cores())
        return
    from specflow.engine.cluster import connect

    with connect(resources.scheduler) as cluster:
        yield cluster
