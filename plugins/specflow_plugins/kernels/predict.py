"""The `predict` stage."""

from typing import Any

import numpy as np

import specflow as sf

_RESULT = "prediction"
_OUTSIDE = "pixels lay outside the training range"


class Predict(sf.Stage):
    """Apply a trained model to every valid pixel."""

    name = "predict"

    model: sf.ModelInput = sf.option(..., "The model file.", metavar="MODEL.npz")
    layers: sf.Names = sf.option(
        (_RESULT,),
        "What to write, as bands in this order: prediction, extrapolated (1 outside the training "
        "range), and any that `specflow info MODEL` lists, such as confidence or uncertainty.",
        min_length=1,
    )
    trust_input: bool = sf.option(
        False, "Do not compare stages, quantity and wavelengths with the model's.", per_capture=True
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        model, output = self.model, self._output(spec)
        order = sf.band_order(model.inputs, spec.signature, trust=self.trust_input)
        is_reordered = order != sorted(order)
        can_be_missing = spec.nodata is not None or spec.dtype.kind == "f"
        class_values = np.array([each.value for each in model.output.classes], output.dtype)

        def layer(name: str, pixels: sf.Array) -> sf.Array:
            if name == _RESULT and model.output.classes:
                return class_values.take(model.predict_pixels(pixels, dtype=np.intp))
            return model.predict_pixels(pixels, None if name == _RESULT else name, output.dtype)

        def layers(pixels: sf.Array) -> sf.Array:
            found = [layer(name, pixels) for name in self.layers]
            return found[0] if len(found) == 1 else np.concatenate(found)

        def apply(block: sf.Array, window: sf.Window) -> sf.Flagged:
            pixels = block.reshape(len(block), -1)
            valid: Any = np.ones(window.pixels, bool)
            if can_be_missing:
                valid = ~(spec.missing(pixels) | np.isinf(pixels)).any(axis=0)
            if spec.is_scaled:
                pixels = spec.decode(pixels)
            if is_reordered:
                pixels = pixels[order]
            result = sf.on_valid(layers, pixels, valid, output).reshape(-1, *window.shape)
            if not model.card.input_range:
                return sf.Flagged(result, {})
            return sf.Flagged(
                result, {_OUTSIDE: (model.outside(pixels) & valid).reshape(window.shape)}
            )

        scratch = 3 * len(spec.bands) * spec.float_dtype.itemsize + 16
        return sf.Step(output, apply, scratch=scratch, stored=True)

    def _output(self, spec: sf.RasterSpec) -> sf.RasterSpec:
        model = self.model
        bands = [
            b for name in self.layers for b in model.bands_of(None if name == _RESULT else name)
        ]
        output = spec.derive(
            bands=tuple(bands), dtype=np.float32, quantity=None, viewing=None, sensor=None
        )
        if self.layers != (_RESULT,):
            return output
        output = output.replace(quantity=model.output.quantity, viewing=model.output.viewing)
        if not model.output.classes:
            return output
        dtype, nodata = _label_storage([each.value for each in model.output.classes])
        return output.replace(dtype=dtype, nodata=nodata, classes=model.output.classes)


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
