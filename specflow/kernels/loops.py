"""Compiles each kernel function into a loop over a block, which the evaluator calls by address.

So the evaluator is compiled once for each precision, whatever the kernels, bands and outputs.
"""

import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError
from numba.extending import register_jitable

from specflow.compiling import FLAGS, ingredients, jit, tagged, with_disk_cache
from specflow.errors import PluginError
from specflow.kernels import simd
from specflow.kernels.kernel import Kernel, angle_of, exp, log
from specflow.kernels.program import ADD, SET

_lock = threading.Lock()


def _tagged(function: Callable[..., Any], *dependencies: Any) -> Callable[..., Any]:
    return tagged(function, Path(simd.__file__), simd.VECTOR_BYTES, dependencies)


def vectorised(function: Callable[..., Any]) -> Any:
    """Compile a function that uses `simd`."""
    return jit(_tagged(function))


@functools.cache
def _inlinable(function: Callable[..., Any]) -> list[Any]:
    """Let numba compile calls to a function and its plain helpers; return their ingredients."""
    functions: list[Any] = []
    found = list(ingredients(function, functions, skip=(exp, log)))
    for each in functions:
        register_jitable(**simd.INLINED)(each)
    return found


@functools.cache
def _compile(function: Callable[..., Any], of: str, parameters: Any, precision: str) -> Any:
    real = np.dtype(precision).type
    is_pair, is_angle, zero = of == "pair", of == "angle", real(0)
    least = zero if of == "distance" else real(-np.inf)  # rounding can make a distance negative

    def loop(source: Any, target: Any, count: int, gamma: Any, weight: Any, mode: int) -> None:
        def value(argument: Any) -> Any:
            if is_pair:  # `gamma` then carries the centre's value in this band
                return weight * function(argument, gamma, *parameters)
            scaled = gamma * (real(angle_of(argument)) if is_angle else argument)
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

    _tagged(loop, _inlinable(function), _inlinable(angle_of), of, parameters, precision)
    signature = simd.loop_signature(numba.from_dtype(np.dtype(precision)))
    return with_disk_cache(lambda cache: numba.cfunc(signature, cache=cache, **FLAGS)(loop))


def loop_address(kernel: Kernel, parameters: tuple[float, ...], precision: str) -> int:
    """Where this process holds the kernel's loop. Parameters are compiled in as constants."""
    try:
        with _lock:
            return int(_compile(kernel.function, kernel.of, parameters, precision).address)
    except NumbaError as error:
        raise PluginError(f"numba cannot compile the kernel {kernel.name}: {error}") from error
