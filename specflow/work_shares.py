"""How much of a long computation is done, from the shares that its nested parts declare."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class _Part:
    left: float
    report: Callable[[float], None]

    def take(self, share: float) -> float:
        taken = self.left * share
        self.left -= taken
        return taken


_current: ContextVar[_Part | None] = ContextVar("part", default=None)


def is_counted() -> bool:
    """Whether this is a part of some work whose progress is followed already."""
    return _current.get() is not None


@contextmanager
def counting(amount: float, report: Callable[[float], None]) -> Iterator[None]:
    """Hand `report` the pieces of `amount` as the block's parts end, perhaps from other threads."""
    token = _current.set(part := _Part(amount, report))
    try:
        yield
    finally:
        _current.reset(token)
    report(part.left)


@contextmanager
def progress_share(share: float) -> Iterator[None]:
    """Say that a block takes about this share, from 0 to 1, of the time that `fit` has left.

    Within another such block, or an item of `parallel_map`, it is a share of what that has left.
    `train` works out its progress from these.
    """
    if (part := _current.get()) is None:
        yield
    else:
        with counting(part.take(share), part.report):
            yield


def in_equal_shares(work: Callable[[T], R], calls: int, share: float) -> Callable[[T], R]:
    """`work`, such that `calls` calls of it on any threads make up `share` of what is left."""
    if (part := _current.get()) is None or not calls:
        return work
    amount = part.take(share) / calls

    def counted(item: T) -> R:
        with counting(amount, part.report):
            return work(item)

    return counted
