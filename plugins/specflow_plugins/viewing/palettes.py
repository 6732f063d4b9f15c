"""Tables of 8-bit sRGB colours."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import specflow as sf
from specflow.options import suggest
from specflow.raster import convert_colours

# 8-bit values fall on whole steps, and there are enough for the steep foot of a tone curve.
_STEPS = np.linspace(0, 1, 255 * 16 + 1)


def ramp(palette: Sequence[str] | None, *, encode: bool = False) -> sf.Array:
    """(3, steps) from low to high: grey, or a palette. `encode` adds sRGB's tone curve."""
    places = _STEPS
    if encode:
        places = np.where(places <= 0.0031308, 12.92 * places, 1.055 * places ** (1 / 2.4) - 0.055)
    colours = _colormap(palette)(places)[:, :3].T if palette else np.tile(places, (3, 1))
    return np.asarray(np.rint(255 * colours), np.uint8)


def distinct(palette: Sequence[str], count: int) -> list[tuple[int, int, int]]:
    """A colour for each of `count` classes."""
    from matplotlib.colors import to_rgba_array

    if len(palette) not in (1, count):
        raise sf.OptionError(f"display: --palette needs {count} colours, one a class, or one name")
    colormap = _colormap(palette)
    if len(palette) > 1:
        colours = to_rgba_array(list(palette))
    else:  # a short colormap, such as tab10, is a list of distinct colours
        colours = colormap(
            np.arange(count) if count <= colormap.N < 32 else np.linspace(0, 1, count)
        )
    return [tuple(each) for each in np.rint(255 * colours[:, :3]).astype(int).tolist()]


def _colormap(palette: Sequence[str]) -> Any:
    from matplotlib import colormaps, colors

    if len(palette) == 1:
        names = {name.lower(): name for name in colormaps}
        if (name := palette[0].lower()) not in names:
            raise sf.OptionError(f"display: there is no --palette {name!r}; {suggest(name, names)}")
        return colormaps[names[name]]
    for colour in palette:
        if not colors.is_color_like(colour):
            raise sf.OptionError(f"display: {colour!r} in --palette is no colour's name or #rrggbb")
    return colors.LinearSegmentedColormap.from_list("palette", list(palette), len(_STEPS))


def of_grey_profile(profile: bytes) -> sf.Array:
    """(3, steps) from black to white in a grey picture that has this ICC profile."""
    greys = np.rint(65535 * _STEPS[None]).astype(np.uint16)
    try:
        colours = convert_colours(greys, profile, "srgb", outdtype=np.uint8)
    except ValueError as error:
        raise sf.InputError(
            f"display: the ICC profile is damaged or not for these bands ({error}); give --range"
        ) from error
    return np.ascontiguousarray(colours[0].T)
