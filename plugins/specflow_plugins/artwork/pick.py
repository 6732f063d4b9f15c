"""`specflow pick`."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import specflow as sf
from specflow.commands import SceneOptions
from specflow.report import DataTable, Plot
from specflow.spectra import LibraryInput, Measure, library_in_bands, match_score, unit_shapes
from specflow_plugins.artwork.region import Moments, Region, RegionOptions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PIECE_CELLS = 2**21
_MATCHES_LISTED = 5
_MEASURES: tuple[Measure, ...] = ("angle", "correlation")


@dataclass(frozen=True, eq=False)
class Picked:
    """The mean spectrum of each place. Arrays are (places, bands)."""

    signature: sf.Signature
    names: tuple[str, ...]
    values: sf.Array
    deviations: sf.Array
    """The standard deviation among each place's pixels."""
    pixels: tuple[int, ...]
    written: tuple[Path, ...] = ()
    matches: tuple[list[dict[str, Any]], ...] = ()
    """For each place, the library's best names, with their angles and correlations."""

    @property
    def wavelengths(self) -> tuple[float, ...] | None:
        return self.signature.wavelengths

    def table(self) -> tuple[list[str], list[list[Any]]]:
        """A header and a row for each band, which `sf.read_spectra` reads back."""
        bands = self.wavelengths or self.signature.band_labels
        rows = [[band, *row] for band, row in zip(bands, _plain(self.values.T), strict=True)]
        return ["wavelength" if self.wavelengths else "band", *self.names], rows

    def draw(self, figure: Figure) -> None:
        axes = figure.subplots()
        x = np.array(self.wavelengths or range(self.values.shape[1]))
        order = np.argsort(x)
        for name, mean, spread in zip(self.names, self.values, self.deviations, strict=True):
            axes.plot(x[order], mean[order], marker="." if len(x) < 16 else "", label=name)
            axes.fill_between(x[order], (mean - spread)[order], (mean + spread)[order], alpha=0.2)
        if self.wavelengths:
            axes.set_xlabel("wavelength (nm)")
        elif len(x) <= 16:
            axes.set_xticks(x, self.signature.band_labels)
        axes.set_ylabel(self.signature.quantity or "value")
        axes.set_ylim(bottom=min(0, axes.get_ylim()[0]))
        axes.legend(title="mean ± standard deviation" if max(self.pixels) > 1 else None)

    def figures(self) -> dict[str, Any]:
        columns = self.names, self.pixels, _plain(self.values), _plain(self.deviations)
        keys = "name", "pixels", "values", "deviations"
        spectra = [dict(zip(keys, each, strict=True)) for each in zip(*columns, strict=True)]
        for spectrum, matches in zip(spectra, self.matches, strict=False):
            spectrum["matches"] = matches
        return {
            "quantity": self.signature.quantity,
            "bands": self.signature.band_labels,
            "wavelengths": self.wavelengths,
            "spectra": spectra,
        }

    def __str__(self) -> str:
        lines = []
        if self.written:
            places = (f"  {n}: {c:,} pixels" for n, c in zip(self.names, self.pixels, strict=True))
            lines = [f"Wrote {' and '.join(map(str, self.written))}", *places]
        for name, matches in zip(self.names, self.matches, strict=False):
            header = [f"best matches at {name}", "angle (rad)", "correlation"]
            table = DataTable(header, [list(each.values()) for each in matches])
            lines.append(str(table) if matches else f"no match at {name}: it is black or has gaps")
        return "\n".join(lines) or str(DataTable(*self.table()))


def _plain(values: sf.Array) -> Any:
    """Lists of numbers without float32's stray digits, and None for nodata."""
    return [[float(f"{v:.8g}") if math.isfinite(v) else None for v in row] for row in values]


class Pick(RegionOptions, SceneOptions, sf.Plotting):
    """Give the spectrum at a point or over a region, as a table and a plot.

    Stages may follow `!`, so that `! predict` gives spectra from a camera image with no cube.
    """

    name = "pick"

    output: Path | None = sf.option(
        None, "The table to write; without it, it is printed.", short="-o", metavar="SPECTRUM.csv"
    )
    library: LibraryInput | None = sf.option(
        None, "List the named spectra of this file that are nearest, by angle.", metavar="FILE"
    )

    def run(self) -> Picked:
        image = self.only_scene().open()
        if not (regions := self.regions(image.spec.window)):
            raise sf.OptionError("pick needs a place; give --at X,Y or --region X,Y,WIDTH,HEIGHT")
        self.check_outputs(image.files)
        found = [_measure(image, region) for region in regions]
        picked = Picked(
            image.spec.signature,
            tuple(region.name for region in regions),
            np.array([each.mean for each in found]),
            np.array([each.deviation for each in found]),
            tuple(each.count for each in found),
            tuple(filter(None, (self.output, self.plot))),
            _best_matches([each.mean for each in found], image.spec, self.library),
        )
        if self.output:
            sf.write_table(self.output, *picked.table(), overwrite=self.overwrite)
        self.save_plot(Plot(picked.draw))
        return picked


def _measure(image: sf.Raster, region: Region) -> Moments:
    side = math.isqrt(_PIECE_CELLS // len(image.spec.bands))
    pieces = region.window.intersect(image.spec.window).split((side, side))
    parts = (Moments.of(region.select(image.read(each, decode=True), each)) for each in pieces)
    if not (total := reduce(operator.add, parts)).count:
        cause = "nodata or saturation" if image.spec.marks_saturation else "nodata"
        raise sf.InputError(f"pick: there is only {cause} at {region.name}; choose another place")
    if mixed := [band for band in image.spec.label_bands if total.deviation[band] > 0]:
        sf.notify(f"pick: {region.name} holds several classes, which have no mean; see `zonal`")
        total.totals[1:, mixed] = np.nan
    return total


def _best_matches(
    spectra: list[sf.Array], spec: sf.RasterSpec, library: sf.SpectralTable | None
) -> tuple[list[dict[str, Any]], ...]:
    if library is None:
        return ()
    used, known = library_in_bands(library, spec.bands)
    names = library.shown_names

    def best(spectrum: sf.Array) -> list[dict[str, Any]]:
        if not np.abs(spectrum[used]).sum() > 0:  # A black has no shape, and nor has a gap.
            return []
        angles, correlations = (
            match_score(unit_shapes(known, by) @ unit_shapes(spectrum[None, used], by)[0], by)
            for by in _MEASURES
        )
        nearest: dict[str, int] = {}
        for index in np.argsort(angles):
            nearest.setdefault(names[index], index)
        return [
            {"name": name, "angle": float(angles[i]), "correlation": float(correlations[i])}
            for name, i in list(nearest.items())[:_MATCHES_LISTED]
        ]

    return tuple(map(best, spectra))
