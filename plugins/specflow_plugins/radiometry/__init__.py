"""From raw counts to linear values, radiance and reflectance."""

import specflow as sf
from specflow_plugins.radiometry.cross_track import CrossTrack
from specflow_plugins.radiometry.dark_object import DarkObject
from specflow_plugins.radiometry.destripe import Destripe
from specflow_plugins.radiometry.empirical_line import EmpiricalLine
from specflow_plugins.radiometry.fit_gamma import FitGamma
from specflow_plugins.radiometry.flat_field import FlatField
from specflow_plugins.radiometry.linearize import Linearize
from specflow_plugins.radiometry.radiance import Radiance

__all__ = [
    "CrossTrack",
    "DarkObject",
    "Destripe",
    "EmpiricalLine",
    "FitGamma",
    "FlatField",
    "Linearize",
    "Radiance",
]


@sf.hookimpl
def specflow_stages() -> list[type[sf.Stage]]:
    return [Linearize, FlatField, Radiance, DarkObject, EmpiricalLine, CrossTrack, Destripe]


@sf.hookimpl
def specflow_commands() -> list[type[sf.Command]]:
    return [FitGamma]
