"""Training and scoring from Python."""

import os
from itertools import chain
from typing import Any

import numpy as np

from specflow.api import training
from specflow.api.images import ImageEstimator, Images
from specflow.api.raster import Raster
from specflow.engine.progress import share_meter
from specflow.errors import InputError, OptionError, notify
from specflow.learning.estimator import Estimator
from specflow.learning.samples import Samples, gap_codes
from specflow.learning.trained import TrainedModel, as_model
from specflow.options import Names, Options, Wavelengths
from specflow.raster.metadata import Band, Signature, bands_at, bands_named
from specflow.registry.discovery import registry
from specflow.spectra.table import SpectralTable
from specflow.tables.headings import heading_wavelengths
from specflow.validation.evaluation import Evaluation, ScoreOptions
from specflow.work_shares import progress_share

_HIGHEST_MEAN_REFLECTANCE = 2.0


class _Description(Options):
    """What arrays do not say, in any form that the command line takes."""

    bands: Names | None = None
    wavelengths: Wavelengths | None = None
    target: Names | None = None


def _as_samples(X: Any, y: Any, *, labelled: bool, groups: Any, **description: Any) -> Samples:
    given = _Description(**description)
    if isinstance(X, Samples):
        if y is not None:
            raise OptionError("`Samples` hold their own truth; leave out the second argument")
        if given.target:
            raise OptionError("`Samples` name their own targets; give `target` to `sf.sample`")
        if given.bands or given.wavelengths:
            raise OptionError(
                "`Samples` describe their own bands; give `bands` and `wavelengths` to `sf.sample` "
                "or `sf.open`, and pick bands with `! bands` before sampling"
            )
        return X if groups is None else X.replace(groups=groups)
    wavelengths: Any = given.wavelengths
    if isinstance(X, SpectralTable):
        X, wavelengths = X.values, X.wavelengths if labelled else wavelengths
    if np.ndim(X) != 2:
        raise InputError(
            f"the samples must be a (samples, bands) array, not of shape {np.shape(X)}; "
            f"`sf.sample` takes them from files"
        )
    bands = bands_named(given.bands) if given.bands else (Band(),) * np.shape(X)[1]
    if not labelled:
        truth = _targets(y, wavelengths)
        if given.target:
            truth["target"] = Signature(bands_named(given.target))
        samples = Samples(values=X, signature=Signature(bands), groups=groups, **truth)
        assert samples.targets is not None
        for code in chain.from_iterable(map(gap_codes, samples.targets.T)):
            raise InputError(f"the targets hold {code:g}, a code for a gap; leave those rows out")
        return samples
    if wavelengths is not None:
        if len(wavelengths) != len(bands):
            raise InputError(f"there are {len(bands)} bands but {len(wavelengths)} wavelengths")
        bands = tuple(Band(b.name, float(nm)) for b, nm in zip(bands, wavelengths, strict=True))
    return Samples(values=X, signature=Signature(bands), groups=groups, labels=y)


def _column_names(X: Any) -> list[str] | None:
    """A data frame's headings, if they are names, so that another order is noticed later."""
    columns = list(getattr(X, "columns", ()))
    are_names = all(isinstance(each, str) for each in columns) and not heading_wavelengths(columns)
    return columns if are_names and 0 < len(columns) == len(set(columns)) else None


def _targets(y: Any, wavelengths: Any) -> dict[str, Any]:
    if y is None or np.isscalar(y) or isinstance(y, os.PathLike):
        raise InputError(
            "give the true spectra or values after the samples, as an array or from "
            "`sf.read_spectra`"
        )
    names = None
    if isinstance(y, SpectralTable):
        y, names, wavelengths = y.values, y.names, y.wavelengths
    if wavelengths is None:
        return {"targets": y}
    values = np.asarray(y)
    are_numbers = values.dtype.kind in "uif" and values.size > 0
    too_high = are_numbers and values.mean() > _HIGHEST_MEAN_REFLECTANCE
    if too_high:
        notify("the spectra are far above 1, so they have no colour errors; divide percent by 100")
    target = Signature(bands_at(wavelengths), None if too_high else "reflectance")
    return {"targets": y, "names": names, "target": target}


def train(
    estimator: str | Estimator,
    X: Any,
    y: Any = None,
    groups: Any = None,
    *,
    bands: Any = None,
    wavelengths: Any = None,
    target: Any = None,
    variance: Any = None,
    folds: int = 0,
    progress: bool = True,
    **options: Any,
) -> TrainedModel:
    """Fit an estimator to `Samples`, or to values (samples, bands) and their labels or numbers.

    `wavelengths` are those of the spectra, or for a classifier those of the bands. `target` names
    other numbers. An estimator of either kind takes floats, or a named `target`, for numbers, and
    integers and text for classes. `variance` is that of single pixels, in any shape that broadcasts
    to the values'. With `folds`, `model.card.held_out` has the scores of nested cross-validation.
    Other options are the scores' or the estimator's; those left out are chosen by cross-validation.
    An estimator that learns from whole images, such as `pca`, also takes a `Raster`.
    A long fit shows its `progress` on stderr.
    """
    own = registry.estimators[estimator].model_fields if isinstance(estimator, str) else {}
    for_scores = options.keys() & ScoreOptions.model_fields.keys() - own.keys()
    scoring = {name: options.pop(name) for name in for_scores}
    if isinstance(estimator, str):
        if target is not None and registry.estimators[estimator].owns_target(target):
            options["target"], target = target, None
        estimator = registry.estimators[estimator](**options)
    elif options:
        raise OptionError("give the options to the Estimator object, or name the estimator")
    if isinstance(estimator, ImageEstimator) and isinstance(X, Raster):
        return training.fit_images(estimator, Images.of([("the raster", X)], progress=progress))
    labelled = estimator.learns != "values"
    if estimator.learns == "either":
        is_table = isinstance(y, SpectralTable) or np.ndim(y) > 1
        labelled = not (target or is_table or np.asarray(y).dtype.kind == "f")
    elif labelled and target:
        raise OptionError(f"{estimator.name} learns no numbers; leave out `target`")
    if bands is None and not (labelled and wavelengths is not None):
        bands = _column_names(X)
    samples = _as_samples(
        X, y, labelled=labelled, groups=groups, bands=bands, wavelengths=wavelengths, target=target
    )
    if variance is not None:
        try:
            samples = samples.replace(variance=np.broadcast_to(variance, samples.values.shape))
        except ValueError:
            raise InputError(
                f"a variance of shape {np.shape(variance)} does not fit samples of shape "
                f"{samples.values.shape}"
            ) from None
    score_options = ScoreOptions(**scoring)
    with share_meter(f"train {estimator.name}", shown=progress):
        with progress_share(1 / (1 + folds)):
            model = training.fit(estimator, samples)
        if folds and (
            scored := training.cross_validate(estimator, samples, model, folds, score_options)
        ):
            model = model.with_card(held_out=scored.figures())
    is_flat = not labelled and not isinstance(y, SpectralTable) and np.ndim(y) == 1
    return model.with_card(flat_output=True) if is_flat else model


def evaluate(
    model: TrainedModel | str | os.PathLike[str],
    X: Any,
    y: Any = None,
    groups: Any = None,
    *,
    bands: Any = None,
    wavelengths: Any = None,
    trust_input: bool = False,
    **options: Any,
) -> Evaluation:
    """Score a model on `Samples`, or on values (samples, bands) and their labels or spectra."""
    if not isinstance(trained := as_model(model), TrainedModel):
        raise OptionError("give a trained model or its file first; see also `sf.from_sklearn`")
    labelled = bool(trained.output.classes)
    is_array = not isinstance(X, Samples)
    if bands is None and trained.inputs.band_names:
        bands = _column_names(X)
    if is_array and wavelengths is None and not labelled:
        wavelengths = trained.wavelengths
    samples = _as_samples(
        X, y, labelled=labelled, groups=groups, bands=bands, wavelengths=wavelengths
    )
    if is_array and samples.signature.bands == (Band(),) * len(trained.inputs.bands):
        # A bare array has its columns in the model's order, as for `model.predict`.
        samples = samples.replace(signature=Signature(trained.inputs.bands))
    scored = training.evaluate(trained, samples, ScoreOptions(**options), trust_input=trust_input)
    _ = scored.scores  # truth that does not fit the model is refused here, not on first use
    return scored
