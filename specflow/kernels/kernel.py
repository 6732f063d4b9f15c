"""What a kernel is: one plain function, and a few facts about it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np

from specflow.errors import OptionError, PluginError
from specflow.options import suggest

Parameters = Mapping[str, int | float]
Argument = Literal["distance", "dot", "angle", "pair"]
Domain = Literal["real", "unit", "raw", "direction"]
Metric = Literal["isotropic", "bands", "covariance"]


def exp(x: Any) -> Any:
    """`np.exp` for kernel functions. Compiled, it runs across pixels, which numba's does not."""
    return np.exp(x)


def log(x: Any) -> Any:
    """`np.log` of positive numbers for kernel functions, likewise."""
    return np.log(x)


def angle_of(distance: Any) -> Any:
    """The angle between unit vectors at this squared distance. It stays precise near 0."""
    return 2 * np.arcsin(np.sqrt(np.minimum(np.abs(distance), 4.0)) / 2)


@dataclass(frozen=True)
class Kernel:
    """A kernel, from which the Gram matrix and the compiled code both derive."""

    name: str
    """What `--kernel` and model files call it."""
    function: Callable[..., Any]
    """A module-level function that works on arrays and on single numbers alike.

    It takes what `of` says, then its parameters, which have defaults. It may branch on parameters
    but not on values, and may use arithmetic, NumPy's ufuncs, `sf.exp` and `sf.log`.
    """
    _: KW_ONLY
    of: Argument = "distance"
    """The function's argument: `gamma * |x - z|**2` for "distance", `gamma * x.z` for "dot", or
    `gamma` times the angle between the raw vectors, in radians, for "angle".

    For "pair" it gets one band of x and of z, and its values are multiplied over the bands. To
    have a width that is tuned, such a function declares a parameter `gamma=1.0`.
    """
    domain: Domain = "real"
    """Inputs are standardised for "real", scaled to [0, 1] for "unit", left as they are for "raw",
    and divided by their length for "direction", which a kernel of the angle always has."""
    metric: Metric = "isotropic"
    """What distance is measured in: one width, a width for each band, or whitened inputs."""
    order: int | Callable[..., int] = 0
    """The order of conditional positive definiteness, or a function of the parameters that gives
    it. Models add the monomials of lower degree. A positive definite kernel has order 0."""
    has_width: bool = True
    """Whether `gamma` changes more than the kernel's scale, and so is worth tuning."""
    tuned: Mapping[str, Sequence[int | float]] = field(default_factory=dict, hash=False)
    """Values to try for the function's own parameters, where the user does not give them."""
    configure: Callable[..., Parameters] | None = None
    """Called with the number of bands and the user's parameters by name. It returns the parameters
    to use, or raises `OptionError`."""
    float32_error: float | None = None
    """The function's own greatest error in float32. With it, a smooth kernel of distance that
    decays to zero may run in float32 wherever that provably changes nothing."""

    def __post_init__(self) -> None:
        fields = ("of", self.of, Argument), ("domain", self.domain, Domain)
        for fact, value, allowed in (*fields, ("metric", self.metric, Metric)):
            if value not in get_args(allowed):
                raise PluginError(
                    f"the kernel {self.name} cannot have {fact}={value!r}; "
                    f"{suggest(str(value), get_args(allowed))}"
                )
        if not (callable(self.order) or self.order >= 0):
            raise PluginError(f"the order of the kernel {self.name} must be 0 or more")
        for name, default in self.defaults.items():
            if not isinstance(default, Real):
                raise PluginError(
                    f"the kernel {self.name} needs a number as the default of its parameter "
                    f"{name!r}; if that is the second pixel, give of='pair'"
                )
        for name, values in self.tuned.items():
            if name not in self.defaults or not len(values):
                raise PluginError(
                    f"the kernel {self.name} cannot tune {name!r}; give values for a parameter of "
                    f"its function"
                )
        if self.of == "angle":
            object.__setattr__(self, "domain", "direction")
        if self.of == "pair":
            object.__setattr__(self, "has_width", self.has_width and "gamma" in self.defaults)

    @property
    def measure(self) -> Argument:
        """What is computed between two pixels. An angle is had from their distance."""
        return "distance" if self.of == "angle" else self.of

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
