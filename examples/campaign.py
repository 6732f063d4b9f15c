"""Simulates an airborne campaign over a forest: `python examples/campaign.py FOLDER`.

Nothing here was measured. The spectra come from a formula that imitates foliage, and the strips
imitate a delivery of Leica ADS40 orthoimages: 16-bit tiles that do not say which band is which.

    strips/        three overlapping strips of three tiles each
    strips.csv     each strip's tiles, band order and integration time
    radiance.toml  the stage that makes the strips comparable, as a pipeline file
    crowns.gpkg    every crown, as a laser survey would outline it
    field.gpkg     the crowns on the field plots, with their species
    check.gpkg     other crowns with their species, to test on
    classes.csv    the values and colours that the map should have
"""

import csv
import sys
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from affine import Affine

CRS = "EPSG:3067"
WEST, NORTH, PIXEL = 357000, 6860000, 0.5
HEIGHT, WIDTH, STRIP_WIDTH, TILE_HEIGHT = 600, 800, 320, 200
SPACING = 14  # pixels between stems
BANDS = {"blue": (428, 492), "green": (533, 587), "red": (608, 662), "nir": (833, 887)}
STRIPS = [  # name, first column, integration time in ms, band order
    ("west", 0, 1.9, "nir,red,green,blue"),
    ("middle", 240, 3.4, "red,green,blue,nir"),
    ("east", 480, 5.5, "blue,green,red,nir"),
]
SPECIES = {  # reflectance in the red trough, at the green peak and on the infrared plateau
    "birch": (0.036, 0.080, 0.44),
    "pine": (0.042, 0.070, 0.33),
    "spruce": (0.030, 0.058, 0.29),
}
COLOURS = {"birch": "#b5d44b", "pine": "#d98236", "spruce": "#1b5e3a"}
GROUND = (0.050, 0.055, 0.16)


def band_reflectance(trough, peak, plateau):
    """The mean of a foliage-like spectrum within each band, as (bands, ...)."""
    means = []
    for low, high in BANDS.values():
        nm = np.arange(low, high + 1)
        green = np.exp(-(((nm - 550) / 45) ** 2)).mean()
        red_edge = (1 / (1 + np.exp((718 - nm) / 12))).mean()
        means.append(trough + (peak - trough) * green + (plateau - trough) * red_edge)
    return np.array(means)


def grow_forest(rng):
    """Each tree's stem (column, row), radius and species, and the reflectance of the forest."""
    stems = np.mgrid[10 : WIDTH - 9 : SPACING, 10 : HEIGHT - 9 : SPACING].reshape(2, -1).T
    stems = stems + rng.uniform(-1.5, 1.5, stems.shape)
    radii = rng.uniform(3.5, 5.5, len(stems))
    stands = np.sin(stems[:, 0] / 70) + np.cos(stems[:, 1] / 55) + rng.normal(0, 0.7, len(stems))
    species = np.array(list(SPECIES))[np.digitize(stands, [-0.6, 0.6])]
    shapes = np.array([SPECIES[name] for name in species]) * rng.normal(1, 0.07, (len(stems), 3))
    image = band_reflectance(*GROUND)[:, None, None] * rng.uniform(0.3, 0.7, (HEIGHT, WIDTH))
    for (x, y), radius, colour in zip(stems, radii, band_reflectance(*shapes.T).T, strict=True):
        rows, columns = np.mgrid[int(y) - 6 : int(y) + 7, int(x) - 6 : int(x) + 7]
        east, south = (columns + 0.5 - x) / radius, (rows + 0.5 - y) / radius
        inside = np.hypot(east, south) < 1
        light = np.clip(0.7 + 0.4 * (east + south), 0.2, 1.1) * rng.normal(1, 0.08, east.shape)
        image[:, rows[inside], columns[inside]] = colour[:, None] * light[inside]
    return stems, radii, species, image


def write_strips(folder, image, rng):
    (folder / "strips").mkdir(parents=True, exist_ok=True)
    for name, left, ms, order in STRIPS:
        bands = [list(BANDS).index(band) for band in order.split(",")]
        signal = 6000 * ms * image[bands, :, left : left + STRIP_WIDTH]
        counts = rng.poisson(signal).clip(1).astype(np.uint16)
        for number, top in enumerate(range(0, HEIGHT, TILE_HEIGHT), start=1):
            with rasterio.open(
                folder / "strips" / f"{name}_{number}.tif",
                "w",
                driver="GTiff",
                width=STRIP_WIDTH,
                height=TILE_HEIGHT,
                count=len(bands),
                dtype="uint16",
                nodata=0,
                crs=CRS,
                transform=Affine(PIXEL, 0, WEST + left * PIXEL, 0, -PIXEL, NORTH - top * PIXEL),
                photometric="minisblack",
            ) as tile:
                tile.write(counts[:, top : top + TILE_HEIGHT])
    rows = [(name, f"strips/{name}_*.tif", "yes", order, ms) for name, _, ms, order in STRIPS]
    write_table(folder / "strips.csv", [("name", "path", "mosaic", "bands", "ms"), *rows])
    stage = '[[stage]]\nname = "radiance"\nintegration-time = "{ms}"\n'
    (folder / "radiance.toml").write_text(stage, encoding="utf-8")


def write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def write_crowns(path, outlines, chosen, **fields):
    columns = [column[chosen] for column in fields.values()]
    wkb = shapely.to_wkb(outlines[chosen])
    pyogrio.raw.write(path, wkb, columns, list(fields), crs=CRS, geometry_type="Polygon")


def main(folder):
    rng = np.random.default_rng(0)
    stems, radii, species, image = grow_forest(rng)
    write_strips(folder, image, rng)

    centres = shapely.points(stems * (PIXEL, -PIXEL) + (WEST, NORTH))
    outlines = shapely.buffer(centres, radii * PIXEL, quad_segs=4)
    trees, heights = np.arange(1, len(stems) + 1), (4.5 * radii).round(1)
    plots = np.mgrid[100:WIDTH:150, 100:HEIGHT:200].reshape(2, -1).T
    distances = np.linalg.norm(stems[:, None] - plots, axis=2)
    on_plot, plot = distances.min(axis=1) < 32, distances.argmin(axis=1) + 1
    checked = ~on_plot & (rng.random(len(stems)) < 0.25)
    write_crowns(folder / "crowns.gpkg", outlines, slice(None), tree=trees, height=heights)
    write_crowns(folder / "field.gpkg", outlines, on_plot, tree=trees, plot=plot, species=species)
    write_crowns(folder / "check.gpkg", outlines, checked, tree=trees, species=species)
    classes = [(value, *entry) for value, entry in enumerate(COLOURS.items(), start=1)]
    write_table(folder / "classes.csv", [("value", "name", "colour"), *classes])
    print(
        f"Simulated {len(stems)} trees, {on_plot.sum()} of them on {len(plots)} plots, in {folder}"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "campaign"))
