"""The fit behind `terrain`: the share of each band's signal on level ground that is direct sun.

    value = level * (1 + share * (sunlight - 1))

A line through a whole scene may take a meadow on a sunny slope for shading. Lines within small
tiles do not, but errors in the heights flatten them. So both are fitted, and each counts as far as
it is sure.
"""

import math

import numpy as np

import specflow as sf
from specflow.commands import reduced

_CELLS, _VALUES = 2**17, 2**21  # The most that a scene is reduced to.
_TILES, _MIN_SIDE, _MIN_CELLS = 256, 4, 100
_TILES_ALIKE = 4  # Neighbouring tiles err together, so this many count as one.
_UNLIKE = 6  # Median deviations, beyond which a tile has no part in the whole scene's line.
_LEAST_BEND = 0.02
_FLATTENING = 0.25  # The part of the share that the tiles may miss.
_PLAIN, _LIKELY = 3, 2  # Standard errors.
_UNKNOWN = 1e6  # The variance of a share that nothing measures.


def direct_share(raster: sf.Raster) -> tuple[sf.Array, float]:
    """The share and its variance (2, bands), NaN for too few pixels. The last band is sunlight.

    With them comes the part of the scene that has no heights.
    """
    most = min(_CELLS, _VALUES // len(raster.spec.bands))
    factor = math.ceil(math.sqrt(raster.spec.window.pixels / most))
    *bands, sunlight = np.array(reduced(raster, factor).read())
    seen = np.isfinite(bands).any(axis=0)
    unknown = np.isnan(sunlight[seen]).sum() / max(seen.sum(), 1)
    sunlight[_is_abrupt(sunlight)] = np.nan
    side = max(math.isqrt(np.count_nonzero(sunlight > 0) // _TILES), _MIN_SIDE)
    rows, columns = np.indices(sunlight.shape) // side
    found = np.full((2, len(bands)), np.nan)
    for number, band in enumerate(bands):
        if (used := (sunlight > 0) & (band > 0)).sum() >= _MIN_CELLS:
            x, y = sunlight[used].astype(float) - 1, band[used].astype(float)
            tiles = np.unique((rows * sunlight.shape[1] + columns)[used], return_inverse=True)[1]
            found[:, number] = (
                _fit(x, y, np.argwhere(used), tiles) if x.std() > 1e-4 else (0, _UNKNOWN)
            )
    return found, float(unknown)


def _is_abrupt(sunlight: sf.Array) -> sf.Array:
    """A wall, a spike or a seam in the heights has no match in the image, and would sway a line."""
    from scipy.ndimage import laplace, maximum_filter

    bends = np.nan_to_num(np.abs(laplace(sunlight)))
    usual = np.median(bends[bends > 0]) if bends.any() else 0
    return np.asarray(maximum_filter(bends, 3) > _LEAST_BEND + 2 * _UNLIKE * usual)


def _fit(x: sf.Array, y: sf.Array, places: sf.Array, tiles: sf.Array) -> tuple[float, float]:
    """One band. `x` is the sunlight less 1, `places` are (cells, 2), and `tiles` count from 0."""

    def in_tile(values: sf.Array) -> sf.Array:
        return np.asarray((np.bincount(tiles, values) / np.bincount(tiles))[tiles])

    def solved(probe: sf.Array, middle: sf.Array, level: sf.Array) -> tuple[float, float]:
        """The share that leaves nothing of `probe` in y, and its variance by the jackknife."""
        above = np.bincount(tiles, probe * (y / level - 1))
        below = np.bincount(tiles, probe * (x - middle * y / level))
        with np.errstate(divide="ignore", invalid="ignore"):
            share = above.sum() / below.sum()
            variance = np.sum(((above.sum() - above) / (below.sum() - below) - share) ** 2)
        return (share, variance + 1e-10) if variance < _UNKNOWN else (0, _UNKNOWN)

    # A tile weighs less where unlike cover, a cloud or its shadow scatters it.
    middle, level = in_tile(x), in_tile(y)
    scatter = in_tile((y / level - 1) ** 2)
    weights = (scatter + np.median(scatter) + 1e-9) ** -0.5
    # A strip that is brighter on one side is no sign of shading, so a common slope is taken out.
    slopes = np.column_stack([weights * (each - in_tile(each)) for each in places.T])
    probe = weights * (x - middle)
    probe -= slopes @ np.linalg.lstsq(slopes, probe)[0]
    within, variance = solved(weights * probe, middle, level)
    doubt = variance + (_FLATTENING * within) ** 2

    cover = np.log(level / (1 + np.clip(within, 0, 1) * middle))
    away = np.abs(cover - np.median(cover))
    is_usual = away <= _UNLIKE * np.median(away)
    middle, level = x[is_usual].mean(), y[is_usual].mean()
    whole, whole_variance = solved(is_usual * (x - middle), middle, level)
    # Where the two disagree beyond chance, it is the cover that has misled the whole scene's line.
    whole_variance += max((whole - within) ** 2 - _PLAIN**2 * doubt, 0)
    trust = doubt / (doubt + whole_variance)
    variance = (1 - trust) ** 2 * variance + trust**2 * whole_variance
    return within + trust * (whole - within), _TILES_ALIKE * variance


def pooled_shares(found: sf.Array) -> sf.Array:
    """Each scene's `direct_share`, drawn to the mean of all as far as they differ only by chance.

    The variance between scenes is DerSimonian and Laird's. A scene without plain shading gets 0.
    """
    if np.isnan(found).all():
        raise sf.InputError(
            "terrain: too few valid pixels have a height and face the sun; check that --dem "
            "covers the image"
        )
    shares, variances = np.nan_to_num(found[:, 0]), np.nan_to_num(found[:, 1], nan=_UNKNOWN)
    weights = 1 / variances
    misfit = (weights * (shares - np.average(shares, 0, weights)) ** 2).sum(axis=0)
    excess = (misfit - (variances < 1).sum(axis=0).clip(1) + 1).clip(0)
    between = excess / (weights.sum(axis=0) - np.average(weights, 0, weights)).clip(1)
    weights = 1 / (variances + between)
    pull = variances * weights
    shares += pull * (np.average(shares, 0, weights) - shares)
    errors = np.sqrt(pull * between + pull**2 / weights.sum(axis=0))
    # Shading shows in most bands. One band alone may stand out by chance.
    is_shaded = (shares > _PLAIN * errors).any(axis=1)
    is_shaded &= 2 * (shares > _LIKELY * errors).sum(axis=1) >= (errors < 1).sum(axis=1)
    return np.asarray(shares.clip(0, 1) * is_shaded[:, None])
