"""Dark, white and gain images, matched to a scene's bands and detectors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import specflow as sf
from specflow.raster import SAME_WAVELENGTH
from specflow_plugins.radiometry.correction import Field

_SLAB_CELLS = 2**21

ORIGIN_HELP = (
    "Where the scene's first pixel lies in references that are larger than it: X, or X,Y for a "
    "frame camera. Without it, their transforms must say."
)


def require_detectors(spec: sf.RasterSpec, what: str, instead: str = "") -> None:
    """Refuse an image whose columns are not detectors. One on a map is taken as resampled."""
    if spec.capture == "ortho" or (spec.capture is None and (spec.crs or spec.transform)):
        raise sf.InputError(
            f"{what} needs each column to be one detector, but the input is orthorectified or "
            f"on a map grid; {instead}if it has not been resampled, put `--capture line` (or "
            "frame) before the first `!`"
        )


def is_line_scan(spec: sf.RasterSpec, references: Sequence[sf.Raster], stage: str) -> bool:
    """Whether the references are lines to average, and not frames to use pixel by pixel."""
    if not references:
        return True
    require_detectors(spec, f"{stage} with a reference image")
    if spec.capture is not None:
        return spec.capture == "line"
    said = {each.spec.capture for each in references} & {"line", "frame"}
    if len(said) == 1:
        return said == {"line"}
    if all(each.spec.height == 1 for each in references):
        return True
    # A grey or colour photograph of a card. Were it a line scan, this would only keep its noise.
    if len(spec.bands) in (1, 3) and all(each.spec.window == spec.window for each in references):
        return False
    raise sf.InputError(
        f"{stage}: the files do not say whether a line scanner made them, whose references are "
        "averaged down each column, or a frame camera, whose references are used pixel by pixel; "
        "put `--capture line` or `--capture frame` before the first `!`"
    )


def name_of(reference: sf.Raster, flag: str) -> str:
    return f"{flag} {reference.files[0].name}" if reference.files else flag


def matched(
    references: Sequence[sf.Raster],
    spec: sf.RasterSpec,
    flag: str,
    *,
    lines: bool,
    origin: Sequence[int] | None,
    saturation: float | None = None,
) -> Field:
    """References, whose bands follow one another, on the scene's grid. Saturated cells are NaN."""
    order = _band_order([band for each in references for band in each.spec.bands], spec, flag)
    placed = [
        _Placed(
            each,
            *_start(each.spec, spec, name_of(each, flag), lines, origin),
            saturation or each.spec.saturation_level or np.inf,
        )
        for each in references
    ]
    if lines:
        return np.concatenate([each.mean_line(spec.width) for each in placed])[order]
    if len(placed) == 1 and order == list(range(len(references[0].spec.bands))):
        return placed[0].unsaturated
    return lambda window: np.concatenate([each.unsaturated(window) for each in placed])[order]


@dataclass(frozen=True)
class _Placed:
    """A reference, and the row and column in it at which the scene starts."""

    raster: sf.Raster
    top: int
    left: int
    saturation: float

    def read(self, window: sf.Window) -> sf.Array:
        moved = sf.Window(window.top + self.top, window.left + self.left, *window.shape)
        return self.raster.read(moved, decode=True)

    def unsaturated(self, window: sf.Window) -> sf.Array:
        values = self.read(window)
        np.copyto(values, np.nan, where=values >= self.saturation)
        return values

    def mean_line(self, width: int) -> sf.Array:
        bands, height, _ = self.raster.spec.shape
        total, count, saturated = np.zeros((3, bands, 1, width))
        rows = max(_SLAB_CELLS // (bands * width), 1)
        for slab in sf.Window(0, 0, height, width).split((rows, width)):
            values = self.read(slab)
            sound = values < self.saturation
            if sound.all():
                count += slab.height
            else:
                count += sound.sum(axis=1, keepdims=True)
                saturated += (values >= self.saturation).sum(axis=1, keepdims=True)
                values[~sound] = 0
            total += values.sum(axis=1, dtype=np.float64, keepdims=True)
        # Leaving out saturated lines lowers the mean, so it is used only if they are a minority.
        return np.asarray(total / np.where(count > saturated, count, np.nan))


def _band_order(bands: Sequence[sf.Band], spec: sf.RasterSpec, flag: str) -> list[int]:
    """For each of the scene's bands, the reference's: by name, wavelength or position."""
    theirs = sf.Signature(tuple(bands))
    if theirs.band_names and spec.band_names:
        known, wanted = ([n.lower() for n in side.band_labels] for side in (theirs, spec))
        if len(set(known)) == len(known) and set(wanted) <= set(known):
            return [known.index(each) for each in wanted]
    if theirs.wavelengths and spec.wavelengths:
        return _nearest_bands(np.array(theirs.wavelengths), np.array(spec.wavelengths), flag)
    if len(bands) == 1 and flag.endswith("dark"):  # one sensor behind several filters
        return [0] * len(spec.bands)
    if any(record.name == "bands" for record in spec.history or ()):
        raise sf.InputError(
            f"{flag} has no band names or wavelengths in common with the scene, so it cannot "
            "follow `bands`; correct the scene first, and pick its bands afterwards"
        )
    if len(bands) != len(spec.bands):
        raise sf.InputError(
            f"{flag} has {len(bands)} bands, but the scene has {len(spec.bands)}; for stacked "
            "inputs, list a file for each, with commas between"
        )
    return list(range(len(bands)))


def _nearest_bands(centres: sf.Array, wanted: sf.Array, flag: str) -> list[int]:
    """For each wanted wavelength, the band among `centres` that has it."""
    if len(centres) == len(wanted) and np.abs(centres - wanted).max() <= SAME_WAVELENGTH:
        return list(range(len(centres)))
    order = [int(np.abs(centres - nm).argmin()) for nm in wanted]
    if len(apart := np.flatnonzero(np.abs(centres[order] - wanted) > SAME_WAVELENGTH)):
        raise sf.InputError(
            f"{flag} has no band at the scene's {wanted[apart[0]]:g} nm (its nearest is "
            f"{centres[order[apart[0]]]:g} nm); take it with the scene's camera settings"
        )
    return order


def _start(
    reference: sf.RasterSpec,
    spec: sf.RasterSpec,
    name: str,
    lines: bool,
    origin: Sequence[int] | None,
) -> tuple[int, int]:
    """The row and column of the reference at which the scene starts."""
    height = reference.height if lines else spec.height
    size = f"{reference.width} x {reference.height} pixels"
    if (reference.height, reference.width) == (height, spec.width):
        return 0, 0
    if reference.height < height or reference.width < spec.width:
        raise sf.InputError(
            f"{name} ({size}) is smaller than the scene, which is {spec.width} wide"
            + ("" if lines else f" and {spec.height} high")
            + "; take it with the scene's camera settings"
        )
    origin = origin or _origin_on_map(reference, spec, lines)
    if origin is None or (len(origin) == 1 and reference.height > height):
        raise sf.InputError(
            f"{name} ({size}) is larger than the scene; say where the scene starts in it, with "
            f"--origin {'X' if lines else 'X,Y'}"
        )
    left, top = origin[0], 0 if lines or len(origin) == 1 else origin[1]
    if not (0 <= left <= reference.width - spec.width and 0 <= top <= reference.height - height):
        raise sf.OptionError(
            f"starting at column {left}, row {top}, the scene does not fit in {name} ({size}); "
            "check --origin"
        )
    return top, left


def _origin_on_map(
    reference: sf.RasterSpec, spec: sf.RasterSpec, lines: bool
) -> tuple[int, int] | None:
    """The scene's first column and row in the reference, if their grids differ by whole pixels."""
    if not (spec.transform and reference.transform):
        return None
    between = ~reference.transform @ spec.transform
    column, row = round(between.c), round(between.f)
    shift = 1, 0, column, 0, 1, between.f if lines else row
    return (column, row) if np.allclose(tuple(between)[:6], shift, rtol=0, atol=1e-3) else None
