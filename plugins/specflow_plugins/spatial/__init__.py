"""Stages that choose, move or blend pixels and bands."""

import specflow as sf
from specflow_plugins.spatial.bands import Bands
from specflow_plugins.spatial.calc import Calc
from specflow_plugins.spatial.crop import Crop
from specflow_plugins.spatial.local import LocalMean, LocalStd
from specflow_plugins.spatial.majority import Majority
from specflow_plugins.spatial.mask import Mask
from specflow_plugins.spatial.normalized_difference import NormalizedDifference
from specflow_plugins.spatial.resample_spectra import ResampleSpectra
from specflow_plugins.spatial.resize import Resize, Rotate
from specflow_plugins.spatial.smooth import Smooth
from specflow_plugins.spatial.stack import Stack
from specflow_plugins.spatial.warp import Warp

__all__ = [
    "Bands",
    "Calc",
    "Crop",
    "LocalMean",
    "LocalStd",
    "Majority",
    "Mask",
    "NormalizedDifference",
    "ResampleSpectra",
    "Resize",
    "Rotate",
    "Smooth",
    "Stack",
    "Warp",
]


@sf.hookimpl
def specflow_stages() -> list[type[sf.Stage]]:
    return [
        Bands,
        ResampleSpectra,
        NormalizedDifference,
        Calc,
        Stack,
        Crop,
        Warp,
        Resize,
        Rotate,
        Mask,
        Smooth,
        LocalMean,
        LocalStd,
        Majority,
    ]
