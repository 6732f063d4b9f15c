"""The `empirical-line` stage."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

import specflow as sf
from specflow.vector import rasterize
from specflow_plugins.radiometry.coefficients import BandTable, as_table
from specflow_plugins.radiometry.correction import (
    Correction,
    by_band,
    first_pass_step,
    require_uncorrected,
)
from specflow_plugins.radiometry.panels import Reflectance, as_fractions, seen_by

_Locate = Callable[[sf.Window], sf.Array | None]
"""The index of the target at each pixel of a window, or -1; None if the window holds no target."""


def _as_points(value: Any) -> Any:
    numbers = value.replace(";", " ").replace(",", " ").split() if isinstance(value, str) else value
    if np.size(numbers) % 2 or not np.size(numbers):
        raise ValueError("give a column and a row for each target, such as 10,20,300,20")
    return np.ravel(numbers).tolist()


class EmpiricalLine(sf.Stage):
    """Turn counts or radiance into reflectance, by a line through targets of known reflectance.

    Each band gets its own least-squares line. With one target, the line passes through 0.
    """

    name = "empirical-line"

    targets: sf.InputFile | None = sf.option(
        None, "Polygons or points, one for each target.", per_capture=True
    )
    at: Annotated[tuple[int, ...], BeforeValidator(_as_points)] | None = sf.option(
        None, "Or the column and row of each target's centre.", per_capture=True, metavar="X,Y,..."
    )
    measured: Annotated[BandTable, BeforeValidator(as_table)] | None = sf.option(
        None,
        "Or the targets' values, measured elsewhere: a CSV file with a row for each target and a "
        "column for each band. It needs no first pass.",
        per_capture=True,
    )
    reflectance: Reflectance | None = sf.option(
        None,
        "A fraction for each target, or a file with a spectrum for each, in the targets' order.",
        per_capture=True,
        metavar="NUMBERS|FILE",
    )
    field: str | None = sf.option(
        None,
        "The field of --targets that holds each one's reflectance, or the name of its spectrum.",
        metavar="NAME",
        per_capture=True,
    )
    radius: int = sf.option(
        1, "With --at, the pixels to average on each side of a centre.", per_capture=True, ge=0
    )
    saturation: float | None = sf.option(
        None,
        "A target that reaches this value is refused, and a cell is nodata. By default, the "
        "file's white level, or else the top of its integer type.",
        per_capture=True,
        gt=0,
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        require_uncorrected(spec, self.name)
        if self.measured and self.measured.files:
            spec.refuse_repeat(self.record())
        if sum(each is not None for each in (self.targets, self.at, self.measured)) != 1:
            raise sf.OptionError("empirical-line: give one of --targets, --at and --measured")
        if self.field and not self.targets:
            raise sf.OptionError("empirical-line: --field is a field of --targets")
        output = spec.derive(quantity="reflectance")
        clips_at = self.saturation or spec.glint_level
        if self.measured:
            values = self.measured.rows(spec, "--measured")
            return _fit(spec, values, self._known(spec, len(values)), clips_at).step(output)
        if spec.live:
            raise sf.OptionError("empirical-line cannot look ahead in a stream; give --measured")
        return first_pass_step(output, self._first_pass(spec, clips_at), clips_at)

    def _first_pass(self, spec: sf.RasterSpec, clips_at: float | None) -> sf.FirstPass[sf.Array]:
        """Sums the valid cells, the values and the saturated cells of each target and band."""
        locate, known = self._squares(spec) if self.at else self._polygons(spec)
        level = self.saturation or spec.saturation_level or np.inf

        def measure(block: sf.Array, window: sf.Window) -> sf.Array:
            sums = np.zeros((3, *known.shape))
            if (index := locate(window)) is not None:
                for target in np.unique(index[index >= 0]):
                    values = spec.decode(block[:, index == target], np.float64)
                    clipped = (values >= level) | spec.saturated(values)
                    parts = np.isfinite(values), np.nan_to_num(values), clipped
                    sums[:, target] = np.sum(parts, axis=2)
            return sums

        def finish(sums: sf.Array) -> Correction:
            count, total, saturated = sums
            for fault, words in (
                (~count.any(axis=1), "covers no valid pixel; check its place and its CRS"),
                (saturated.any(axis=1), "is saturated; leave it out"),
            ):
                if fault.any():
                    raise sf.InputError(f"empirical-line: target {fault.argmax() + 1} {words}")
            return _fit(spec, total / np.where(count, count, np.nan), known, clips_at)

        return sf.FirstPass(measure, np.add, finish, per_capture=True)

    def _squares(self, spec: sf.RasterSpec) -> tuple[_Locate, sf.Array]:
        centres = np.reshape(self.at or (), (-1, 2)).tolist()
        squares = [sf.Window(y, x, 1, 1).grow(self.radius) for x, y in centres]
        for (x, y), square in zip(centres, squares, strict=True):
            if square.intersect(spec.window) != square:
                raise sf.OptionError(
                    f"empirical-line: --at {x},{y} with --radius {self.radius} is not within the "
                    f"image's {spec.window}"
                )

        def locate(window: sf.Window) -> sf.Array | None:
            parts = [square.intersect(window).within(window) for square in squares]
            if not any(part.pixels for part in parts):
                return None
            index = np.full(window.shape, -1)
            for target, part in enumerate(parts):
                index[part.rows, part.columns] = target
            return index

        return locate, self._known(spec, len(squares))

    def _polygons(self, spec: sf.RasterSpec) -> tuple[_Locate, sf.Array]:
        features = sf.read_features(self.targets or "", self.field, spec.crs)
        column = features.columns[self.field] if self.field else None
        known = self._known(spec, len(features), column)
        return lambda window: rasterize(features.geometries, spec, window), known

    def _known(self, spec: sf.RasterSpec, count: int, column: sf.Array | None = None) -> sf.Array:
        """The reflectance as (targets, bands)."""
        given = self.reflectance
        if isinstance(given, sf.SpectralTable):
            known = seen_by(given, spec)
            if column is not None:
                names = [name.strip().lower() for name in given.names or ()]
                wanted = [str(name).strip().lower() for name in column]
                if absent := [name for name in wanted if name not in names]:
                    raise sf.InputError(
                        f"--reflectance has no spectrum called {absent[0]!r}; it has "
                        f"{', '.join(names) or 'no names'}"
                    )
                known = known[[names.index(name) for name in wanted]]
        elif given is not None and column is None:
            known = as_fractions(given, "--reflectance")[:, None]
        elif given is None and column is not None and column.dtype.kind in "uif":
            known = as_fractions(column, f"--field {self.field}")[:, None]
        else:
            raise sf.OptionError(
                "empirical-line: give the targets' reflectance with --reflectance, with a --field "
                "of numbers, or with a --field that names the spectra in a --reflectance file"
            )
        if len(known) != count:
            raise sf.OptionError(
                f"--reflectance is for {len(known)} targets, but there are {count}"
            )
        return np.broadcast_to(known, (count, len(spec.bands)))


def _fit(
    spec: sf.RasterSpec, measured: sf.Array, known: sf.Array, clips_at: float | None
) -> Correction:
    """Regress the measurements, which hold the noise, on the reflectance, and invert the line."""
    if len(known) == 1:
        measured, known = (np.vstack([0 * side, side]) for side in (measured, known))
    if not np.ptp(known, axis=0).any():
        raise sf.InputError("empirical-line needs targets that differ in reflectance")
    centred = known - known.mean(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = np.sum(centred * measured, axis=0) / np.sum(centred**2, axis=0)
    rises = (slope > 0) & np.isfinite(slope)
    if rises.mean() <= 0.5:
        raise sf.InputError(
            "empirical-line: the targets of higher reflectance are not the brighter ones; list "
            "--reflectance in the order of the targets"
        )
    slope = np.where(rises, slope, np.nan)  # a band without signal, as in water vapour's
    dark = measured.mean(axis=0) - slope * known.mean(axis=0)
    return Correction(spec, by_band(dark), by_band(1 / slope), saturation=clips_at)
