"""Bands as users list them, and bands added beside an image's own."""

import re
from collections.abc import Sequence

import specflow as sf

_NUMBER = r"\s*(\d+(?:\.\d+)?)\s*"
_NUMBER_RANGE = re.compile(r"(\d+)\s*[-:]\s*(\d+)")
_WAVELENGTH_RANGE = re.compile(f"{_NUMBER}(?:nm)?\\s*[-:]{_NUMBER}nm", re.IGNORECASE)


BAND_LIST_HELP = "names, numbers from 1, wavelengths (660nm) or ranges (1-10, 400-700nm)"


def band_indices(spec: sf.RasterSpec, words: Sequence[str]) -> list[int]:
    """The positions of the listed bands, in the order of the list."""
    names = {band.name.lower() for band in spec.bands if band.name}
    found: list[int] = []
    for word in words:
        if word.lower() in names:
            found.append(spec.band_index(word))
        elif numbers := _NUMBER_RANGE.fullmatch(word):
            first, last = map(spec.band_index, numbers.groups())
            found += range(first, last + 1) if first <= last else range(first, last - 1, -1)
        elif ends := _WAVELENGTH_RANGE.fullmatch(word):
            found += _between(spec, *sorted(map(float, ends.groups())))
        else:
            found.append(spec.band_index(word))
    return found


def _between(spec: sf.RasterSpec, low: float, high: float) -> list[int]:
    if not (centres := spec.wavelengths):
        raise sf.OptionError("the input's bands have no wavelengths; give them with --wavelengths")
    if not (inside := [index for index, nm in enumerate(centres) if low <= nm <= high]):
        raise sf.OptionError(
            f"no band lies in {low:g}-{high:g} nm; they span {min(centres):g}-{max(centres):g} nm"
        )
    return inside


def with_features(spec: sf.RasterSpec, added: Sequence[sf.Band], stage: str) -> sf.RasterSpec:
    """The spec of the input's decoded bands, followed by `added`."""
    taken = {band.name.lower() for band in spec.bands if band.name}
    for band in added:
        if band.name and band.name.lower() in taken:
            raise sf.OptionError(f"{stage}: the input already has a band called {band.name!r}")
    return spec.derive(bands=(*spec.signature.bands, *added), quantity="features", viewing=None)
