"""Masters, access tiles, cubes and registration of large scans, simulated from a small scene."""

import shutil
import sys

import numpy as np
import tifffile
from scipy import fft, ndimage

import specflow as sf
from benchmarks.accuracy.artwork import corner_error, slipped
from benchmarks.harness import THREADS, Timing, process, specflow, timed

# The sides of the scan that is compared, the scan for peak memory, the cube, and the exposures.
SIDES = {"smoke": (600, 700, 300, 512), "small": (4000, 6000, 1500, 2000)}
SIDES["large"] = 10000, 20000, 5000, 4000
WAVELENGTHS = np.arange(400, 701, 5)
TILE = 512
PYRAMID = "run scan.tif -o master.tif --overviews ! predict --model colour.npz ! render"

DASK_SCRIPT = """
import sys, dask, dask.array as da, numpy as np, tifffile
compression, threads = sys.argv[1], int(sys.argv[2])
matrix = np.load("to_prophoto.npy").astype(np.float32)

def render(counts):
    rgb = counts.reshape(-1, 3).astype(np.float32)
    roots = np.sqrt(rgb)
    terms = np.hstack([rgb, roots[:, [0, 0, 1]] * roots[:, [1, 2, 2]]])
    light = np.clip(terms @ matrix, 0, 1)
    codes = np.where(light < 1 / 512, 16 * light, light ** np.float32(1 / 1.8))
    return np.rint(codes * 65535).astype(np.uint16).reshape(counts.shape)

scan = tifffile.memmap("scan.tif", mode="r")
master = da.from_array(scan, (512, 512, 3), name=False).map_blocks(render, meta=scan[:0, :0])

def tiles():
    for row in master.to_delayed(optimize_graph=False)[:, :, 0]:
        yield from dask.compute(*row, num_workers=threads)

packing = {"compression": "zlib", "compressionargs": {"level": 1}, "predictor": True}
tifffile.imwrite(
    "dask.tif", tiles(), shape=scan.shape, dtype=np.uint16, tile=(512, 512), photometric="rgb",
    maxworkers=threads, **(packing if compression == "deflate" else {}),
)
"""


def _library():
    """Measured spectra, and a Nikon D5100's weights under D65 and A; both from colour-science."""
    colour = sf.colour_science()
    spectra, curves = (
        np.array([np.interp(WAVELENGTHS, each.wavelengths, each.values) for each in table.to_sds()])
        for table in (
            colour.characterisation.read_training_data_rawtoaces_v1(),
            colour.MSDS_CAMERA_SENSITIVITIES["Nikon 5100 (NPL)"],
        )
    )
    weights = np.vstack([curves * sf.load_light(n).at(WAVELENGTHS).values for n in ("D65", "A")])
    return spectra, 50000 * spectra @ (weights / weights.sum(axis=1, keepdims=True)).T


def _daubs(counts, side, rng):
    """(y, x, bands): soft-edged daubs of paint, with noise in every pixel."""
    blobs = ndimage.gaussian_filter(rng.standard_normal((10, side, side), np.float32), (0, 8, 8))
    paint = counts.astype(np.float32)[rng.integers(len(counts), size=10)][blobs.argmax(axis=0)]
    paint = ndimage.gaussian_filter(paint, (1, 1, 0))
    return paint * (1 + 0.007 * rng.standard_normal(paint.shape, np.float32))


def _write_scan(path, counts, side):
    """An uncompressed TIFF in strips, as cameras' and scanners' programs write."""
    pattern = _daubs(counts, 701, np.random.default_rng(0)).astype(np.uint16)
    band = np.tile(pattern, (1, side // len(pattern) + 1, 1))[:, :side]
    bands = counts.shape[1]
    layout = {"photometric": "rgb" if bands == 3 else "minisblack", "planarconfig": "contig"}
    rows = (band[y % len(band)].tobytes() for y in range(side))
    tifffile.imwrite(path, rows, shape=(side, side, bands), dtype="u2", rowsperstrip=1, **layout)


def _run(folder, line):
    return specflow(line.replace(" -o ", f" --workers {THREADS} --overwrite -o "), folder)


def _vips(folder, *words):
    return process("vips", f"--vips-concurrency={THREADS}", *words, cwd=folder)[0]


def _masters(folder, side):
    model = sf.load_model(folder / "colour.npz")
    xyz_to_rgb = sf.colour_science().RGB_COLOURSPACES["ProPhoto RGB"].matrix_XYZ_to_RGB
    np.save(folder / "to_prophoto.npy", (xyz_to_rgb @ model.model.matrix[:, :-1]).T)
    for packing in ("none", "deflate"):
        line = (
            f"run scan.tif -o master.tif --compress {packing} ! predict --model colour.npz ! render"
        )
        ours = _run(folder, line)[0]
        peer = process(sys.executable, "-c", DASK_SCRIPT, packing, THREADS, cwd=folder)[0]
        corner = sf.Window(0, 0, TILE, TILE)
        one, other = (
            sf.open(folder / n).read(corner, decode=True) for n in ("master.tif", "dask.tif")
        )
        yield Timing(
            f"{side} x {side} scan to a master, compression {packing}",
            ours,
            {"Dask and tifffile": peer},
            f"codes differ by {np.median(np.abs(one - other)):.0f} in 65535",
        )
    (folder / "dask.tif").unlink()


def _against_libvips(folder, side):
    """libvips has no root-polynomials, so these jobs start from the master."""
    tiles = "tile,tile-width=512,tile-height=512,pyramid"
    jobs = {
        "an IIIF pyramid": (
            "--iiif ! render --space srgb --depth 8",
            f"vips.tif[{tiles},compression=jpeg,Q=90] srgb",
        ),
        "a 16-bit sRGB pyramid": (
            "--overviews ! render --space srgb",
            f"vips.tif[{tiles},compression=deflate,level=1] srgb --depth 16",
        ),
    }
    for job, (ours, theirs) in jobs.items():
        peers = {}
        if shutil.which("vips"):
            words = f"icc_transform master.tif {theirs} --embedded --intent relative".split()
            peers["libvips"] = _vips(folder, *words)
        seconds = _run(folder, f"run master.tif -o access.tif {ours}")[0]
        yield Timing(f"{side} x {side} master to {job}", seconds, peers)


def _registration(folder, counts, side):
    rng = np.random.default_rng(1)
    scene = ndimage.zoom(_daubs(counts, side // 4, rng), (4, 4, 1), order=1).transpose(2, 0, 1)
    moved, truth = slipped(scene[3:], (8.32, -6.24), 0.02, order=1)
    for name, image in (("a.tif", scene[:3]), ("b.tif", moved)):
        sf.from_array(image.astype(np.uint16)).write(folder / name, compress="none")

    def scikit_image():
        from skimage.registration import phase_cross_correlation

        images = (tifffile.imread(folder / f"{n}.tif").sum(axis=0, dtype="f4") / 1e5 for n in "ab")
        with fft.set_workers(THREADS):
            return phase_cross_correlation(*images, upsample_factor=20)

    seconds, found = timed(lambda: sf.register(folder / "a.tif", folder / "b.tif"), 2)
    note = f"{corner_error(found, truth):.3f} pixel off at worst; the peer finds a shift only"
    peers = {"scikit-image": timed(scikit_image, 2)[0]}
    yield Timing(f"register two {side} x {side} exposures", seconds, peers, note)


def train_models(folder):
    """Write colour.npz and spectral.npz, and return the six-channel counts of the paints."""
    spectra, counts = _library()
    known = {"wavelengths": WAVELENGTHS}
    model = sf.train("color-matrix", counts[:, :3], spectra, terms="root-polynomial", **known)
    model.save(folder / "colour.npz")
    sf.train("kernel-ridge", counts[:140], spectra[:140], **known).save(folder / "spectral.npz")
    return counts


def peak_memory(folder, counts, side, cube_side):
    """The name, seconds and peak bytes of a pyramidal master, and of a cube."""
    _write_scan(folder / "scan.tif", counts[:, :3], side)
    yield f"{side} x {side} scan to a pyramidal master", *_run(folder, PYRAMID)
    _write_scan(folder / "scan.tif", counts, cube_side)
    line = "run scan.tif -o cube.zarr --dtype uint16 ! predict --model spectral.npz"
    yield f"{cube_side} x {cube_side} x 6 scan to a 61-band cube", *_run(folder, line)


def compare(folder, size):
    side, huge, cube, exposure = SIDES[size]
    counts = train_models(folder)
    _write_scan(folder / "scan.tif", counts[:, :3], TILE + 1)
    _run(folder, PYRAMID)  # these compile, so that no comparison includes that
    _run(folder, "run master.tif -o access.tif --iiif ! render --space srgb --depth 8")
    _write_scan(folder / "scan.tif", counts[:, :3], side)
    yield from _masters(folder, side)
    yield from _against_libvips(folder, side)
    yield from _registration(folder, counts, exposure)
    for job, seconds, peak in peak_memory(folder, counts, huge, cube):
        yield Timing(job, seconds, note=f"peak memory {peak / 1e6:.0f} MB")
