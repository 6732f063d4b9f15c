"""The stage contract, chains of planned stages, and pipeline files."""

from specflow.pipeline.stage import on_valid

__all__ = [
    "on_valid",
]
