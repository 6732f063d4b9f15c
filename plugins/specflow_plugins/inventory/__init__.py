"""Forest inventory: crowns, stand tables and the assessment of maps."""

import specflow as sf
from specflow_plugins.inventory.assess import Assess
from specflow_plugins.inventory.crowns import Crowns
from specflow_plugins.inventory.zonal import Zonal


@sf.hookimpl
def specflow_commands() -> list[type[sf.Command]]:
    return [Crowns, Zonal, Assess]
