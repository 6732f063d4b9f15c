"""The `mask` stage."""

from collections.abc import Callable

import numpy as np

import specflow as sf
from specflow.options import Words
from specflow.pipeline import StageInput
from specflow.vector import rasterize, to_map
from specflow_plugins.spatial.selection import BAND_LIST_HELP, band_indices

_Test = Callable[[sf.Array, sf.Window], sf.Array]
"""Which pixels of a stored block to remove."""


class Mask(sf.Stage):
    """Turn pixels into nodata: by their values, or outside a mask raster or polygons.

    A pixel becomes nodata in every band if any one of the tests removes it.
    """

    name = "mask"

    values: Words = sf.option((), "Remove pixels that have one of these values or classes.")
    below: float | None = sf.option(None, "Remove pixels that have a value below this.")
    above: float | None = sf.option(None, "Remove pixels that have a value above this.")
    bands: Words | None = sf.option(
        None, f"The bands whose values are tested, by default all: {BAND_LIST_HELP}.", min_length=1
    )
    raster: sf.RasterInput | None = sf.option(
        None, "Keep only where this raster, on any grid, is neither 0 nor nodata.", per_capture=True
    )
    polygons: sf.InputFile | None = sf.option(
        None, "Keep only the pixels whose centres lie in these polygons.", per_capture=True
    )
    layer: str | None = sf.option(
        None, "The layer of --polygons, if it has several.", per_capture=True, metavar="NAME"
    )
    invert: bool = sf.option(False, "Keep what would be removed, and remove the rest.")

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        tests, scratch = [], 16 + 2 * spec.derive().pixel_bytes
        if self.values or self.below is not None or self.above is not None:
            tests.append(self._by_value(spec))
        if self.raster and (count := len(self.raster.spec.bands)) > 1:
            raise sf.InputError(f"mask: --raster must have one band, not {count}")
        inputs = (StageInput(self.raster, "nearest"),) if self.raster else ()
        if self.polygons:
            tests.append(self._by_polygons(spec))
        if not (tests or inputs):
            raise sf.OptionError("mask: give --values, --below, --above, --raster or --polygons")
        output = _with_nodata(spec)

        def apply(block: sf.Array, window: sf.Window, *masks: sf.Array) -> sf.Flagged:
            outside = [~(np.abs(mask[0]) > 0) for mask in masks]
            removed = np.any(outside + [test(block, window) for test in tests], 0) ^ self.invert
            result = block.astype(output.dtype)
            np.copyto(result, np.array(output.nodata, output.dtype), where=removed)
            return sf.Flagged(result, {"pixels were masked": removed})

        return sf.Step(output, apply, scratch=scratch, stored=True, neutral=True, inputs=inputs)

    def _by_value(self, spec: sf.RasterSpec) -> _Test:
        tested = band_indices(spec, self.bands) if self.bands else list(range(len(spec.bands)))
        narrowed = spec.of_bands(tested)
        unwanted = np.array([_number(word, spec) for word in self.values], spec.float_dtype)

        def test(block: sf.Array, window: sf.Window) -> sf.Array:
            values = narrowed.decode(block[tested])
            removed = np.isin(values, unwanted) if self.values else np.zeros(values.shape, bool)
            if self.below is not None:
                removed |= values < self.below
            if self.above is not None:
                removed |= values > self.above
            return np.asarray(removed.any(axis=0))

        return test

    def _by_polygons(self, spec: sf.RasterSpec) -> _Test:
        import shapely

        path = self.polygons or ""
        shapes = sf.read_features(path, crs=spec.crs, layer=self.layer).geometries
        outline = shapely.Polygon(to_map(spec.window.corners, spec))
        if not len(shapes := shapes[shapely.intersects(outline, shapes)]):
            if not self.invert:
                raise sf.InputError(f"mask: {path} misses the image; check its place and its CRS")
            sf.notify(f"mask: {path} misses the image, so it removes nothing")
        return lambda block, window: rasterize(shapes, spec, window) < 0


def _number(word: str, spec: sf.RasterSpec) -> float:
    classes = {each.name.lower(): each.value for each in spec.classes if each.name}
    try:
        return classes[word.lower()] if word.lower() in classes else float(word)
    except ValueError:
        known = f" or one of the classes {', '.join(classes)}" if classes else ""
        raise sf.OptionError(f"mask: --values {word!r} is not a number{known}") from None


def _with_nodata(spec: sf.RasterSpec) -> sf.RasterSpec:
    """The same values in a form that can mark nodata. Any integer may be data, so these float."""
    if spec.nodata is not None:
        return spec
    if spec.classes and spec.dtype.kind != "f":
        top = min(np.iinfo(spec.dtype).max, 2**53)
        if top not in (each.value for each in spec.classes):
            return spec.replace(nodata=top)
    return spec.as_floats()
