"""Dark, white and gain images, matched to a scene's bands and detectors."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

import specflow as sf
from specflow_plugins.radiometry.correction import Field

_SLAB_BYTES = 8 * 2**20
_SAME_WAVELENGTH = 0.51  # nm: some formats round to whole nanometres

ORIGIN_HELP = (
    "Where the scene's first pixel lies in references that are larger than it: X, or X,Y for a "
    "frame camera. Without it, their transforms must say."
)


def as_raster(value: Any) -> sf.Raster:
    """A file, or an array that is a line (band, x) or an image (band, y, x)."""
    if isinstance(value, np.ndarray) and value.ndim == 2:
        value = value[:, None]
    return sf.from_array(value) if isinstance(value, np.ndarray) else _File(file=value).file


class _File(sf.Options):
    file: sf.RasterInput


def _as_rasters(value: Any) -> list[sf.Raster]:
    if isinstance(value, str):
        value = [name.strip() for name in value.split(",")]
    return [as_raster(each) for each in (value if isinstance(value, list | tuple) else [value])]


References = Annotated[tuple[sf.Raster, ...], BeforeValidator(_as_rasters)]


def require_detectors(spec: sf.RasterSpec, what: str) -> None:
    """Refuse an image whose columns are not detectors. One with a CRS is taken as resampled."""
    if spec.capture == "ortho" or (spec.capture is None and spec.crs):
        raise sf.InputError(
            f"{what} needs each column to be one detector, but the input is orthorectified or "
            "on a map grid; if it has not been resampled, put `--capture line` (or frame) before "
            "the first `!`"
        )


def is_line_scan(spec: sf.RasterSpec, references: Sequence[sf.Raster], stage: str) -> bool:
    """Whether the references are lines to average, and not frames to use pixel by pixel."""
    if spec.capture in ("line", "frame"):
        return spec.capture == "line"
    said = {each.spec.capture for each in references} & {"line", "frame"}
    if len(said) == 1:
        return said == {"line"}
    if any(each.spec.height < spec.height or each.spec.height == 1 for each in references):
        return True  # no frame of the same camera has fewer rows than the scene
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
    name = name_of(references[0], flag)
    order = band_order([band for each in references for band in each.spec.bands], spec, name)
    readers = []
    for each in references:
        top, left = _start(each.spec, spec, name_of(each, flag), lines, origin)
        readers.append(partial(_read, each, top, left, saturation))
    if not lines:
        return lambda window: np.concatenate([read(window) for read in readers])[order]
    means = []
    for each, read in zip(references, readers, strict=True):
        total, count = np.zeros((2, len(each.spec.bands), 1, spec.width))
        rows = max(_SLAB_BYTES // (spec.width * 4 * len(each.spec.bands)), 1)
        for slab in sf.Window(0, 0, each.spec.height, spec.width).split((rows, spec.width)):
            values = read(slab)
            valid = np.isfinite(values)
            total += values.sum(axis=1, dtype=np.float64, where=valid, keepdims=True)
            count += valid.sum(axis=1, keepdims=True)
        # A mean of only the unsaturated lines is too low, unless those left out were few.
        means.append(total / np.where(count > each.spec.height / 2, count, np.nan))
    return np.concatenate(means)[order]


def _read(
    reference: sf.Raster, top: int, left: int, saturation: float | None, window: sf.Window
) -> sf.Array:
    moved = sf.Window(window.top + top, window.left + left, *window.shape)
    values = reference.read(moved, decode=True)
    if saturation is not None:
        values[values >= saturation] = np.nan
    return values


def band_order(bands: Sequence[sf.Band], spec: sf.RasterSpec, name: str) -> list[int]:
    """For each of the scene's bands, the reference's: by name, by wavelength, or in turn."""
    theirs = sf.Signature(tuple(bands))
    if theirs.band_names and spec.band_names:
        known, wanted = ([n.lower() for n in side.band_labels] for side in (theirs, spec))
        if len(set(known)) == len(known) and set(wanted) <= set(known):
            return [known.index(each) for each in wanted]
    if theirs.wavelengths and spec.wavelengths:
        centres = np.array(theirs.wavelengths)
        if len(bands) == len(spec.bands) and np.allclose(
            centres, spec.wavelengths, rtol=0, atol=_SAME_WAVELENGTH
        ):
            return list(range(len(bands)))
        order = [int(np.abs(centres - nm).argmin()) for nm in spec.wavelengths]
        for index, nm in zip(order, spec.wavelengths, strict=True):
            if abs(centres[index] - nm) > _SAME_WAVELENGTH:
                raise sf.InputError(
                    f"{name} has no band at the scene's {nm:g} nm (its nearest is "
                    f"{centres[index]:g} nm); take it with the scene's camera settings"
                )
        return order
    if len(bands) != len(spec.bands):
        raise sf.InputError(
            f"{name} has {len(bands)} bands, but the scene has {len(spec.bands)}; for stacked "
            "inputs, list a file for each, with commas between"
        )
    return list(range(len(bands)))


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
    if origin is None and spec.transform and reference.transform:
        between = ~reference.transform * spec.transform
        origin = round(between.c), round(between.f)
        expected = 1, 0, origin[0], 0, 1, between.f if lines else origin[1]
        origin = origin if np.allclose(tuple(between)[:6], expected, rtol=0, atol=1e-3) else None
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
