"""The built-in kernels, and the stage that applies any model."""

import specflow as sf
from specflow_plugins.kernels.functions import KERNELS
from specflow_plugins.kernels.predict import Predict

__all__ = ["Predict"]


@sf.hookimpl
def specflow_kernels() -> list[sf.Kernel]:
    return KERNELS


@sf.hookimpl
def specflow_stages() -> list[type[sf.Stage]]:
    return [Predict]
