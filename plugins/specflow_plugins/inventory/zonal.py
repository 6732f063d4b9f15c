"""`specflow zonal`."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import numpy as np

import specflow as sf
from specflow.commands import Message
from specflow.engine import saving
from specflow.errors import listed
from specflow.raster import Category
from specflow.vector import (
    VECTOR_SUFFIXES,
    Features,
    LayerOptions,
    ObjectOptions,
    Outlines,
    Shapes,
    check_layer_target,
    hectares,
    pixel_areas,
    read_objects,
    write_features,
)
from specflow_plugins.inventory import fractions
from specflow_plugins.inventory.blocks import Blocks, RasterCommand
from specflow_plugins.inventory.class_map import ClassMap, as_classes
from specflow_plugins.inventory.fractions import Fractions, Polygons

T = TypeVar("T")
Columns = dict[str, sf.Array]

_MOST_COLUMNS = 1900  # SQLite holds 2000, some of which are the polygons' own
_DIGITS = 10
_PIXEL_BYTES = 48


class Zonal(RasterCommand):
    """Summarise a map or a layer of crowns in each polygon, and write them with their attributes.

    A class map gives the hectares and the share of each class, and any other raster each band's
    mean, standard deviation, minimum, maximum and sum. A pixel counts by the share of it that is
    covered. If INPUT is a layer of crowns or points, those of each class of --field are counted.
    """

    name = "zonal"

    objects: sf.InputFile = sf.option(..., "Polygons, or a raster of numbered segments.")
    output: Path = sf.option(..., "Where to write: .csv, .gpkg or .geojson.", short="-o")
    categorical: bool = sf.option(False, "The values are classes, though the map does not say so.")
    classes: sf.InputFile | None = sf.option(
        None, "The map's classes: a table of value and name, or a QGIS style.", metavar="FILE"
    )
    field: str | None = sf.option(
        None, "The column of classes, if INPUT is a layer.", metavar="NAME"
    )

    def run(self) -> Message:
        import shapely

        zones = read_objects(self.objects, self.layer)
        if not (has_area := shapely.area(zones.geometries) > 0).any():
            raise sf.InputError(
                f"{self.objects} has no polygons; buffer points to give them an area"
            )
        first = self.inputs[0] if self.inputs else None
        if isinstance(first, Path) and first.suffix.lower() in VECTOR_SUFFIXES:
            crowns = self._read_crowns(first)
            inputs = self._check_output(zones.files + crowns.files)
            # A table of stems has no CRS, so beside polygons that have one it is the one meant.
            if zones.crs and not crowns.crs:
                crowns = self.with_crs(crowns, zones.crs)
            else:
                zones = self.with_crs(zones, crowns.crs)
            columns = _count_crowns(crowns, str(self.field), zones)
            reasons = np.where(columns["count"] > 0, "", "holds no crowns")
        else:
            name, raster = self.open_raster()
            inputs = self._check_output(zones.files + raster.files)
            columns, reasons = self._summarise(name, raster, zones)
            zones = self.with_crs(zones, raster.spec.crs)
        if len(columns) > _MOST_COLUMNS:
            raise sf.InputError(
                f"there would be {len(columns):,} columns, and a table holds {_MOST_COLUMNS:,}; "
                "give fewer classes, or fewer bands with ! bands --select"
            )
        reasons = np.where(has_area, reasons, "no area")
        cells = {name: np.ma.masked_invalid(_rounded(each)) for name, each in columns.items()}
        cells["reason"] = np.ma.array(reasons, mask=reasons == "")
        with saving(self.output, overwrite=self.overwrite, inputs=inputs) as temporary:
            names = write_features(zones, cells, temporary, "zonal_")
        lacking = dict(Counter(reasons[reasons != ""].tolist()))
        lines = [f"Wrote {self.output}: {len(zones):,} polygons"]
        lines += [f"  new columns: {listed(names, 20)}"]
        lines += [f"  {why}: {count:,}" for why, count in lacking.items()]
        figures = {"output": str(self.output), "objects": len(zones), "columns": names}
        return Message("\n".join(lines), figures | {"incomplete": lacking})

    def _check_output(self, files: tuple[Path, ...]) -> tuple[Path, ...]:
        inputs = files + self.named_files()
        check_layer_target(
            self.output, {"area_(ha|pixels)", "reason"}, overwrite=self.overwrite, inputs=inputs
        )
        return inputs

    def _read_crowns(self, path: Path) -> Features:
        if len(self.inputs) > 1 or self.all_stages or self.classes or self.categorical:
            raise sf.OptionError(f"{path} is a layer; give it alone, with no stages or --classes")
        try:
            crowns = sf.read_features(path, self.field)
        except sf.OptionError as error:  # its remedy, --layer, would apply to --objects
            raise sf.InputError(
                f"{path} has several layers, and INPUT must have one; save the crowns in a file "
                "of their own"
            ) from error
        if self.field is None:
            known = ", ".join(crowns.fields)
            raise sf.OptionError(
                f"say with --field which field of {path} holds the classes: {known}"
            )
        return crowns

    def _summarise(self, name: str, raster: sf.Raster, zones: Features) -> tuple[Columns, sf.Array]:
        """The columns, and the reason for each polygon that the raster does not wholly cover."""
        spec, unit = raster.spec, "ha" if raster.spec.crs else "pixels"
        if self.field:
            raise sf.OptionError(f"--field is for a layer of crowns, and {name} is a raster")
        outlines = Outlines(zones, ObjectOptions(**self.values_for(LayerOptions)))
        outlines.require_overlap([(name, spec)])
        shapes = outlines.on(name, spec)
        blocks = Blocks(raster, self, _PIXEL_BYTES + 8 * len(spec.bands))
        if spec.classes or self.classes or self.categorical:
            areas = _class_areas(blocks, shapes, ClassMap(name, raster, self.classes))
            mapped = sum(areas.values(), np.zeros(shapes.count))
            columns = _with_shares(areas, mapped, unit)
        else:
            if len(spec.bands) == 1 and spec.dtype == np.uint8 and not spec.quantity:
                sf.notify(f"{name} names no classes; if it is a class map, pass --categorical")
            mapped, columns = _statistics(blocks, shapes)
        whole = _areas(shapes.drawn, spec)
        reasons = np.where(
            mapped > 0, "", np.where(shapes.touching(mapped == 0), "only nodata", "off the map")
        )
        reasons = np.where((mapped > 0) & (mapped < 0.999 * whole), "partly without data", reasons)
        return {f"area_{unit}": whole, f"mapped_{unit}": mapped} | columns, reasons


def _areas(geometries: sf.Array, spec: sf.RasterSpec) -> sf.Array:
    """In hectares, or in pixels where there is no CRS."""
    import shapely

    if spec.crs:
        return hectares(geometries, spec.crs)
    pixel = abs(spec.transform.determinant) if spec.transform else 1
    return np.asarray(shapely.area(geometries) / pixel)


def _scan(
    blocks: Blocks,
    shapes: Shapes,
    measure: Callable[[sf.Array, sf.Array], Callable[[Fractions], T]],
    add: Callable[[sf.Array, T], None],
) -> None:
    """`measure` takes a block's values and pixel areas, and then each batch of its polygons."""
    polygons = Polygons(shapes.drawn, blocks.spec)

    def work(window: sf.Window) -> list[tuple[sf.Array, T]]:
        of_batch = measure(blocks.read(window), pixel_areas(blocks.spec, window))
        batches = polygons.fractions(np.sort(shapes.near([window])[1]), window)
        return [(batch.polygons, of_batch(batch)) for batch in batches]

    def add_all(results: list[tuple[sf.Array, T]]) -> None:
        for each in results:
            add(*each)

    blocks.each(work, add_all, shapes.blocks(blocks.shape)[0])


def _class_areas(blocks: Blocks, shapes: Shapes, class_map: ClassMap) -> Columns:
    totals: dict[int, sf.Array] = defaultdict(lambda: np.zeros(shapes.count))

    def measure(block: sf.Array, areas: sf.Array) -> Callable[[Fractions], dict[int, sf.Array]]:
        values = class_map.values_in(band := block[class_map.band])

        def of_batch(batch: Fractions) -> dict[int, sf.Array]:
            found = fractions.class_areas(batch.boxes, batch.shares, band, values, areas)
            return {int(v): own for v, own in zip(values, found.T, strict=True) if own.any()}

        return of_batch

    def add(polygons: sf.Array, found: dict[int, sf.Array]) -> None:
        for value, areas in found.items():
            totals[value][polygons] += areas

    _scan(blocks, shapes, measure, add)
    return {_column_stem(each): totals[each.value] for each in class_map.classes(totals)}


def _column_stem(category: Category) -> str:
    """A class called "area" must leave `area_ha` to the polygon."""
    needs_prefix = category.name in (None, "", "area", "mapped")
    return f"class_{category.label}" if needs_prefix else category.label


def _statistics(blocks: Blocks, shapes: Shapes) -> tuple[sf.Array, Columns]:
    """The area that has data in some band, and the statistics of each band."""
    spec = blocks.spec
    count, area, mean, squares, least, most = np.zeros((6, shapes.count, len(spec.bands)))
    least[:], most[:] = np.inf, -np.inf

    def measure(block: sf.Array, areas: sf.Array) -> Callable[[Fractions], sf.Array]:
        return lambda batch: fractions.moments(batch.boxes, batch.shares, block, areas)

    def add(own: sf.Array, found: sf.Array) -> None:
        # Chan's rule joins the means and the squared deviations of two parts.
        added, ground, middle, spread, low, high = found.transpose(2, 0, 1)
        weight, step = added / np.maximum(count[own] + added, 1e-300), middle - mean[own]
        squares[own] += spread + step**2 * count[own] * weight
        mean[own] += step * weight
        count[own] += added
        area[own] += ground
        least[own], most[own] = np.minimum(least[own], low), np.maximum(most[own], high)

    _scan(blocks, shapes, measure, add)
    mean[count == 0] = np.nan
    deviation = np.sqrt(np.maximum(squares, 0) / np.where(count > 0, count, np.nan))
    figures = {"count": count, "mean": mean, "std": deviation, "min": least, "max": most}
    figures["sum"] = mean * count
    names = [label.replace(" ", "_") for label in spec.band_labels]
    if len(set(names)) < len(names):
        names = [f"band_{number + 1}" for number in range(len(names))]
    return area.max(axis=1), {
        f"{name}_{figure}" if len(names) > 1 else figure: values[:, band]
        for band, name in enumerate(names)
        for figure, values in figures.items()
    }


def _count_crowns(crowns: Features, field: str, zones: Features) -> Columns:
    """A crown counts in the polygons that hold its centre."""
    import shapely

    centres = shapely.centroid(crowns.geometries)
    crs = zones.crs or crowns.crs
    if crowns.crs:
        centres = dataclasses.replace(crowns, geometries=centres).to_crs(crs).geometries
    zone, crown = _pairs(zones.geometries, centres)
    if not len(zone):
        raise sf.InputError(
            f"nothing in {crowns.path.name} lies in a polygon of {zones.path.name}; check that "
            "they are of the same place, and the CRS (see --layer-crs)"
        )
    if (outside := ~np.isin(np.arange(len(crowns)), crown)).any():
        sf.notify(f"{crowns.mention(outside)} are in no polygon")
    names, classes = np.unique(as_classes(crowns.columns[field])[crown], return_inverse=True)
    if len(names) > _MOST_COLUMNS:
        raise sf.InputError(f"{field!r} has {len(names):,} values; give a --field of classes")
    counts = np.zeros((len(names), len(zones)), np.int64)
    np.add.at(counts, (classes, zone), 1)
    by_class = dict(zip(names.tolist(), counts, strict=True))
    unlabelled, total = by_class.pop("", np.zeros(len(zones), np.int64)), counts.sum(axis=0)
    area = hectares(zones.geometries, crs) if crs else np.full(len(zones), np.nan)
    columns = {"area_ha": area, "count": total, "per_ha": total / np.where(area > 0, area, np.nan)}
    return (
        columns | {"unlabelled": unlabelled} | _with_shares(by_class, total - unlabelled, "count")
    )


def _pairs(polygons: sf.Array, points: sf.Array) -> tuple[sf.Array, sf.Array]:
    """Each polygon and a point in it. A point that is only on borders goes to the first polygon."""
    import shapely

    tree = shapely.STRtree(points)
    inside, touching = tree.query(polygons, "contains"), tree.query(polygons, "intersects")
    on_borders = touching[:, ~np.isin(touching[1], inside[1])]
    first = np.unique(on_borders[1], return_index=True)[1]
    polygon, point = np.hstack([inside, on_borders[:, first]])
    return polygon, point


def _with_shares(amounts: Mapping[str, sf.Array], total: sf.Array, unit: str) -> Columns:
    whole = np.where(total > 0, total, np.nan)
    columns = {f"{name}_{unit}": amount for name, amount in amounts.items()}
    return columns | {f"{name}_share": amount / whole for name, amount in amounts.items()}


def _rounded(values: sf.Array) -> sf.Array:
    """Without the last digits, which depend on the order in which blocks were added."""
    if values.dtype.kind != "f":
        return values
    with np.errstate(all="ignore"):
        scale = 10 ** np.clip(_DIGITS - np.ceil(np.log10(np.abs(values))), 0, 22)
        return np.asarray((values * scale).round() / scale)
