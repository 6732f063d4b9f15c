"""Field stems, matched to the crowns that they stand under."""

import re
from collections import Counter
from collections.abc import Container
from pathlib import Path

import numpy as np

import specflow as sf
from specflow.vector import LayerOptions, ObjectOptions, Outlines
from specflow_plugins.inventory.class_map import as_classes

FATES = (
    "matched",
    "under a crown that went to another stem of their class",
    "left out: their crown has stems of several classes",
    "left out: their height is not their crown's",
    "left out: under no crown, or on an edge",
    "left out: off the height model",
    "left out: without a place or a class",
)
_MATCHED, _SECOND, _MIXED, _OTHER_HEIGHT, _NO_CROWN, _OFF, _BLANK = range(len(FATES))
_HEIGHT = re.compile(r"(tree[\W_]*)?height[\W_]*m?\W*", re.IGNORECASE)
# A stem may differ from its crown by 3 m or by a quarter of the crown's height, whichever is more.
_HEIGHT_TOLERANCE = 3.0, 0.25


class Stems:
    """The stems on one height model. `fates` says what has become of each."""

    def __init__(
        self,
        path: Path,
        field: str | None,
        height_field: str | None,
        options: LayerOptions,
        scene: tuple[str, sf.RasterSpec],
    ) -> None:
        import shapely

        names = sf.read_features(path, layer=options.layer).fields
        if field is None:
            raise sf.OptionError(
                f"say with --field which field of {path} holds the classes: {', '.join(names)}"
            )
        height_field = height_field or next(filter(_HEIGHT.fullmatch, names), None)
        wanted = [*names, field, *filter(None, [height_field])]
        features = sf.read_features(path, wanted, layer=options.layer)
        if (shapely.get_dimensions(features.geometries) > 0).any():
            raise sf.InputError(f"stems are points, but {path} has polygons; give their centres")
        self.files, self.columns = features.files, {name: features.columns[name] for name in names}
        self.classes = as_classes(features.columns[field])
        self.heights = np.full(len(features), np.nan)
        if height_field:
            self.heights = _as_heights(features.columns[height_field], height_field, path)
        outlines = Outlines(features, ObjectOptions(**options.values_for(LayerOptions)))
        outlines.require_overlap([scene])
        shapes = outlines.on(*scene)
        is_usable = shapely.is_geometry(shapes.drawn) & (self.classes != "")
        self.fates = np.where(is_usable, np.where(shapes.touching(), _NO_CROWN, _OFF), _BLANK)
        self.tree = shapely.STRtree(np.where(is_usable, shapes.drawn, np.array(None)))

    def match(self, crowns: sf.Array, tops: sf.Array, heights: sf.Array) -> sf.Array:
        """The stem of each crown, or -1: the nearest to its top, if all that fit are of a class."""
        import shapely

        crown, stem = self.tree.query(crowns, "contains")
        tolerance = np.maximum(_HEIGHT_TOLERANCE[0], _HEIGHT_TOLERANCE[1] * heights[crown])
        differs = np.abs(self.heights[stem] - heights[crown]) > tolerance
        self.fates[stem[differs]] = _OTHER_HEIGHT
        crown, stem = crown[~differs], stem[~differs]
        distances = shapely.distance(self.tree.geometries[stem], shapely.points(tops[crown]))
        order = np.lexsort((stem, distances, crown))
        occupied, first = np.unique(crown[order], return_index=True)
        chosen = np.full(len(crowns), -1)
        chosen[occupied] = stem[order][first]
        chosen[crown[self.classes[stem] != self.classes[chosen[crown]]]] = -1
        self.fates[stem] = np.where(chosen[crown] < 0, _MIXED, _SECOND)
        self.fates[chosen[chosen >= 0]] = _MATCHED
        return chosen

    def fields(self, chosen: sf.Array, taken: Container[str]) -> dict[str, sf.Array]:
        """The attributes of the `chosen` stems, under names that are not `taken`."""
        own = {name.lower() for name in self.columns}
        fields: dict[str, sf.Array] = {}
        for name, cells in self.columns.items():
            new = name
            while new.lower() in taken or (new != name and new.lower() in own):
                new = f"stem_{new}"
            fields[new] = np.ma.array(cells[chosen], mask=chosen < 0)
        return fields

    def counts(self) -> dict[str, int]:
        return {FATES[fate]: count for fate, count in sorted(Counter(self.fates.tolist()).items())}


def _as_heights(cells: sf.Array, field: str, path: Path) -> sf.Array:
    try:
        heights = np.array([text or "nan" for text in as_classes(cells).tolist()], float)
    except ValueError as error:
        raise sf.InputError(
            f"the field {field!r} of {path} must hold heights in metres, or be blank: {error}"
        ) from error
    return np.where(heights > 0, heights, np.nan)  # 0 and -999 stand for "not measured"
