"""Polygons and points from vector files, archives of them, and tables of coordinates."""

from __future__ import annotations

import dataclasses
import os
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from specflow import limits
from specflow.arrays import Array
from specflow.errors import InputError, OptionError, listed, notify
from specflow.options import suggest
from specflow.raster.crs import crs_name, reproject, same_crs
from specflow.remote import as_path
from specflow.tables.delimited import read_table
from specflow.tables.workbooks import WORKBOOK_SUFFIXES
from specflow.vector.coordinates import table_fields, table_points
from specflow.vector.links import refuse_links

_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
_LAYERS = (".gpkg", ".shp", ".geojson", ".fgb", ".gml", ".kml", ".gdb")
_ARCHIVES = (".zip", ".kmz")
_TABLES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
VECTOR_SUFFIXES = (*_LAYERS, *_ARCHIVES, *_TABLES, *_SHAPEFILE_PARTS, ".json")


@dataclass(frozen=True, eq=False)
class Features:
    """The features of one layer, in file order."""

    path: Path
    layer: str
    ids: Array
    """The number by which a GIS knows each feature."""
    geometries: Array
    """Valid shapely geometries, and None for a feature without one."""
    crs: str | None
    columns: Mapping[str, Array]
    """The fields that were asked for. A null is None or NaN."""
    fields: tuple[str, ...] = ()
    """The names of all the layer's fields."""
    source: str | Mapping[str, Array] = ""
    """What GDAL opens to copy the layer; or all its fields, where GDAL did not read them."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def files(self) -> tuple[Path, ...]:
        parts = _SHAPEFILE_PARTS if self.path.suffix.lower() == ".shp" else ()
        return self.path, *(file for file in map(self.path.with_suffix, parts) if file.exists())

    def take(self, chosen: Array) -> Features:
        """The features that a mask picks."""
        columns = {name: column[chosen] for name, column in self.columns.items()}
        return dataclasses.replace(
            self, ids=self.ids[chosen], geometries=self.geometries[chosen], columns=columns
        )

    def mention(self, chosen: Array) -> str:
        """How many features a mask picks, and the first few, for a message."""
        ids = self.ids[chosen]
        return f"{len(ids):,} of {len(self):,} features in {self.path.name} (id {listed(ids, 5)})"

    def to_crs(self, crs: str | None) -> Features:
        """These features in another CRS; as they are if `crs` is None."""
        import shapely

        if crs is None:
            return self
        if self.crs is None:
            raise InputError(
                f"{self.path} has no CRS, so it cannot be placed on the image; give it one "
                "(a Shapefile keeps it in the .prj file beside it)"
            )
        if same_crs(self.crs, crs):
            return self
        given = shapely.get_coordinates(self.geometries)
        for some in (given[:100], given):  # A few go first, since each point that fails is slow.
            points = reproject(some, self.crs, crs)
            if not np.isfinite(points).all():
                box = ", ".join(f"{edge:.8g}" for edge in shapely.total_bounds(self.geometries))
                raise InputError(
                    f"{self.path} says that it is in {crs_name(self.crs)}, but its coordinates "
                    f"({box}) cannot be brought from there to {crs_name(crs)}; correct its CRS "
                    "(GeoJSON that names none is in degrees)"
                )
        moved = shapely.set_coordinates(self.geometries.copy(), points)
        return dataclasses.replace(self, geometries=moved, crs=crs)


def read_features(
    path: str | Path,
    field: str | Sequence[str] | None = None,
    crs: str | None = None,
    *,
    layer: str | None = None,
    lines: bool = False,
) -> Features:
    """Read polygons and points with some of their fields, reprojected to `crs` if it is given.

    Invalid polygons are repaired, with a note. Lines are refused, unless `lines` is set.
    """
    file = as_path(path)
    limits.require_file(file)
    wanted = [field] if isinstance(field, str) else list(field or ())
    read = _read_rows if file.suffix.lower() in _TABLES else _read_layer
    return _repaired(read(file, layer, wanted), lines).to_crs(crs)


def _read_rows(file: Path, sheet: str | None, wanted: list[str]) -> Features:
    table = read_table(file, header=True, sheet=sheet)
    if file.suffix.lower() == ".csv" and table.find("wkt") is not None:
        return _read_layer(file, sheet, wanted)
    (points, crs), fields = table_points(table), table_fields(table)
    columns = {name: fields[_choose_field(file, name, list(fields))] for name in wanted}
    lines = np.array(table.lines)
    return Features(file, sheet or file.stem, lines, points, crs, columns, tuple(fields), fields)


def _read_layer(file: Path, layer: str | None, wanted: list[str]) -> Features:
    import pyogrio.raw
    import shapely

    with _explained(file):
        source, layer = _find_source(file, layer)
        layer = _choose_layer(file, source, layer)
        _refuse_cut_shapefile(file)
        known = list(pyogrio.read_info(source, layer=layer)["fields"])
        stored = {name: _choose_field(file, name, known) for name in wanted}
        meta, ids, wkb, data = pyogrio.raw.read(
            source, layer=layer, columns=list(stored.values()), force_2d=True, return_fids=True
        )
    if not len(ids):
        raise InputError(f"{file} holds no features")
    by_name = dict(zip(meta["fields"], data, strict=True))
    columns = {name: by_name[stored[name]] for name in wanted}
    with np.errstate(invalid="ignore"):
        geometries = shapely.from_wkb(wkb, on_invalid="fix")
    # A GeoPackage says "no CRS" with a CRS of that name.
    crs = None if '["Undefined ' in (meta["crs"] or "") else meta["crs"]
    return Features(file, layer, ids, geometries, crs, columns, tuple(known), source)


def _find_source(file: Path, layer: str | None) -> tuple[str, str | None]:
    """What GDAL is to open, and the layer in it. In an archive, `layer` may name a file."""
    if file.suffix.lower() not in _ARCHIVES:
        if file.is_file():
            refuse_links(file, file.open("rb"))
        return os.fspath(file), layer
    with zipfile.ZipFile(file) as archive:
        paths = [PurePosixPath(name) for name in archive.namelist()]
    members = {
        each
        for path in paths
        for each in (path, path.parent)  # a geodatabase is a folder
        if each.suffix.lower() in _LAYERS and not each.name.startswith("._")  # macOS adds those
    }
    if not members:
        with zipfile.ZipFile(file) as archive:  # GDAL chooses for itself.
            for entry in archive.infolist():
                refuse_links(file, archive.open(entry))
        return os.fspath(file), layer
    are_distinct = len({each.stem for each in members}) == len(members)
    named = {each.stem if are_distinct else str(each): each for each in sorted(members)}
    name = _one_of(file, list(named), layer if len(named) > 1 else None)
    with zipfile.ZipFile(file) as archive:
        if str(named[name]) in archive.namelist():
            refuse_links(file, archive.open(str(named[name])))
    inside = f"/vsizip/{{{os.fspath(file.absolute())}}}/{named[name]}"
    return inside, None if len(named) > 1 else layer


@contextmanager
def _explained(file: Path) -> Iterator[None]:
    """A RuntimeError is from pyogrio, or from an archive that is locked or packed unusually."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of open rings and M values, which do no harm here
            yield
    except (RuntimeError, UnicodeDecodeError, zipfile.BadZipFile) as error:
        if zipfile.is_zipfile(file):
            raise InputError(
                f"{file} has no polygons or points that can be read in place; unpack the archive, "
                "and name the .shp, .gpkg or .kml file in it"
            ) from error
        reason = str(error).partition("; It might help")[0].partition(" Set SHAPE_")[0]
        raise InputError(f"cannot read {file} as polygons or points: {reason}") from error


def _choose_layer(file: Path, source: str, layer: str | None) -> str:
    import pyogrio

    names = [str(name) for name, geometry_type in pyogrio.list_layers(source) if geometry_type]
    if not names:
        remedy = "unpack it" if file.suffix.lower() in _ARCHIVES else "save it as CSV"
        raise InputError(f"{file} has no geometries; if it has coordinates, {remedy}")
    return _one_of(file, names, layer)


def _one_of(file: Path, names: list[str], layer: str | None) -> str:
    if layer is None and len(names) > 1:
        raise OptionError(f"{file} has the layers {', '.join(names)}; choose one with --layer")
    if layer is not None and layer not in names:
        raise OptionError(f"{file} has no layer {layer!r}; {suggest(layer, names)}")
    return layer or names[0]


def _refuse_cut_shapefile(file: Path) -> None:
    """GDAL would take the features past the cut for ones without a geometry."""
    if file.suffix.lower() == ".shp":
        with file.open("rb") as stream:
            words = int.from_bytes(stream.read(28)[24:], "big")
        if file.stat().st_size < 2 * words:
            raise InputError(f"{file} is cut short; copy it again")


def _choose_field(file: Path, name: str, known: list[str]) -> str:
    matches = [name] if name in known else [each for each in known if each.lower() == name.lower()]
    if not matches:
        raise InputError(f"{file} has no field {name!r}; its fields: {', '.join(known) or 'none'}")
    return matches[0]


def _repaired(features: Features, takes_lines: bool) -> Features:
    import shapely

    geometries = features.geometries
    geometries[shapely.is_empty(geometries)] = None
    if not takes_lines and (lines := shapely.get_dimensions(geometries) == 1).any():
        raise InputError(
            f"{features.mention(lines)} are lines, which cover no pixels; buffer them to polygons"
        )
    if (invalid := shapely.is_geometry(geometries) & ~shapely.is_valid(geometries)).any():
        broken = geometries[invalid]
        reason = shapely.is_valid_reason(broken[0])
        points, owners = shapely.get_coordinates(broken, return_index=True)
        broken[owners[~np.isfinite(points).all(axis=1)]] = None
        mended = shapely.make_valid(broken, method="structure", keep_collapsed=False)
        geometries[invalid] = np.where(shapely.is_empty(mended), None, mended)
        notify(
            f"{features.mention(invalid)} have invalid geometries, the first: {reason}; "
            "each is taken as the area that its outline encloses"
        )
    # The parts of a collection may overlap, and it is still valid.
    mixed = shapely.get_type_id(geometries) == shapely.GeometryType.GEOMETRYCOLLECTION
    geometries[mixed] = shapely.union_all(geometries[mixed, None], axis=1)
    return features
