"""numba compilation that is lazy, cached between runs and safe to send to workers."""

import functools
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

# `contract` only fuses multiply and add. The other fast-math flags drop NaN tests, and reorder
# sums so that a pixel's value would depend on where in a chunk it lies.
FLAGS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}

_lock = threading.Lock()


def with_disk_cache(compile_with: Callable[..., R]) -> R:
    """Call `compile_with(cache=True)`, or without a cache where no folder can hold one."""
    try:
        return compile_with(cache=True)
    except RuntimeError:
        return compile_with(cache=False)


def jit(function: Callable[..., Any]) -> Any:
    """A numba dispatcher: serial, free of the GIL and cached on disk."""
    import numba

    return with_disk_cache(lambda cache: numba.njit(function, nogil=True, cache=cache, **FLAGS))


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a module-level function of arrays and numbers with numba, on its first call.

    Declaring one imports nothing, and it pickles by name, so workers use their own disk cache.
    It cannot call another function that is `compiled`; use a nested function for a helper.
    """
    dispatcher: Any = None

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        nonlocal dispatcher
        if dispatcher is None:
            with _lock:
                dispatcher = dispatcher or jit(function)
        result: R = dispatcher(*args, **kwargs)
        return result

    return call
