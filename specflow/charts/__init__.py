"""Colour charts in images: their grids, their patches and their references."""

from specflow.charts.grid import ChartGrid
from specflow.charts.sampling import Chart, ChartOptions, sample_patches

__all__ = [
    "Chart",
    "ChartGrid",
    "ChartOptions",
    "sample_patches",
]
