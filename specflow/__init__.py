"""specflow: chunked, parallel processing of spectral imagery.

What this module lists is the whole public API; built-in plugins use nothing else.
"""

from typing import TYPE_CHECKING, Any

from specflow._public_artwork import *  # noqa: F403
from specflow._public_crowns import *  # noqa: F403
from specflow._public_multikernel import *  # noqa: F403
from specflow._public_radiometry import *  # noqa: F403
from specflow._public_reflectance import *  # noqa: F403
from specflow._public_sensors import *  # noqa: F403
from specflow._public_sources import *  # noqa: F403
from specflow._public_svm import *  # noqa: F403
from specflow._public_tables import *  # noqa: F403
from specflow.api.arrays import from_array, from_xarray
from specflow.api.as_sklearn import as_sklearn
from specflow.api.models import ModelInput, train
from specflow.api.opening import RasterInput
from specflow.api.opening import open_raster as open
from specflow.api.raster import Raster
from specflow.api.scenes import Scene, SceneOptions, StageOptions
from specflow.api.streams import from_frames, from_lines
from specflow.arrays import Array
from specflow.commands.command import Command, Message, Outcome
from specflow.commands.evaluate import evaluate
from specflow.compiling import compiled
from specflow.engine.outcome import RunResult
from specflow.engine.writer import Chunk, Piece, Placed, Sink, Writer, pyramid_levels
from specflow.errors import (
    InputError,
    MissingFileError,
    OptionError,
    OutputExistsError,
    PluginError,
    SpecflowError,
    SpecflowWarning,
    UsageError,
    WriteError,
    notify,
)
from specflow.frozen import FloatArray, Frozen, IntegerArray
from specflow.kernels.expansion import Expansion, monomial_powers, monomials
from specflow.kernels.features import FeatureMap, whitening
from specflow.kernels.kernel import Kernel, exp, log
from specflow.kernels.libsvm import pair_coefficients, svc_expansion
from specflow.kernels.mixing import mix
from specflow.kernels.mixture import Mixture, squared_distances
from specflow.learning.compatibility import band_order
from specflow.learning.estimator import Estimator, Model
from specflow.learning.evaluation import Evaluation
from specflow.learning.folds import make_folds
from specflow.learning.from_sklearn import from_sklearn
from specflow.learning.kernel_classifier import KernelClassifier
from specflow.learning.kernel_regressor import KernelRegressor
from specflow.learning.samples import Samples
from specflow.learning.trained import TrainedModel, load_model
from specflow.limits import read_text
from specflow.options import InputFile, Integers, Names, Numbers, Options, Wavelengths, option
from specflow.raster.labelled import labelled_spec, raster_axes
from specflow.raster.meaning import (
    Band,
    Category,
    Signature,
    Viewing,
    bands_at,
    bands_named,
    class_colour,
)
from specflow.raster.preview import preview_bands, preview_pixels, preview_png
from specflow.raster.source import FileSource, Reader, Source
from specflow.raster.spec import RasterSpec
from specflow.raster.stack import grid_difference
from specflow.raster.window import Window
from specflow.registry.discovery import registry as installed
from specflow.registry.hooks import hookimpl
from specflow.report.page import render_plot, write_report
from specflow.report.sections import Facts, Grid, Plot, Section
from specflow.sampling.gather import SampleOptions, sample
from specflow.spectra.cie import (
    LightInput,
    Observer,
    colour_science,
    delta_e_2000,
    lab_to_xyz,
    load_light,
    xyz_to_lab,
    xyz_weights,
)
from specflow.spectra.reading import SpectraInput, read_spectra
from specflow.spectra.sensor import Sensor, SensorInput, load_sensor
from specflow.spectra.table import SpectralTable, interpolation_matrix
from specflow.stages.stage import FirstPass, Flagged, Stage, Step, on_valid, pixelwise
from specflow.tables.delimited import read_table, write_table
from specflow.threads import parallel_map
from specflow.version import __version__
from specflow.whole_files import check_target, saving

__all__ = [
    "Array",
    "Band",
    "Category",
    "Chunk",
    "Command",
    "Estimator",
    "Evaluation",
    "Expansion",
    "Facts",
    "FeatureMap",
    "FileSource",
    "FirstPass",
    "Flagged",
    "FloatArray",
    "Frozen",
    "Grid",
    "InputError",
    "InputFile",
    "IntegerArray",
    "Integers",
    "Kernel",
    "KernelClassifier",
    "KernelRegressor",
    "LightInput",
    "Message",
    "MissingFileError",
    "Mixture",
    "Model",
    "ModelInput",
    "Names",
    "Numbers",
    "Observer",
    "OptionError",
    "Options",
    "Outcome",
    "OutputExistsError",
    "Piece",
    "Placed",
    "Plot",
    "PluginError",
    "Raster",
    "RasterInput",
    "RasterSpec",
    "Reader",
    "RunResult",
    "SampleOptions",
    "Samples",
    "Scene",
    "SceneOptions",
    "Section",
    "Sensor",
    "SensorInput",
    "Signature",
    "Sink",
    "Source",
    "SpecflowError",
    "SpecflowWarning",
    "SpectraInput",
    "SpectralTable",
    "Stage",
    "StageOptions",
    "Step",
    "TrainedModel",
    "UsageError",
    "Viewing",
    "Wavelengths",
    "Window",
    "WriteError",
    "Writer",
    "__version__",
    "as_sklearn",
    "band_order",
    "bands_at",
    "bands_named",
    "check_target",
    "class_colour",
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
    "grid_difference",
    "hookimpl",
    "installed",
    "interpolation_matrix",
    "lab_to_xyz",
    "labelled_spec",
    "load_light",
    "load_model",
    "load_sensor",
    "log",
    "make_folds",
    "mix",
    "monomial_powers",
    "monomials",
    "notify",
    "on_valid",
    "open",
    "option",
    "pair_coefficients",
    "parallel_map",
    "pixelwise",
    "preview_bands",
    "preview_pixels",
    "preview_png",
    "pyramid_levels",
    "raster_axes",
    "read_spectra",
    "read_table",
    "read_text",
    "render_plot",
    "sample",
    "saving",
    "squared_distances",
    "svc_expansion",
    "train",
    "whitening",
    "write_report",
    "write_table",
    "xyz_to_lab",
    "xyz_weights",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Each command as a function: `specflow select-bands` is `sf.select_bands`."""
        from specflow.commands import catalogue

        command = name.replace("_", "-")
        if name.startswith("_") or command not in catalogue.command_names():
            raise AttributeError(f"module 'specflow' has no attribute {name!r}")
        return catalogue.as_function(catalogue.find_command(command))
