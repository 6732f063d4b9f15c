"""`--save` and `--load`: what a stage's first pass found on one image, for use on others."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PositiveInt, ValidationError

from specflow.errors import InputError, OptionError, OutputExistsError
from specflow.identity import digest
from specflow.pipeline.stage import FirstPass, Stage, Step
from specflow.pipeline.statistic_file import read_statistic, write_statistic
from specflow.raster.history import as_chain, value_changes
from specflow.raster.spec import RasterSpec
from specflow.whole_files import check_target, saving

Conditions = dict[str, tuple[str, str]]


class _Facts(BaseModel, defer_build=True):
    """What a saved statistic is of."""

    conditions: Conditions
    """For all that must be the same where it is loaded: a hash, and text for a message."""
    height: PositiveInt = 1
    width: PositiveInt = 1
    crs: str | None = None
    transform: tuple[float, float, float, float, float, float] | None = None
    fitted_to: str | None = None
    """As in the stage's entry in the history, by which a model knows the statistic."""
    made_from: str
    content: str


def stage_conditions(stage: Stage, given: RasterSpec) -> Conditions:
    record = stage.record()
    options = {name: value for name, value in stage if name in record.options}
    bands = [label.lower() for label in given.band_labels]
    wavelengths = [round(centre) for centre in given.wavelengths or ()]
    earlier = [each for each in given.history or () if each.key]
    return {
        "stage": (stage.name, stage.name),
        "options": (digest(options), str(record)),
        "bands": (digest(bands, wavelengths), ", ".join(given.band_labels)[:200]),
        "earlier stages": (digest(value_changes(earlier)), as_chain(earlier)),
    }


def _storage(given: RasterSpec, step: Step) -> Conditions:
    """A statistic of stored values holds only for values that are stored alike."""
    scales = [(band.scale, band.offset) for band in given.bands]
    text = f"{given.dtype}, with a scale of {scales[0][0]:g}"
    return {"storage": (digest(str(given.dtype), scales), text)} if step.stored else {}


def _read(path: Path, owner: type | None = None) -> tuple[_Facts, Any]:
    facts, statistic = read_statistic(path, owner)
    try:
        return _Facts(**facts), statistic
    except ValidationError as error:
        raise InputError(f"{path} is damaged; make it again with --save") from error


def _first_pass(stage: Stage, step: Step) -> FirstPass[Any]:
    if not isinstance(step.apply, FirstPass):
        raise OptionError(f"{stage.name} makes no first pass here; leave out --save and --load")
    return step.apply


def check_save(path: Path, stage: Stage, step: Step) -> None:
    _first_pass(stage, step)
    check_save_target(path)


def check_save_target(path: Path) -> None:
    """Refuse, before any work is done, to replace a file that is not a saved first pass."""
    check_target(path, overwrite=True)
    try:
        if path.exists():
            _read(path)
    except InputError:
        raise OutputExistsError(f"{path} is not a saved first pass; name another file") from None


def save_pass(
    path: Path,
    stage: Stage,
    given: RasterSpec,
    step: Step,
    found: Any,
    made_from: str,
    *,
    overwrite: bool,
) -> None:
    """Write what the stage `found`. `made_from` is the fingerprint of its input."""
    history = step.spec.history
    facts = _Facts(
        conditions=stage_conditions(stage, given) | _storage(given, step),
        height=given.height,
        width=given.width,
        crs=given.crs,
        transform=given.transform and tuple(given.transform)[:6],
        fitted_to=history[-1].fitted_to if history else None,
        made_from=made_from,
        content=digest(found),
    )
    _write(path, facts, found, stage, overwrite)


def save_found(
    path: Path, stage: Stage, conditions: Conditions, found: Any, made_from: str, *, overwrite: bool
) -> None:
    """Write what a stage `found` in all its scenes. `made_from` is their fingerprint."""
    facts = _Facts(conditions=conditions, made_from=made_from, content=digest(found))
    _write(path, facts, found, stage, overwrite)


def load_found(path: Path, stage: Stage, conditions: Conditions) -> Any:
    """What `save_found` wrote."""
    _require_same(path, _read(path)[0], conditions)
    return _read(path, type(stage))[1]


def _write(path: Path, facts: _Facts, found: Any, stage: Stage, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        old = _read(path)[0]
        is_same_result = old.made_from == facts.made_from or old.content == facts.content
        if not (is_same_result and old.conditions == facts.conditions):
            raise OutputExistsError(
                f"{path} holds another first pass; remove it, or give --save another name"
            )
    with saving(path, overwrite=True) as temporary:
        write_statistic(temporary, facts.model_dump(), found, type(stage))


def load_pass(path: Path, stage: Stage, given: RasterSpec) -> tuple[Step, str | None]:
    """The stage's step with the saved statistic in place of a pass, and what that was fitted to."""
    from affine import Affine

    facts = _read(path)[0]
    _require_same(path, facts, stage_conditions(stage, given))
    # The stage is planned for the image that it measured: its targets lie there, and it may divide
    # a sum by that image's size.
    saved_grid = facts.model_dump(include={"height", "width", "crs"})
    saved_grid["transform"] = facts.transform and Affine(*facts.transform)
    measured = given.replace(**saved_grid, live=False)
    step = stage.plan(measured)
    first_pass = _first_pass(stage, step)
    _require_same(path, facts, _storage(given, step))
    lacks_columns = first_pass.per_column and given.width != measured.width
    if lacks_columns or (step.reads and given.shape != measured.shape):
        raise InputError(
            f"{path} is for an image of {facts.width} x {facts.height} pixels, and {stage.name} "
            f"cannot use it on one that is {given.width} wide; make another with --save"
        )
    if not step.reads:
        own = {name: getattr(given, name) for name in (*saved_grid, "gcps", "rpcs", "live")}
        step = replace(step, spec=step.spec.replace(**own))
    return replace(step, apply=first_pass.finish(_read(path, type(stage))[1])), facts.fitted_to


def _require_same(path: Path, facts: _Facts, conditions: Conditions) -> None:
    for what, (key, text) in conditions.items():
        saved_key, saved_text = facts.conditions.get(what, ("", "unknown"))
        if key != saved_key:
            raise InputError(
                f"{path} and this job differ in their {what}; give the same as when it was saved, "
                f"or make another with --save\n  saved: {saved_text}\n  now:   {text}"
            )
