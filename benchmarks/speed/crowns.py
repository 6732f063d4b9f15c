"""`specflow label` on a simulated strip, beside a script of rasterio and scikit-learn.

Both sides apply the same SVC. The peer reads each block once, burns its crowns with GDAL and
predicts them in one call, on as many threads as ours. Run as a program, this file is that peer.
"""

import pickle
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from affine import Affine
from rasterio.features import rasterize
from rasterio.windows import Window

from benchmarks.harness import THREADS, Timing, process, specflow

CASES = {  # height, width, crowns
    "smoke": (512, 1024, 400),
    "small": (2048, 5000, 10_000),
    "large": (20_000, 5000, 100_000),
}
CRS, GRID = "EPSG:3067", Affine(0.5, 0, 350_000, 0, -0.5, 6_860_000)
SPECIES = np.array([[3000, 420, 700, 380], [2500, 470, 640, 400], [2200, 380, 560, 350]])
NOISE = np.array([220, 36, 50, 30])
STAND, BLOCK = 128, 1024


def compare(folder, size):
    height, width, count = CASES[size]
    rng = np.random.default_rng(0)
    write_strip(folder / "strip.tif", height, width, rng)
    vectors = write_models(folder, rng)
    for crowns in (count // 4, count):
        write_crowns(folder / f"{crowns}.gpkg", height, width, crowns, rng)

    def ours(crowns, words=""):
        line = f"label svc.npz strip.tif --objects {crowns}.gpkg -o ours.gpkg --overwrite {words}"
        return specflow(f"{line} --workers {THREADS} --memory 256MB", folder)

    ours(count // 4)  # fills the compiler's cache
    job = f"label {count:,} crowns on {height * width / 1e6:.3g} Mpx"
    for way, words in (("votes", ""), ("means", "--crown-means")):
        fewer, _ = ours(count // 4, words)
        seconds, peak = ours(count, words)
        theirs, their_peak = process(sys.executable, "-m", __name__, folder, f"{count}.gpkg", way)
        same = np.equal(*(classes(folder / name) for name in ("ours.gpkg", "theirs.gpkg"))).mean()
        note = (
            f"a quarter of the crowns: {fewer:.3g} s; peak {peak / 1e6:.0f} MB with --memory 256MB "
            f"(peer {their_peak / 1e6:.0f} MB); {vectors} support vectors; {same:.2%} the same"
        )
        yield Timing(f"{job}, by {way}", seconds, {"rasterio + scikit-learn": theirs}, note)


def classes(path):
    with closing(sqlite3.connect(path)) as database:
        (layer,) = database.execute("SELECT table_name FROM gpkg_contents").fetchone()
        return database.execute(f'SELECT species FROM "{layer}" ORDER BY fid').fetchall()


def write_strip(path, height, width, rng):
    noise = rng.normal(0, NOISE[:, None, None], (4, 512, width)).astype(np.int16)
    stands = rng.integers(0, len(SPECIES), (height // STAND + 1, width // STAND + 1))
    layout = {"tiled": True, "compress": "deflate", "zlevel": 1, "photometric": "minisblack"}
    with rasterio.open(
        path, "w", "GTiff", width, height, 4, CRS, GRID, "uint16", nodata=0, **layout
    ) as strip:
        for top in range(0, height, 512):
            rows = np.arange(top, min(top + 512, height))
            kinds = stands[np.ix_(rows // STAND, np.arange(width) // STAND)]
            block = SPECIES.T.astype(np.int16)[:, kinds] + noise[:, : len(rows)]
            strip.write(block.astype(np.uint16), window=Window(0, top, width, len(rows)))


def write_models(folder, rng):
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    import specflow as sf

    labels = rng.integers(0, len(SPECIES), 900)
    fitted = make_pipeline(StandardScaler(), SVC()).fit(rng.normal(SPECIES[labels], NOISE), labels)
    sf.from_sklearn(fitted).save(folder / "svc.npz")
    (folder / "svc.pickle").write_bytes(pickle.dumps(fitted))
    return len(fitted[-1].support_)


def write_crowns(path, height, width, count, rng):
    """Crowns 4 to 8 m across, apart from one another, since the peer gives a pixel to one only."""
    cells = np.mgrid[12 : width - 12 : 24, 12 : height - 12 : 24].reshape(2, -1).T
    stems = rng.permutation(cells)[:count] + rng.uniform(-3, 3, (count, 2))
    centres = shapely.points(stems * (GRID.a, GRID.e) + (GRID.c, GRID.f))
    wkb = shapely.to_wkb(shapely.buffer(centres, rng.uniform(2, 4, count), quad_segs=4))
    pyogrio.raw.write(path, wkb, [np.arange(count)], ["tree"], crs=CRS, geometry_type="Polygon")


def peer(folder, objects, way):
    model = pickle.loads(Path(folder, "svc.pickle").read_bytes())
    meta, _, wkb, fields = pyogrio.raw.read(f"{folder}/{objects}")
    crowns = shapely.from_wkb(wkb)
    tree = shapely.STRtree(crowns)
    with rasterio.open(f"{folder}/strip.tif") as strip:
        height, width = strip.shape

    def tally(window):
        with rasterio.open(f"{folder}/strip.tif") as strip:
            near = tree.query(shapely.box(*strip.window_bounds(window)))
            block, grid = strip.read(window=window), strip.window_transform(window)
        shapes = zip(crowns[near], range(len(near)), strict=True)
        owners = rasterize(shapes, block.shape[1:], -1, transform=grid, dtype="int32")
        valid = (owners >= 0) & block.all(axis=0)
        owners, values = owners[valid], block[:, valid]
        if way == "votes":
            values = model.predict(values.T) == model.classes_[:, None]
        sums = [np.bincount(owners, row, len(near)) for row in (*values, None)]
        return near, np.transpose(sums)

    windows = [
        Window(left, top, min(BLOCK, width - left), min(BLOCK, height - top))
        for top in range(0, height, BLOCK)
        for left in range(0, width, BLOCK)
    ]
    totals = np.zeros((len(crowns), 1 + (len(model.classes_) if way == "votes" else 4)))
    with ThreadPoolExecutor(THREADS) as pool:
        for near, sums in pool.map(tally, windows):
            totals[near] += sums
    pixels, means = totals[:, -1], totals[:, :-1] / totals[:, -1:]
    species = means.argmax(axis=1) if way == "votes" else model.predict(means)
    columns, names = [*fields, species, pixels], [*meta["fields"], "species", "pixels"]
    pyogrio.raw.write(
        f"{folder}/theirs.gpkg", wkb, columns, names, crs=CRS, geometry_type="Polygon"
    )


if __name__ == "__main__":
    peer(*sys.argv[1:])
