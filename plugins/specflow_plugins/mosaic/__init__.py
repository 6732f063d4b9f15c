"""Overlapping scenes, made to agree and joined into one image."""

import specflow as sf
from specflow_plugins.mosaic.balance import Balance
from specflow_plugins.mosaic.merge import Merge
from specflow_plugins.mosaic.terrain import Terrain
from specflow_plugins.mosaic.view_angle import ViewAngle


@sf.hookimpl
def specflow_stages() -> list[type[sf.Stage]]:
    return [
        Terrain,
        ViewAngle,
        Balance,
        Merge,
    ]
