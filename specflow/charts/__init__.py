"""Colour charts in images: their grids, their patches and their references."""

from specflow.charts.grid import ChartGrid, measure_patches
from specflow.charts.sampling import Chart, ChartOptions, sample_patches

__all__ = [
    "Chart",
    "ChartGrid",
    "ChartOptions",
    "measure_patches",
    "sample_patches",
]
