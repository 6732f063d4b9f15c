"""CIE lights, observers and colour differences. The only module that imports colour-science."""

import functools
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

from specflow.arrays import Array
from specflow.errors import InputError, OptionError
from specflow.options import as_items, locate, suggest
from specflow.raster.metadata import Viewing
from specflow.remote import as_path
from specflow.spectra.reading import read_spectra
from specflow.spectra.table import SpectralTable, interpolation_matrix

Observer = Annotated[Literal["2", "10"], BeforeValidator(str)]

D50 = Viewing("D50", "2", (0.9642, 1.0, 0.8249))
"""As ICC profiles, and the makers of charts, take it."""

_OBSERVERS = {
    "2": "CIE 1931 2 Degree Standard Observer",
    "10": "CIE 1964 10 Degree Standard Observer",
}
_VISIBLE = np.arange(360.0, 781.0)
_NEEDED = 420, 680  # nm: with less than this, colour would be mostly guesswork


@functools.cache
def colour_science() -> Any:
    """The `colour` package, imported late and without its change to NumPy's printing."""
    with np.printoptions(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import colour
    return colour


def load_light(light: str | Path | SpectralTable) -> SpectralTable:
    """A CIE illuminant by name, or a measured light from a file, as a table of one spectrum."""
    if isinstance(light, SpectralTable):
        return light
    if isinstance(light, Path) or locate(light).is_file():
        table = read_spectra(locate(light), reflectance=False)
        if len(table) != 1:
            raise InputError(f"{light} holds {len(table)} spectra; a light is one")
        return SpectralTable(table.wavelengths, table.values, (as_path(light).stem,), table.files)
    known = {name.lower(): name for name in colour_science().SDS_ILLUMINANTS}
    name = known.get(light.lower()) or known.get(light.lower().replace("f", "fl", 1))
    if name is None:
        raise OptionError(f"{light!r} is neither a file nor a CIE light; {suggest(light, known)}")
    power = colour_science().SDS_ILLUMINANTS[name]
    return SpectralTable(power.wavelengths, power.values, (name,))


LightInput = Annotated[SpectralTable, BeforeValidator(load_light)]
"""An option that takes a light's name, a file, or a `SpectralTable`."""
Lights = Annotated[tuple[LightInput, ...], BeforeValidator(as_items)]


def has_colour(wavelengths: Any) -> bool:
    """Whether spectra at these wavelengths cover enough of what the eye sees."""
    return bool(np.min(wavelengths) <= _NEEDED[0] and np.max(wavelengths) >= _NEEDED[1])


def xyz_weights(
    wavelengths: Any, light: str | Path | SpectralTable = "D50", observer: str = "2"
) -> tuple[Array, Viewing]:
    """The matrix (3, wavelengths) from reflectance to XYZ, with Y = 1 for white, and that white.

    Spectra are interpolated linearly to 1 nm and keep their end values beyond their range, so the
    white is the same for any grid.
    """
    if not has_colour(wavelengths):
        low, high = np.min(wavelengths), np.max(wavelengths)
        raise InputError(
            f"colour needs spectra over {_NEEDED[0]}-{_NEEDED[1]} nm at least, not {low:g}-{high:g}"
        )
    source = load_light(light)
    source.at(_NEEDED)
    power = interpolation_matrix(source.wavelengths, _VISIBLE) @ source.values[0]
    matching = colour_science().MSDS_CMFS[_OBSERVERS[str(observer)]]
    seen = matching.values[np.isin(matching.wavelengths, _VISIBLE)].T * power
    weights = seen @ interpolation_matrix(wavelengths, _VISIBLE) / seen[1].sum()
    x, y, z = weights.sum(axis=1).tolist()
    return weights, Viewing(source.name or "measured", str(observer), (x, y, z))


_LAB_KNEE = 6 / 29


def xyz_to_lab(xyz: Array, white: Any) -> Array:
    """L*a*b* of XYZ, both on the last axis."""
    ratio = xyz / np.asarray(white)
    curved = np.where(ratio > _LAB_KNEE**3, np.cbrt(ratio), ratio / (3 * _LAB_KNEE**2) + 4 / 29)
    x, y, z = np.moveaxis(curved, -1, 0)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], axis=-1)


def lab_to_xyz(lab: Array, white: Any) -> Array:
    """XYZ of L*a*b*, both on the last axis."""
    lightness, a, b = np.moveaxis(lab, -1, 0)
    y = (lightness + 16) / 116
    curved = np.stack([y + a / 500, y, y - b / 200], axis=-1)
    ratio = np.where(curved > _LAB_KNEE, curved**3, 3 * _LAB_KNEE**2 * (curved - 4 / 29))
    return np.asarray(ratio * np.asarray(white))


def delta_e_2000(lab: Array, other: Array) -> Array:
    """CIEDE2000 between L*a*b* values on the last axis."""
    return np.asarray(colour_science().difference.delta_E_CIE2000(lab, other))
