"""Model selection: the candidate fits over gains, orders and positions of peaks."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

import specflow as sf
from specflow_plugins.sensors.fits import Extrema, Fit, fit
from specflow_plugins.sensors.problem import Problem

GAINS = (10 ** np.arange(-15, -3.9, 0.5)).tolist()
HIGHEST_ORDER = 20
_PEAK_TOLERANCE = 20.0  # nm; a peak is moved this far, and two this near count as one
_PROMINENCE = 0.1
_PERSISTENT = 0.6  # the share of the smooth fits that must have a peak
_OVERSMOOTHED = 2.0  # a fit is too smooth beyond this multiple of the least GCV
_MOST_MOVES = 10


def peaks_of(curve: sf.Array, prominence: float = _PROMINENCE) -> tuple[sf.Array, sf.Array]:
    """The peaks that stand out by a share of the highest, ends included, and by how much."""
    from scipy.signal import find_peaks

    padded = np.pad(curve / max(curve.max(), 1e-300), 1)
    places, found = find_peaks(padded, prominence=prominence)
    return places - 1, found["prominences"]


def regularisation_path(problem: Problem) -> list[Fit]:
    """Non-negative Tikhonov fits, from one that oscillates to one that is all but straight."""
    return [found for gain in GAINS if (found := fit(problem, gain=gain))]


def smooth_fits(path: Sequence[Fit]) -> list[Fit]:
    """The fits that neither oscillate nor are too smooth to follow the data."""
    scores = np.array([each.score("gcv") for each in path])
    # GCV sometimes prefers an oscillating fit, so the choice of FPEVap is always kept as well.
    best_fpevap = int(np.argmin([each.score("fpevap") for each in path]))
    last_close = int(np.flatnonzero(scores <= _OVERSMOOTHED * scores.min())[-1])
    path = path[: max(last_close, best_fpevap, 3) + 1]
    roughness = np.log(
        [np.abs(np.diff(each.curve, 2)).sum() / each.curve.max() + 1e-9 for each in path]
    )
    # Cut the path into a rough and a smooth cluster, with the least variance within them.
    spreads = [
        cut * roughness[:cut].var() + (len(roughness) - cut) * roughness[cut:].var()
        for cut in range(1, len(roughness))
    ]
    start = int(np.argmin(spreads)) + 1
    return list(path[min(start, len(path) - 4) :][-6:])


def persistent_extrema(path: Sequence[Fit], grid: sf.Array, count: int | None) -> Extrema:
    """The peaks that most smooth fits share, or the `count` that most do, and troughs between."""
    curves = [each.curve / each.curve.max() for each in smooth_fits(path)]
    votes, support = np.zeros((2, len(grid)))
    for curve in curves:
        places, heights = peaks_of(curve, 0.0)
        for place, height in zip(places, heights, strict=True):
            votes[np.abs(grid - grid[place]) <= _PEAK_TOLERANCE] += height >= _PROMINENCE
            support += height * np.exp(-(((grid - grid[place]) / _PEAK_TOLERANCE) ** 2))
    mean = np.mean(curves, axis=0)
    support += 1e-3 * mean  # a peak that is asked for but never seen goes where the curve is high
    peaks: list[int] = []
    while len(peaks) < (count or len(grid)) and support.max() > -np.inf:
        place = int(np.argmax(support))
        if peaks and not count and votes[place] < _PERSISTENT * len(curves):
            break
        peaks.append(place)
        clearance = max(2 * _PEAK_TOLERANCE, 1.5 * (grid[1] - grid[0]))
        support[np.abs(grid - grid[place]) <= clearance] = -np.inf
    if count and len(peaks) < count:
        raise sf.OptionError(f"{count} --peaks do not fit in {grid[0]:g}-{grid[-1]:g} nm")
    between = itertools.pairwise(sorted(peaks))
    troughs = [left + 1 + int(np.argmin(mean[left + 1 : right])) for left, right in between]
    return tuple(sorted(peaks + troughs))


def _has_its_peaks(found: Fit) -> bool:
    """Whether a fit has every peak that was asked for; the constraints also allow flat parts."""
    curve = found.curve
    is_flat = np.ptp(curve) <= 1e-3 * curve.max()
    return not is_flat and len(peaks_of(curve, 1e-6)[0]) == len(found.extrema[::2])


def _refine_extrema(
    solve: Callable[[Extrema], Fit | None], start: Extrema, grid: sf.Array
) -> list[Fit]:
    """Fits from a coordinate search that moves each peak, and then each trough, near `start`."""
    steps = int(_PEAK_TOLERANCE / (grid[1] - grid[0]) + 1e-9)
    moves = np.unique(np.linspace(-steps, steps, 2 * min(steps, _MOST_MOVES) + 1).round())
    tried: dict[Extrema, Fit | None] = {}
    best, fits = start, list[Fit]()
    for index in (*range(0, len(start), 2), *range(1, len(start), 2)):
        for move in moves.astype(int).tolist():
            extrema = (*best[:index], start[index] + move, *best[index + 1 :])
            if extrema not in tried and (np.diff([-1, *extrema, len(grid)]) > 0).all():
                tried[extrema] = solve(extrema)
        fits = [each for each in tried.values() if each]
        best = min(fits, key=lambda each: each.squared_error).extrema if fits else best
    return [each for each in fits if _has_its_peaks(each)]


def fourier_candidates(problem: Problem, peaks: int | None, order: int | None) -> list[Fit]:
    """Fits of every order, with their peaks near the persistent ones; 0 `peaks` is any shape."""
    highest = min((min(problem.count, len(problem.grid)) - 1) // 2, HIGHEST_ORDER)
    if order and order > highest:
        raise sf.OptionError(f"--order can be at most {highest} with these patches and this grid")
    orders = [order] if order else range(2, highest + 1)
    if peaks == 0:
        return [found for each in orders if (found := fit(problem, order=each))]
    start = persistent_extrema(regularisation_path(problem), problem.grid, peaks)
    solvers = (partial(fit, problem, order=each) for each in orders)
    return [found for solve in solvers for found in _refine_extrema(solve, start, problem.grid)]


def tikhonov_candidates(problem: Problem, peaks: int | None, gain: float | None) -> list[Fit]:
    """Fits at the gains past the oscillating ones. Any `peaks` are placed at a middling gain."""
    path = regularisation_path(problem)
    smooth = [each.gain or 0 for each in smooth_fits(path)]
    if not (peaks or gain):
        return [each for each in path if (each.gain or 0) >= smooth[0]]
    gains, extrema = [gain] if gain else GAINS[GAINS.index(smooth[0]) :], Extrema()
    if peaks:
        extrema = persistent_extrema(path, problem.grid, peaks)
        solve = partial(fit, problem, gain=gain or smooth[len(smooth) // 2])
        placed = _refine_extrema(solve, extrema, problem.grid)
        extrema = min(placed, key=lambda each: each.squared_error).extrema if placed else extrema
    fits = [found for each in gains if (found := fit(problem, extrema, gain=each))]
    return [each for each in fits if not peaks or _has_its_peaks(each)]
