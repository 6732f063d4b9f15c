"""`match` on a painting simulated from the Kremer library.

Each pigment's four shades are painted under shading from 0.4 to 1, with noise in every band.
A fifth of the pigments are then left out of the library.
"""

import numpy as np

import specflow as sf
from benchmarks.harness import data_folder
from specflow.tables import read_envi_header

PIXELS_A_SHADE, NOISE = 25, 0.005


def kremer():
    """The library, with one name for the shades of a pigment."""
    path = data_folder() / "pigments/kremer.hdr"
    library = sf.read_spectra(path)
    names = [name.split("--")[0] for name in read_envi_header(path).items("pname", len(library))]
    return sf.SpectralTable(library.wavelengths, library.values, names)


def named(painting, library):
    model = sf.train("match", painting, library=library)
    result = painting.pipe("predict", model=model)
    names = np.array([None, *(each.name for each in result.spec.classes)])
    return names[result.read()[0]]


def main():
    library, rng = kremer(), np.random.default_rng(0)
    truth = np.array(library.names)
    pure = library.values.T[:, :, None] * rng.uniform(0.4, 1, (len(library), PIXELS_A_SHADE))
    for noise in (NOISE / 5, NOISE):
        cube = pure + rng.normal(0, noise, pure.shape)
        painting = sf.from_array(cube, wavelengths=library.wavelengths, quantity="reflectance")
        found = named(painting, library)
        right, unknown = np.mean(found == truth[:, None]), np.mean(found == "unknown")
        print(f"noise {noise}: {right:.2%} named rightly, {unknown:.2%} unknown")

    is_known = np.isin(truth, rng.permutation(np.unique(truth))[len(set(truth)) // 5 :])
    fewer = sf.SpectralTable(library.wavelengths, library.values[is_known], truth[is_known])
    found = named(painting, fewer)[~is_known]
    units = library.values / np.linalg.norm(library.values, axis=1, keepdims=True)
    angles = [
        np.arccos(min(1, (units[truth == name] @ unit).max()))
        for unit, row in zip(units[~is_known], found, strict=True)
        for name in row[row != "unknown"]
    ]
    print(
        f"left out: {np.mean(found == 'unknown'):.1%} unknown; the rest are named after a pigment "
        f"whose clean spectrum is a median {np.median(angles):.3f} rad away, "
        f"at most {max(angles):.3f}"
    )


if __name__ == "__main__":
    main()
