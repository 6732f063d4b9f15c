"""numba compilation that is lazy, cached between runs and safe to send to workers."""

import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from specflow.identity import digest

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


def tagged(function: Callable[..., Any], *dependencies: Any) -> Callable[..., Any]:
    """Name a function after what it is built from. numba's cache watches only its own file."""
    function.__qualname__ = f"{function.__name__}_{digest(*dependencies)[:16]}"
    return function


def ingredients(function: Any, seen: list[Any], skip: tuple[Any, ...] = ()) -> Iterator[Any]:
    """The code and constants behind a function and the helpers that it calls, which fill `seen`."""
    from numba.extending import is_jitted

    function = function.py_func if is_jitted(function) else function
    if not inspect.isfunction(function) or function in (*skip, *seen):
        return
    seen.append(function)
    code, names = function.__code__, inspect.getclosurevars(function)
    constants = [each for each in code.co_consts if not inspect.iscode(each)]
    yield code.co_code, code.co_names, constants, Path(code.co_filename)
    used = [*names.globals.values(), *names.nonlocals.values()]
    for module in filter(inspect.ismodule, used[:]):
        if not module.__name__.startswith(("numpy", "math")):
            used += [vars(module).get(name) for name in code.co_names]
    for value in used:
        if isinstance(value, int | float | tuple | np.ndarray | np.generic):
            yield value
        yield from ingredients(value, seen, skip)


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
                dispatcher = dispatcher or jit(tagged(function, *ingredients(function, [])))
        result: R = dispatcher(*args, **kwargs)
        return result

    return call
