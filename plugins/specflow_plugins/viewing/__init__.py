"""Pictures of rasters: false colour, static tiles and a viewer."""

import specflow as sf
from specflow_plugins.viewing.display import Display
from specflow_plugins.viewing.tiles import DeepZoomWriter, IiifWriter
from specflow_plugins.viewing.view import View


@sf.hookimpl
def specflow_stages() -> list[type[sf.Stage]]:
    return [Display]


@sf.hookimpl
def specflow_writers() -> list[type[sf.Writer]]:
    return [DeepZoomWriter, IiifWriter]


@sf.hookimpl
def specflow_commands() -> list[type[sf.Command]]:
    return [View]
