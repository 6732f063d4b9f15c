"""Simulates two shots of a painting beside a colour chart, in the current folder.

The camera (a Nikon D5100), the chart's spectra (BabelColor's ColorChecker average) and the paints
(the 190 training spectra of RAW to ACES) are measurements that install with colour-science. The
picture, the noise and the camera's slip between the shots are made up.
"""

import numpy as np
import tifffile
from scipy import ndimage

import specflow as sf

WAVELENGTHS = np.arange(400, 701, 10)
HEIGHT, WIDTH = 480, 840
CORNERS = "600,160 828,160 828,312 600,312"


def measured(spectra):
    """colour-science's spectra, one a row, at our wavelengths."""
    return np.array([np.interp(WAVELENGTHS, each.wavelengths, each.values) for each in spectra])


def scene(paints, chart, rng):
    """Reflectance (wavelength, y, x): daubs of paint with brush marks, and the chart."""
    blobs = ndimage.gaussian_filter(rng.normal(size=(12, HEIGHT, WIDTH)), (0, 14, 28))
    cube = rng.choice(paints, len(blobs), replace=False)[blobs.argmax(axis=0)]
    cube *= 1 + 0.25 * ndimage.gaussian_filter(rng.normal(size=(HEIGHT, WIDTH, 1)), (1, 3, 0))
    cube[:, 580:] = 0.03
    for index, spectrum in enumerate(chart):
        top, left = 163 + 38 * (index // 6), 603 + 38 * (index % 6)
        cube[top : top + 32, left : left + 32] = spectrum
    return np.moveaxis(cube, -1, 0)


def simulate():
    """Write daylight.tif, tungsten.tif and chart.csv; return the true reflectance."""
    colour, rng = sf.colour_science(), np.random.default_rng(3)
    patches = colour.SDS_COLOURCHECKERS["BabelColor Average"]
    chart = measured(patches.values())
    paints = measured(colour.characterisation.read_training_data_rawtoaces_v1().to_sds())
    camera = measured(colour.MSDS_CAMERA_SENSITIVITIES["Nikon 5100 (NPL)"].to_sds())
    cube = scene(paints, chart, rng)
    for name, light, slip in (("daylight", "D65", (0, 0)), ("tungsten", "A", (-4.3, 6.6))):
        weights = camera * sf.load_light(light).at(WAVELENGTHS).values
        shot = np.tensordot(weights / weights.sum(axis=1).max(), cube, 1)
        shot = ndimage.gaussian_filter(shot, (0, 0.8, 0.8))
        shot = np.dstack([ndimage.shift(band, slip, mode="nearest") for band in shot])
        counts = rng.poisson(50000 * shot.clip(0)).clip(0, 65535).astype(np.uint16)
        tifffile.imwrite(f"{name}.tif", counts, photometric="rgb", resolution=(300, 300))
    rows = np.column_stack([WAVELENGTHS, chart.T]).round(5).tolist()
    sf.write_table("chart.csv", ["wavelength", *patches], rows, overwrite=True)
    return cube


if __name__ == "__main__":
    simulate()
    print(f"Wrote daylight.tif, tungsten.tif and chart.csv; the chart's corners are {CORNERS}")
