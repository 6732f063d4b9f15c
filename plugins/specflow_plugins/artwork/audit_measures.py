"""What an audit measures of a file and its channels."""

import itertools

import numpy as np

import specflow as sf
from specflow.charts import ChartGrid
from specflow_plugins.artwork.icc import profile_of, profile_reader
from specflow_plugins.artwork.spaces import SPACES

_SAME_SPACE = 0.004  # in XYZ: profiles of one space differ in their rounding and their toes
_MARGIN, _STEPS = 12, 6
_LEAST_LIKENESS = 0.9


def colour_space(spec: sf.RasterSpec) -> str:
    """The space that the profile describes, whatever it calls itself."""
    if spec.quantity in ("lab", "xyz"):
        return "L*a*b*" if spec.quantity == "lab" else "XYZ"
    if not spec.icc_profile:
        return "no profile"
    probes = np.indices((5, 5, 5)).reshape(3, -1) / 4
    colours = profile_reader(spec.icc_profile)(probes)
    for space in SPACES.values():
        if np.abs(profile_reader(profile_of(space))(probes) - colours).max() < _SAME_SPACE:
            return space.title
    return "another profile"


def bit_depth(spec: sf.RasterSpec) -> int:
    bits = 8 * spec.dtype.itemsize
    return min(bits, int(spec.largest_code).bit_length()) if spec.largest_code else bits


def misregistration(image: sf.Raster, grid: ChartGrid, greys: sf.Array) -> float | None:
    """The greatest distance in pixels between two channels, at the edges of the grey patches.

    Only there do all channels show the same edge. `greys` are the patches' columns and rows.
    """
    shifts = [each for cell in greys if (each := _channel_shifts(image, grid, cell)) is not None]
    if not shifts:
        return None
    pairs = itertools.combinations(np.median(shifts, axis=0), 2)
    return max(float(np.linalg.norm(one - other)) for one, other in pairs)


def _channel_shifts(image: sf.Raster, grid: ChartGrid, cell: sf.Array) -> sf.Array | None:
    """(3, 2): how far each channel lies from the second, if the patch has clear edges."""
    from scipy import ndimage

    outline = grid.outlines(1)[cell[0] + grid.columns * cell[1]]
    window = sf.Window.around(outline).grow(_MARGIN).intersect(image.spec.window)
    block = image.read(window, decode=True)
    block = np.where(np.isfinite(block), block, np.nanmin(block))
    first, green, last = ndimage.gaussian_filter(block, 1, axes=(1, 2))
    slopes = np.array(np.gradient(green))
    steepness = np.hypot(*slopes)
    y, x = np.nonzero(steepness)
    is_own = np.abs(
        grid.to_chart(np.stack([x + window.left, y + window.top], 1) + 0.5) - cell - 0.5
    )
    y, x = (each[is_own.max(axis=1) < 0.5] for each in (y, x))
    is_edge = steepness[y, x] > 0.15 * steepness[y, x].max(initial=0)
    y, x = y[is_edge], x[is_edge]
    if len(y) < 2 * _MARGIN:
        return None
    design = np.column_stack([green[y, x], np.ones(len(y)), *slopes[:, y, x]])
    shifts = [_shift(channel, np.array([y, x]), design) for channel in (first, last)]
    return np.insert(shifts, 1, 0, axis=0) if np.isfinite(shifts).all() else None


def _shift(channel: sf.Array, points: sf.Array, design: sf.Array) -> sf.Array:
    """Lucas-Kanade steps, with a gain and an offset. NaN unless the edges end up alike."""
    from scipy import ndimage

    spline, shift = ndimage.spline_filter(channel), np.zeros(2)
    for _ in range(_STEPS):
        values = ndimage.map_coordinates(spline, points + shift[:, None], prefilter=False)
        fitted = np.linalg.lstsq(design, values)[0]
        gain = values.std() / design[:, 0].std()
        shift -= np.clip(fitted[2:] / (gain or np.inf), -2, 2)
    is_alike = np.var(values - design @ fitted) < (1 - _LEAST_LIKENESS) * values.var()
    return shift if is_alike else np.full(2, np.nan)
