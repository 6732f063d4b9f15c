"""Simulates an airborne campaign over a forest: `python examples/campaign.py FOLDER`.

Nothing here was measured. The spectra come from a formula that imitates foliage, and the strips
imitate a delivery of Leica ADS40 orthoimages: 16-bit tiles that do not say which band is which.

    flight.csv     three diagonal strips: their tiles, band order and integration time. Each is
                   brighter on one side, and has its own gain and haze
    strips.csv     three strips flown north, which differ only in band order and integration time
    radiance.toml  the stage that makes the strips comparable, as a pipeline file
    chm.tif        the height of the canopy, as a laser survey would give it
    stems.csv      the trees on the field plots, with errors in their places, and some undergrowth
    stands.gpkg    six stands
    visited.csv    random points, with what grows there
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
HEIGHT, WIDTH, TILE_HEIGHT = 600, 800, 200
SPACING = 14  # pixels between stems
BANDS = {"blue": (428, 492), "green": (533, 587), "red": (608, 662), "nir": (833, 887)}
STRIPS = [  # name, integration time in ms, band order
    ("west", 1.9, "nir,red,green,blue"),
    ("middle", 3.4, "red,green,blue,nir"),
    ("east", 5.5, "blue,green,red,nir"),
]
SPECIES = {  # reflectance in the red trough, at the green peak and on the infrared plateau
    "birch": (0.036, 0.080, 0.44),
    "pine": (0.042, 0.070, 0.33),
    "spruce": (0.030, 0.058, 0.29),
}
COLOURS = {"birch": "#b5d44b", "pine": "#d98236", "spruce": "#1b5e3a"}
GROUND, GRASS = (0.050, 0.055, 0.16), (0.065, 0.12, 0.48)
MEADOW = (170, 190, 65)  # column, row and radius
HAZE = np.array([0.020, 0.010, 0.006, 0.003])  # in each band, as reflectance
BACKSCATTER = np.array([0.20, 0.22, 0.26, 0.14])  # the extra brightness at a strip's edge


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
    stems = stems[np.linalg.norm(stems - MEADOW[:2], axis=1) > MEADOW[2] + 5]
    radii = rng.uniform(3.5, 5.5, len(stems))
    stands = np.sin(stems[:, 0] / 70) + np.cos(stems[:, 1] / 55) + rng.normal(0, 0.7, len(stems))
    species = np.array(list(SPECIES))[np.digitize(stands, [-0.6, 0.6])]
    shapes = np.array([SPECIES[name] for name in species]) * rng.normal(1, 0.07, (len(stems), 3))
    image = band_reflectance(*GROUND)[:, None, None] * rng.uniform(0.3, 0.7, (HEIGHT, WIDTH))
    rows, columns = np.indices((HEIGHT, WIDTH))
    in_meadow = np.hypot(columns - MEADOW[0], rows - MEADOW[1]) < MEADOW[2]
    image[:, in_meadow] = band_reflectance(*GRASS)[:, None] * rng.normal(1, 0.05, in_meadow.sum())
    for (x, y), radius, colour in zip(stems, radii, band_reflectance(*shapes.T).T, strict=True):
        rows, columns = np.mgrid[int(y) - 6 : int(y) + 7, int(x) - 6 : int(x) + 7]
        east, south = (columns + 0.5 - x) / radius, (rows + 0.5 - y) / radius
        inside = np.hypot(east, south) < 1
        light = np.clip(0.7 + 0.4 * (east + south), 0.2, 1.1) * rng.normal(1, 0.08, east.shape)
        image[:, rows[inside], columns[inside]] = colour[:, None] * light[inside]
    return stems, radii, species, image


def fly(image, heading, rng, *, uneven=True, count=3):
    """Strips that cover the image and overlap by a quarter, as reflectance with NaN outside.

    `heading` is in degrees east of north. An uneven strip has its own gain and haze, and is
    brighter on the side where the camera looks away from the sun.
    """
    rows, columns = np.indices(image.shape[1:]) + 0.5
    across = columns * np.cos(np.radians(heading)) + rows * np.sin(np.radians(heading))
    width = np.ptp(across) / (0.75 * count + 0.25) + 0.01
    for number in range(count):
        view = 2 * (across - across.min()) / width - 1 - 1.5 * number
        seen = image
        if uneven:
            brightness = 1 - BACKSCATTER[:, None, None] * view + 0.06 * view**2
            gain = rng.lognormal(0, 0.12) * rng.lognormal(0, 0.04, (len(image), 1, 1))
            seen = gain * brightness * image + rng.uniform(0.5, 1.5) * HAZE[:, None, None]
        yield np.where(np.abs(view) <= 1, seen, np.nan)


def write_strips(table, strips, rng):
    """Writes each strip as tiles of counts, in a folder named like the table that lists them."""
    table.with_suffix("").mkdir(parents=True, exist_ok=True)
    rows = [("name", "path", "mosaic", "bands", "ms")]
    for (name, ms, order), strip in zip(STRIPS, strips, strict=True):
        signal = 6000 * ms * strip[[list(BANDS).index(band) for band in order.split(",")]]
        counts = rng.poisson(np.nan_to_num(signal)).clip(1) * np.isfinite(signal)
        for number, top in enumerate(range(0, counts.shape[1], TILE_HEIGHT), start=1):
            tile = counts[:, top : top + TILE_HEIGHT].astype(np.uint16)
            if (used := np.flatnonzero(tile.any(axis=(0, 1)))).size:
                path = table.with_suffix("") / f"{name}_{number}.tif"
                write_tile(path, tile[..., used[0] : used[-1] + 1], top, used[0])
        rows.append((name, f"{table.stem}/{name}_*.tif", "yes", order, ms))
    write_table(table, rows)


def write_tile(path, counts, top, left, nodata=0):
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=counts.shape[2],
        height=counts.shape[1],
        count=len(counts),
        dtype=counts.dtype,
        nodata=nodata,
        crs=CRS,
        transform=Affine(PIXEL, 0, WEST + left * PIXEL, 0, -PIXEL, NORTH - top * PIXEL),
        photometric="minisblack",
    ) as tile:
        tile.write(counts)


def write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def write_crowns(path, outlines, chosen, **fields):
    columns = [column[chosen] for column in fields.values()]
    wkb = shapely.to_wkb(outlines[chosen])
    pyogrio.raw.write(path, wkb, columns, list(fields), crs=CRS, geometry_type="Polygon")


def on_map(pixels):
    return pixels * (PIXEL, -PIXEL) + (WEST, NORTH)


def write_heights(path, stems, radii, heights, rng):
    """Each crown is a dome that falls to 60% of the tree's height."""
    canopy = np.zeros((1, HEIGHT, WIDTH))
    for (x, y), radius, height in zip(stems, radii, heights, strict=True):
        rows, columns = np.mgrid[int(y) - 6 : int(y) + 7, int(x) - 6 : int(x) + 7]
        away = np.hypot(columns + 0.5 - x, rows + 0.5 - y) / radius
        canopy[0, rows[away < 1], columns[away < 1]] = height * (1 - 0.4 * away[away < 1] ** 1.5)
    write_tile(path, (canopy + rng.normal(0, 0.15, canopy.shape)).astype("f4"), 0, 0, nodata=None)


def write_stems(path, stems, plots, species, heights, rng):
    """Places are off by about 0.7 m, and every tenth tree has a small rowan beside it."""
    trees = [*zip(stems, plots, species, heights, strict=True)]
    trees += [(stem, plot, "rowan", 5.0) for stem, plot, _, _ in trees[::10]]
    rows = [(*rng.normal(on_map(stem), 0.7).round(2), *facts) for stem, *facts in trees]
    write_table(path, [("easting", "northing", "plot", "species", "height"), *rows])


def write_visits(path, stems, radii, species, rng):
    pixels = rng.integers((WIDTH, HEIGHT), size=(800, 2)) + 0.5
    is_under = np.linalg.norm(pixels[:, None] - stems, axis=2) < radii
    found = np.where(is_under.any(axis=1), species[is_under.argmax(axis=1)], "ground")
    write_table(path, [("x", "y", "species"), *zip(*on_map(pixels).T, found, strict=True)])


def main(folder):
    rng = np.random.default_rng(0)
    stems, radii, species, image = grow_forest(rng)
    write_strips(folder / "flight.csv", fly(image, 35, rng), rng)
    write_strips(folder / "strips.csv", fly(image, 0, rng, uneven=False), rng)
    stage = '[[stage]]\nname = "radiance"\nintegration-time = "{ms}"\n'
    (folder / "radiance.toml").write_text(stage, encoding="utf-8")

    centres = shapely.points(on_map(stems))
    outlines = shapely.buffer(centres, radii * PIXEL, quad_segs=4)
    trees, heights = np.arange(1, len(stems) + 1), (4.5 * radii).round(1)
    plots = np.mgrid[100:WIDTH:150, 100:HEIGHT:200].reshape(2, -1).T
    distances = np.linalg.norm(stems[:, None] - plots, axis=2)
    on_plot, plot = distances.min(axis=1) < 32, distances.argmin(axis=1) + 1
    checked = ~on_plot & (rng.random(len(stems)) < 0.25)
    write_crowns(folder / "crowns.gpkg", outlines, slice(None), tree=trees, height=heights)
    write_crowns(folder / "field.gpkg", outlines, on_plot, tree=trees, plot=plot, species=species)
    write_crowns(folder / "check.gpkg", outlines, checked, tree=trees, species=species)
    write_heights(folder / "chm.tif", stems, radii, heights, rng)
    measured = (each[on_plot] for each in (stems, plot, species, heights))
    write_stems(folder / "stems.csv", *measured, rng)
    write_visits(folder / "visited.csv", stems, radii, species, rng)
    area = shapely.box(*on_map(np.array([[0, 0], [WIDTH, HEIGHT]])).ravel())
    seeds = shapely.multipoints(on_map(rng.uniform(0, (WIDTH, HEIGHT), (6, 2))))
    stands = shapely.intersection(
        shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=area)), area
    )
    write_crowns(folder / "stands.gpkg", stands, slice(None), stand=np.arange(1, 7))
    classes = [(value, *entry) for value, entry in enumerate(COLOURS.items(), start=1)]
    write_table(folder / "classes.csv", [("value", "name", "colour"), *classes])
    print(
        f"Simulated {len(stems)} trees, {on_plot.sum()} of them on {len(plots)} plots, in {folder}"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "campaign"))
