"""Descriptions of rasters, and the sources that their pixels come from."""
