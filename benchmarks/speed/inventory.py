"""`crowns` and `zonal` on a simulated forest, beside scikit-image and exactextract.

Each side is a whole command, from files to a file, except that scikit-image's outlines stay in
memory. Run as a program, this file is the peers.
"""

import sys
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from affine import Affine

from benchmarks.harness import THREADS, Timing, process, specflow

CASES = {"smoke": (500, 300), "small": (2500, 6000), "large": (10_000, 100_000)}  # side, polygons
CRS, PIXEL, PATCH = "EPSG:3067", 0.5, 500
GRID = Affine(PIXEL, 0, 350_000, 0, -PIXEL, 6_860_000)
OPTIONS = f"--overwrite --workers {THREADS}"


def compare(folder, size):
    side, count = CASES[size]
    write_inputs(folder, side, count)
    yield time_crowns(folder, side)
    for objects in ("small", "huge"):
        for raster in ("heights", "classes"):
            yield time_zonal(folder, raster, objects)


def time_crowns(folder, side):
    _, lower_peak = specflow(f"crowns quarter.tif -o crowns.gpkg {OPTIONS}", folder)
    seconds, peak = specflow(f"crowns heights.tif -o crowns.gpkg {OPTIONS}", folder)
    theirs, their_peak = process(sys.executable, "-m", __name__, folder, "quarter")
    note = (
        f"{pyogrio.read_info(folder / 'crowns.gpkg')['features']:,} crowns; peak {peak / 1e6:.0f} "
        f"MB, and on a quarter {lower_peak / 1e6:.0f} MB; the peer is timed on that quarter "
        f"({their_peak / 1e6:.0f} MB) and scaled"
    )
    job = f"crowns of {side**2 / 1e6:.3g} Mpx"
    return Timing(job, seconds, {"scikit-image + rasterio": 4 * theirs}, note)


def time_zonal(folder, raster, objects):
    flag = "--categorical" if raster == "classes" else ""
    line = f"zonal {raster}.tif --objects {objects}.gpkg -o ours.csv {flag} {OPTIONS}"
    seconds, _ = specflow(line, folder)
    peers = {
        f"exactextract, by {way}": process(
            sys.executable, "-m", __name__, folder, raster, objects, way
        )[0]
        for way in ("feature", "raster")
    }
    column = "mean" if raster == "heights" else "class_1_share"
    ours, theirs = (read_column(folder / name, column) for name in ("ours.csv", "theirs.csv"))
    note = f"largest difference in {column}: {np.abs(ours - theirs).max():.1g}"
    return Timing(f"zonal {raster} in {len(ours):,} {objects} polygons", seconds, peers, note)


def read_column(path, name):
    import pandas

    return pandas.read_csv(path)[name].to_numpy()


def write_inputs(folder, side, count):
    rng = np.random.default_rng(0)
    patch = canopy(rng)
    for name, size in (("heights", side), ("quarter", side // 2)):
        write_raster(folder / f"{name}.tif", patch, size)
    write_raster(folder / "classes.tif", (patch // 6 + 1).astype(np.uint8), side)
    reach = side * PIXEL
    write_blobs(folder / "small.gpkg", count, 0.4 * reach / np.sqrt(count), 16, reach, rng)
    write_blobs(folder / "huge.gpkg", 20, reach / 6, 5000, reach, rng)


def canopy(rng):
    """About 500 rounded crowns a hectare, with noise."""
    heights = np.zeros((PATCH, PATCH), np.float32)
    offsets = np.arange(-10, 11)
    away = np.hypot(offsets, offsets[:, None]) * PIXEL
    for row, column, top in rng.uniform((0, 0, 10), (PATCH, PATCH, 28), (3100, 3)):
        near = np.ix_((offsets + int(row)) % PATCH, (offsets + int(column)) % PATCH)
        radius = 1 + 0.1 * top
        crown = np.where(away < radius, top * (1 - 0.4 * (away / radius) ** 1.5), 0)
        heights[near] = np.maximum(heights[near], crown)
    return heights + np.abs(rng.normal(0, 0.2, heights.shape)).astype(np.float32)


def write_raster(path, patch, side):
    profile = {"crs": CRS, "transform": GRID, "tiled": True, "blockxsize": 512, "blockysize": 512}
    with rasterio.open(path, "w", "GTiff", side, side, 1, dtype=patch.dtype, **profile) as file:
        for _, window in file.block_windows():
            rows, columns = (np.arange(*ends) % PATCH for ends in window.toranges())
            file.write(patch[np.ix_(rows, columns)], 1, window=window)


def write_blobs(path, count, radius, corners, reach, rng):
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    radii = (
        radius * rng.uniform(0.97, 1, (count, corners, 1)) * (1 + 0.2 * np.sin(3 * angles)[:, None])
    )
    centres = rng.uniform(1.2 * radius, reach - 1.2 * radius, (count, 1, 2))
    points = centres + radii * np.column_stack([np.cos(angles), np.sin(angles)])
    outlines = shapely.to_wkb(shapely.polygons(points * (1, -1) + (GRID.c, GRID.f)))
    pyogrio.raw.write(
        path, outlines, [np.arange(count)], ["stand"], crs=CRS, geometry_type="Polygon"
    )


def peer_crowns(folder, name):
    from rasterio.features import shapes
    from scipy import ndimage
    from skimage.feature import peak_local_max
    from skimage.segmentation import watershed

    with rasterio.open(folder / f"{name}.tif") as file:
        heights = ndimage.gaussian_filter(file.read(1), 0.3 / PIXEL)
    # A footprint in place of min_distance spares scikit-image its slow spacing of the peaks.
    tops = peak_local_max(heights, footprint=np.ones((9, 9)), threshold_abs=2)
    markers = np.zeros(heights.shape, np.int32)
    markers[*tops.T] = np.arange(len(tops)) + 1
    crowns = watershed(-heights, markers, mask=heights > 2)
    return [shape for shape, _ in shapes(crowns, crowns > 0, transform=GRID)]


def peer_zonal(folder, raster, objects, way):
    from exactextract import exact_extract

    names = (
        ["count", "mean", "stdev", "min", "max", "sum"]
        if raster == "heights"
        else ["count", "unique", "frac"]
    )
    table = exact_extract(
        str(folder / f"{raster}.tif"),
        pyogrio.read_dataframe(folder / f"{objects}.gpkg"),
        names,
        include_cols="stand",
        strategy=f"{way}-sequential",
        output="pandas",
    )
    if raster == "classes":
        pairs = zip(table.pop("unique"), table.pop("frac"), strict=True)
        table["class_1_share"] = [shares[values == 1].sum() for values, shares in pairs]
    table.to_csv(folder / "theirs.csv")


if __name__ == "__main__":
    (peer_zonal if sys.argv[3:] else peer_crowns)(Path(sys.argv[1]), *sys.argv[2:])
