"""What a kernel is: one plain function, and a few facts about it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from specflow.errors import OptionError
from specflow.options import suggest

Parameters = Mapping[str, int | float]


def exp(x: Any) -> Any:
    """`np.exp` for kernel functions. Compiled, it runs across pixels, which numba's does not."""
    return np.exp(x)


def log(x: Any) -> Any:
    """`np.log` of positive numbers for kernel functions, likewise."""
    return np.log(x)


@dataclass(frozen=True)
class Kernel:
    """A kernel, from which the Gram matrix and the compiled code both derive."""

    name: str
    function: Callable[..., Any]
    """A module-level function that works on arrays and on single numbers alike.

    It takes what `of` says, then its parameters, which have defaults. It may branch on parameters
    but not on values, and may use arithmetic, NumPy's ufuncs, `sf.exp` and `sf.log`.
    """
    _: KW_ONLY
    of: Literal["distance", "dot", "pair"] = "distance"
    """`gamma * |x - z|**2`, `gamma * x.z`, or one band of x and of z (bands are multiplied)."""
    domain: Literal["real", "unit"] = "real"
    """Inputs are standardised for "real", and scaled to [0, 1] for "unit"."""
    metric: Literal["isotropic", "bands", "covariance"] = "isotropic"
    """What distance is measured in: one width, a width for each band, or whitened inputs."""
    order: int | Callable[..., int] = 0
    """Of conditional definiteness, perhaps from the parameters: the kernel needs the monomials of
    lower degree beside it. 0 is positive definite."""
    has_width: bool = True
    """Whether `gamma` changes more than the kernel's scale, and so is worth tuning."""
    configure: Callable[..., Parameters] | None = None
    """From the band count and the parameters given by name to all of them, checked."""
    float32_error: float | None = None
    """The function's own greatest error in float32. With it, a smooth kernel of distance that
    decays to zero may run in float32 wherever that provably changes nothing."""

    @property
    def defaults(self) -> dict[str, int | float]:
        """The function's parameters, in order."""
        declared = list(inspect.signature(self.function).parameters.values())
        return {each.name: each.default for each in declared[2 if self.of == "pair" else 1 :]}

    def parameters(self, bands: int, given: Parameters) -> dict[str, int | float]:
        """Every parameter, in the function's order, for inputs with this many bands."""
        defaults = self.defaults
        for name in given.keys() - defaults.keys():
            raise OptionError(
                f"the kernel {self.name} has no parameter {name!r}; {suggest(name, defaults)}"
            )
        chosen = defaults | dict(self.configure(bands, **given) if self.configure else given)
        for name, default in defaults.items():
            if isinstance(default, int) and not float(chosen[name]).is_integer():
                raise OptionError(f"the {name} of the kernel {self.name} must be a whole number")
            chosen[name] = type(default)(chosen[name])
        return chosen

    def summary(self) -> str:
        return (self.function.__doc__ or "").strip().partition("\n")[0]
