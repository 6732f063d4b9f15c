"""From raw counts to linear values, radiance and reflectance."""

import specflow as sf
from specflow_plugins.radiometry.linearize import Linearize
from specflow_plugins.radiometry.radiance import Radiance

__all__ = ["Linearize", "Radiance"]


@sf.hookimpl
def specflow_stages() -> list[type[sf.Stage]]:
    return [Linearize, Radiance]
