"""`specflow crowns`."""

import math
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator, NonNegativeFloat

import specflow as sf
from specflow.commands import Message
from specflow.engine import saving
from specflow.options import as_items
from specflow.raster import METRES_IN, height_unit
from specflow.vector import check_layer_target, is_in_feet, pixel_areas, to_map, unit_lengths
from specflow_plugins.inventory.blocks import Blocks, RasterCommand
from specflow_plugins.inventory.delineation import Delineation, top_heights
from specflow_plugins.inventory.new_layer import Add, new_layer
from specflow_plugins.inventory.stems import Stems
from specflow_plugins.inventory.tracing import connected_patches, trace

_TALLEST_TREE = 120.0
_TALLEST_FOREST = 50.0  # trees that are mostly above this are likelier in another unit
_COARSEST_PIXEL = 5.0
_SMALLEST_CROWN = 2.0
_PIXEL_BYTES = 96
_COLUMNS = ("fid", "geom", "height", "area", "top_x", "top_y")

Width = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], BeforeValidator(as_items)]


class Crowns(RasterCommand):
    """Find the tree tops in a canopy height model, and outline their crowns.

    A top is the highest point in a window that grows with its height. Each pixel goes to the
    nearest top above it, uphill ones first. Every crown has its height (m), its area (m²) and the
    place of its top; with --stems, also the attributes of the stem that surely belongs to it.
    """

    name = "crowns"

    output: Path = sf.option(..., "Where to write: .gpkg or .geojson.", short="-o")
    min_height: float = sf.option(2.0, "Anything lower is no tree.", metavar="METRES", gt=0)
    window: Width = sf.option(
        (2.5, 0.1),
        "The width of the circle in which a top is the highest point: metres, and a share of its "
        "height. Raise it if crowns are split, and lower it if they are joined.",
        metavar="METRES,SHARE",
    )
    max_width: Width = sf.option(
        (4.0, 0.3), "The widest crown: metres, and a share of its height.", metavar="METRES,SHARE"
    )
    smoothing: float = sf.option(
        0.3, "The standard deviation of a Gaussian filter.", metavar="METRES", ge=0
    )
    height_unit: Literal["m", "dm", "cm", "mm", "ft"] | None = sf.option(
        None, "The unit of the heights; by default what the file states, or else metres."
    )
    stems: sf.InputFile | None = sf.option(
        None, "Points, or a table with coordinates, of trees measured in the field."
    )
    field: str | None = sf.option(None, "The stems' column of classes.", metavar="NAME")
    height_field: str | None = sf.option(
        None, "The stems' column of heights in metres; by default `height`.", metavar="NAME"
    )

    def run(self) -> Message:
        if self.output.suffix.lower() not in (".gpkg", ".geojson"):
            raise sf.OptionError(f"{self.output} must end in .gpkg or .geojson")
        if not self.stems and (self.field or self.height_field):
            raise sf.OptionError("--field and --height-field describe --stems; give that too")
        name, raster = self.open_raster()
        spec, stems = raster.spec, None
        pixel, unit = self._pixel_size(name, spec), self.height_unit or _stated_unit(name, raster)
        if self.stems:
            stems = Stems(self.stems, self.field, self.height_field, self, (name, spec))
        inputs = (*raster.files, *self.named_files(), *(stems.files if stems else ()))
        check_layer_target(self.output, {"top_x", "top_y"}, overwrite=self.overwrite, inputs=inputs)
        rules = Delineation(pixel, self.min_height, self.smoothing, self.window, self.max_width)
        blocks = Blocks(raster, self, _PIXEL_BYTES, rules.halo)
        with (
            saving(self.output, overwrite=self.overwrite, inputs=inputs) as temporary,
            new_layer(temporary, "Polygon", spec.crs) as add,
        ):
            survey = _Survey(blocks, rules, METRES_IN[unit], stems, add)
            blocks.each(survey.find, survey.store)
            self._check_heights(name, survey)
        return self._outcome(survey.crowns, stems.counts() if stems else None)

    def _pixel_size(self, name: str, spec: sf.RasterSpec) -> tuple[float, float]:
        """Metres from row to row and from column to column, in the middle of the image."""
        if len(spec.bands) > 1:
            raise sf.InputError(
                f"{name} has {len(spec.bands)} bands, and a height model has one; "
                "choose it with ! bands --select"
            )
        if spec.transform is None:
            raise sf.InputError(f"{name} has no pixel size; give a georeferenced height model")
        if spec.crs is None:
            sf.notify(f"{name} has no CRS, so its coordinates are taken for metres")
        row, column = spec.height // 2, spec.width // 2
        origin, *ends = to_map(np.array([[0, 0], [0, 1], [1, 0]]) + np.array([column, row]), spec)
        down, across = np.hypot(*((ends - origin) * unit_lengths(spec.crs, origin[1])).T)
        area = _square_metres(spec, sf.Window(row, column, 1, 1))[0]
        stretch = math.sqrt(area / (down * across))  # Mercator's metres are not the ground's
        if max(down, across) * stretch > _COARSEST_PIXEL:
            raise sf.InputError(
                f"the pixels of {name} are {max(down, across) * stretch:.3g} m wide, too coarse to "
                "show single trees; check its CRS, or give a finer height model"
            )
        # Without rounding, the image's place would decide on a pixel at a window's very edge.
        return round(float(down * stretch), 6), round(float(across * stretch), 6)

    def _check_heights(self, name: str, survey: "_Survey") -> None:
        canopy, spikes, tall = survey.tallies
        if spikes > canopy / 2 or (tall > survey.crowns / 2 and not self.height_unit):
            raise sf.InputError(
                f"most of {name} is too high for trees, up to {survey.highest:,.0f} m; give its "
                "--height-unit or --nodata, or if it is a surface model, subtract the terrain first"
            )
        if not survey.crowns:
            raise sf.InputError(
                f"{name} has no crowns of --min-height {self.min_height:g} m; its highest point is "
                f"at {survey.highest:.3g} m; check --height-unit and --nodata, or lower that"
            )
        if spikes:
            sf.notify(f"{spikes:,} pixels are above {_TALLEST_TREE:g} m, and are taken for noise")

    def _outcome(self, crowns: int, stems: dict[str, int] | None) -> Message:
        lines = [f"Wrote {self.output}: {crowns:,} crowns"]
        lines += [f"  stems {fate}: {count:,}" for fate, count in (stems or {}).items()]
        if stems and "matched" not in stems:
            sf.notify("no stem was matched; check their CRS, and that their heights are in metres")
        figures = {"output": str(self.output), "crowns": crowns}
        return Message("\n".join(lines), figures | ({"stems": stems} if stems else {}))


def _stated_unit(name: str, raster: sf.Raster) -> str:
    """The unit of the heights: the band's, or else that of the CRS's vertical axis, or metres."""
    from rasterio import CRS

    spec, source = raster.spec, raster.recipe.source.spec
    vertical = spec.crs and CRS.from_wkt(spec.crs).to_dict().get("vunits")
    words = spec.bands[0].unit or next((b.unit for b in source.bands if b.unit), vertical)
    if not words:
        if is_in_feet(spec.crs):
            raise sf.InputError(
                f"{name} is mapped in feet, so its heights may be too; give --height-unit ft or m"
            )
        return "m"
    if (unit := height_unit(words)) is None:
        raise sf.InputError(f"the heights of {name} are in {words!r:.40}; give --height-unit")
    if unit != "m":
        if raster.recipe.stages and not spec.bands[0].unit:
            raise sf.InputError(
                f"{name} is in {unit}, which its stages may have changed; give --height-unit"
            )
        sf.notify(f"{name} states that its heights are in {unit}; the crowns' are in metres")
    return unit


def _square_metres(spec: sf.RasterSpec, window: sf.Window) -> sf.Array:
    """The area of a pixel in each row."""
    assert spec.transform
    return pixel_areas(spec, window) * (10_000 if spec.crs else abs(spec.transform.determinant))


class _Found(NamedTuple):
    """The crowns whose tops are in one window."""

    window: sf.Window
    outlines: sf.Array
    columns: dict[str, sf.Array]
    places: sf.Array
    """Each top's number in the image, row by row."""
    tallies: sf.Array
    """The pixels above the lowest and the tallest tree, and the tops above the tallest forest."""
    highest: float


class _Survey:
    """Finds the crowns of each window, and stores them in the order of their tops."""

    def __init__(
        self,
        blocks: Blocks,
        rules: Delineation,
        unit: float,
        stems: Stems | None,
        add: Add,
    ) -> None:
        self.blocks, self.rules, self.unit, self.stems, self.add = blocks, rules, unit, stems, add
        self.crowns, self.highest, self.tallies = 0, 0.0, np.zeros(3, np.int64)
        self._row: list[_Found] = []

    def find(self, window: sf.Window) -> _Found:
        spec = self.blocks.spec
        around = window.grow(self.rules.halo).intersect(spec.window)
        heights = np.fmax(self.blocks.read(around)[0] * self.unit, 0).astype(np.float32, copy=False)
        inner = window.within(around)
        own = heights[inner.rows, inner.columns]
        levels = self.rules.min_height, _TALLEST_TREE
        counts, highest = [np.count_nonzero(own > each) for each in levels], own.max()
        heights[heights > _TALLEST_TREE] = 0
        tops, owners = self.rules.segment(heights)
        tops = tops[((tops >= inner[:2]) & (tops < (inner.bottom, inner.right))).all(axis=1)]
        patches, sizes = connected_patches(owners, tops)
        tallest = top_heights(heights, tops)
        areas = sizes * _square_metres(spec, around)[tops[:, 0]]
        kept = areas.round(3) >= _SMALLEST_CROWN
        tops = tops[kept] + around[:2]
        places = to_map(tops[:, ::-1] + 0.5, spec)
        outlines = self._outlines(patches, around)[kept]
        measures = tallest[kept].astype(float).round(3), areas[kept].round(3), *places.T
        columns = dict(zip(_COLUMNS[2:], measures, strict=True))
        if self.stems:
            columns |= self.stems.fields(self.stems.match(outlines, places, measures[0]), _COLUMNS)
        tallies = np.array([*counts, np.count_nonzero(measures[0] > _TALLEST_FOREST)])
        return _Found(window, outlines, columns, tops @ (spec.width, 1), tallies, float(highest))

    def _outlines(self, patches: sf.Array, window: sf.Window) -> sf.Array:
        import shapely

        corners, *offsets = trace(patches)
        points = to_map(corners + np.array([window.left, window.top], float), self.blocks.spec)
        return np.asarray(shapely.from_ragged_array(shapely.GeometryType.POLYGON, points, offsets))

    def store(self, found: _Found) -> None:
        self.crowns += len(found.places)
        self.tallies += found.tallies
        self.highest = max(self.highest, found.highest)
        self._row.append(found)
        if found.window.right == self.blocks.spec.width:
            order = np.argsort(np.concatenate([each.places for each in self._row]))
            columns = {
                name: np.ma.concatenate([each.columns[name] for each in self._row])[order]
                for name in found.columns
            }
            self.add(np.concatenate([each.outlines for each in self._row])[order], columns)
            self._row = []
