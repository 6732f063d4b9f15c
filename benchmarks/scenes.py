"""Simulated images: real spectra, mixed, shaded and with noise in every pixel."""

import warnings

import numpy as np
import rasterio
from affine import Affine
from scipy.io import loadmat

import specflow as sf
from benchmarks.harness import data_folder
from specflow.spectra import load_sensor

GRID = {"crs": "EPSG:32635", "transform": Affine(0.5, 0, 350000, 0, -0.5, 6860000)}


def indian_pines():
    """Spectra (n, 200), classes and wavelengths of the twelve classes with 200 pixels or more."""
    from tensorly.datasets import load_indian_pines

    scene = load_indian_pines()
    labels = np.asarray(scene.ticks[0]).ravel()
    kept = (labels > 0) & (np.bincount(labels)[labels] >= 200)
    return scene.tensor.reshape(-1, 200)[kept], labels[kept], np.asarray(scene.ticks[1])


def tree_crowns():
    """Spectra, species (1 to 3) and wavelengths of birch, pine and spruce crowns."""
    parts = []
    for name in ("birch", "pine", "spruce"):
        stored = loadmat(data_folder() / f"trees/{name}.mat")
        (spectra,) = (value for key, value in stored.items() if not key.startswith("__"))
        parts.append(
            np.unique(np.asarray(spectra if spectra.shape[1] == 93 else spectra.T, float), axis=0)
        )
    labels = np.repeat([1, 2, 3], [len(part) for part in parts])
    return np.vstack(parts), labels, np.arange(390.0, 851, 5)


def through_ads40(spectra, wavelengths):
    """Counts in the ADS40's four bands, each near 3000."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sf.SpecflowWarning)
        responses = spectra @ load_sensor("ads40").weights(wavelengths).T
    return responses * (3000 / responses.mean(axis=0))


def noisy_pixels(library, count, rng, shading=0.05, noise=0.01):
    """uint16 pixels (count, bands), each mostly one spectrum and partly another, and that one."""
    main, other = rng.integers(len(library), size=(2, count))
    library = library.astype(np.float32)
    pixels = library[main]
    pixels += 0.2 * rng.random((count, 1), np.float32) * (library[other] - pixels)
    pixels *= 1 + shading * rng.standard_normal((count, 1), np.float32)
    pixels *= 1 + noise * rng.standard_normal(pixels.shape, np.float32)
    return np.clip(pixels, 0, 65535).astype(np.uint16), main


def write_scene(path, library, height, width, seed=1, **noise):
    """A tiled, uncompressed GeoTIFF of `noisy_pixels`."""
    rng, bands = np.random.default_rng(seed), library.shape[1]
    layout = {"tiled": True, "photometric": "minisblack", "bigtiff": "if_safer", **GRID}
    with rasterio.open(path, "w", "GTiff", width, height, bands, dtype="uint16", **layout) as file:
        for top in range(0, height, 256):
            rows = min(256, height - top)
            pixels = noisy_pixels(library, rows * width, rng, **noise)[0]
            file.write(pixels.T.reshape(bands, rows, width), window=((top, top + rows), (0, width)))
    return path
