"""Simulates a gantry's frames of the painting in artwork_shots.py, in the current folder.

It writes frames/ under daylight, infrared/ at the same stops, a white card (flat.tif), a shot of
the chart (chart.tif) and a coarser scan of a part of the painting (scan.tif).
"""

from pathlib import Path

import numpy as np
import tifffile
from artwork_shots import simulate
from scipy import ndimage

HEIGHT, WIDTH = 250, 300
STOPS = [(top, left) for top in (10, 220) for left in (10, 265)]

rng = np.random.default_rng(0)
reflectance = simulate()
painting = tifffile.imread("daylight.tif").astype(float)
infrared = 50000 * ndimage.gaussian_filter(reflectance[-1], 0.8)[..., None]
y, x = np.indices((HEIGHT, WIDTH))
vignette = 1 - 0.5 * ((y / HEIGHT - 0.5) ** 2 + (x / WIDTH - 0.5) ** 2)[..., None]


def frame(scene, top, left):
    bands = (
        ndimage.map_coordinates(band, (y + top, x + left)) for band in scene.transpose(2, 0, 1)
    )
    return np.dstack(list(bands)) * vignette


def write(path, counts):
    Path(path).parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, counts.clip(0, 65535).astype(np.uint16).squeeze(), resolution=(300, 300))


for number, stop in enumerate(STOPS + rng.uniform(-3, 3, (len(STOPS), 2)), start=1):
    write(f"frames/{number}.tif", frame(painting, *stop) * rng.normal(1, 0.015))
    write(f"infrared/{number}.tif", frame(infrared, *stop))
write("flat.tif", np.full(3, 55000) * vignette)
write("chart.tif", frame(painting, 110, 540))
write("scan.tif", np.rot90(ndimage.zoom(infrared[60:420, 80:520, 0], 0.6)))
print("Wrote frames/, infrared/, flat.tif, chart.tif, chart.csv and scan.tif")
