"""Writes the Indian Pines scene and its labels as GeoTIFFs: `python indian_pines.py FOLDER`.

AVIRIS, 1992; Baumgardner, Biehl and Landgrebe 2015, CC BY 3.0. It comes with the tensorly package.
"""

import sys
from pathlib import Path

import numpy as np
from tensorly.datasets import load_indian_pines

import specflow as sf

CROPS = (
    *("alfalfa", "corn no-till", "corn min-till", "corn", "pasture", "grass and trees"),
    *("mown pasture", "hay", "oats", "soybean no-till", "soybean min-till", "soybean clean"),
    *("wheat", "woods", "buildings", "steel towers"),
)

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
scene = load_indian_pines()
cube = np.moveaxis(scene.tensor, -1, 0).astype(np.uint16)
sf.from_array(cube, wavelengths=scene.ticks[1]).write(folder / "pines.tif", overwrite=True)
labels = np.asarray(scene.ticks[0], np.uint8)
sf.from_array(labels, nodata=0).write(folder / "labels.tif", overwrite=True)
sf.write_table(folder / "classes.csv", ["value", "name"], enumerate(CROPS, 1), overwrite=True)
