"""From two simulated shots of a painting to a colour master, access tiles and a spectral cube.

Run it in an empty folder.
"""

import numpy as np
from artwork_shots import CORNERS, WAVELENGTHS, simulate

import specflow as sf

truth = sf.from_array(simulate(), wavelengths=WAVELENGTHS)

alignment = sf.register("daylight.tif", "tungsten.tif")
print(alignment)
shots = sf.open(["daylight.tif", "tungsten.tif"], stack=True).pipe("align", transform=alignment)

chart = sf.sample(shots, chart="6x4", corners=CORNERS, spectra="chart.csv")
colour = sf.train("color-matrix", chart, folds=6)
print(f"Held-out patches: mean CIEDE2000 {colour.card.held_out['de2000']['mean']:.2f}")

master = shots.pipe("predict", model=colour).pipe("render", space="prophoto")
print(master.write("master.tif", overviews=True))
print(sf.open("master.tif").pipe("render", space="srgb", depth=8).write("access.tif", iiif=True))

cube = shots.pipe("predict", model=sf.train("kernel-ridge", chart))
print(cube.write("cube.zarr", dtype="uint16", overviews=True))
print(sf.pick("cube.zarr", at=(150, 200), radius=3, output="paint.csv", plot="paint.png"))

painting = sf.Window(top=20, left=20, height=440, width=540)
made, true = (
    np.moveaxis(each.pipe("render", space="lab").read(painting), 0, -1)
    for each in (sf.open("master.tif"), truth)
)
error = np.median(sf.delta_e_2000(made, true))
print(f"The master against the simulated painting: median CIEDE2000 {error:.2f}")
