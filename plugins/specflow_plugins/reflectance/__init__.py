"""Reflectance from camera responses."""

import specflow as sf
from specflow_plugins.reflectance.kernel_ridge import KernelRidge

__all__ = ["KernelRidge"]


@sf.hookimpl
def specflow_estimators() -> list[type[sf.Estimator]]:
    return [KernelRidge]
