"""Checks that a plugin keeps its contract. Each raises `ContractError`, saying what to fix."""

from specflow.testing.files import check_reader, check_writer
from specflow.testing.kernels import check_kernel
from specflow.testing.learning import check_estimator, example_samples
from specflow.testing.scenes import check_scene_stage, example_scenes
from specflow.testing.shared import ContractError, example_raster
from specflow.testing.stages import check_stage

__all__ = [
    "ContractError",
    "check_estimator",
    "check_kernel",
    "check_reader",
    "check_scene_stage",
    "check_stage",
    "check_writer",
    "example_raster",
    "example_samples",
    "example_scenes",
]
