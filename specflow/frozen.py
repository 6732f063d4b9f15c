"""Immutable values that hold arrays, and that go to and from a model file field by field."""

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict

from specflow.arrays import Array


class Frozen(BaseModel):
    """Fields may be numbers, text, arrays, other `Frozen` values, and tuples or dicts of these."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", arbitrary_types_allowed=True, defer_build=True
    )

    later_fields: ClassVar[tuple[str, ...]] = ()
    """Fields that a later release added. At their defaults they change no stored model's hash."""


def _sealed(array: Array) -> Array:
    array.flags.writeable = False
    return array


def _floats(value: Any) -> Array:
    array = np.array(value, np.float64, order="C")
    if not np.isfinite(array).all():
        raise ValueError("the array holds NaN or infinity")
    return _sealed(array)


def _integers(value: Any) -> Array:
    array = np.asarray(value)
    if array.size and array.dtype.kind not in "iub":
        raise ValueError(f"the array holds {array.dtype}, not whole numbers")
    return _sealed(np.array(array, np.int64, order="C"))


FloatArray = Annotated[Array, BeforeValidator(_floats)]
IntegerArray = Annotated[Array, BeforeValidator(_integers)]
