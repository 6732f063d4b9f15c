"""Colour masters and spectra of artworks."""

import specflow as sf
from specflow.charts import Chart
from specflow_plugins.artwork.align import Align
from specflow_plugins.artwork.audit import Audit
from specflow_plugins.artwork.color_matrix import ColorMatrix
from specflow_plugins.artwork.find_chart import FindChart
from specflow_plugins.artwork.normalize import Normalize
from specflow_plugins.artwork.pick import Pick
from specflow_plugins.artwork.register import Register
from specflow_plugins.artwork.render import Render
from specflow_plugins.artwork.stitch import Stitch
from specflow_plugins.artwork.tag import Tag

__all__ = [
    "Align",
    "Audit",
    "ColorMatrix",
    "FindChart",
    "Normalize",
    "Pick",
    "Register",
    "Render",
    "Stitch",
    "Tag",
]


@sf.hookimpl
def specflow_stages() -> list[type[sf.Stage]]:
    return [Align, Normalize, Render, Stitch, Tag]


@sf.hookimpl
def specflow_estimators() -> list[type[sf.Estimator]]:
    return [ColorMatrix]


@sf.hookimpl
def specflow_commands() -> list[type[sf.Command]]:
    return [Audit, FindChart, Pick, Register]


@sf.hookimpl
def specflow_truths() -> list[type[sf.Truth]]:
    return [Chart]
