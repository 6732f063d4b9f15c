"""Calibration, registration and masters on real data: `python -m benchmarks.accuracy.artwork`."""

import warnings

import imagecodecs
import numpy as np
from scipy import ndimage

import specflow as sf
from benchmarks.accuracy import reflectance_data as measured
from benchmarks.harness import data_folder

WAVELENGTHS = np.arange(400, 701, 10)
CAMERA, SNR = "Sony_ILCE-7RM3", 43
PASSPORT = {"chart": "6x4", "corners": "663,578 1305,564 1316,975 647,986"}
TERMS = None, "linear", "affine", "root-polynomial", "affine-root-polynomial"
SPACES = "srgb", "adobe-rgb", "eci-rgb", "prophoto"


def passport_error(folder, reference, terms=None):
    """Leave-one-out mean CIEDE2000 on a raw shot of a chart, choosing afresh in each fold."""
    spectra = folder / "charts" / reference
    chart = sf.sample(folder / "frames/colorchart.dng", spectra=spectra, **PASSPORT)
    return sf.train("color-matrix", chart, folds=24, terms=terms).card.held_out["de2000"]["mean"]


def paints_error(folder, lights, terms=None, seed=0):
    """Mean CIEDE2000 on artists' paints of a simulated camera calibrated on the ColorChecker SG."""
    rng, camera = np.random.default_rng(seed), measured.camera(folder, CAMERA, lights, WAVELENGTHS)
    train, test = (
        (measured.responses(spectra, camera, SNR, rng), spectra)
        for spectra in (f(folder, WAVELENGTHS) for f in (measured.colorchecker_sg, measured.paints))
    )
    model = sf.train("color-matrix", *train, wavelengths=WAVELENGTHS, terms=terms)
    return sf.evaluate(model, *test, wavelengths=WAVELENGTHS).figures()["de2000"]["mean"]


def cave_cube(folder):
    return sf.open(sorted((folder / "frames/cave").glob("*.png")), stack=True).read(decode=True)


def slipped(image, shift, degrees, scale=1.0, order=5):
    """An image moved about its centre, and the true matrix from (x, y, 1) to the moved pixel."""
    cos, sin = scale * np.cos(np.radians(degrees)), scale * np.sin(np.radians(degrees))
    linear, centre = np.array([[cos, -sin], [sin, cos]]), (np.array(image.shape[:0:-1]) - 1) / 2
    offset = centre + shift - linear @ centre
    back = np.linalg.inv(linear)
    inverse = back[::-1, ::-1], (-back @ offset)[::-1]
    moved = [
        ndimage.affine_transform(band, *inverse, order=order, mode="nearest") for band in image
    ]
    return np.array(moved), np.column_stack([linear, offset])


def corner_error(alignment, truth):
    """The distance between the found and the true transform, at the image's worst corner."""
    width, height = alignment.exposures[0].size
    corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    return np.linalg.norm(
        np.subtract(alignment.exposures[-1].matrix, truth) @ corners, axis=0
    ).max()


def cave_error(folder, shift=(8.32, -6.24), degrees=0.3, seed=0):
    """Two exposures simulated from the CAVE scene, under D65 and A, 10.4 pixels apart."""
    rng, camera = (
        np.random.default_rng(seed),
        measured.camera(folder, CAMERA, ["D65", "A"], WAVELENGTHS),
    )
    first, second = np.split(np.tensordot(camera, cave_cube(folder), 1), 2)
    second, truth = slipped(second, shift, degrees)
    shots = (x * (1 + 10 ** (-SNR / 20) * rng.standard_normal(x.shape)) for x in (first, second))
    return corner_error(sf.register(*map(sf.from_array, shots)), truth)


def reference_lab(spectra, light="D50"):
    """colour-science's L*a*b* of spectra (n, wavelengths), adapted to D50 as ICC profiles are."""
    colour, fine = sf.colour_science(), np.arange(360, 781)
    power = colour.SDS_ILLUMINANTS[light]
    lit = colour.SpectralDistribution(np.interp(fine, power.wavelengths, power.values), fine)
    curves = np.array([np.interp(fine, WAVELENGTHS, s) for s in (*spectra, np.ones(31))])
    shape = colour.SpectralShape(360, 780, 1)
    xyz = colour.msds_to_XYZ(curves, illuminant=lit, method="Integration", shape=shape) / 100
    d50 = colour.xy_to_XYZ([0.3457, 0.3585])
    adapted = colour.adaptation.chromatic_adaptation_VonKries(xyz[:-1], xyz[-1], d50, "Bradford")
    return colour.XYZ_to_Lab(adapted, [0.3457, 0.3585])


def master_errors(spectra, space, light="D50"):
    """CIEDE2000 between Little CMS's reading of a master and colour-science, where not clipped."""
    cube = sf.from_array(spectra.T[:, None], wavelengths=WAVELENGTHS)
    master = cube.pipe("render", space=space, illuminant=light)
    codes = np.moveaxis(master.read(), 0, -1).copy()
    lab = imagecodecs.cms_transform(
        codes,
        master.spec.icc_profile,
        imagecodecs.cms_profile("lab4"),
        colorspace="rgb",
        outcolorspace="lab",
        outdtype=np.float64,
        intent=1,
    )
    inside = ((codes[0] > 0) & (codes[0] < 65535)).all(axis=1)
    return sf.delta_e_2000(lab[0], reference_lab(spectra, light))[inside]


def main():
    folder = data_folder()
    warnings.simplefilter("ignore", sf.SpecflowWarning)
    print("| --terms | Raw shot, BabelColor | Raw shot, RIT | Paints, 3 channels | 6 channels |")
    print("|---|---|---|---|---|")
    for terms in TERMS:
        references = "cc24_ref.cie", "CC_Classic_Reflectance_Data.csv"
        errors = [passport_error(folder, name, terms) for name in references]
        for lights in (["D50"], ["D65", "A"]):
            errors.append(np.mean([paints_error(folder, lights, terms, seed) for seed in range(5)]))
        print(f"| {terms or 'default'} |", " | ".join(f"{error:.2f}" for error in errors), "|")
    print(f"\nregister: {cave_error(folder):.3f} pixel off at the worst corner\n")
    paints = measured.paints(folder, WAVELENGTHS)
    for space in SPACES:
        errors = master_errors(paints, space)
        print(f"{space}: {len(paints) - len(errors)} paints clipped; at most {errors.max():.3f}")


if __name__ == "__main__":
    main()
