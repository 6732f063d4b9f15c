"""The `display` stage."""

import math
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

import specflow as sf
from specflow.options import Numbers, Words, as_items
from specflow.raster import bands_named, class_colour, colour_channels, is_srgb, preview_bands
from specflow_plugins.viewing import palettes

_SAMPLED_PIXELS = 2**18
_COLOURS = 32
_LIGHT = ("reflectance", "linear", "xyz")

Paint = Callable[[sf.Array, sf.Window], sf.Array]


class Display(sf.Stage):
    """Show any three bands, one band or a class map as 8-bit sRGB.

    A picture keeps its colours, through its profile if it has one. Other values are stretched
    between two percentiles, which a first pass finds. Nodata is black.
    """

    name = "display"

    bands: Words | None = sf.option(
        None,
        "One band, or those for red, green and blue: names, numbers from 1 or wavelengths (660nm). "
        "By default the nearest to true colour.",
    )
    range: Numbers | None = sf.option(
        None, "The values for the ends of the stretch: one pair, or one a band.", metavar="LOW,HIGH"
    )
    percentiles: Annotated[tuple[float, float], BeforeValidator(as_items)] | None = sf.option(
        None,
        "Or the ends as percentiles of each band. By default 2,98; reflectance gets one gain for "
        "all bands and sRGB's tone curve, which keeps its colours.",
        metavar="LOW,HIGH",
    )
    palette: Words | None = sf.option(
        None,
        "For one band or classes: a matplotlib colormap, or colours such as white,#006400. By "
        "default grey, viridis for an index, and a class map's own.",
        metavar="NAME|COLOURS",
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        shown = [spec.band_index(band) for band in self.bands or ()] or preview_bands(spec)
        is_default = shown == preview_bands(spec)
        is_classes = shown[0] in spec.label_bands if spec.classes else spec.quantity == "class"
        self._check(len(shown), is_classes=is_classes)
        given = spec.of_bands(shown)
        is_stretched = bool(self.range or self.percentiles or self.palette)
        has_colour = spec.icc_profile or (spec.quantity in ("xyz", "lab") and spec.viewing)
        if is_classes:
            step = (_classes if spec.classes else _numbered)(given, self.palette)
        elif is_stretched or not is_default:
            step = self._stretched(given, is_true_colour=False)
        elif is_srgb(spec) and spec.nodata is None:
            step = sf.Step(_srgb(spec, None), lambda block, window: block, stored=True)
        elif has_colour and len(shown) == 3 and len(spec.bands) <= 4:
            step = sf.installed.stages["render"](space="srgb", depth=8).plan(given)
        elif white := _white_of_picture(spec):
            step = _picture(given, white)
        else:
            step = self._stretched(given, is_true_colour=spec.quantity in _LIGHT)
        return step if shown == list(range(len(spec.bands))) else _of_bands(step, shown)

    def _check(self, count: int, *, is_classes: bool) -> None:
        if count not in (1, 3) or (is_classes and count > 1):
            raise sf.OptionError("display: give one or three --bands, and classes alone")
        if self.palette and count > 1:
            raise sf.OptionError("display: --palette is for one band; pick it with --bands")
        if (self.range or self.percentiles) and is_classes:
            raise sf.OptionError("display: classes are not stretched; give only --palette")
        if self.range and self.percentiles:
            raise sf.OptionError("display: --range and --percentiles exclude each other; give one")
        if self.range and (
            len(self.range) not in (2, 2 * count) or 0 in np.diff(self.range)[::2].tolist()
        ):
            raise sf.OptionError("display: --range is two different values, or two for each band")
        if self.percentiles and not 0 <= self.percentiles[0] < self.percentiles[1] <= 100:
            raise sf.OptionError("display: --percentiles must rise, from 0 to 100")

    def _stretched(self, spec: sf.RasterSpec, *, is_true_colour: bool) -> sf.Step:
        palette = self.palette or (("viridis",) if spec.quantity == "index" else None)
        table = palettes.ramp(palette if len(spec.bands) == 1 else None, encode=is_true_colour)
        output = _srgb(spec, 0 if spec.may_have_gaps else None)
        if self.range:
            paint = _Ramp(spec, np.reshape(self.range, (-1, 2)), table)
            return sf.Step(output, paint, scratch=32, stored=True)
        step = math.ceil(math.sqrt(spec.window.pixels / _SAMPLED_PIXELS))

        def measure(block: sf.Array, window: sf.Window) -> sf.Array:
            sample = block[:, -window.top % step :: step, -window.left % step :: step]
            values = spec.decode(sample).reshape(len(block), -1)
            return np.asarray(values[:, np.isfinite(values).all(axis=0)])

        def finish(values: sf.Array) -> Paint:
            if not values.size:
                return _Ramp(spec, np.array([[0, 1]]), table)
            if is_true_colour:
                return _Ramp(spec, np.array([[0, np.percentile(values, 99.5)]]), table)
            limits = np.percentile(values, self.percentiles or (2, 98), 1)
            # In a sparse band, such as a mask, the percentiles meet and would hide what is there.
            extremes = values.min(axis=1), values.max(axis=1)
            return _Ramp(spec, np.where(limits[0] == limits[1], extremes, limits).T, table)

        first_pass = sf.FirstPass(measure, lambda a, b: np.hstack([a, b]), finish)
        return sf.Step(output, first_pass, scratch=32, stored=True)


class _Ramp:
    """Paints each band by a table that runs between two values."""

    def __init__(self, spec: sf.RasterSpec, limits: sf.Array, table: sf.Array) -> None:
        self.spec, self.limits, self.table = spec, limits, table
        if spec.may_have_gaps:
            self.table = np.maximum(table, 1)  # 0 marks nodata
        self.by_code = None
        if spec.dtype in (np.uint8, np.uint16) and not spec.marks_saturation:
            codes = np.arange(np.iinfo(spec.dtype).max + 1, dtype=spec.dtype)
            self.by_code = self._colours(np.broadcast_to(codes, (len(spec.bands), len(codes))))

    def _colours(self, block: sf.Array) -> sf.Array:
        low, high = self.limits.T.reshape(2, -1, *[1] * (block.ndim - 1))
        last, values = self.table.shape[1] - 1, self.spec.decode(block)
        # A flat band has no range to stretch, and is shown in the middle of the table.
        gain = np.where(high == low, 0, last / np.where(high == low, 1, high - low))
        places = (values - low.astype(values.dtype)) * gain.astype(values.dtype)
        places += np.where(high == low, last / 2, 0.5).astype(values.dtype)
        indices = np.fmin(np.fmax(places, 0, out=places), last, out=places).astype(np.uint16)
        colours = _look_up(self.table, indices)
        np.copyto(colours, 0, where=np.isnan(values))
        return colours

    def __call__(self, block: sf.Array, window: sf.Window) -> sf.Array:
        colours = self._colours(block) if self.by_code is None else _look_up(self.by_code, block)
        if self.spec.may_have_gaps and (gaps := colours.min(axis=0) == 0).any():
            colours[:, gaps] = 0
            colours[:, self.spec.saturated_pixels(block, gaps)] = 255
        return colours


def _look_up(tables: sf.Array, indices: sf.Array) -> sf.Array:
    """Red, green and blue, each from its own table; `indices` has three bands or one for all."""
    colours = np.empty((3, *indices.shape[1:]), np.uint8)
    for channel, table in enumerate(tables):
        table.take(indices[channel % len(indices)], out=colours[channel], mode="clip")
    return colours


def _srgb(spec: sf.RasterSpec, nodata: int | None) -> sf.RasterSpec:
    bands = bands_named(("red", "green", "blue"))
    meaning: dict[str, Any] = {"quantity": "rgb", "tone": "encoded", "viewing": None}
    return spec.derive(bands=bands, dtype=np.uint8, nodata=nodata, sensor=None, **meaning)


def _white_of_picture(spec: sf.RasterSpec) -> float | None:
    """The value of white, if the raster is a finished picture and not measurements."""
    is_layer = len(spec.bands) == 1 and spec.crs  # such as a mask, or heights in metres
    is_eight_bit = spec.largest_code == 255 and spec.quantity in (None, "counts") and not is_layer
    is_picture = spec.quantity == "rgb" or spec.tone == "encoded" or is_eight_bit
    if not (spec.icc_profile or (is_picture and colour_channels(spec) in (1, 3))):
        return None
    return None if spec.quantity == "lab" else spec.largest_code or spec.white_level or 1.0


def _picture(spec: sf.RasterSpec, white: float) -> sf.Step:
    output = _srgb(spec, 0 if spec.may_have_gaps else None)
    table = palettes.of_grey_profile(spec.icc_profile) if spec.icc_profile else palettes.ramp(None)
    limits = np.array([[0, white]])
    if spec.nodata is None or spec.dtype.kind == "f" or spec.marks_saturation:
        return sf.Step(output, _Ramp(spec, limits, table), scratch=32, stored=True)
    ramp = _Ramp(spec.replace(nodata=None), limits, np.maximum(table, 1))

    def paint(block: sf.Array, window: sf.Window) -> sf.Array:
        # A pure red has the usual marker, 0, in two channels; a gap has it in all.
        return np.where(spec.missing(block).all(axis=0), 0, ramp(block, window))

    return sf.Step(output, paint, scratch=32, stored=True)


def _classes(spec: sf.RasterSpec, palette: Words | None) -> sf.Step:
    classes = sorted(spec.classes, key=lambda category: category.value)
    colours = palettes.distinct(palette, len(classes)) if palette else [c.colour for c in classes]
    # Nodata takes the darkest code that no class has, so that the classes' colours stay exact.
    free = min(set(range(256)) - set(np.ravel(colours).tolist()), default=None)
    table = np.array([*colours, [free or 0] * 3], np.uint8).T
    values = np.array([category.value for category in classes])

    def paint(block: sf.Array, window: sf.Window) -> sf.Array:
        indices = np.searchsorted(values, block).clip(max=len(values) - 1)
        indices[(values[indices] != block) | spec.missing(block)] = len(values)
        return _look_up(table, indices)

    return sf.Step(_srgb(spec, free), paint, scratch=32, stored=True)


def _numbered(spec: sf.RasterSpec, palette: Words | None) -> sf.Step:
    """Classes without a legend take colours by their values, from 1."""
    turn = [class_colour(index) for index in range(_COLOURS)]
    table = np.maximum(np.array(palettes.distinct(palette, len(turn)) if palette else turn), 1).T

    def paint(block: sf.Array, window: sf.Window) -> sf.Array:
        indices = (np.nan_to_num(block).astype(np.int64) - 1) % _COLOURS
        return np.where(spec.missing(block), 0, _look_up(table.astype(np.uint8), indices))

    return sf.Step(_srgb(spec, 0 if spec.may_have_gaps else None), paint, scratch=32, stored=True)


def _of_bands(step: sf.Step, shown: list[int]) -> sf.Step:
    """A step on some bands, as a step on all."""

    def picking(function: Any) -> Callable[..., Any]:
        return lambda block, window: function(block[shown], window)

    if not isinstance(whole := step.apply, sf.FirstPass):
        return sf.Step(step.spec, picking(whole), scratch=step.scratch, stored=True)
    first_pass = sf.FirstPass(
        picking(whole.measure), whole.combine, lambda found: picking(whole.finish(found))
    )
    return sf.Step(step.spec, first_pass, scratch=step.scratch, stored=True)
