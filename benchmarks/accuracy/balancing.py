"""`balance` on four real aerial frames, `terrain` on a Landsat scene, and simulated strips.

    SPECFLOW_TEST_DATA=FOLDER python -m benchmarks.accuracy.balancing

Disagreement and contrast are measured on the output's pixels, in blocks of 16 x 16, by GDAL and
NumPy alone.
"""

import os
import runpy
from itertools import combinations
from pathlib import Path

import numpy as np
from affine import Affine
from rasterio.warp import reproject
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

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


def mosaic_of(strips):
    place = {"crs": "EPSG:3067", "transform": Affine(0.5, 0, 357000, 0, -0.5, 6860000)}
    scenes = sf.Scenes([sf.from_array(np.float32(strip), **place) for strip in strips])
    return scenes.pipe("view-angle").pipe("balance").merge().read()


def accuracies(image, places, species, strip_of):
    """Percent right (trained on, tested on), of a Gaussian classifier of the crowns' pixels."""
    pixels = np.log(image[:, *places].T)
    parts = [(pixels[own], species[own]) for own in strip_of]
    models = [QuadraticDiscriminantAnalysis(tol=1e-12).fit(*part) for part in parts]
    return np.array([[100 * model.score(*part) for part in parts] for model in models])


def deliveries(seeds=range(200, 210)):
    """Species and noise differ between strips, so the loss is against the true image's."""
    campaign = runpy.run_path(Path(__file__).parents[2] / "examples/campaign.py")
    for rng in map(np.random.default_rng, seeds):
        stems, _, species, truth = campaign["grow_forest"](rng)
        truth, heading = truth * rng.normal(1, 0.02, truth.shape), rng.uniform(0, 180)
        strips = np.array(list(campaign["fly"](truth, heading, rng)))
        mosaic = mosaic_of(strips)
        # The mosaic's own gain and haze are free, and one of each is fitted to a band.
        for found, true in zip(mosaic, truth, strict=True):
            found[:] = np.polyval(np.polyfit(found.ravel(), true.ravel(), 1), found)
        means = (mosaic - truth).reshape(4, 20, 30, 20, 40).mean(axis=(2, 4))
        errors = 100 * means.std(axis=(1, 2)) / truth.mean(axis=(1, 2))
        places = (stems.T[::-1, :, None] + np.mgrid[-2:3, -2:3].reshape(2, 1, -1)).astype(int)
        places, labels = places.reshape(2, -1), species.repeat(25)
        sees = np.isfinite(strips[:, 0, *places])
        alone = sees & (sees.sum(axis=0) == 1)
        ideal, ours = (accuracies(each, places, labels, alone) for each in (truth, mosaic))
        right = mosaic_of(campaign["fly"](truth, heading, rng, uneven=False))
        print(
            f"heading {heading:3.0f}: error {errors.round(1)}%, loss {(ideal - ours).max():.1f} "
            f"points; even strips change by at most {np.abs(right / truth - 1).max():.1%}"
        )


if __name__ == "__main__":
    data = Path(os.environ["SPECFLOW_TEST_DATA"])
    frames(data / "overlaps/ngi")
    terrain(data / "terrain")
    deliveries()
