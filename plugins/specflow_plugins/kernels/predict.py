"""The `predict` stage."""

from dataclasses import replace
from typing import Any

import numpy as np

import specflow as sf
from specflow.learning import NeighbourhoodModel, band_order
from specflow.options import Names
from specflow.pipeline import on_valid
from specflow.raster import StageRecord
from specflow.validation import places_in

_RESULT = "prediction"
_OUTSIDE = "pixels lay outside the training range"
_IF_EMPTY = (
    "no pixel has a value in every band of the model; check --nodata and any mask, or if a band "
    "is all nodata, train without it (`! bands --drop`)"
)


class Predict(sf.Stage):
    """Apply a trained model to every valid pixel."""

    name = "predict"

    model: sf.ModelInput = sf.option(..., "The model file.", metavar="MODEL.npz")
    layers: Names = sf.option(
        (_RESULT,),
        "What to write, as bands in this order: prediction, extrapolated (1 outside the training "
        "range), and any that `specflow info MODEL` lists, such as confidence or uncertainty.",
        min_length=1,
    )
    trust_input: bool = sf.option(
        False, "Take the input to be what the model learned from, unchecked.", per_capture=True
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        model, output = self.model, self._output(spec)
        order = band_order(model.inputs, spec.signature, trust=self.trust_input)
        unused = tuple(sorted(set(range(len(spec.bands))) - set(order)))
        picks_bands = order != list(range(len(spec.bands)))
        used = spec.of_bands(order)
        class_values = np.array([each.value for each in model.output.classes], output.dtype)

        network = model.model if isinstance(model.model, NeighbourhoodModel) else None
        starts = np.cumsum([0, *(len(model.bands_of(name)) for name in self.layers)])
        label_rows = starts[:-1][np.array(self.layers) == _RESULT] if model.output.classes else []

        def with_labels(found: sf.Array) -> sf.Array:
            """Layers in the output's type, with each class's value in place of its index."""
            if len(found) == len(label_rows):
                return class_values.take(found.astype(np.intp, copy=False))
            found = found.astype(output.dtype, copy=False)
            for row in label_rows:
                found[row] = class_values.take(found[row].astype(np.intp))
            return found

        def layers(pixels: sf.Array) -> sf.Array:
            dtype = np.intp if output.dtype.kind != "f" else output.dtype
            return with_labels(model.predict_layers(pixels, self.layers, dtype))

        def apply(block: sf.Array, window: sf.Window) -> sf.Flagged:
            pixels = block.reshape(len(block), -1)
            if picks_bands:
                pixels = pixels[order]
            valid: Any = np.ones(window.pixels, bool)
            if spec.may_have_gaps:
                valid = ~(spec.missing(pixels) | np.isinf(pixels)).any(axis=0)
            glints = spec.saturated_pixels(pixels, ~valid) if output.marks_saturation else None
            if spec.is_scaled or network:
                pixels = used.decode(pixels)
            if model.model.sees_only_angles:
                valid &= pixels.any(axis=0)
            if network:
                found = self._of_block(pixels.reshape(-1, *window.shape), window, network.stride)
                result = on_valid(with_labels, found.reshape(len(found), -1), valid, output)
            else:
                result = on_valid(layers, pixels, valid, output)
            result = result.reshape(-1, *window.shape)
            if glints is not None and glints.any():
                result[:, glints.reshape(window.shape)] = output.SATURATED
            if not model.card.input_range:
                return sf.Flagged(result, {})
            return sf.Flagged(
                result, {_OUTSIDE: (model.outside(pixels) & valid).reshape(window.shape)}
            )

        scratch = 3 * len(spec.bands) * spec.float_dtype.itemsize + 16
        return sf.Step(
            output,
            apply,
            halo=network.radius + network.stride - 1 if network else 0,
            scratch=scratch + (network.scratch if network else 0),
            stored=True,
            if_empty=_IF_EMPTY,
            unused_bands=unused,
        )

    def record(self, *, neutral: bool = False) -> StageRecord:
        """Features take their training places along. A map is for handing on, and does not."""
        record, model = super().record(neutral=neutral), self.model
        is_map = model.output.classes and _RESULT in self.layers
        if is_map or not any(b.saw_labels for name in self.layers for b in model.bands_of(name)):
            return record
        return replace(record, trained_at=places_in(model.card.provenance))

    def _of_block(self, block: sf.Array, window: sf.Window, stride: int) -> sf.Array:
        """The layers of a block. The first rows and columns of its halo only serve to align it."""
        top, left = -window.top % stride, -window.left % stride
        found = self.model.predict_block(block[:, top:, left:], self.layers)
        return np.pad(found, ((0, 0), (top, 0), (left, 0)))

    def _output(self, spec: sf.RasterSpec) -> sf.RasterSpec:
        model = self.model
        bands = [band for name in self.layers for band in model.bands_of(name)]
        truth = model.output if _RESULT in self.layers else sf.Signature(())
        labels = [each.value for each in truth.classes]
        output = spec.derive(
            bands=tuple(bands),
            dtype=np.float64 if max(map(abs, labels), default=0) > 2**24 else np.float32,
            quantity=None,
            classes=truth.classes,
            marks_saturation=spec.marks_saturation and not model.output.classes,
            viewing=None,
            sensor=None,
            tone=None,
        )
        if self.layers != (_RESULT,):
            return output
        output = output.replace(quantity=truth.quantity, viewing=truth.viewing)
        if not labels:
            return output
        dtype, nodata = _label_storage(labels)
        return output.replace(dtype=dtype, nodata=nodata)


def _label_storage(values: list[int]) -> tuple[np.dtype[Any], int]:
    """The smallest type for the labels, and a nodata value that is none of them: 0 if it can."""
    for dtype in map(np.dtype, ("uint8", "uint16", "int16", "int32", "int64")):
        info = np.iinfo(dtype)
        free = [
            code
            for code in (0, min(info.max, 2**53), max(info.min, -(2**53)))
            if code not in values
        ]
        if free and info.min <= min(values) and max(values) <= info.max:
            return dtype, free[0]
    raise sf.InputError("the class values leave no room for nodata")
