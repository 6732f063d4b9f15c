"""Overlapping scenes, made to agree and joined into one image."""

import specflow as sf
from specflow_plugins.mosaic.merge import Merge


@sf.hookimpl
def specflow_stages() -> list[type[sf.Stage]]:
    return [
        Merge,
    ]
