"""Colour charts in images: their grids, their patches and their references."""
