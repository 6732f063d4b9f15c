"""`balance` on four real aerial frames, and `terrain` on a Landsat scene.

    SPECFLOW_TEST_DATA=FOLDER python -m benchmarks.accuracy.balancing

Disagreement and contrast are measured on the output's pixels, in blocks of 16 x 16, by GDAL and
NumPy alone.
"""

import os
from itertools import combinations
from pathlib import Path

import numpy as np
from rasterio.warp import reproject

import specflow as sf

BLOCK = 16


def blocks(scene, grid):
    """A scene on the mosaic's grid, as (bands, y, x, pixels of a block)."""
    rows, columns = grid.height // BLOCK, grid.width // BLOCK
    placed = np.full((len(grid.bands), rows * BLOCK, columns * BLOCK), np.nan, np.float32)
    reproject(
        scene.spec.decode(scene.read()),
        placed,
        src_transform=scene.spec.transform,
        dst_transform=grid.transform,
        src_crs=grid.crs,
        dst_crs=grid.crs,
        src_nodata=np.nan,
        dst_nodata=np.nan,
    )
    squares = placed.reshape(-1, rows, BLOCK, columns, BLOCK).swapaxes(2, 3)
    return squares.reshape(-1, rows, columns, BLOCK**2)


def disagreement_and_contrast(scenes, grid):
    pixels = np.array([blocks(scene, grid) for scene in scenes])
    means = pixels.mean(axis=-1)
    differences = [np.abs(a - b) / ((a + b) / 2) for a, b in combinations(means, 2)]
    return np.nanmean(differences), np.nanmedian(pixels.std(axis=-1) / means)


def frames(folder):
    scenes = sf.Scenes(sorted(folder.glob("ngi_*.tif")))
    grid = scenes.merge().spec
    before, contrast = disagreement_and_contrast(scenes, grid)
    print(f"as delivered: disagreement {before:.2%}")
    for reference in (None, folder / "sentinel2_b432_byte.tif"):
        found = disagreement_and_contrast(scenes.pipe("balance", reference=reference), grid)
        name = "with Sentinel-2" if reference else "balanced"
        print(f"{name}: disagreement {found[0]:.2%}, contrast {found[1] / contrast:.2f}")


def terrain(folder, azimuth=159.5, elevation=26.2):
    image, dem = sf.open(folder / "nov.tif"), sf.open(folder / "dem.tif")
    south, east = np.gradient(dem.read()[0], 30)
    turn, rise = np.radians([azimuth, elevation])
    away = np.sin(turn) * east - np.cos(turn) * south
    incidence = (np.sin(rise) - np.cos(rise) * away) / np.sqrt(1 + east**2 + south**2)
    level = image.pipe("terrain", dem=dem, sun_azimuth=azimuth, sun_elevation=elevation)
    for name, raster in (("before terrain", image), ("after", level)):
        found = [np.corrcoef(band.ravel(), incidence.ravel())[0, 1] for band in raster.read()]
        print(f"{name}: correlation with incidence", np.round(found, 3))


if __name__ == "__main__":
    data = Path(os.environ["SPECFLOW_TEST_DATA"])
    frames(data / "overlaps/ngi")
    terrain(data / "terrain")
