"""Whether a model may be applied to an input, and in which order it wants the bands."""

from collections.abc import Sequence

import numpy as np

from specflow.errors import InputError
from specflow.raster.meaning import Signature, StageRecord

_SAME_WAVELENGTH = 0.51  # nm: some formats round to whole nanometres


def band_order(trained: Signature, given: Signature, *, trust: bool = False) -> list[int]:
    """For each band of the model, the input's band. Raises if the two are known to differ.

    With `trust`, only the bands' number and names are checked.
    """
    order = _by_name(trained, given)
    if order is None:
        if len(trained.bands) != len(given.bands):
            raise _refusal(
                "bands", _bands(trained), _bands(given), remedy="give the bands it was trained on"
            )
        order = list(range(len(given.bands)))
    if not trust:
        _check_wavelengths(trained, given, order)
        _check_history(trained.history, given.history)
        if trained.quantity and given.quantity and trained.quantity != given.quantity:
            remedy = "convert the input, or train on the same quantity"
            raise _refusal("quantity", trained.quantity, given.quantity, remedy=remedy)
    return order


def _by_name(trained: Signature, given: Signature) -> list[int] | None:
    if not (trained.band_names and given.band_names):
        return None
    wanted, present = ([name.lower() for name in s.band_labels] for s in (trained, given))
    if wanted == present:
        return list(range(len(wanted)))
    if len(set(wanted)) == len(wanted) and sorted(wanted) == sorted(present):
        return [present.index(name) for name in wanted]
    remedy = "name them with --bands, or pick them with `! bands`"
    raise _refusal("bands", _bands(trained), _bands(given), remedy=remedy)


def _check_wavelengths(trained: Signature, given: Signature, order: list[int]) -> None:
    if trained.wavelengths and given.wavelengths:
        ours, theirs = np.array(trained.wavelengths), np.array(given.wavelengths)[order]
        if len(differing := np.flatnonzero(np.abs(ours - theirs) > _SAME_WAVELENGTH)):
            first = differing[0]
            sides = (f"band {first + 1} at {side[first]:g} nm" for side in (ours, theirs))
            raise _refusal("wavelengths", *sides, remedy="resample the input, or train on it")


def _check_history(
    trained: Sequence[StageRecord] | None, given: Sequence[StageRecord] | None
) -> None:
    if trained is None or given is None:
        return
    ours, theirs = ([record for record in side if record.key] for side in (trained, given))
    if [(r.name, r.key) for r in ours] != [(r.name, r.key) for r in theirs]:
        shown = (" ".join(f"! {record}" for record in side) or "none" for side in (ours, theirs))
        remedy = "run the same stages first, or pass --trust-input if that was done elsewhere"
        raise _refusal("stages", *shown, remedy=remedy)


def _bands(signature: Signature) -> str:
    labels = signature.band_names or ()
    shown = ", ".join(labels if len(labels) <= 12 else (*labels[:6], "...", labels[-1]))
    return f"{len(signature.bands)} bands" + (f" ({shown})" if shown else "")


def _refusal(what: str, *sides: str, remedy: str) -> InputError:
    trained, given = sides
    return InputError(
        f"the model and the input differ in their {what}; {remedy}\n"
        f"  model: {trained}\n  input: {given}"
    )
