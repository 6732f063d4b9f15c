"""`stitch` on real frames and on a simulated gantry: `python -m benchmarks.accuracy.stitching`."""

import tempfile
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

import specflow as sf
from benchmarks.gantry import placement_error, places, shoot
from benchmarks.harness import data_folder, specflow

SHAPE = 330, 250
WAVELENGTHS = np.arange(400, 701, 10)
LIGHTS = {"daylight": "D65", "tungsten": "A"}
CHART = "--chart 6x4 --corners 5,5 245,5 245,165 5,165 --spectra chart.csv"


def tie_error(folder):
    """The RMS distance in pixels between the two ends of the tie points in ties.csv."""
    frames = sf.Scenes(sorted(folder.glob("*.jpg"))).pipe("stitch")
    gaps = [
        np.subtract(
            frames[int(i)].spec.transform @ (xi + 0.5, yi + 0.5),
            frames[int(j)].spec.transform @ (xj + 0.5, yj + 0.5),
        )
        for i, j, xi, yi, xj, yj in np.loadtxt(folder / "ties.csv", delimiter=",")
    ]
    return float(np.sqrt(np.mean(np.sum(np.square(gaps), axis=1))))


def _sampled(spectra):
    return np.array([np.interp(WAVELENGTHS, each.wavelengths, each.values) for each in spectra])


def _write(path, light):
    path.parent.mkdir(exist_ok=True)
    counts = np.rint(50000 * light).clip(0, 65535).astype(np.uint16)
    tifffile.imwrite(path, np.dstack(counts), photometric="rgb", resolution=(600, 600))


def _glint(shape, row, column):
    y, x = np.ogrid[: shape[0], : shape[1]]
    return 4 * np.exp(-((y - row) ** 2 + (x - column) ** 2) / 2)


def simulate_gantry(data, folder, blur, seed):
    """Nine frames, a flat, a chart and one whole shot under each light; gives the true places."""
    colour, rng = sf.colour_science(), np.random.default_rng(seed)
    picture = colour.cctf_decoding(sf.open(data / "pigments/ruysch-crop.png").read() / 255)
    picture = ndimage.gaussian_filter(picture, (0, blur, blur))
    basis = _sampled(colour.recovery.MSDS_BASIS_FUNCTIONS_sRGB_MALLETT2019.to_sds())
    patches = colour.SDS_COLOURCHECKERS["BabelColor Average"]
    spectra = _sampled(patches.values())
    rows = np.column_stack([WAVELENGTHS, spectra.T]).tolist()
    sf.write_table(folder / "chart.csv", ["wavelength", *patches], rows)
    truth = places(3, 3, SHAPE, overlap=0.16, seed=seed)
    truth[0, :2, 2] = 12  # so that the master and the one shot have the same grid
    y, x = np.indices(SHAPE)
    vignette = 1 - 0.6 * ((y / SHAPE[0] - 0.5) ** 2 + (x / SHAPE[1] - 0.5) ** 2)
    for name, light in LIGHTS.items():
        weights = _sampled(colour.MSDS_CAMERA_SENSITIVITIES["Nikon 5100 (NPL)"].to_sds())
        weights *= sf.load_light(light).at(WAVELENGTHS).values
        weights /= weights.sum(axis=1).max()
        scene, white = (
            np.tensordot(weights @ basis.T, picture, 1),
            weights.sum(axis=1)[:, None, None],
        )
        chart = np.full((3, *SHAPE), 0.02)
        chart[:, 5:165, 5:245] = np.kron((weights @ spectra.T).reshape(3, 4, 6), np.ones((40, 40)))
        _write(folder / f"{name}-chart.tif", chart * vignette)
        _write(folder / f"{name}-flat.tif", white * vignette)
        whole = scene.copy()
        _write(folder / f"{name}-whole-flat.tif", white * np.ones(scene.shape))
        for number, frame in enumerate(shoot(scene, truth, SHAPE, noise=0)):
            frame = frame * vignette * rng.normal(1, 0.015)
            for row, column in rng.uniform(0, SHAPE, (12, 2)):
                frame += _glint(SHAPE, row, column)
                # Where no other frame looks, a glint belongs to the scene, and to the one shot.
                place = truth[number, 1::-1, 2] + (row, column)
                within = place - truth[:, 1::-1, 2]
                if ((within >= 0) & (within < SHAPE)).all(axis=1).sum() == 1:
                    whole += _glint(scene.shape[1:], *place) / vignette[int(row), int(column)]
            _write(folder / name / f"{number}.tif", frame)
        _write(folder / f"{name}-whole.tif", whole)
    return truth


def gantry_errors(data, folder, blur, seed=0):
    """The worst frame corner's error in pixels, and for each light the master's mean CIEDE2000."""
    truth, errors = simulate_gantry(data, folder, blur, seed), {}
    for name, layout in zip(LIGHTS, ("--save", "--load"), strict=True):
        flat, master = (
            f"! flat-field --white {name}-flat.tif",
            f"! predict --model {name}.npz ! render",
        )
        for line in (
            f"train color-matrix {name}-chart.tif -o {name}.npz {CHART} {flat}",
            f"run {name}/*.tif --each -o {name}.tif {flat} ! stitch {layout} layout.npz "
            f"! balance ! merge {master}",
            f"run {name}-whole.tif -o {name}-one.tif "
            f"! flat-field --white {name}-whole-flat.tif {master}",
        ):
            specflow(line, folder)
        ours, whole = (sf.open(folder / f"{name}{end}.tif") for end in ("", "-one"))
        left, top = (
            12 + round(ours.spec.transform[i]) if ours.spec.transform else 12 for i in (2, 5)
        )
        inner = np.s_[:, 5 : ours.spec.height - 5, 5 : ours.spec.width - 5]
        labs = (_lab(each) for each in (ours.read()[inner], whole.read()[:, top:, left:][inner]))
        errors[name] = float(sf.colour_science().delta_E(*labs, method="CIE 2000").mean())
    frames = sf.Scenes(folder / "daylight/*.tif").pipe("stitch", load=folder / "layout.npz")
    found = [np.reshape(frame.spec.transform, (3, 3)) for frame in frames]
    return placement_error(found, truth, SHAPE), errors


def _lab(codes):
    colour = sf.colour_science()
    space = colour.RGB_COLOURSPACES["ProPhoto RGB"]
    xyz = colour.RGB_to_XYZ(np.dstack(codes[:3]) / 65535, space, apply_cctf_decoding=True)
    return colour.XYZ_to_Lab(xyz, space.whitepoint)


if __name__ == "__main__":
    for name in ("underdrawing", "map"):
        print(f"{name}: {tie_error(data_folder() / 'stitching' / name):.2f} pixels RMS")
    for blur in (0.8, 0):
        with tempfile.TemporaryDirectory() as folder:
            pixels, colours = gantry_errors(data_folder(), Path(folder), blur)
        print(f"gantry, lens blur {blur}: {pixels:.3f} pixel at worst; mean CIEDE2000 {colours}")
