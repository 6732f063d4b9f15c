"""Finding charts, simulated and photographed: `python -m benchmarks.accuracy.chart_finding`."""

import io
import json
import warnings
from collections import Counter

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import data
from skimage.transform import estimate_transform

import specflow as sf
from benchmarks.harness import data_folder
from specflow.charts import ChartGrid
from specflow.colour import read_reference

SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
BACKGROUNDS = "astronaut", "coffee", "rocket", "brick", "tiles", "plain"
# Errors, in patches. The photographs' own labels are up to a fifth of a patch off centre.
NEAR, SAME_PATCH = 0.25, 0.5


def background(name, shape, rng):
    """(3, y, x), linear in light."""
    if name == "plain":
        return np.full((3, *shape), rng.uniform(0.02, 0.8))
    if name == "tiles":  # a grid of random colours, with dark joints
        pitch = rng.integers(10, 60)
        y, x = np.indices(shape)
        colours = rng.random((3, shape[0], shape[1])) ** 2
        return np.where((y % pitch < 2) | (x % pitch < 2), 0.02, colours[:, y // pitch, x // pitch])
    picture = Image.fromarray(getattr(data, name)()).convert("RGB").resize(shape[::-1])
    return (np.moveaxis(np.array(picture), -1, 0) / 255) ** 2.2


def with_chart(scene, values, size, corners, gap=0.16, frame=0.025):
    """The scene (bands, y, x) with a chart of `values` (patches, bands), four samples a pixel."""
    to_chart = estimate_transform("projective", corners, SQUARE * size)
    margin = np.ptp(corners, axis=0).max() / 4
    left, top = np.maximum(corners.min(axis=0) - margin, 0).astype(int)
    right, bottom = (corners.max(axis=0) + margin).astype(int)
    scene = np.array(scene, np.float32)
    part, total = scene[:, top:bottom, left:right], 0
    points = np.indices(part.shape[1:])[::-1].reshape(2, -1).T + np.array([left, top])
    for nudge in 0.25 + SQUARE / 2:
        places = to_chart(points + nudge)
        on_card = ((places > -0.3) & (places < np.add(size, 0.3))).all(axis=1)
        inside = ((places > 0) & (places < size) & (abs(places % 1 - 0.5) < 0.5 - gap / 2)).all(1)
        card = np.where(
            inside, values[np.where(inside, places.astype(int) @ (1, size[0]), 0)].T, frame
        )
        total += np.where(on_card, card, part.reshape(len(part), -1)) / 4
    part[:] = total.reshape(part.shape)
    return scene


def responses(spectra, centres=(605, 535, 455), width=30):
    filters = np.exp(-0.5 * ((spectra.wavelengths[:, None] - centres) / width) ** 2)
    return spectra.values @ filters / filters.sum(axis=0)


def simulated(seed, spectra, size=(6, 4), pitches=(7, 60), hidden=False, present=True):
    """A shot with any turn, perspective, cast, shading, blur, noise and encoding; its corners."""
    rng, shape = np.random.default_rng(seed), (480, 640)
    scene = background(BACKGROUNDS[seed % len(BACKGROUNDS)], shape, rng)
    pitch, angle = np.exp(rng.uniform(*np.log(pitches))), rng.uniform(0, 2 * np.pi)
    outline = (
        (SQUARE - 0.5) * size * (1, rng.uniform(0.75, 1)) + rng.normal(0, 0.2, (4, 2))
    ) * pitch
    outline = outline @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    low, high = -outline.min(axis=0), shape[::-1] - outline.max(axis=0)
    corners = outline + low + (high - low) * rng.random(2)
    if present:
        frame = rng.choice([0.02, 0.04, 0.04, 0.8])
        values = responses(spectra, width=rng.uniform(15, 45))
        scene = with_chart(scene, values, size, corners, rng.uniform(0.08, 0.25), frame)
    y, x = np.indices(shape)
    if hidden:  # something lies over one corner, and covers a fifth to a half
        (u, v), radius = (
            corners[rng.integers(4)],
            pitch * np.prod(size) ** 0.5 * rng.uniform(0.5, 0.75),
        )
        scene = np.where(np.hypot(x - u, y - v) < radius, background("coffee", shape, rng), scene)
    shading = np.exp(rng.normal(0, 0.3) * x / shape[1] + rng.normal(0, 0.3) * y / shape[0])
    scene = scene * shading * np.exp(rng.normal(-0.3, 0.35, (3, 1, 1))) + rng.uniform(0, 0.02)
    scene = ndimage.gaussian_filter(scene, rng.uniform(0.3, 0.6 + pitch / 40), axes=(1, 2))
    scene = scene + rng.uniform(0.002, 0.02) * np.sqrt(scene) * rng.normal(size=scene.shape)
    codes = (255 * scene.clip(0, 1) ** rng.choice([1, 1 / 2.2, 1 / 2.2])).astype(np.uint8)
    Image.fromarray(np.moveaxis(codes, 0, -1)).save(file := io.BytesIO(), "jpeg", quality=88)
    return sf.from_array(np.moveaxis(np.array(Image.open(file)), -1, 0)), corners


def corner_patches(corners, size=(6, 4)):
    return ChartGrid(*size, np.array(corners)).to_image(SQUARE * np.subtract(size, 1) + 0.5)


def verdict(image, spectra, centres, size=(6, 4)):
    """Right, wrong or refused, by the true centres of the corner patches; the error in patches."""
    try:
        found = sf.find_chart(image, chart=size, spectra=spectra).figures()["corners"]
    except sf.SpecflowError:
        return "refused", np.nan
    places = ChartGrid(*size, np.array(found)).to_chart(np.array(centres))
    error = np.abs(places - (SQUARE * np.subtract(size, 1) + 0.5)).max()
    return "right" if error < NEAR else "wrong", error


def photographs(folder):
    centres = json.loads((folder / "chart-photos/corner_patches.json").read_text())
    return {folder / "chart-photos" / name: each for name, each in centres.items()}


def main(seeds=range(1000, 1030)):
    warnings.simplefilter("ignore", sf.SpecflowWarning)
    folder = data_folder()
    classic = read_reference(folder / "charts/cc24_ref.cie")
    large = read_reference(folder / "charts/CCSG_Reflectance_Data.csv")
    rows = np.arange(140).reshape(14, 10).T.ravel()
    large = sf.SpectralTable(large.wavelengths, large.values[rows])
    cases = {
        "ColorChecker, 12 to 60 pixels a patch": (classic, (6, 4), {"pitches": (12, 60)}),
        "6 to 12 pixels a patch": (classic, (6, 4), {"pitches": (6, 12)}),
        "a fifth to a half hidden": (classic, (6, 4), {"pitches": (12, 60), "hidden": True}),
        "ColorChecker SG": (large, (14, 10), {"pitches": (10, 26)}),
        "no chart": (classic, (6, 4), {"present": False}),
    }
    for title, (spectra, size, options) in cases.items():
        shots = (simulated(seed, spectra, size, **options) for seed in seeds)
        found = [verdict(image, spectra, corner_patches(c, size), size)[0] for image, c in shots]
        print(f"simulated, {title}: {dict(Counter(found))}", flush=True)
    for path, centres in photographs(folder).items():
        print(path.name, "{} {:.2f}".format(*verdict(path, classic, centres)), flush=True)


if __name__ == "__main__":
    main()
