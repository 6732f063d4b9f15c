"""Polygons, points and label rasters, and the pixels that they cover."""
