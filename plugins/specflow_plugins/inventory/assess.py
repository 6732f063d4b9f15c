"""`specflow assess`."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

import specflow as sf
from specflow.commands import Message, SceneOptions
from specflow.engine import Resources, check_target, saving
from specflow.options import Names
from specflow.raster import StageRecord
from specflow.report import DataTable, Plot, Section, write_report
from specflow.validation import (
    ClassScores,
    RequireOptions,
    Scored,
    are_points,
    class_legend,
    find_overlap,
    held_out,
    places_in,
)
from specflow.vector import Labels, check_layer_target, to_map, to_pixels
from specflow_plugins.inventory.blocks import Blocks, RasterCommand
from specflow_plugins.inventory.class_map import ClassMap
from specflow_plugins.inventory.new_layer import new_layer
from specflow_plugins.inventory.strata import Strata

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PIXEL_BYTES = 96
_PICTURE_SIDE = 900
_MOST_BY_CHANCE = 0.5


@dataclass(frozen=True, eq=False)
class Assessment(Scored):
    """The scores of a map."""

    samples: sf.Samples
    confusion: ClassScores
    options: RequireOptions
    caveats: tuple[str, ...]
    method: str

    @property
    def scores(self) -> ClassScores:
        return self.confusion


class Assess(RequireOptions, RasterCommand):
    """Score any class map against points or polygons, or draw the points for that.

    Points also give each class's true area and the accuracy of the whole map (Olofsson et al.
    2014), if they were drawn at random, as --draw does. Areas are in hectares, or without a CRS in
    pixels.
    """

    name = "assess"

    labels: sf.InputFile | None = sf.option(
        None, "The reference: points, polygons, a table with coordinates, or a label raster."
    )
    field: str | None = sf.option(None, "The column that holds the true classes.", metavar="NAME")
    classes: sf.InputFile | None = sf.option(
        None, "The map's classes: a table of value and name, or a QGIS style.", metavar="FILE"
    )
    model: sf.ModelInput | None = sf.option(
        None,
        "The model that made the map, whose training places are left out. By default the one that "
        "the map's history names, if it is beside the map or in the current folder.",
        metavar="MODEL.npz",
    )
    unlabelled: Names = sf.option((), "Labels that mean no class.", metavar="A,B,...")
    buffer: float = sf.option(
        0.0, "Leave out pixels this near to a polygon's edge.", metavar="METRES", ge=0
    )
    group_by: str | None = sf.option(
        None, "A column, such as the plot, whose samples are alike.", metavar="FIELD"
    )
    area_adjusted: bool | None = sf.option(
        None, "Estimate areas, which needs random points. By default, done for any points."
    )
    report: Path | None = sf.option(None, "Also write an HTML report.", metavar="FILE.html")
    draw: int | None = sf.option(
        None,
        "Write this many random points to --output, stratified by the map's classes, with an "
        "empty --field to fill in.",
        metavar="POINTS",
        ge=1,
        le=10**6,
    )
    seed: int = sf.option(0, "Another number draws other points.", ge=0, lt=2**32)
    output: Path | None = sf.option(None, "The drawn points: .gpkg, .geojson or .csv.", short="-o")

    def run(self) -> Assessment | Message:
        if bool(self.labels) == bool(self.draw) or bool(self.draw) != bool(self.output):
            raise sf.OptionError("give --labels to score the map, or --draw POINTS with -o FILE")
        if self.draw and (self.report or self.require):
            raise sf.OptionError("--report and --require need --labels; draw the points first")
        name, raster = self.open_raster()
        class_map = ClassMap(name, raster, self.classes)
        inputs = raster.files + self.named_files(but=("output", "report"))
        if self.draw and self.output:
            check_layer_target(self.output, {"stratum"}, overwrite=self.overwrite, inputs=inputs)
            strata = Strata(Blocks(raster, self, _PIXEL_BYTES), class_map, self.draw, self.seed)
            return self._write_points(strata, self.output)
        if self.report:
            check_target(self.report, overwrite=self.overwrite, inputs=inputs)
        return self._score(raster, class_map)

    def _score(self, raster: sf.Raster, class_map: ClassMap) -> Assessment:
        blocks = Blocks(raster, self, _PIXEL_BYTES)
        listed = [each.label for each in class_map.listed.values()]
        truth = Labels(**self.values_for(Labels)).for_scoring({"class_names": listed})
        samples = truth.gather(SceneOptions(inputs=(raster,)))
        has_points = are_points(samples) and not self.group_by
        is_random = has_points if self.area_adjusted is None else self.area_adjusted
        samples, caveats, method = self._held_out(raster, samples, is_random=is_random)
        mapped = samples.values[:, class_map.band]
        classes, areas = class_map.classes_in(mapped), None
        if has_points:
            samples = samples.replace(groups=None)  # two random points may share a pixel
        if is_random:
            strata = Strata(blocks, class_map)
            classes = strata.classes
            areas = {each.label: strata.areas[each.value] for each in classes}
            caveats.append(
                f"areas are in {'hectares' if raster.spec.crs else 'pixels'}, and hold only if the "
                "points were drawn at random; if they were not, pass --no-area-adjusted"
            )
        values = np.array([each.value for each in classes])
        names = np.array([each.label for each in classes])
        labels = names if any(each.name for each in classes) else values
        predicted = labels[np.searchsorted(values, mapped)]
        scores = ClassScores(classes, labels, samples, predicted, areas=areas, subject="map")
        found = Assessment(samples, scores, self, tuple(caveats), method)
        for note in found.figures()["notes"]:
            sf.notify(note)
        if self.report:
            lead = f"Scored on {len(samples):,} samples of {samples.provenance['labels']}."
            sections = [*found.sections(), _map_section(blocks, class_map, scores)]
            title = f"Assessment of {class_map.name}"
            write_report(self.report, title, lead, sections, overwrite=self.overwrite)
        return found

    def _held_out(
        self, raster: sf.Raster, samples: sf.Samples, *, is_random: bool
    ) -> tuple[sf.Samples, list[str], str]:
        """The samples away from where the map's models were trained, caveats, and the method."""
        caveats, method, history = [], "the given reference", raster.spec.history or ()
        trainings = [(f"`! {each}`", each.trained_at) for each in history if each.trained_at]
        last = next((each for each in reversed(history) if each.name == "predict"), None)
        if model := self.model or (last and _model_of(last, raster)):
            trainings.append(("the map's model", model.card.provenance))
        elif last:
            caveats.append(
                f"the model of `! {last}` was not found, so the places that it was trained on are "
                "scored too; give --model"
            )
        for name, provenance in trainings:
            found = find_overlap(places_in(provenance) or {}, samples, samples.values)
            # Random points stand for the whole map, so some rightly fall where it was trained.
            if is_random and found.share < _MOST_BY_CHANCE:
                continue
            samples, notes, is_fair = held_out(samples, found, name)
            caveats += notes
            method = method if is_fair else "the given reference, which includes training samples"
        return samples, caveats, method

    def _write_points(self, strata: Strata, path: Path) -> Message:
        import shapely

        spec, drawn, field = strata.blocks.spec, strata.draw(), self.field or "reference"
        if field.lower() in ("point", "x", "y", "stratum", "fid", "geom"):
            raise sf.OptionError(f"another column is called {field}; change --field")
        classes = [each for each in strata.classes if each.value in drawn]
        counts = {each.label: len(drawn[each.value]) for each in classes}
        # In a random order, a visit that is cut short still leaves a random sample.
        order = np.random.default_rng(self.seed).permutation(sum(counts.values()))
        rows, columns = np.divmod(np.concatenate(list(drawn.values()))[order], spec.width)
        places = to_map(np.column_stack([columns, rows]) + 0.5, spec)
        cells = {
            "point": np.arange(len(order)) + 1,
            "x": places[:, 0],
            "y": places[:, 1],
            "stratum": np.repeat(list(counts), list(counts.values()))[order],
            field: np.full(len(order), None),
        }
        with saving(path, overwrite=self.overwrite) as temporary:
            if path.suffix.lower() == ".csv":
                table = zip(*(each.tolist() for each in cells.values()), strict=True)
                sf.write_table(temporary, list(cells), table)
            else:
                with new_layer(temporary, "Point", spec.crs) as add:
                    add(shapely.points(places), cells)
        areas = {each.label: strata.areas[each.value] for each in classes}
        header = ["class", "hectares" if spec.crs else "pixels", "points"]
        summary = DataTable(
            header, [[name, f"{areas[name]:,.2f}", counts[name]] for name in counts]
        )
        text = f"Wrote {path}: {len(order):,} points; fill in their {field}\n{summary}"
        return Message(text, {"output": str(path), "points": counts, "mapped_areas": areas})


def _model_of(record: StageRecord, raster: sf.Raster) -> sf.TrainedModel | None:
    """The model of a `predict`. A map holds only its name and hash, since places may be secret."""
    name = Path(str(record.options.get("model"))).name
    models: list[Any] = [getattr(each.stage, "model", None) for each in raster.recipe.stages]
    models += [folder / name for folder in (*(file.parent for file in raster.files[:1]), Path())]
    for model in filter(None, models):
        with suppress(sf.SpecflowError):
            stage: Any = sf.installed.stages["predict"](**record.options | {"model": model})
            if stage.record().key == record.key:
                return cast(sf.TrainedModel, stage.model)
    return None


def _map_section(blocks: Blocks, class_map: ClassMap, scores: ClassScores) -> Section:
    """The whole map, thinned to a picture, with the places where it is wrong."""
    spec = blocks.spec
    step = math.ceil(max(spec.height, spec.width) / _PICTURE_SIDE)
    thinned = sf.Raster(blocks.recipe)[class_map.band, ::step, ::step]
    values = thinned.read(decode=True, **blocks.command.values_for(Resources))[0]
    classes = class_map.classes_in(values)
    picture = np.zeros((*values.shape, 4), np.uint8)
    for each in classes:
        picture[values == each.value] = (*each.colour, 255)
    assert scores.samples.positions is not None
    wrong = to_pixels(scores.samples.positions[scores.truth != scores.predicted], spec) / step - 0.5

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.imshow(picture, interpolation="nearest")
        size = 70 if len(wrong) < 500 else 2
        x, y = wrong.T
        axes.scatter(
            x, y, size, "black", marker="X", edgecolors="white", lw=size / 80, rasterized=True
        )
        axes.set_axis_off()
        class_legend(figure, classes)

    caption = "Black crosses are where the map and the reference disagree. Nodata is blank."
    return Section(
        "Map", [Plot(draw, caption, (9, float(np.clip(7 * spec.height / spec.width, 3, 7))))]
    )
