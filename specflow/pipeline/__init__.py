"""The stage contract, chains of planned stages, and pipeline files."""

from specflow.pipeline.stage import StageInput, on_valid

__all__ = [
    "StageInput",
    "on_valid",
]
