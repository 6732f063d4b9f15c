"""Simulates image.tif, and plots.geojson with the heights of 64 plots in eight stands."""

import json
from pathlib import Path

import numpy as np
from affine import Affine

import specflow as sf

rng = np.random.default_rng(0)
levels = rng.random((4, 8, 8))
image = np.kron(levels, np.ones((5, 5))) + rng.normal(0, 0.05, (4, 40, 40))
place = {"crs": "EPSG:32635", "transform": Affine(1, 0, 350000, 0, -1, 6860000)}
sf.from_array(image, bands="blue,green,red,nir", **place).write("image.tif")
plots = [
    {
        "type": "Feature",
        "properties": {"stand": y, "height": 12 + 15 * nir - 8 * red + rng.normal()},
        "geometry": {"type": "Point", "coordinates": [350002.5 + 5 * x, 6859997.5 - 5 * y]},
    }
    for y, x in np.ndindex(8, 8)
    for red, nir in [levels[2:, y, x]]
]
crs = {"type": "name", "properties": {"name": "EPSG:32635"}}
with Path("plots.geojson").open("w", encoding="utf-8") as file:
    json.dump({"type": "FeatureCollection", "crs": crs, "features": plots}, file)
