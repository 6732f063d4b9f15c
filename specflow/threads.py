"""Work shared over Dask's threads."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from specflow.work_shares import in_equal_shares

T = TypeVar("T")
R = TypeVar("R")

_BATCH = 1024


class _Worker(threading.local):
    stopping: threading.Event | None = None
    """On a pool's thread, the event that asks its tasks to end."""


_worker = _Worker()
_blas_lock = threading.Lock()


def available_cores() -> int:
    """The cores that this process may use; one inside a worker, whose siblings have the rest."""
    if _worker.stopping:
        return 1
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def stop_if_asked() -> None:
    """End this task if its job has failed or was interrupted. Long loops call it as they go."""
    if _worker.stopping and _worker.stopping.is_set():
        raise CancelledError


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS to the calling thread, where products are many and small."""
    from threadpoolctl import threadpool_limits

    with ExitStack() as stack:
        # If another pool has set the limit, that would be taken for the original.
        if _blas_lock.acquire(blocking=False):
            stack.callback(_blas_lock.release)
            stack.enter_context(threadpool_limits(1))
        yield


@contextmanager
def _pool(workers: int) -> Iterator[ThreadPoolExecutor]:
    # Once glibc has seen a block this large freed, it keeps smaller ones for reuse, instead of
    # handing each chunk's arrays back to the system and faulting them in again.
    np.empty(31 * 2**20, np.uint8)
    stopping = threading.Event()
    pool = ThreadPoolExecutor(workers, "specflow", partial(setattr, _worker, "stopping", stopping))
    with one_blas_thread():
        try:
            yield pool
        finally:
            # Dask raises while other tasks still run; they must end before anyone cleans up.
            stopping.set()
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

    def begin(item: T, *_turn: None) -> R:
        return work(item)

    def end(result: R, *_turn: None) -> None:
        consume(result)

    remaining = iter(items)
    with _pool(workers) as pool:
        while batch := list(islice(remaining, _BATCH)):
            if len(batch) == 1:  # Importing Dask takes longer than a small job.
                consume(pool.submit(work, batch[0]).result())
                continue
            from dask.local import get_async

            graph: dict[Any, Any] = {}
            for index, item in enumerate(batch):
                has_room = [("consume", index - ahead)] if index >= ahead else []
                turn = [("consume", index - 1)] if index else []
                graph["work", index] = (partial(begin, item), *has_room)
                graph["consume", index] = (end, ("work", index), *turn)
            # Left to itself, Dask starts the newest task first. If it believes that there is a
            # thread for every ready task, it submits them all, and the pool runs them in order.
            get_async(pool.submit, ahead + 1, graph, ("consume", len(batch) - 1), chunksize=1)


def parallel_map(
    work: Callable[[T], R], items: Iterable[T], workers: int | None = None, *, share: float = 0.0
) -> list[R]:
    """`[work(item) for item in items]`, on as many threads as there are cores.

    `share` is as for `progress_share`; each item that ends counts for an equal part of it.
    """
    listed = list(items)
    work = in_equal_shares(work, len(listed), share)
    threads = min(workers or available_cores(), len(listed))
    results: list[R] = []
    if threads > 1:
        for_each_in_order(work, listed, results.append, workers=threads, ahead=8 * threads)
    for item in listed[len(results) :]:
        stop_if_asked()
        results.append(work(item))
    return results
