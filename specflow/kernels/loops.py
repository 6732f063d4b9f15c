"""Compiles each kernel function into a loop over a block, which the evaluator calls by address.

So the evaluator is compiled once for each precision, whatever the kernels, bands and outputs.
"""

import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError
from numba.extending import is_jitted, register_jitable

from specflow.compiling import FLAGS, jit, with_disk_cache
from specflow.errors import PluginError
from specflow.identity import digest
from specflow.kernels import simd
from specflow.kernels.kernel import Kernel, exp, log
from specflow.kernels.program import ADD, SET

_lock = threading.Lock()


def _tagged(function: Callable[..., Any], *dependencies: Any) -> Callable[..., Any]:
    """Name a function after what it is built from. numba's cache watches only its own file."""
    tag = digest(Path(simd.__file__), simd.VECTOR_BYTES, dependencies)[:16]
    function.__qualname__ = f"{function.__name__}_{tag}"
    return function


def vectorised(function: Callable[..., Any]) -> Any:
    """Compile a function that uses `simd`."""
    return jit(_tagged(function))


def _ingredients(function: Any, seen: list[Any]) -> Iterator[Any]:
    """The code and constants behind a function, and behind the helpers that it calls."""
    function = function.py_func if is_jitted(function) else function
    if not inspect.isfunction(function) or function in (exp, log, *seen):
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
        yield from _ingredients(value, seen)


@functools.cache
def _inlinable(function: Callable[..., Any]) -> list[Any]:
    """Let numba compile calls to a function and its plain helpers; return their ingredients."""
    functions: list[Any] = []
    ingredients = list(_ingredients(function, functions))
    for each in functions:
        register_jitable(**simd.INLINED)(each)
    return ingredients


@functools.cache
def _compile(function: Callable[..., Any], of: str, parameters: Any, precision: str) -> Any:
    real = np.dtype(precision).type
    is_pair, zero = of == "pair", real(0)
    least = zero if of == "distance" else real(-np.inf)  # rounding can make a distance negative

    def loop(source: Any, target: Any, count: int, gamma: Any, weight: Any, mode: int) -> None:
        def value(argument: Any) -> Any:
            if is_pair:  # `gamma` then carries the centre's value in this band
                return weight * function(argument, gamma, *parameters)
            scaled = gamma * argument
            return weight * function(least if scaled < least else scaled, *parameters)

        if mode == SET:
            for index in range(count):
                target[index] = value(source[index])
        elif mode == ADD:
            for index in range(count):
                target[index] += value(source[index])
        else:
            for index in range(count):
                target[index] *= value(source[index])

    _tagged(loop, _inlinable(function), of, parameters, precision)
    signature = simd.loop_signature(numba.from_dtype(np.dtype(precision)))
    return with_disk_cache(lambda cache: numba.cfunc(signature, cache=cache, **FLAGS)(loop))


def loop_address(kernel: Kernel, parameters: tuple[float, ...], precision: str) -> int:
    """Where this process holds the kernel's loop. Parameters are compiled in as constants."""
    try:
        with _lock:
            return int(_compile(kernel.function, kernel.of, parameters, precision).address)
    except NumbaError as error:
        raise PluginError(f"numba cannot compile the kernel {kernel.name}: {error}") from error
