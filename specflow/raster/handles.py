"""Open files, lent to one thread at a time: a shared GDAL dataset returns wrong pixels silently."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_MOST_IDLE = 128  # half of the smallest common limit on open files

_idle: list[tuple[object, Any]] = []
_lock = threading.RLock()  # `release` may be called by the collector while the lock is held


@contextmanager
def borrow(owner: object, open_handle: Callable[[], Any]) -> Iterator[Any]:
    """An idle handle of `owner`, or a new one. A handle that raised is not used again."""
    with _lock:
        entry = next((entry for entry in _idle[::-1] if entry[0] is owner), None)
        if entry:
            _idle.remove(entry)
    handle = entry[1] if entry else open_handle()
    try:
        yield handle
    except BaseException:
        handle.close()
        raise
    with _lock:
        _idle.append((owner, handle))
        if len(_idle) > _MOST_IDLE:
            _idle.pop(0)[1].close()


def release(owner: object) -> None:
    """Close the idle handles of `owner`."""
    with _lock:
        for entry in [entry for entry in _idle[:] if entry[0] is owner]:
            _idle.remove(entry)
            entry[1].close()
