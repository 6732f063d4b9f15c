"""A model together with what it was trained on: the thing that users hold, save and load."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, InstanceOf

from specflow.arrays import Array
from specflow.errors import InputError, OptionError
from specflow.identity import digest, hashed_fields
from specflow.learning.compatibility import completed
from specflow.learning.estimator import PREDICTION, Model
from specflow.learning.images import Image
from specflow.learning.model_file import Card, read_model, requirements, write_model
from specflow.learning.neighbourhood import NeighbourhoodModel
from specflow.learning.samples import Samples
from specflow.options import locate, suggest
from specflow.raster.metadata import Band, Signature, from_labels
from specflow.remote import as_path
from specflow.tables.headings import heading_wavelengths
from specflow.threads import available_cores, parallel_map, stop_if_asked

# Larger batches leave the processor's cache; on smaller ones, threads wait for the interpreter.
_BATCH_BYTES = 2**24
_BATCH_SIZES = 512, 2**17
_UNSTATED_SCRATCH = 512
_ROWS_A_TASK = 1024, 2**17
_OUTSIDE = "extrapolated"


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel:
    """What `sf.train`, `sf.load_model` and `sf.from_sklearn` return."""

    model: Model
    card: Card
    files: tuple[Path, ...] = ()

    @classmethod
    def of(
        cls, estimator: str, model: Model, inputs: Signature, output: Signature, **card: Any
    ) -> TrainedModel:
        """A model that was trained elsewhere, in the form that `estimator` produces."""
        card |= {"estimator": estimator, "requires": requirements(estimator, model)}
        return cls(model, Card(inputs=inputs, output=output, **card))

    @property
    def name(self) -> str:
        return self.card.estimator

    @cached_property
    def inputs(self) -> Signature:
        """The bands, quantity and stages that it was trained on."""
        inputs = self.card.inputs
        if self.output.quantity == "xyz":  # release 0.1 did not record that these need linear light
            inputs = dataclasses.replace(inputs, tone="linear")
        if self.output.quantity == "features":  # the model that follows learns from what they give
            return dataclasses.replace(inputs, object_means=None)
        return completed(inputs, self.card.provenance)

    @property
    def output(self) -> Signature:
        return self.card.output

    @property
    def wavelengths(self) -> tuple[float, ...] | None:
        """Of the predicted spectra."""
        return self.output.wavelengths

    @property
    def labels(self) -> Array:
        """The label of each class index, as text or numbers like the training labels."""
        classes = self.output.classes
        return np.array([each.name if self.card.text_labels else each.value for each in classes])

    @property
    def layers(self) -> dict[str, tuple[Band, ...]]:
        """What can be predicted besides the result itself."""
        ranged = {_OUTSIDE: (Band(_OUTSIDE),)} if self.card.input_range else {}
        return self.model.layers | ranged

    @property
    def _batch(self) -> int:
        """How many pixels the model is given at once."""
        pixel_bytes = (self.model.scratch or _UNSTATED_SCRATCH) + 8 * len(self.inputs.bands)
        fitting = _BATCH_BYTES // pixel_bytes
        # Rows whose length is a power of two compete for the same cache lines, so 8 is taken off.
        return int(np.clip(fitting // 64 * 64, *_BATCH_SIZES)) - 8

    def bands_of(self, layer: str | None) -> tuple[Band, ...]:
        layer = None if layer == PREDICTION else layer
        if layer is not None and layer not in self.layers:
            choices = suggest(layer, [PREDICTION, *self.layers])
            raise OptionError(f"this model has no layer {layer!r}; {choices}")
        bands = self.output.bands if layer is None else self.layers[layer]
        return from_labels(bands) if self.output.classes else bands

    def outside(self, pixels: Array) -> Array:
        """Which pixels (bands, n) lie outside the training range in some band."""
        outside = np.zeros(pixels.shape[1], bool)
        for band, (low, high) in zip(pixels, self.card.input_range or (), strict=False):
            if pixels.dtype.kind != "f":  # integer bounds spare converting the pixels to floats
                low, high = int(np.ceil(low)), int(np.floor(high))
            outside |= (band < low) | (band > high)
        return outside

    def can_predict(self, pixels: Array) -> Array:
        """Which decoded pixels (bands, ...) have a result. The others are nodata."""
        valid = np.isfinite(pixels).all(axis=0)
        return np.asarray(valid & pixels.any(axis=0) if self.model.sees_only_angles else valid)

    def require_angles(self, values: Array) -> None:
        """Refuse samples (n, bands) of zeros, if this model sees only their direction."""
        if self.model.sees_only_angles and not values.any(axis=1).all():
            raise InputError(
                "some samples are 0 in every band, and so have no spectral angle; "
                "leave them out, as --nodata 0 does"
            )

    def predict_pixels(
        self, pixels: Array, layer: str | None = None, dtype: Any = np.float64
    ) -> Array:
        """Values or class indices (k, n) of valid pixels (bands, n), on this thread."""
        result = np.empty((len(self.bands_of(layer)), pixels.shape[1]), dtype)
        batch = self._batch
        for start in range(0, pixels.shape[1], batch):
            stop_if_asked()
            part = pixels[:, start : start + batch]
            if layer in (None, PREDICTION):
                self.model.predict_into(part, result, start)
            elif layer == _OUTSIDE:
                result[:, start : start + batch] = self.outside(part)
            else:
                result[:, start : start + batch] = self.model.layer(str(layer), part)
        return result

    def predict_layers(self, pixels: Array, names: Sequence[str], dtype: Any = np.float64) -> Array:
        """Some layers (k, n) of valid pixels, one below another, from one evaluation."""
        if len(names) == 1:
            return self.predict_pixels(pixels, names[0], dtype)
        rows = sum(len(self.bands_of(name)) for name in names)
        result, batch = np.empty((rows, pixels.shape[1]), dtype), self._batch
        for start in range(0, pixels.shape[1], batch):
            stop_if_asked()
            part = pixels[:, start : start + batch]
            result[:, start : start + batch] = self._stacked(self.model.predict_layers, part, names)
        return result

    @property
    def sees_neighbours(self) -> bool:
        return isinstance(self.model, NeighbourhoodModel)

    def predict_block(self, block: Array, names: Sequence[str]) -> Array:
        """The layers (k, y, x) that a model which sees neighbours gives for an aligned block."""
        assert isinstance(self.model, NeighbourhoodModel)
        return self._stacked(self.model.predict_block, block, names).reshape(-1, *block.shape[1:])

    def _stacked(
        self,
        evaluate: Callable[[Array, Sequence[str]], Mapping[str, Array]],
        values: Array,
        names: Sequence[str],
    ) -> Array:
        """The layers (k, pixels) of one evaluation."""
        found = dict(evaluate(values, [name for name in names if name != _OUTSIDE]))
        if _OUTSIDE in names:
            found[_OUTSIDE] = self.outside(values.reshape(len(values), -1))
        shapes = {name: (len(self.bands_of(name)), values[0].size) for name in names}
        return np.vstack([np.reshape(found[name], shapes[name]) for name in names])

    def predict_at(
        self, image: Image, rows: Array, columns: Array, layer: str = PREDICTION
    ) -> Array:
        """A layer (k, n) of a model that sees neighbours, just as its map has it at some pixels."""
        model, result = self.model, np.empty((len(self.bands_of(layer)), len(rows)))
        assert isinstance(model, NeighbourhoodModel)
        for own, block, y, x in image.blocks_around(rows, columns, model.radius, model.stride):
            result[:, own] = self.predict_block(block, [layer])[:, y, x]
        return result

    def predict_samples(self, samples: Samples) -> Array:
        """`predict` for samples in the model's bands, whose neighbours it may see."""
        self.require_angles(samples.values)
        if not self.sees_neighbours:
            return self.predict(samples.values)
        found = samples.by_image(lambda *pixels: self.predict_at(*pixels).T)
        return self.labels[found[:, 0].astype(np.intp)] if self.output.classes else found

    def predict(self, X: Any, layer: str | None = None, *, workers: int | None = None) -> Array:
        """Labels (n,) or values (n, k) for samples (n, bands); or one of `layers`.

        Rows with NaN give NaN, except that they have no label and are refused. A data frame whose
        columns have the bands' names or wavelengths may have them in any order.
        """
        values = np.asarray(X)
        if values.dtype.kind not in "uif" or values.shape[1:] != (len(self.inputs.bands),):
            raise InputError(
                f"the model needs numbers of shape (samples, {len(self.inputs.bands)}), "
                f"not {values.dtype} of shape {values.shape}"
            )
        if order := _column_order(self.inputs, list(map(str, getattr(X, "columns", ())))):
            values = values[:, order]
        layer = None if layer == PREDICTION else layer
        gives_labels = bool(self.output.classes) and layer is None
        width, needs_angles = len(self.bands_of(layer)), self.model.sees_only_angles
        result: Array = np.empty((len(values), width), np.intp if gives_labels else np.float64)
        threads = workers or available_cores()
        share = int(np.clip(np.ceil(len(values) / (4 * threads)), *_ROWS_A_TASK))

        def fill(start: int) -> None:
            rows, part = values[start : start + share], result[start : start + share]
            if np.isfinite(rows).all() and (not needs_angles or rows.any(axis=1).all()):
                part[:] = self.predict_pixels(rows.T, layer, part.dtype).T
            elif gives_labels:
                self.require_angles(rows)
                raise InputError("some samples hold NaN or infinity, and so have no class")
            else:
                valid = self.can_predict(rows.T)
                part[~valid], part[valid] = np.nan, self.predict_pixels(rows[valid].T, layer).T

        parallel_map(fill, range(0, len(values), share), threads)
        if gives_labels:
            return np.asarray(self.labels[result[:, 0]])
        return result[:, 0] if self.card.flat_output and layer is None else result

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write one `.npz` of arrays and a JSON manifest."""
        write_model(as_path(path), self.model, self.card, overwrite=overwrite)

    def with_card(self, **changes: Any) -> TrainedModel:
        return dataclasses.replace(self, card=Card(**(dict(self.card) | changes)))

    def fingerprint(self) -> str:
        """A hash that stays the same in every release, since stored histories hold it."""
        inputs, output = map(_lasting_facts, (self.card.inputs, self.output))
        fields = {
            name: _lasting_facts(value) if isinstance(value, Signature) else value
            for name, value in hashed_fields(self.model).items()
        }
        return digest(fields, inputs, output, self.card.input_range)

    def __repr__(self) -> str:
        details = ", ".join(f"{name}: {value}" for name, value in self.model.details().items())
        return f"<{self.name} model of {len(self.inputs.bands)} bands; {details}>"


def _column_order(inputs: Signature, columns: list[str]) -> list[int] | None:
    """Where each band is among columns, if their headings are those of the bands."""
    names = [name.lower() for name in inputs.band_names or ()]
    centres = list(heading_wavelengths(columns).values())
    pairs: Any = (names, [each.lower() for each in columns]), (inputs.wavelengths, centres)
    for wanted, given in pairs:
        if wanted and len(set(wanted)) == len(wanted) and set(wanted) == set(given):
            return [given.index(each) for each in wanted]
    return None


def _lasting_facts(signature: Signature) -> list[Any]:
    """The fields that release 0.1 had, so that a new field changes no stored model's hash."""
    bands = [(b.name, b.wavelength, b.fwhm, b.scale, b.offset, b.bad) for b in signature.bands]
    history = signature.history and [(r.name, r.options, r.key) for r in signature.history]
    return [bands, signature.quantity, signature.classes, signature.viewing, history]


def load_model(path: str | Path) -> TrainedModel:
    """Read a model file. Loading runs no code from the file."""
    file = as_path(path)
    return TrainedModel(*read_model(file), files=(file,))


def as_model(value: Any) -> Any:
    return load_model(locate(value)) if isinstance(value, str | os.PathLike) else value


ModelInput = Annotated[InstanceOf[TrainedModel], BeforeValidator(as_model)]
"""An option that takes a model file, or a model."""
