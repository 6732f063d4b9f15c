"""What colour the values of a raster have: spectra, XYZ, L*a*b* or profiled RGB."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import specflow as sf
from specflow.colour import lab_to_xyz, xyz_weights
from specflow.raster import Viewing
from specflow_plugins.artwork.icc import CONNECTION_WHITE, as_curves_and_matrix, profile_reader

_HIGHEST_FRACTION = 64  # highlights may be several times white, but codes go further


@dataclass(frozen=True)
class ColourInput:
    """XYZ is `matrix` times what `linear` makes of a stored block."""

    linear: Callable[[sf.Array], sf.Array]
    matrix: sf.Array
    viewing: Viewing


def from_spectra(spec: sf.RasterSpec, light: sf.SpectralTable | str, observer: str) -> ColourInput:
    is_fraction = spec.largest_code is None and not spec.classes
    if not (spec.quantity == "reflectance" or (spec.quantity is None and is_fraction)):
        raise sf.InputError(
            f"render needs reflectance, not {spec.quantity or 'counts'}; put `! flat-field`, "
            "`! normalize` or `! predict` first"
        )
    spec.require_linear("render")
    good = spec.good_bands
    if not good:
        raise sf.InputError("render: every band is marked as bad")
    weights, viewing = xyz_weights([spec.bands[i].wavelength for i in good], light, observer)
    # Nodata in a band that the eye does not see leaves the colour known.
    visible = weights.any(axis=0)
    used = np.compress(visible, good).tolist()
    subset = spec.of_bands(used)
    is_stated = spec.quantity == "reflectance" and spec.largest_code is None
    # flat-field refuses what is called reflectance already.
    remedy = "give `--quantity counts` and " if spec.quantity else ""
    remedy += "put `! normalize` or `! flat-field` first, for percent `! flat-field --white 100`"

    def reflectance(block: sf.Array) -> sf.Array:
        values = subset.decode(block if len(used) == len(block) else block[used])
        if not is_stated:  # one band is enough to tell counts from fractions
            _require_fractions(values[len(used) // 2], remedy)
        return values

    return ColourInput(reflectance, weights[:, visible], viewing)


def _require_fractions(values: sf.Array, remedy: str) -> None:
    if _HIGHEST_FRACTION < (brightest := np.fmax.reduce(values, None, initial=0)) < np.inf:
        raise sf.InputError(
            f"render takes these values as fractions of white, but they reach {brightest:g}; "
            + remedy
        )


def from_colorimetry(spec: sf.RasterSpec, viewing: Viewing) -> ColourInput:
    def from_lab(block: sf.Array) -> sf.Array:
        xyz = lab_to_xyz(np.moveaxis(spec.decode(block), 0, -1), viewing.white)
        return np.moveaxis(xyz, -1, 0)

    return ColourInput(from_lab if spec.quantity == "lab" else spec.decode, np.eye(3), viewing)


def from_rgb(spec: sf.RasterSpec, profile: bytes) -> ColourInput:
    to_xyz = profile_reader(profile)
    viewing = Viewing("D50", spec.viewing.observer if spec.viewing else "2", CONNECTION_WHITE)
    # A profile spans the whole of an integer type, wherever the sensor saturates.
    top = spec.largest_code or spec.white_level or 1.0
    order = [0, 1, 2]
    if sorted(name.lower() for name in spec.band_labels) == ["blue", "green", "red"]:
        order = [spec.band_index(name) for name in ("red", "green", "blue")]

    def through_profile(block: sf.Array) -> sf.Array:
        rgb = spec.decode(block)[order].reshape(3, -1) / top
        valid = np.isfinite(rgb).all(axis=0)
        if top == 1:
            _require_fractions(rgb, "give the value of white, as in `--full-scale 65535`")
        return np.where(valid, to_xyz(np.where(valid, rgb, 0)), np.nan).reshape(block.shape)

    has_codes = spec.dtype in (np.uint8, np.uint16) and not spec.is_scaled
    has_codes = has_codes and top == np.iinfo(spec.dtype).max  # the table must hold every code
    if not (has_codes and (simple := as_curves_and_matrix(to_xyz, int(top)))):
        return ColourInput(through_profile, np.eye(3), viewing)
    curves, matrix = simple
    curves[:, spec.missing(np.arange(int(top) + 1, dtype=spec.dtype))] = np.nan

    def look_up(block: sf.Array) -> sf.Array:
        light = np.empty(block.shape, np.float32)
        for band, curve, out in zip(order, curves, light, strict=True):
            _look_up(curve, block[band].ravel(), out.ravel())
        return light

    return ColourInput(look_up, matrix, viewing)


@sf.compiled
def _look_up(table: sf.Array, codes: sf.Array, out: sf.Array) -> None:
    for pixel in range(len(codes)):
        out[pixel] = table[codes[pixel]]
