"""`specflow label`."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import specflow as sf
from specflow.commands import Scene, SceneOptions
from specflow.engine import LocalResources, saving
from specflow.learning import band_order
from specflow.vector import (
    Column,
    Features,
    ObjectOptions,
    ObjectScan,
    Outlines,
    check_layer_target,
    read_objects,
    write_features,
)
from specflow_plugins.classify.crowns import voting

# Why an object has no class. Of its reasons in several scenes, the last in this list is given.
_REASONS = ("no geometry", "outside the image", "covers no pixel centre", "only nodata")
_NO_GEOMETRY, _OUTSIDE, _NO_CENTRE, _ONLY_NODATA = range(len(_REASONS))
_OWN_COLUMNS = ("confidence", "pixels", "scene", "reason")


@dataclass(frozen=True, eq=False)
class Labelled:
    """What `label` wrote."""

    path: Path
    columns: dict[str, Column]
    """The new columns under their names in the file, one row a feature; NULL is masked."""
    classes: dict[str, int]
    unlabelled: dict[str, int]
    """How many objects have no class, for each reason."""
    outside: float
    """The share of the spectra that lay outside the training range."""
    labelled: int

    def figures(self) -> dict[str, Any]:
        return {
            "output": str(self.path),
            "objects": self.labelled + sum(self.unlabelled.values()),
            "labelled": self.labelled,
            "columns": list(self.columns),
            "classes": self.classes,
            "unlabelled": self.unlabelled,
            "outside_training_range": self.outside,
        }

    def __str__(self) -> str:
        heading = "Wrote {output}: {labelled:,} of {objects:,} objects labelled"
        lines = [heading.format(**self.figures()), f"  new columns: {', '.join(self.columns)}"]
        lines += [f"  {name}: {count:,}" for name, count in self.classes.items()]
        lacking = "class" if self.classes else "value"
        lines += [f"  no {lacking} ({why}): {count:,}" for why, count in self.unlabelled.items()]
        if self.outside:
            lines.append(
                f"  {100 * self.outside:.2g}% of the spectra lay outside the training range"
            )
        return "\n".join(lines)


class Label(LocalResources, ObjectOptions, SceneOptions, sf.Command):
    """Give each polygon or point a class or numbers, and write them with all their attributes.

    Adds the class, a confidence, the count of pixels used, the scene, and the reason for any
    object without a class. An object takes the class of most of its pixels, or that of their mean.
    A model of numbers adds a column for each, with the mean over the object's pixels.
    Where scenes overlap, the one that shows most of the object is used; of equals, the first.
    Unless given here, --buffer, --point-radius, --sunlit and --crown-means are as in training.
    """

    name = "label"

    model: sf.ModelInput = sf.option(..., "The model file.", positional=True, metavar="MODEL.npz")
    objects: sf.InputFile = sf.option(..., "Polygons or points, or a raster of numbered segments.")
    output: Path = sf.option(..., "Where to write: .gpkg, .geojson or .csv.", short="-o")
    column: str = sf.option(
        "species",
        "The name of the class's column. New columns get predicted_ before a taken name.",
        metavar="NAME",
        min_length=1,
    )
    probabilities: bool = sf.option(False, "Add a column p_CLASS with each class's probability.")
    trust_input: bool = sf.option(
        False, "Take the input to be what the model learned from, unchecked."
    )
    overwrite: bool = sf.option(False, "Replace an existing output.")
    progress: bool = False

    def run(self) -> Labelled:
        if self.column.lower() in _OWN_COLUMNS:
            raise sf.OptionError(f"another new column is called {self.column}; change --column")
        if self.model.output.quantity == "features":
            raise sf.InputError(
                f"label needs a model of classes or numbers, which {self.model.name} is not"
            )
        if "column" in self.model_fields_set and len(self.model.output.bands) > 1:
            raise sf.OptionError("the model gives several numbers; leave out --column")
        if self.probabilities and not self.model.output.classes:
            raise sf.OptionError("numbers have no probabilities; leave out --probabilities")
        if self.probabilities and "probabilities" not in self.model.layers:
            raise sf.OptionError(
                f"this {self.model.name} model gives no probabilities; train an svm or a forest, "
                "or leave out --probabilities"
            )
        features = read_objects(self.objects, self.layer)
        found = _BestScenes(features, self.as_trained(self.model.card.provenance))
        scenes = [(each.name, *self._open(each, found.averages)) for each in self.list_scenes()]
        images = (file for _, raster, _ in scenes for file in raster.files)
        inputs = (*features.files, *self.named_files(), *images)
        check_layer_target(
            self.output, {"pixels", "reason"}, overwrite=self.overwrite, inputs=inputs
        )
        found.outlines.require_overlap([(name, raster.spec) for name, raster, _ in scenes])
        for scene in scenes:
            found.add_scene(*scene)
        columns, features = found.columns(), self.with_crs(features, scenes[0][1].spec.crs)
        with saving(self.output, overwrite=self.overwrite, inputs=inputs) as temporary:
            names = write_features(features, columns, temporary, "predicted_")
        classes = self.model.output.classes
        counts = np.bincount(found.classes + 1, minlength=len(classes) + 1)[1:]
        return Labelled(
            self.output,
            dict(zip(names, columns.values(), strict=True)),
            {each.label: int(n) for each, n in zip(classes, counts, strict=False)},
            dict(Counter(columns["reason"].compressed().tolist())),
            float(found.outside.sum() / max(found.spectra.sum(), 1)),
            int(counts.sum()),
        )

    def _open(self, scene: Scene, averages: bool) -> tuple[sf.Raster, list[int]]:
        """A scene, and where the model's bands are in it."""
        raster = scene.open()
        given = raster.spec.replace(object_means=averages).signature
        try:
            return raster, band_order(self.model.inputs, given, trust=self.trust_input)
        except sf.InputError as error:
            raise sf.InputError(f"{scene.name}: {error}") from error


class _BestScenes:
    """Each object's class in the best of the scenes seen so far."""

    def __init__(self, features: Features, options: Label) -> None:
        import shapely

        self.options, self.outlines = options, Outlines(features, options)
        count = len(features)
        self.classes, self.confidence = np.full(count, -1), np.full(count, np.nan)
        self.numbers = np.full((count, len(options.model.output.bands)), np.nan)
        self.pixels, self.scenes = np.zeros((2, count), np.int64)
        self.share_seen = np.zeros(count)
        self.reasons = np.where(shapely.is_geometry(features.geometries), _OUTSIDE, _NO_GEOMETRY)
        self.names: list[str] = []
        self.outside, self.spectra = np.zeros((2, count))
        self.probabilities = np.full(
            (count, options.probabilities * len(options.model.labels)), np.nan
        )
        # The vote of a single pixel would always be unanimous.
        are_points = (shapely.get_type_id(features.geometries) <= 0).all()
        single_pixels = are_points and not options.point_radius
        self.single_pixels = single_pixels
        self.uses_means = options.crown_means or single_pixels
        if options.model.sees_neighbours and single_pixels:
            self.uses_means = False
        self.averages = options.crown_means and not single_pixels

    def add_scene(self, name: str, raster: sf.Raster, order: list[int]) -> None:
        options = self.options
        shapes = self.outlines.on(name, raster.spec).only(self.share_seen < 1)
        title = name if options.progress else ""
        scan = ObjectScan(raster, shapes, options, order, title, options.model.can_predict)
        if not options.model.output.classes:
            found = voting.numbers(scan, options.model, of_means=self.uses_means)
        elif self.uses_means:
            found = voting.by_means(scan, options.model, options.workers)
        else:
            found = voting.by_votes(scan, options.model)
            if self.single_pixels:
                found = found._replace(confidence=voting.mean_confidence(scan, options.model))
        objects = found.objects
        shown = shapes.share_seen(scan.valid, scan.covered)[objects]
        better = shown > self.share_seen[objects]
        chosen = objects[better]
        self.share_seen[chosen], self.scenes[chosen] = shown[better], len(self.names)
        self.classes[chosen] = found.classes[better]
        if found.numbers is not None:
            self.numbers[chosen] = found.numbers[better]
        self.confidence[chosen], self.pixels[chosen] = found.confidence[better], scan.used[chosen]
        if options.probabilities:
            each = voting.probabilities(scan, options.model, of_means=self.uses_means)
            self.probabilities[chosen] = each[better]
        lacking = shapes.touching(self.classes < 0)
        reasons = np.where(scan.covered > 0, _ONLY_NODATA, _NO_CENTRE)
        self.reasons[lacking] = np.maximum(self.reasons, reasons)[lacking]
        self.names.append(name)
        self.outside[chosen], self.spectra[chosen] = found.outside[better], found.spectra[better]

    def columns(self) -> dict[str, Column]:
        lacking, has_classes = self.classes < 0, self.options.model.output.classes
        return (self._class_columns() if has_classes else self._number_columns()) | {
            "pixels": np.ma.array(self.pixels),
            "scene": np.ma.array(np.array(self.names)[self.scenes], mask=lacking),
            "reason": np.ma.array(np.array(_REASONS)[self.reasons], mask=~lacking),
        }

    def _number_columns(self) -> dict[str, Column]:
        names = list(self.options.model.output.band_labels)
        if "column" in self.options.model_fields_set:
            names = [self.options.column]
        names = [f"predicted_{name}" if name.lower() in _OWN_COLUMNS else name for name in names]
        return dict(zip(names, map(np.ma.masked_invalid, self.numbers.T), strict=True))

    def _class_columns(self) -> dict[str, Column]:
        model, name, lacking = self.options.model, self.options.column, self.classes < 0
        columns = {name: np.ma.array(model.labels[self.classes], mask=lacking)}
        if not model.card.text_labels and any(each.name for each in model.output.classes):
            names = np.array([each.label for each in model.output.classes])
            columns[f"{name}_name"] = np.ma.array(names[self.classes], mask=lacking)
        for each, shares in zip(model.output.classes, self.probabilities.T, strict=False):
            columns[f"p_{each.label}"] = np.ma.masked_invalid(shares.round(6))
        return columns | {"confidence": np.ma.masked_invalid(self.confidence.round(6))}
