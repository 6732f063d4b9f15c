"""Colour charts in images: their grids, their patches and their references."""

from specflow.charts.sampling import Chart, ChartOptions

__all__ = [
    "Chart",
    "ChartOptions",
]
