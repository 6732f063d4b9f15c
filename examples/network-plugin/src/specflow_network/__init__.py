"""A third-party plugin: a model that sees its neighbours, and two ways to make one."""

import specflow as sf
from specflow_network.importing import ImportOnnx
from specflow_network.network import Network
from specflow_network.training import SmallNetwork

__all__ = ["ImportOnnx", "Network", "SmallNetwork"]


@sf.hookimpl
def specflow_estimators() -> list[type[sf.Estimator]]:
    return [SmallNetwork]


@sf.hookimpl
def specflow_commands() -> list[type[sf.Command]]:
    return [ImportOnnx]
