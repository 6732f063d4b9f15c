"""Stages that choose, move or blend pixels and bands."""

import specflow as sf
from specflow_plugins.spatial.bands import Bands
from specflow_plugins.spatial.local import LocalMean, LocalStd
from specflow_plugins.spatial.majority import Majority

__all__ = ["Bands", "LocalMean", "LocalStd", "Majority"]


@sf.hookimpl
def specflow_stages() -> list[type[sf.Stage]]:
    return [Bands, LocalMean, LocalStd, Majority]
