"""Samples from the patches of a colour chart."""

import datetime
import re
from collections.abc import Container, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, PositiveInt

from specflow.api.raster import Raster
from specflow.api.scenes import SceneOptions
from specflow.arrays import Array
from specflow.charts.finding import FoundChart, find_chart
from specflow.charts.grid import (
    ChartGrid,
    Patches,
    check_placement,
    measure_patches,
    saturated_patches,
)
from specflow.charts.order import Order, as_light, check_order, far_off, layout, plausible_responses
from specflow.charts.picture import chart_picture
from specflow.colour.reference import ColourTable, Reference, meaning_of
from specflow.errors import InputError, OptionError, listed, notify
from specflow.learning.compatibility import shared_bands
from specflow.learning.samples import Samples
from specflow.options import Names, Numbers, Options, as_items, option, suggest
from specflow.raster.spec import RasterSpec
from specflow.report.sections import Facts, Section
from specflow.sampling.reference import ReferenceOptions
from specflow.sampling.rows import is_table
from specflow.sampling.truth import Truth

_UNEVEN = 0.3
_POOR = 0.15  # a misfit
_FEWEST_PATCHES, _FEWEST_TRUSTED = 2, 6


def _as_size(value: Any) -> Any:
    parts = re.split(r"[xX×]", value) if isinstance(value, str) else value
    if np.shape(parts) != (2,):
        raise ValueError("write COLSxROWS, such as 6x4")
    return parts


def _as_corners(value: Any) -> Any:
    points = value.split() if isinstance(value, str) else as_items(value)
    pairs = [each.split(",") if isinstance(each, str) else each for each in points]
    if [np.shape(pair) for pair in pairs] != [(2,)] * 4:
        raise ValueError("write four corners as X,Y X,Y X,Y X,Y")
    return pairs


class ChartOptions(Options):
    """A chart as truth."""

    chart: Annotated[tuple[PositiveInt, PositiveInt], BeforeValidator(_as_size)] | None = option(
        None, "The chart's columns and rows of patches, such as 6x4.", metavar="COLSxROWS"
    )
    corners: Annotated[tuple[Numbers, ...], BeforeValidator(_as_corners)] | None = option(
        None,
        "The outer corners of the grid of patches, in pixels: clockwise, starting at the first "
        "patch, however the chart is turned. By default the chart is found.",
        metavar="X,Y X,Y X,Y X,Y",
        words=4,
    )
    patch_fraction: float = option(
        0.5, "The central share of each patch's width and height that is sampled.", gt=0, le=1
    )
    patch_order: Order | None = option(
        None,
        "Whether the spectra run along the chart's rows or down its columns. By default names "
        "such as B3 tell; without those, rows.",
    )
    exclude: Names = option((), "Patches to leave out, by their names in --spectra.")
    trust_chart: bool = option(False, "Do not check that the patches look like their spectra.")


class Chart(ChartOptions, ReferenceOptions, Truth):
    """A chart."""

    name = "chart"
    usage = "--spectra with --chart"

    @classmethod
    def applies(cls, scenes: SceneOptions, given: Container[str]) -> bool:
        is_image = (scenes.inputs or scenes.scenes) and not any(map(is_table, scenes.inputs))
        return bool(is_image) and any(name in given for name in ("spectra", "chart", "corners"))

    def gather(self, scenes: SceneOptions) -> Samples:
        if self.spectra is None:
            raise OptionError("a chart needs its reference spectra; give --spectra FILE")
        shots = scenes.list_scenes()
        parts = [sample_patches(scene.open(), self, self.spectra) for scene in shots]
        if len(parts) == 1:
            return parts[0].replace(groups=None)
        named = [(s.name, part.signature) for s, part in zip(shots, parts, strict=True)]
        signature, orders = shared_bands(named, keep_bad=True)
        ordered = zip(parts, orders, strict=True)
        return Samples.join([part.of_bands(order, signature) for part, order in ordered])


def _count_remedy(patches: int, spectra: Reference) -> str:
    each, left = divmod(len(spectra), patches)
    remedy = "check --chart COLSxROWS, and that the spectra are this chart's"
    if left:
        return remedy
    first = f" ({listed(spectra.names[:each])}, ...)" if spectra.names and each <= 8 else ""
    return (
        f"if each patch was measured {each} times{first}, keep one of each in a copy of the file "
        f"(with the specular part excluded, if there is a choice); otherwise {remedy}"
    )


def _place(
    image: Raster, options: ChartOptions, spectra: Reference
) -> tuple[ChartGrid, FoundChart | None]:
    """The grid at the corners that were given, or else the one that is found."""
    if options.chart is None:
        raise OptionError("a chart needs its columns and rows; give --chart COLSxROWS, as in 6x4")
    grid, found = ChartGrid(*options.chart, np.array(options.corners or ())), None
    if len(grid) != len(spectra):
        raise InputError(
            f"--chart {grid.size_text} has {len(grid)} patches, but --spectra holds "
            f"{len(spectra)}; {_count_remedy(len(grid), spectra)}"
        )
    if options.corners is None:
        responses = plausible_responses(spectra)[layout(spectra, grid, options.patch_order)[0]]
        found = find_chart(image, options.chart, responses, _covered_bands(image.spec, spectra))
        grid = found.grid
    check_placement(grid, image.spec.window)
    return grid, found


def _covered_bands(spec: RasterSpec, spectra: Reference) -> Array:
    """The good bands that the reference covers, or all of them if it covers none."""
    low, high = (400, 700) if isinstance(spectra, ColourTable) else spectra.wavelengths[[0, -1]]
    covered = [not band.bad and low <= (band.wavelength or low) <= high for band in spec.bands]
    return np.flatnonzero(covered) if any(covered) else np.arange(len(covered))


def sample_patches(
    image: Raster, options: ChartOptions, spectra: Reference, *, for_fitting: bool = True
) -> Samples:
    """The usable patches of a chart in one image. The provenance says where they were taken.

    Unless they are `for_fitting`, saturated patches stay, and so does a found chart with faults.
    """
    grid, found = _place(image, options, spectra)
    fraction = options.patch_fraction
    index, how = layout(spectra, grid, options.patch_order)
    names = np.array(spectra.names or [str(n + 1) for n in range(len(grid))])[index]
    excluded = _named(options.exclude, names)
    patches = measure_patches(image, grid, fraction)
    saturated = saturated_patches(image, grid, fraction) & ~excluded & for_fitting
    missing = np.isnan(patches.means).any(axis=1) & ~saturated & ~excluded
    left_out = {"excluded": excluded, "saturated": saturated, "nodata": missing}
    used = ~(excluded | saturated | missing)
    light = as_light(patches.means, image.spec)
    if found and (used & found.seen).sum() > _FEWEST_TRUSTED:
        # A black patch in a black frame is not made out either, but has the right value.
        bands = _covered_bands(image.spec, spectra)
        is_odd = far_off(light[:, bands], plausible_responses(spectra)[index], used & found.seen)
        left_out["hidden"] = used & ~found.seen & (is_odd | _uneven(patches))
        used &= ~left_out["hidden"]
    if used.sum() < _FEWEST_PATCHES:
        counts = ", ".join(f"{mask.sum()} {why}" for why, mask in left_out.items())
        raise InputError(f"too few of the {len(grid)} patches are usable: {counts}")
    record: dict[str, Any] = {
        "image": [file.name for file in image.recipe.source.files],
        "reference": spectra.files[0].name if spectra.files else spectra.title,
        "chart": grid.size_text,
        "corners": grid.corners.tolist(),
        "corners_found": found is not None,
        "patch_fraction": fraction,
        "order": how,
        **{why: names[mask].tolist() for why, mask in left_out.items()},
    }
    if found and not for_fitting:
        record["misfit"] = found.misfit
    elif not options.trust_chart:
        record["misfit"] = check_order(
            spectra,
            grid,
            options.patch_order,
            names,
            np.where(used[:, None], light, np.nan),
            lambda other: as_light(measure_patches(image, other, fraction).means, image.spec),
        )
        _check_even(patches, used, names, record["misfit"])
    if found and for_fitting:
        notify(f"found the chart at --corners {grid.corners_text}")
    if found and grid.winding < 0:
        notify("the chart is mirrored, so its corners run anticlockwise")
    for why in ("saturated", "nodata", "hidden"):
        if count := len(record.get(why, ())):
            notify(f"left out {count} {why} patch{'es' * (count > 1)}: {listed(record[why])}")
    facts = {key.replace("_", " "): "none" if v == [] else v for key, v in record.items()}
    facts |= {"corners": grid.corners_text, "date": datetime.date.today().isoformat()}
    picture = chart_picture(image, grid, fraction, names.tolist(), used)
    centres = grid.to_image(grid.places)
    if transform := image.spec.transform:
        centres = np.transpose(transform @ tuple(centres.T))
    return Samples(
        values=patches.means[used],
        signature=image.spec.signature,
        targets=spectra.values[index[used]],
        target=meaning_of(spectra),
        groups=index[used],  # a patch that is in several scenes is held out of all at once
        names=names[used],
        variance=patches.variances[used],
        positions=centres[used],
        cells=grid.places[used].astype(int),
        provenance=record,
        files=image.files + spectra.files,
        sections=(Section("The chart", [picture, Facts(facts)]),),
    )


def _named(wanted: Sequence[str], names: Array) -> Array:
    """Which of `names` are wanted. B3, b03 and B:3 are one name."""

    def plain(name: str) -> str:
        return re.sub(r"[\s:_-]|(?<![\d.])0+(?=\d)", "", name.lower())

    known = [plain(name) for name in names]
    for name in wanted:
        if plain(name) not in known:
            raise OptionError(f"--exclude: there is no patch {name!r}; {suggest(name, names)}")
    return np.isin(known, [plain(name) for name in wanted])


def _uneven(patches: Patches) -> Array:
    """A sampled area that takes in a border, a label or a glint is not one colour."""
    means = np.abs(patches.means)
    scale = np.maximum(means + 0.1 * np.fmax.reduce(means, axis=0), 1e-300)
    return np.asarray(np.median(patches.steps / scale, axis=1) > _UNEVEN)


def _check_even(patches: Patches, used: Array, names: Array, misfit: float) -> None:
    uneven = names[used & _uneven(patches)].tolist()
    if len(uneven) > (1 if misfit > _POOR else used.sum() / 4):
        raise InputError(
            f"{len(uneven)} patches are not of one colour ({listed(uneven)}), so the grid seems to "
            "lie off them; check --corners, lower --patch-fraction, or pass --trust-chart"
        )
    if uneven:
        notify(f"some patches are not of one colour: {listed(uneven)}; check or --exclude them")
    elif misfit > _POOR:
        notify(
            f"the patches follow their spectra poorly (misfit {misfit:.2f}; a good shot has under "
            "0.1); look for uneven light, glare or damaged patches in --report"
        )
