"""The one rule for whether an input is what a model learned from."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from specflow.errors import InputError
from specflow.raster.history import History, as_chain, value_changes
from specflow.raster.metadata import Band, Signature, StageRecord
from specflow.registry.discovery import registry
from specflow.wavelength_units import SAME_WAVELENGTH

_MOST_MULTISPECTRAL_BANDS = 12


def band_order(trained: Signature, given: Signature, *, trust: bool = False) -> list[int]:
    """For each band of the model, the input's band. Raises unless the input suits the model.

    With `trust`, the input need only have the bands: by name, or if unnamed by position.
    """
    order = _by_name(trained, given) or _by_wavelength(trained, given)
    if trust:
        return order
    bands = [given.bands[index] for index in order]
    _check_stages(trained, given)
    _check_identified(trained, bands)
    _check_wavelengths(trained, bands)
    _check_not_bad(trained, given, order)
    if trained.quantity and given.quantity and trained.quantity != given.quantity:
        remedy = "convert the input, or train on the same quantity"
        raise _refusal("quantity", trained.quantity, given.quantity, remedy)
    if trained.tone and given.tone and trained.tone != given.tone:
        remedy = (
            "give a file saved like those it learned from, or train on one saved like this (for "
            "colour, with `! linearize` first for both); if the file is wrong, give "
            f"--tone {trained.tone}"
        )
        raise _refusal("tone curve", trained.tone, given.tone, remedy)
    if trained.object_means and given.object_means is False:
        remedy = "apply it to polygons with `specflow label`, or train one on single pixels"
        raise _refusal("samples", "the means of polygons", "single pixels", remedy)
    return order


def completed(signature: Signature, provenance: Mapping[str, Any]) -> Signature:
    """A stored signature, with the facts that release 0.1 kept only in the provenance."""
    for truth in registry.truths:
        signature = truth.completed(signature, provenance)
    return signature


def shared_bands(
    scenes: Sequence[tuple[str, Signature]], *, keep_bad: bool = False
) -> tuple[Signature, list[list[int]]]:
    """What a model of several named scenes learns from, and where its bands are in each scene.

    A band that any of them marks as bad is left out.
    """
    first_name, first = next((scene for scene in scenes if scene[1].band_names), scenes[0])
    orders = []
    for name, signature in scenes:
        unmarked = tuple(dataclasses.replace(band, bad=False) for band in signature.bands)
        try:
            orders.append(band_order(first, dataclasses.replace(signature, bands=unmarked)))
        except InputError as error:
            raise InputError(f"a model of {first_name} would not fit {name}: {error}") from error
    bad = {
        position
        for (_, signature), order in zip(scenes, orders, strict=True)
        for position, index in enumerate(order)
        if signature.bands[index].bad
    }
    if keep_bad or not bad:
        return first, orders
    if not (good := [position for position in range(len(first.bands)) if position not in bad]):
        raise InputError(f"every band of {first_name} is marked as bad; pass --keep-bad-bands")
    shared = dataclasses.replace(first.of_bands(good), left_out=tuple(sorted(bad)))
    return shared, [[order[position] for position in good] for order in orders]


def _by_name(trained: Signature, given: Signature) -> list[int] | None:
    if not (trained.band_names and given.band_names):
        return None
    wanted = [name.lower() for name in trained.band_names]
    present = [name.lower() for name in given.band_names]
    if wanted == present:
        return list(range(len(wanted)))
    if all(wanted.count(name) == present.count(name) == 1 for name in wanted):
        return [present.index(name) for name in wanted]
    raise _band_refusal(trained, given, "name them with --bands, or pick them with `! bands`")


def _by_wavelength(trained: Signature, given: Signature) -> list[int]:
    """The bands by position, sorted like the model's if they have its wavelengths."""
    order = _by_position(trained, given)
    if not (trained.wavelengths and given.wavelengths):
        return order
    wanted, present = np.array(trained.wavelengths), np.array(given.wavelengths)[order]
    if np.abs(wanted - present).max() <= SAME_WAVELENGTH:
        return order
    ranks = np.argsort(np.argsort(wanted, kind="stable"))
    rearranged = np.argsort(present, kind="stable")[ranks]
    if np.abs(wanted - present[rearranged]).max() <= SAME_WAVELENGTH:
        return [order[index] for index in rearranged]
    return order


def _by_position(trained: Signature, given: Signature) -> list[int]:
    """The bands in order, allowing for bad ones that either side has left out."""
    wanted, present = _positions_in_image(trained), _positions_in_image(given)
    if _bands_in_image(trained) == _bands_in_image(given):
        if set(wanted) <= set(present):
            return [present.index(position) for position in wanted]
    else:
        for order in (list(range(len(present))), given.good_bands):
            if len(order) == len(wanted):
                return order
    raise _band_refusal(trained, given, "give the bands it was trained on")


def _bands_in_image(signature: Signature) -> int:
    return len(signature.bands) + len(signature.left_out or ())


def _positions_in_image(signature: Signature) -> list[int]:
    return [n for n in range(_bands_in_image(signature)) if n not in (signature.left_out or ())]


def _check_identified(trained: Signature, bands: Sequence[Band]) -> None:
    """Refuse to guess the order of bands that the model knows by name or by wavelength."""
    unknown = []
    for ours, theirs in zip(trained.bands, bands, strict=True):
        if ours.name and theirs.name:
            if ours.name.lower() != theirs.name.lower():
                raise _refusal("bands", ours.name, theirs.name, "name them with --bands")
        elif (ours.name or ours.wavelength) and not (ours.wavelength and theirs.wavelength):
            unknown.append(ours)
    if not unknown or len(bands) == 1 or _is_spectrum(trained):
        return
    if all(band.name for band in unknown):
        option = "--bands " + ",".join(str(band.name) for band in unknown)
    else:
        option = "--wavelengths " + ",".join(f"{b.wavelength:g}" for b in unknown if b.wavelength)
    raise InputError(
        "the input does not say which band is which, and the model needs to know; list them in "
        f"the input's own order. If that is the model's order, give {option}"
    )


def _is_spectrum(signature: Signature) -> bool:
    """Whether there are so many bands, by rising wavelength, that no file has another order."""
    centres = list(signature.wavelengths or ())
    return len(centres) > _MOST_MULTISPECTRAL_BANDS and centres == sorted(centres)


def _check_wavelengths(trained: Signature, bands: Sequence[Band]) -> None:
    for number, (ours, theirs) in enumerate(zip(trained.bands, bands, strict=True), start=1):
        if not (ours.wavelength and theirs.wavelength):
            continue
        if abs(ours.wavelength - theirs.wavelength) > SAME_WAVELENGTH:
            model, found = (f"band {number} at {b.wavelength:g} nm" for b in (ours, theirs))
            raise _refusal("wavelengths", model, found, "resample the input, or train on it")


def _check_not_bad(trained: Signature, given: Signature, order: Sequence[int]) -> None:
    # Arrays do not say which of their bands were marked, and release 0.1 overlooked some marks.
    if trained.history is None or trained.left_out is None:
        return
    for ours, index in zip(trained.bands, order, strict=True):
        if given.bands[index].bad and not ours.bad:
            raise InputError(
                f"the model needs {given.band_labels[index]}, which the input marks as bad; train "
                "without it (`! bands --drop`), or pass --trust-input if its values are sound"
            )


def _check_stages(trained: Signature, given: Signature) -> None:
    ours, theirs = trained.history, given.history
    if ours is None or theirs is None:
        return
    if ours and all(record.uses_neighbours is None for record in ours):
        # Release 0.1 forgot the stages of tiles whose histories differed, and so did its models.
        unmerged = tuple(record for record in theirs if not record.merged)
        if value_changes(ours) and value_changes(ours) == value_changes(unmerged):
            return
    trust = "or pass --trust-input if that was done elsewhere"
    if value_changes(ours) != value_changes(theirs):
        model, found = (as_chain(r for r in side if r.key) for side in (ours, theirs))
        raise _refusal("stages", model, found, f"{_stages_remedy(ours, theirs)}, {trust}")
    if mask := _missing_mask(ours, theirs, trained.object_means):
        remedy = f"run `! {mask}` where training did, {trust}"
        raise _refusal("masks", as_chain(ours), as_chain(theirs), remedy)
    for one, other in zip(*([r for r in side if r.key] for side in (ours, theirs)), strict=True):
        if one.fitted_to and other.fitted_to and one.fitted_to != other.fitted_to:
            raise InputError(
                f"`! {one.name}` measures its whole input, and this is not the image and extent "
                "that it measured in training, so its result means something else; run it on "
                "that image with --save FILE, and here with --load FILE, or pass --trust-input"
            )


def _stages_remedy(ours: History, theirs: History) -> str:
    name, *others = [name for name, _ in {*value_changes(theirs)} - {*value_changes(ours)}] or [""]
    own = not others and name in registry.stages and registry.stages[name].model_remedy
    return own or "run the same stages first"


def _missing_mask(ours: History, theirs: History, object_means: bool | None) -> StageRecord | None:
    """A mask that kept pixels out of a mean or a local statistic in training, and does not now."""
    # Both sides have the same stages with keys, so the masks before each can be compared.
    ends = [[index for index, record in enumerate(side) if record.key] for side in (ours, theirs)]
    points = [pair for pair in zip(*ends, strict=True) if ours[pair[0]].uses_neighbours]
    if object_means:
        points.append((len(ours), len(theirs)))
    for our_end, their_end in points:
        for mask in ours[:our_end]:
            if mask.mask_key and not any(_same_mask(mask, r) for r in theirs[:their_end]):
                return mask
    return None


def _same_mask(mask: StageRecord, other: StageRecord) -> bool:
    # The outputs of release 0.1 have a mask's options, but no key for them.
    same_options = mask.mask_key == other.mask_key or mask.options == other.options
    return mask.name == other.name and same_options


def _band_refusal(trained: Signature, given: Signature, remedy: str) -> InputError:
    return _refusal("bands", _described(trained), _described(given), remedy)


def _described(signature: Signature) -> str:
    text = f"{len(signature.bands)} band{'s' * (len(signature.bands) != 1)}"
    if names := signature.band_names:
        text += f" ({', '.join(names if len(names) <= 12 else (*names[:6], '...', names[-1]))})"
    if signature.left_out:
        text += f", without the bad bands {', '.join(str(n + 1) for n in signature.left_out)}"
    return text


def _refusal(what: str, trained: str, given: str, remedy: str) -> InputError:
    return InputError(
        f"the model and the input differ in their {what}; {remedy}\n"
        f"  model: {trained}\n  input: {given}"
    )
