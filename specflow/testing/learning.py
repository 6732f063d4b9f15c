"""The checks of an estimator and its model."""

import tempfile
from pathlib import Path

import numpy as np

from specflow.api import training
from specflow.arrays import Array
from specflow.errors import InputError
from specflow.identity import digest
from specflow.learning.estimator import Estimator
from specflow.learning.samples import Samples
from specflow.learning.trained import TrainedModel, load_model
from specflow.raster.metadata import Band, Signature, bands_at
from specflow.testing.shared import (
    ContractError,
    check_options,
    check_threads,
    registered,
    require,
    same,
    sent_to_worker,
)


def example_samples() -> Samples:
    """Simulated responses in three bands, with both classes and spectra to learn."""
    rng = np.random.default_rng(0)
    nm = np.arange(400.0, 701, 10)
    bumps = np.exp(-(((nm - [[450], [550], [620]]) / 50) ** 2))
    amounts = rng.random((90, 3))
    spectra = 0.05 + 0.6 * amounts @ bumps
    return Samples(
        values=np.rint(4000 * spectra @ bumps.T / bumps.sum(axis=1)),
        signature=Signature((Band(),) * 3),
        labels=np.array(["birch", "pine", "spruce"])[amounts.argmax(axis=1)],
        targets=spectra,
        target=Signature(bands_at(nm), "reflectance"),
    )


def check_estimator(estimator: Estimator, samples: Samples | None = None) -> None:
    """Fit to a few samples, by default `example_samples()`, and check the model."""
    check_options(estimator)
    name, samples = estimator.name, samples or example_samples()
    for attribute in ("learns", "produces"):
        require(hasattr(estimator, attribute), f"{name} needs the class attribute `{attribute}`")
    require(
        estimator.learns in ("classes", "values", "either", "features"),
        f"{name}: `learns` must be 'classes', 'values', 'either' or 'features', "
        f"not {estimator.learns!r}",
    )
    with registered("estimator", type(estimator)):
        before = digest(samples.replace(images=()))
        trained = training.fit(estimator, samples)
        after = digest(samples.replace(images=()))
        require(after == before, f"{name} changed the samples; work on a copy")
        require(
            isinstance(trained.model, estimator.produces),
            f"{name} returned a {type(trained.model).__name__}; make `produces` say so",
        )
        pixels = np.ascontiguousarray(samples.values.T)

        def predicted(each: TrainedModel) -> Array:
            if each.sees_neighbours:  # `check_stage` on `predict` tests its radius and stride
                return each.predict_samples(samples)
            return each.model.predict(pixels)

        if not trained.sees_neighbours:
            _check_predictions(trained, pixels)
        whole = np.array(predicted(trained))
        require(
            same(predicted(training.fit(estimator, samples)), whole),
            f"{name} gives another model from the same samples; seed its random numbers",
        )
        for copy in (sent_to_worker(trained, f"the model of {name}"), _saved_and_loaded(trained)):
            require(
                same(predicted(copy), whole),
                f"the model of {name} changes when it is saved; keep all that it knows in fields",
            )


def _check_predictions(trained: TrainedModel, pixels: Array) -> None:
    model, culprit, count = trained.model, f"the model of {trained.name}", pixels.shape[1]
    given = pixels.copy()
    whole = np.array(model.predict(given))
    require(same(given, pixels), f"{culprit} changed the pixels; work on a copy")
    if classes := len(trained.output.classes):
        require(
            whole.shape == (count,) and np.isin(whole, np.arange(classes)).all(),
            f"{culprit} must return (pixels,) indices from 0 to {classes - 1}, "
            "as in `samples.class_indices`",
        )
    else:
        expected = len(trained.output.bands), count
        require(whole.shape == expected, f"{culprit} returned {whole.shape}, not {expected}")
    for layer, bands in model.layers.items():
        shape = np.atleast_2d(model.layer(layer, pixels)).shape
        require(shape == (len(bands), count), f"{culprit}: the layer {layer} has the shape {shape}")

    parts = np.split(pixels, [1, 8, count // 2], axis=1)
    require(
        same(np.concatenate([model.predict(part) for part in parts], axis=-1), whole),
        f"{culprit} gives other values for some pixels alone than among others; "
        "take no statistic of the block, and use `sf.mix` for matrix products",
    )
    counts = np.clip(pixels, 0, 65535).astype(np.uint16)
    require(
        np.allclose(model.predict(counts), model.predict(counts.astype(float)), 1e-5, 1e-6),
        f"{culprit} gives other values for uint16 pixels; convert them to floats first",
    )
    check_threads(model.predict, np.array_split(pixels, 8, axis=1), culprit)


def _saved_and_loaded(trained: TrainedModel) -> TrainedModel:
    with tempfile.TemporaryDirectory() as folder:
        try:
            trained.save(Path(folder, "model.npz"))
            return load_model(Path(folder, "model.npz"))
        except (TypeError, ValueError, InputError) as error:
            raise ContractError(
                f"the model of {trained.name} cannot be saved and loaded ({error}); "
                "its fields may hold only numbers, text, arrays and `sf.Frozen` values"
            ) from error
