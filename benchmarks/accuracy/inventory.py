"""Crowns against boxes drawn by hand, and how often the intervals of `assess` hold the truth."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

import specflow as sf
from benchmarks.harness import data_folder


def crown_counts(folder, plots):
    """Boxes that match one to one with an intersection over union above 0.4; found; and drawn."""
    drawn = sf.read_features(data_folder() / "crowns/crowns.gpkg", "plot")
    counts = np.zeros(3)
    for plot in (f"MLBS_{number}" for number in plots):
        sf.crowns(data_folder() / f"crowns/chm/{plot}.tif", output=folder / f"{plot}.gpkg")
        found = shapely.envelope(sf.read_features(folder / f"{plot}.gpkg").geometries)[:, None]
        truth = drawn.geometries[drawn.columns["plot"] == plot]
        shared = shapely.area(shapely.intersection(found, truth))
        fits = shared > 0.4 * shapely.area(shapely.union(found, truth))
        counts += fits[linear_sum_assignment(fits, maximize=True)].sum(), len(found), len(truth)
    return counts


def coverage(folder, repeats=200, points=400):
    """For each class of a simulated map, the share of samples whose interval holds its area."""
    rng = np.random.default_rng(0)
    field, errors = ndimage.gaussian_filter(rng.normal(size=(2, 300, 300)), (0, 4, 4))
    edges = np.quantile(field, [0.08, 0.3, 0.6])
    truth, mapped = (
        np.digitize(field, edges) + 1,
        np.digitize(field + 0.4 * errors + 0.01, edges) + 1,
    )
    raster = sf.from_array(
        mapped[None].astype("u1"), crs="EPSG:3067", transform=Affine.scale(100, -100)
    )
    held = []
    for seed in range(repeats):
        sf.assess(raster, draw=points, seed=seed, output=folder / "drawn.csv", overwrite=True)
        x, y = shapely.get_coordinates(sf.read_features(folder / "drawn.csv").geometries).T
        rows = zip(x, y, truth[(y // -100).astype(int), (x // 100).astype(int)], strict=True)
        sf.write_table(folder / "visited.csv", ["x", "y", "truth"], rows, overwrite=True)
        scored = sf.assess(raster, labels=folder / "visited.csv", field="truth", layer_crs="image")
        found = scored.figures()["area_adjusted"]["per_class"].items()
        held.append(
            [abs(own["area"] - (truth == int(n)).sum()) <= own["area_margin"] for n, own in found]
        )
    return np.mean(held, axis=0)


def main():
    warnings.simplefilter("ignore", sf.SpecflowWarning)
    with tempfile.TemporaryDirectory() as name:
        print("Intervals that hold the true area, by class:", coverage(Path(name)))
        odd, even = (crown_counts(Path(name), range(first, 47, 2)) for first in (1, 2))
    parts = {"odd (chose the defaults)": odd, "even (held out)": even, "all": odd + even}
    for plots, (right, found, drawn) in parts.items():
        scores = f"recall {right / drawn:.3f}, precision {right / found:.3f}"
        print(f"Plots, {plots}: {drawn:.0f} crowns, {scores}, F1 {2 * right / (found + drawn):.3f}")


if __name__ == "__main__":
    main()
