"""From raw counts to linear values, radiance and reflectance."""

import specflow as sf
from specflow_plugins.radiometry.linearize import Linearize

__all__ = ["Linearize"]


@sf.hookimpl
def specflow_stages() -> list[type[sf.Stage]]:
    return [Linearize]
