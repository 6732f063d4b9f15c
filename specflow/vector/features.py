"""Polygons and points from vector files."""

from __future__ import annotations

import dataclasses
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from specflow import limits
from specflow.arrays import Array
from specflow.errors import InputError, OptionError, notify
from specflow.options import suggest

_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
VECTOR_SUFFIXES = (
    *(".gpkg", ".shp", ".geojson", ".json", ".fgb", ".gml", ".kml", ".kmz", ".gdb", ".zip", ".csv"),
    *_SHAPEFILE_PARTS,
)
_TRANSFORM_BATCH = 2**16  # rasterio returns coordinates as Python lists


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

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def files(self) -> tuple[Path, ...]:
        parts = _SHAPEFILE_PARTS if self.path.suffix.lower() == ".shp" else ()
        return self.path, *filter(Path.exists, map(self.path.with_suffix, parts))

    def take(self, chosen: Array) -> Features:
        """The features that a mask picks."""
        columns = {name: column[chosen] for name, column in self.columns.items()}
        return dataclasses.replace(
            self, ids=self.ids[chosen], geometries=self.geometries[chosen], columns=columns
        )

    def mention(self, chosen: Array) -> str:
        """How many features a mask picks, and the first few, for a message."""
        ids = self.ids[chosen]
        shown = ", ".join(map(str, ids[:5])) + (", ..." if len(ids) > 5 else "")
        return f"{len(ids):,} of {len(self):,} features in {self.path.name} (id {shown})"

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
        points = reproject(shapely.get_coordinates(self.geometries), self.crs, crs)
        if not np.isfinite(points).all():
            box = ", ".join(f"{edge:.8g}" for edge in shapely.total_bounds(self.geometries))
            raise InputError(
                f"{self.path} says that it is in {crs_name(self.crs)}, but its coordinates ({box}) "
                f"cannot be brought from there to {crs_name(crs)}; correct its CRS "
                "(GeoJSON that names none is in degrees)"
            )
        moved = shapely.set_coordinates(self.geometries.copy(), points)
        return dataclasses.replace(self, geometries=moved, crs=crs)


def parse_crs(text: str) -> Any:
    import rasterio

    try:
        with rasterio.Env():  # or GDAL prints its own complaint
            return rasterio.CRS.from_user_input(text)
    except ValueError as error:
        raise OptionError(f"{text!r:.60} is not a known CRS; write it like EPSG:3067") from error


def same_crs(first: str, second: str) -> bool:
    return first == second or bool(parse_crs(first) == parse_crs(second))


def crs_name(text: str) -> str:
    crs = parse_crs(text)
    return ":".join(crs.to_authority() or ()) or str(crs.to_wkt().split('"')[1])


def reproject(points: Array, source: str, target: str) -> Array:
    """Points (n, 2) in another CRS; not finite where they cannot be brought there."""
    import rasterio.warp
    from rasterio._err import CPLE_BaseError

    both = parse_crs(source), parse_crs(target)
    moved = np.full(points.shape, np.nan)
    try:
        for start in range(0, len(points), _TRANSFORM_BATCH):
            part = slice(start, start + _TRANSFORM_BATCH)
            moved[part] = np.transpose(rasterio.warp.transform(*both, *points[part].T))
    except CPLE_BaseError:
        moved[:] = np.nan
    return moved


def read_features(
    path: str | Path,
    field: str | Sequence[str] | None = None,
    crs: str | None = None,
    *,
    layer: str | None = None,
) -> Features:
    """Read polygons and points with some of their fields, reprojected to `crs` if it is given.

    Invalid polygons are repaired, with a note.
    """
    import pyogrio.raw
    import shapely

    file = Path(path).expanduser()
    limits.require_file(file)
    wanted = [field] if isinstance(field, str) else list(field or ())
    with _explained(file):
        layer = _choose_layer(file, layer)
        _refuse_cut_shapefile(file)
        known = field_names(file, layer) if wanted else []
        stored = {name: _choose_field(file, name, known) for name in wanted}
        meta, ids, wkb, data = pyogrio.raw.read(
            file, layer=layer, columns=list(stored.values()), force_2d=True, return_fids=True
        )
    if not len(ids):
        raise InputError(f"{file} holds no features")
    by_name = dict(zip(meta["fields"], data, strict=True))
    columns = {name: by_name[stored[name]] for name in wanted}
    with np.errstate(invalid="ignore"):
        geometries = shapely.from_wkb(wkb, on_invalid="fix")
    # A GeoPackage says "no CRS" with a CRS of that name.
    own_crs = None if '["Undefined ' in (meta["crs"] or "") else meta["crs"]
    features = Features(file, layer, ids, geometries, own_crs, columns)
    return _repaired(features).to_crs(crs)


def field_names(file: Path, layer: str) -> list[str]:
    import pyogrio

    return list(pyogrio.read_info(file, layer=layer)["fields"])


@contextmanager
def _explained(file: Path) -> Iterator[None]:
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of open rings and M values, which do no harm here
            yield
    except (DataSourceError, DataLayerError, UnicodeDecodeError) as error:
        if zipfile.is_zipfile(file):
            raise InputError(
                f"{file} has no polygons or points that can be read in place; unpack the archive, "
                "and name the .shp, .gpkg or .kml file in it"
            ) from error
        reason = str(error).partition("; It might help")[0].partition(" Set SHAPE_")[0]
        raise InputError(f"cannot read {file} as polygons or points: {reason}") from error


def _choose_layer(file: Path, layer: str | None) -> str:
    import pyogrio

    names = [str(name) for name, geometry_type in pyogrio.list_layers(file) if geometry_type]
    if not names:
        raise InputError(
            f"{file} is a table without geometries, and columns of coordinates are not read as "
            "points; load it in a GIS, and save it as a GeoPackage"
        )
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


def _repaired(features: Features) -> Features:
    import shapely

    geometries = features.geometries
    geometries[shapely.is_empty(geometries)] = None
    if (lines := shapely.get_dimensions(geometries) == 1).any():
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
    return features
