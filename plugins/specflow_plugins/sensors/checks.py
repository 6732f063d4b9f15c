"""Responses from which no sensitivity should be estimated.

The true curve is non-negative, so the best non-negative curve, however rough, leaves no more than
the noise. What it cannot explain is a fault of the data.
"""

from collections.abc import Sequence

import numpy as np

import specflow as sf
from specflow.errors import listed
from specflow_plugins.sensors.problem import Shot

FEWEST_PATCHES = 8
_FEWEST_COLOURS = 5
_FULL_SCALES = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
# A misfit is the RMS residual over the standard deviation of the responses.
_MISFIT_OK, _MISFIT_NOTED, _MISFIT_REFUSED = 0.02, 0.1, 0.3
_MOST_OUTLIERS = 6
_ANYWAY = "(--trust-chart goes on regardless)"


def without_saturated(shot: Shot, white_level: float | None) -> Shot:
    """Leaves out rows at the white level, or at a channel's maximum if that looks like one."""
    tops = shot.values.max(axis=0)
    if white_level:
        at_top = shot.values >= white_level
    else:
        at_top = shot.values == tops
        is_shared = [len(np.unique(shot.design[rows], axis=0)) > 1 for rows in at_top.T]
        at_top &= is_shared | np.isin(tops, _FULL_SCALES)
    clipped = np.asarray(at_top.any(axis=1))
    if not clipped.any():
        return shot
    names = listed(shot.names[clipped])
    if (~clipped).sum() < FEWEST_PATCHES:
        raise sf.InputError(
            f"{clipped.sum()} of the {len(clipped)} patches are saturated ({names}), which leaves "
            f"too few; shoot the chart again with less exposure"
        )
    sf.notify(f"left out {clipped.sum()} of the patches as saturated: {names}")
    return shot.take(~clipped)


def require_signal(shot: Shot, channels: Sequence[str]) -> None:
    for name, values in zip(channels, shot.values.T, strict=True):
        if not (values.max() > 0 and np.ptp(values) > 0):
            raise sf.InputError(
                f"the channel {name} is {values.max():g} at most and tells no patches apart: it is "
                "dark or saturated; leave it out with --bands"
            )
    if not shot.design.any():
        raise sf.InputError("the light has no power where the spectra reflect; check --illuminant")


def require_enough(count: int) -> None:
    if count < FEWEST_PATCHES:
        raise sf.InputError(
            f"there are too few patches: {count}, where at least {FEWEST_PATCHES} of different "
            "colours are needed; a chart of 24 or more is better"
        )


def require_colours(shots: Sequence[Shot]) -> None:
    singular = np.linalg.svd(
        np.vstack([s.design / s.design.max() for s in shots]), compute_uv=False
    )
    if (singular > 3e-3 * singular[0]).sum() < _FEWEST_COLOURS:
        raise sf.InputError(
            "too few patches differ in colour to tell wavelengths apart; use a chart with many "
            "hues, under a light with a broad spectrum"
        )


def _residuals(design: sf.Array, values: sf.Array) -> sf.Array:
    """What the best non-negative curves leave, as shares of each channel's spread."""
    from scipy.optimize import nnls

    basis, reduced = np.linalg.qr(design / design.max())
    scaled = values / np.maximum(values.std(axis=0), 1e-300)
    curves = [nnls(reduced, each, maxiter=100 * design.shape[1])[0] for each in scaled.T @ basis]
    return np.asarray(scaled - basis @ reduced @ np.transpose(curves))


def _misfit(design: sf.Array, values: sf.Array) -> float:
    return float(np.sqrt(np.mean(_residuals(design, values) ** 2)))


def _outliers(shot: Shot, misfit: float) -> list[str]:
    """A few rows without which the rest fit several times better, if there are such."""
    rest, names, outliers = shot, list[str](), list[str]()
    last = misfit
    for _ in range(min((len(shot.names) - 12) // 2, _MOST_OUTLIERS)):
        suspects = np.argsort(-(_residuals(rest.design, rest.values) ** 2).sum(axis=1))[:5]
        without = [rest.take(np.arange(len(rest.names)) != row) for row in suspects]
        misfits = [_misfit(each.design, each.values) for each in without]
        best = int(np.argmin(misfits))
        names.append(str(rest.names[suspects[best]]))
        if misfits[best] < min(misfit / 4, last / 2):
            outliers = names.copy()
        rest, last = without[best], misfits[best]
        if outliers and last < _MISFIT_OK:
            break
    return outliers


def require_consistent(shot: Shot) -> None:
    """Refuse responses that no sensor could have given, naming the likeliest cause."""
    design, values = shot.design, shot.values
    if (misfit := _misfit(design, values)) < _MISFIT_OK:
        return
    if _misfit(design, np.maximum(values / values.max(), 0) ** 2.2) < misfit / 2:
        raise sf.InputError(
            f"the responses are not linear in the light; add `! linearize --gamma 2.2`, or use raw "
            f"values {_ANYWAY}"
        )
    if _misfit(np.column_stack([design, np.full(len(design), design.max())]), values) < misfit / 3:
        raise sf.InputError(
            f"the responses hold an offset; subtract the black level or the flare {_ANYWAY}"
        )
    if outliers := _outliers(shot, misfit):
        raise sf.InputError(
            f"the responses of {listed(outliers)} do not match their spectra: these rows are "
            f"swapped, saturated or glossy; correct them, or --exclude them {_ANYWAY}"
        )
    message = f"the responses do not match the spectra (the best curves miss by {misfit:.0%})"
    remedy = "check the order of the rows, and that the values are linear and evenly lit"
    if misfit > _MISFIT_REFUSED:
        raise sf.InputError(f"{message}; {remedy} {_ANYWAY}")
    if misfit > _MISFIT_NOTED:
        sf.notify(f"{message}; {remedy}")


def require_one_sensor(shots: Sequence[Shot], fitted: Sequence[sf.Array]) -> None:
    """Refuse shots that each make sense alone, but that no one set of curves explains."""
    pairs = zip(shots, fitted, strict=True)
    errors = [(predicted - shot.values) / shot.values.std(axis=0) for shot, predicted in pairs]
    joint = np.sqrt(np.mean(np.vstack(errors) ** 2))
    if joint > _MISFIT_OK and joint > 4 * max(_misfit(s.design, s.values) for s in shots):
        raise sf.InputError(
            f"no one sensor explains the responses under all {len(shots)} lights (the curves miss "
            f"by {joint:.0%}); check the number and the order of --illuminant {_ANYWAY}"
        )
