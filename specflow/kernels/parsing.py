"""From the text of `--kernel` to a mixture."""

import math
import re
from typing import Annotated, Any

from pydantic import BeforeValidator

from specflow.errors import OptionError
from specflow.kernels.kernel import Parameters
from specflow.kernels.mixture import Mixture
from specflow.options import suggest
from specflow.registry.discovery import registry

_FACTOR = re.compile(
    r"\s*(?:(?P<weight>[\d.]+(?:e[-+]?\d+)?)|(?P<name>[^\W\d][\w.-]*)\s*(?:\((?P<own>[^()]*)\))?)"
    r"\s*(?P<then>[+*]|$)",
    re.IGNORECASE,
)
_LONGEST_TEXT = 1000


def _number(text: str) -> int | float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise OptionError(f"a kernel's weights and parameters are numbers, which {text!r} is not")
    return int(value) if value.is_integer() and abs(value) < 2**31 else value


def _as_parameters(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    pairs = [item.partition("=") for item in value.split(",") if item.strip()]
    if not all(sign for _, sign, _ in pairs):
        raise OptionError(f"write a kernel's parameters like degree=2,coef0=1, not {value!r}")
    return {name.strip(): _number(number) for name, _, number in pairs}


KernelParameters = Annotated[dict[str, int | float], BeforeValidator(_as_parameters)]
"""An option that takes a dict, or text such as `degree=2,coef0=1`."""


def parse_kernel(
    text: str, *, gamma: float | None = None, parameters: Parameters | None = None
) -> Mixture:
    """Registered kernels in a sum of products: `gaussian + 0.1 * polynomial(degree=2)`.

    `gamma` goes to each kernel that has a width, and each of `parameters` to the kernels that
    declare it, unless the text gives a kernel its own.
    """
    shared = dict(parameters or {})
    total, weight, position = Mixture(), 1.0, 0
    factors: list[Mixture] = []
    while len(text) <= _LONGEST_TEXT and (found := _FACTOR.match(text, position)):
        position = found.end()
        if found["name"]:
            factors.append(
                _single(found["name"], _as_parameters(found["own"] or ""), gamma, shared)
            )
        else:
            weight *= _number(found["weight"])
        if found["then"] == "*":
            continue
        if not factors or not 0 < weight < math.inf:
            break
        total += math.prod(factors[1:], start=factors[0]) * weight
        weight, factors = 1.0, []
        if not found["then"]:
            declared = {name for factor in total.factors for name in factor.definition.defaults}
            for name in shared.keys() - declared:
                raise OptionError(
                    f"the kernel {text} has no parameter {name!r}; {suggest(name, declared)}"
                )
            return total
    raise OptionError(
        f"--kernel cannot be {text!r:.80}; join names and positive weights with + and *, "
        f"such as gaussian+0.1*linear or 'gaussian*polynomial(degree=2)'"
    )


def _single(name: str, own: dict[str, float], gamma: float | None, shared: Parameters) -> Mixture:
    kernel = registry.kernels[name if name in registry.kernels else name.lower()]
    given = {key: value for key, value in shared.items() if key in kernel.defaults}
    if kernel.of == "pair":
        # No argument can be scaled, so only the function's own parameter can be a width.
        if "gamma" in own and "gamma" not in kernel.defaults:
            raise OptionError(f"the kernel {kernel.name} has no width; leave out its gamma")
        tuned = {"gamma": gamma} if kernel.has_width and gamma is not None else {}
        return Mixture.of(kernel.name, parameters=tuned | given | own)
    width = own.pop("gamma", gamma if kernel.has_width and gamma is not None else 1.0)
    if not 0 < width < math.inf:
        raise OptionError(f"the gamma of the kernel {kernel.name} must be above 0, not {width}")
    return Mixture.of(kernel.name, width, parameters=given | own)
