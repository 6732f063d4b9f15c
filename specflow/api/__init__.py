"""The lazy `Raster`, and the ways to get one."""
