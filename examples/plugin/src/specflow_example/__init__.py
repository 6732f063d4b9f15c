"""A third-party plugin: a kernel, an estimator and a stage."""

import specflow as sf
from specflow_example.brightness import UnitBrightness
from specflow_example.forest import RandomForest
from specflow_example.matern import MATERN


@sf.hookimpl
def specflow_kernels() -> list[sf.Kernel]:
    return [MATERN]


@sf.hookimpl
def specflow_estimators() -> list[type[sf.Estimator]]:
    return [RandomForest]


@sf.hookimpl
def specflow_stages() -> list[type[sf.Stage]]:
    return [UnitBrightness]
