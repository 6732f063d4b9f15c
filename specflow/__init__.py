"""specflow: chunked, parallel processing of spectral imagery.

This module holds what users and plugin authors type, and each command as a function. The rest of
the public API is in the packages that the reference lists, such as `specflow.colour`.
"""

# ruff: noqa: E402
import gc
from typing import TYPE_CHECKING, Any

# Imports make many objects and no garbage, so searching them for cycles would be in vain.
_collects = gc.isenabled()
gc.disable()

from specflow.api.arrays import from_array, from_xarray
from specflow.api.as_sklearn import as_sklearn
from specflow.api.from_sklearn import from_sklearn
from specflow.api.models import train
from specflow.api.opening import RasterInput
from specflow.api.opening import open_raster as open
from specflow.api.raster import Raster
from specflow.api.scene_set import Scenes, SceneStage
from specflow.api.streams import from_frames, from_lines
from specflow.arrays import Array
from specflow.colour.cie import colour_science, delta_e_2000, load_light
from specflow.commands.catalogue import command_names, find_command
from specflow.commands.class_maps import mapped_areas
from specflow.commands.command import Command
from specflow.commands.evaluate import evaluate
from specflow.commands.functions import as_function
from specflow.commands.plotting import Plotting
from specflow.compiling import compiled
from specflow.engine.writer import Sink, Writer
from specflow.errors import (
    InputError,
    OptionError,
    SpecflowError,
    SpecflowWarning,
    UsageError,
    notify,
)
from specflow.field_docs import show_fields_in_help
from specflow.frozen import FloatArray, Frozen, IntegerArray
from specflow.kernels.classifier import KernelClassifier
from specflow.kernels.expansion import Expansion
from specflow.kernels.kernel import Kernel, exp, log
from specflow.kernels.mixing import mix
from specflow.kernels.mixture import Mixture
from specflow.kernels.parsing import parse_kernel
from specflow.kernels.regressor import KernelRegressor
from specflow.learning.estimator import Estimator, Model
from specflow.learning.samples import Samples
from specflow.learning.trained import ModelInput, TrainedModel, load_model
from specflow.options import InputFile, option
from specflow.pipeline.stage import FirstPass, Flagged, Stage, Step, pixelwise
from specflow.raster.metadata import Band, Signature
from specflow.raster.source import FileSource, Reader, Source
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window
from specflow.registry.discovery import registry as installed
from specflow.registry.hooks import hookimpl
from specflow.sampling.gather import sample
from specflow.sampling.sample_file import write_samples
from specflow.sampling.truth import Truth
from specflow.spectra.reading import SpectraInput, read_spectra, write_spectra
from specflow.spectra.sensor import Sensor
from specflow.spectra.table import SpectralTable
from specflow.tables.delimited import read_table, write_table
from specflow.validation.folds import make_folds
from specflow.validation.proportions import mcnemar
from specflow.vector.features import read_features
from specflow.version import __version__

__all__ = [
    "Array",
    "Band",
    "Command",
    "Estimator",
    "Expansion",
    "FileSource",
    "FirstPass",
    "Flagged",
    "FloatArray",
    "Frozen",
    "InputError",
    "InputFile",
    "IntegerArray",
    "Kernel",
    "KernelClassifier",
    "KernelRegressor",
    "Mixture",
    "Model",
    "ModelInput",
    "OptionError",
    "Plotting",
    "Raster",
    "RasterInput",
    "RasterSpec",
    "Reader",
    "Samples",
    "SceneStage",
    "Scenes",
    "Sensor",
    "Signature",
    "Sink",
    "Source",
    "SpecflowError",
    "SpecflowWarning",
    "SpectraInput",
    "SpectralTable",
    "Stage",
    "Step",
    "TrainedModel",
    "Truth",
    "UsageError",
    "Window",
    "Writer",
    "__version__",
    "as_sklearn",
    "colour_science",
    "compiled",
    "delta_e_2000",
    "evaluate",
    "exp",
    "from_array",
    "from_frames",
    "from_lines",
    "from_sklearn",
    "from_xarray",
    "hookimpl",
    "installed",
    "load_light",
    "load_model",
    "log",
    "make_folds",
    "mapped_areas",
    "mcnemar",
    "mix",
    "notify",
    "open",
    "option",
    "parse_kernel",
    "pixelwise",
    "read_features",
    "read_spectra",
    "read_table",
    "sample",
    "train",
    "write_samples",
    "write_spectra",
    "write_table",
]

show_fields_in_help(
    Band, Estimator, FirstPass, Kernel, Model, RasterSpec, Reader, Samples, Source, Step, Truth
)
gc.freeze()  # This and the next line count them as old without a search.
gc.unfreeze()
if _collects:
    gc.enable()

if TYPE_CHECKING:
    from specflow.command_stubs import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """Each command as a function: `specflow select-bands` is `sf.select_bands`."""
        command = name.replace("_", "-")
        if name.startswith("_") or command not in command_names():
            raise AttributeError(f"module 'specflow' has no attribute {name!r}")
        return as_function(find_command(command))

    def __dir__() -> list[str]:
        return sorted({*__all__, *(name.replace("-", "_") for name in command_names())})
