"""specflow: chunked, parallel processing of spectral imagery.

What this module lists is the whole public API; built-in plugins use nothing else.
"""

from typing import TYPE_CHECKING, Any

from specflow.api.arrays import from_array, from_xarray
from specflow.api.as_sklearn import as_sklearn
from specflow.api.file_order import stack_order
from specflow.api.from_sklearn import from_sklearn
from specflow.api.models import ModelInput, train
from specflow.api.opening import OpenOptions, RasterInput, as_inputs
from specflow.api.opening import open_raster as open
from specflow.api.raster import Raster
from specflow.api.scenes import Scene, SceneOptions, StageOptions
from specflow.api.streams import from_frames, from_lines
from specflow.arrays import Array
from specflow.charts.sampling import ChartOptions
from specflow.colour.cie import (
    LightInput,
    Observer,
    colour_science,
    delta_e_2000,
    has_colour,
    lab_to_xyz,
    load_light,
    xyz_to_lab,
    xyz_weights,
)
from specflow.commands.class_maps import mapped_areas
from specflow.commands.command import Command, Message, Outcome
from specflow.commands.evaluate import evaluate
from specflow.commands.plotting import Plotting
from specflow.compiling import compiled
from specflow.engine.outcome import RunResult
from specflow.engine.writer import Chunk, Piece, Placed, Sink, Writer, pyramid_levels
from specflow.engine.writing import WriteOptions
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
from specflow.kernels.classifier import KernelClassifier, class_probabilities
from specflow.kernels.expansion import Expansion, monomial_powers, monomials
from specflow.kernels.features import FeatureMap, whitening
from specflow.kernels.kernel import Kernel, exp, log
from specflow.kernels.mixing import mix
from specflow.kernels.mixture import Mixture, squared_distances
from specflow.kernels.parsing import KernelParameters, parse_kernel
from specflow.kernels.regressor import KernelRegressor
from specflow.kernels.voting import pair_winners
from specflow.learning.class_names import by_class, named_numbers
from specflow.learning.compatibility import band_order
from specflow.learning.estimator import Estimator, Model
from specflow.learning.samples import Samples
from specflow.learning.trained import TrainedModel, load_model
from specflow.limits import read_text
from specflow.options import (
    InputFile,
    Integers,
    Names,
    Numbers,
    Options,
    Wavelengths,
    as_items,
    locate,
    option,
)
from specflow.pipeline.stage import FirstPass, Flagged, Stage, Step, on_valid, pixelwise
from specflow.raster.cf import Variable, cf_metadata
from specflow.raster.control import ControlPoint, GroundControl, RationalPolynomials
from specflow.raster.credits import Credits
from specflow.raster.labelled import LabelledSource
from specflow.raster.metadata import (
    Band,
    Category,
    Signature,
    Viewing,
    bands_at,
    bands_named,
    class_colour,
)
from specflow.raster.preview import preview_bands, preview_png
from specflow.raster.saturation import saturation_level
from specflow.raster.source import FileSource, Reader, Source
from specflow.raster.spec import RasterSpec
from specflow.raster.stack import StackSource, grid_difference
from specflow.raster.window import Window
from specflow.registry.discovery import registry as installed
from specflow.registry.hooks import hookimpl
from specflow.report.page import write_report
from specflow.report.sections import Facts, Grid, Plot, Section
from specflow.sampling.truth import Truth
from specflow.sampling.rows import Rows
from specflow.vector.labels import Labels
from specflow.charts.sampling import Chart
from specflow.sampling.gather import SampleOptions, sample
from specflow.sampling.rows import is_table
from specflow.sampling.sample_file import write_samples
from specflow.spectra.reading import SpectraInput, SpectraOptions, read_spectra, write_spectra
from specflow.spectra.sensor import Sensor, SensorInput, load_sensor
from specflow.spectra.subspaces import principal_axes
from specflow.spectra.table import SpectralTable, interpolation_matrix
from specflow.tables.delimited import read_table, write_table
from specflow.tables.envi_header import EnviHeader, read_envi_header
from specflow.tables.table import Table
from specflow.threads import parallel_map
from specflow.validation.evaluation import Evaluation
from specflow.validation.folds import Fold, make_folds
from specflow.validation.proportions import mcnemar
from specflow.vector.coverage import rasterize
from specflow.vector.features import Features, read_features, reproject
from specflow.vector.labels import LabelOptions
from specflow.vector.outlines import Outlines
from specflow.vector.placing import ObjectOptions
from specflow.vector.scan import ObjectScan, Pixels
from specflow.version import __version__
from specflow.whole_files import check_target, saving
from specflow.work_shares import progress_share

__all__ = [
    "Array",
    "Band",
    "Category",
    "ChartOptions",
    "Chunk",
    "Command",
    "ControlPoint",
    "Credits",
    "EnviHeader",
    "Estimator",
    "Evaluation",
    "Expansion",
    "Facts",
    "FeatureMap",
    "Features",
    "FileSource",
    "FirstPass",
    "Flagged",
    "FloatArray",
    "Fold",
    "Frozen",
    "Grid",
    "GroundControl",
    "InputError",
    "InputFile",
    "IntegerArray",
    "Integers",
    "Kernel",
    "KernelClassifier",
    "KernelParameters",
    "KernelRegressor",
    "LabelOptions",
    "LabelledSource",
    "LightInput",
    "Message",
    "MissingFileError",
    "Mixture",
    "Model",
    "ModelInput",
    "Names",
    "Numbers",
    "ObjectOptions",
    "ObjectScan",
    "Observer",
    "OpenOptions",
    "OptionError",
    "Options",
    "Outcome",
    "Outlines",
    "OutputExistsError",
    "Piece",
    "Pixels",
    "Placed",
    "Plot",
    "Plotting",
    "PluginError",
    "Raster",
    "RasterInput",
    "RasterSpec",
    "RationalPolynomials",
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
    "SpectraOptions",
    "SpectralTable",
    "StackSource",
    "Stage",
    "StageOptions",
    "Step",
    "Table",
    "TrainedModel",
    "UsageError",
    "Variable",
    "Viewing",
    "Wavelengths",
    "Window",
    "WriteError",
    "WriteOptions",
    "Writer",
    "__version__",
    "as_inputs",
    "as_items",
    "as_sklearn",
    "band_order",
    "bands_at",
    "bands_named",
    "by_class",
    "cf_metadata",
    "check_target",
    "class_colour",
    "class_probabilities",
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
    "has_colour",
    "hookimpl",
    "installed",
    "interpolation_matrix",
    "is_table",
    "lab_to_xyz",
    "load_light",
    "load_model",
    "load_sensor",
    "locate",
    "log",
    "make_folds",
    "mapped_areas",
    "mcnemar",
    "mix",
    "monomial_powers",
    "monomials",
    "named_numbers",
    "notify",
    "on_valid",
    "open",
    "option",
    "pair_winners",
    "parallel_map",
    "parse_kernel",
    "pixelwise",
    "preview_bands",
    "preview_png",
    "principal_axes",
    "progress_share",
    "pyramid_levels",
    "rasterize",
    "read_envi_header",
    "read_features",
    "read_spectra",
    "read_table",
    "read_text",
    "reproject",
    "sample",
    "saturation_level",
    "saving",
    "squared_distances",
    "stack_order",
    "train",
    "whitening",
    "write_report",
    "write_samples",
    "write_spectra",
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
