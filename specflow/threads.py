"""Work shared over Dask's threads."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_THREAD_NAME = "specflow-worker"
_BATCH = 1024


def available_cores() -> int:
    """The cores that this process may use; one inside a worker, whose siblings have the rest."""
    if threading.current_thread().name.startswith(_THREAD_NAME):
        return 1
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


@contextmanager
def _pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    from threadpoolctl import threadpool_limits

    pool = ThreadPoolExecutor(workers, _THREAD_NAME)
    with threadpool_limits(1):
        try:
            yield pool
        finally:
            # Dask raises while other tasks still run; they must end before anyone cleans up.
            pool.shutdown(cancel_futures=True)


def for_each_in_order(
    work: Callable[[T], R],
    items: Iterable[T],
    consume: Callable[[R], object],
    *,
    workers: int,
    ahead: int,
) -> None:
    """Run `work` on threads, and `consume` on its results one at a time, in order.

    At most `ahead` items are begun but not consumed, which bounds the memory.
    """
    from dask.threaded import get

    def begin(item: T, *_turn: None) -> R:
        return work(item)

    def end(result: R, *_turn: None) -> None:
        consume(result)

    remaining = iter(items)
    with _pool(workers) as pool:
        while batch := list(islice(remaining, _BATCH)):
            graph: dict[Any, Any] = {}
            for index, item in enumerate(batch):
                room = [("consume", index - ahead)] if index >= ahead else []
                turn = [("consume", index - 1)] if index else []
                graph["work", index] = (partial(begin, item), *room)
                graph["consume", index] = (end, ("work", index), *turn)
            get(graph, ("consume", len(batch) - 1), pool=pool, chunksize=1)


def parallel_map(work: Callable[[T], R], items: Iterable[T], workers: int | None = None) -> list[R]:
    """`[work(item) for item in items]`, on as many threads as there are cores."""
    listed = list(items)
    threads = min(workers or available_cores(), len(listed))
    if threads <= 1:
        return [work(item) for item in listed]
    results: list[R] = []
    for_each_in_order(work, listed, results.append, workers=threads, ahead=8 * threads)
    return results
