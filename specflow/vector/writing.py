"""Writes a copy of a layer with more columns.

GDAL copies the layer as a stream, so that types, nulls, time zones and geometries stay exactly as
they were; NumPy arrays could not hold them all. The new columns are then added in SQLite.
"""

import re
import sqlite3
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import closing
from itertools import chain, count
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError, OptionError, WriteError
from specflow.remote import RemotePath
from specflow.tables.delimited import write_table
from specflow.vector.features import Features
from specflow.whole_files import check_target, ends_of, not_ours

_SUFFIXES = (".gpkg", ".geojson", ".csv")
GEOPACKAGE = {"VERSION": "1.3"}  # older GIS warn of later ones
_SQL_TYPES = {"i": "INTEGER", "f": "REAL", "U": "TEXT"}
# The spatial index's triggers name these, and never call them unless a geometry or an id changes.
_SPATIAL_FUNCTIONS = ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY")

Column: TypeAlias = "np.ma.MaskedArray[Any, Any]"  # quoted, because np.ma loads on first use


def check_layer_target(
    path: Path, marks: set[str], *, overwrite: bool, inputs: Iterable[Path] = ()
) -> None:
    """Refuse an output before any work is done.

    A file is replaced only if it has one layer, with columns that end like the patterns `marks`.
    """
    if path.suffix.lower() not in _SUFFIXES:
        raise OptionError(f"{path} must end in {', '.join(_SUFFIXES)}")
    check_target(path, overwrite=overwrite, inputs=inputs)
    # An object in a store that was edited has lost our mark.
    if isinstance(path, RemotePath) or not path.is_file() or (names := _columns_in(path)) is None:
        return
    if not all(any(re.search(f"{mark}$", name) for name in names) for mark in marks):
        raise not_ours(path, "output for this command")


def _columns_in(path: Path) -> list[str] | None:
    """The columns of a file's only layer, among other words. None if it has nothing to lose."""
    text = ends_of(path).decode(errors="replace")
    if not text or (path.suffix.lower() == ".geojson" and '"geometry"' not in text):
        return None
    if path.suffix.lower() != ".gpkg":
        return re.findall(r"\w+", text)
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            layers = [name for (name,) in database.execute("SELECT table_name FROM gpkg_contents")]
            return _column_names(database, layers[0]) if len(layers) == 1 else []
    except sqlite3.Error:
        return []


def write_features(
    features: Features, columns: Mapping[str, Column], path: Path, prefix: str
) -> list[str]:
    """Write `features` and `columns`, masked cells as NULL. Returns the names the columns got.

    A name that is taken gets `prefix`. `path` must be in a folder of its own, where a working file
    can be left.
    """
    from pyogrio.errors import DataLayerError, DataSourceError

    suffix = path.suffix.lower()
    package = path if suffix == ".gpkg" else path.with_suffix(".gpkg")
    layer = features.layer.removeprefix("gpkg") or "objects"  # the format reserves that prefix
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a missing CRS, which the input lacks too
            key, keeps_ids = _copy(features, package, layer, is_output=package == path)
            ids = features.ids if keeps_ids else np.arange(len(features)) + 1
            with closing(sqlite3.connect(package)) as database, database:
                names = _add_columns(database, layer, key, ids.tolist(), columns, prefix)
                if suffix == ".csv":
                    _write_csv(database, layer, path)
            if suffix == ".geojson":
                _write_geojson(package, layer, key if keeps_ids else None, path)
    except (DataLayerError, DataSourceError, sqlite3.Error) as error:
        raise WriteError(str(error)) from error
    return names


def _copy(features: Features, package: Path, layer: str, *, is_output: bool) -> tuple[str, bool]:
    """Copy a layer to a GeoPackage. Returns its key column, and whether that has the old ids."""
    import pyogrio

    fields = [name.lower() for name in features.fields]
    if twice := [name for name, times in Counter(fields).items() if times > 1]:
        raise InputError(f"{features.path} has two fields spelt like {twice[0]!r}; rename one")
    if not isinstance(features.source, str):
        return _store(features, features.source, package, layer), False
    info = pyogrio.read_info(features.source, layer=features.layer)
    key = info["fid_column"] or "OGC_FID"
    # Numbers from 0 are only the rows' positions, as in a Shapefile.
    are_own = not np.array_equal(features.ids, np.arange(len(features)))
    keeps_ids = are_own and key.lower() not in fields and len(set(features.ids)) == len(features)
    key = key if keeps_ids else _unused("fid", fields)
    reading = {"layer": features.layer, "return_fids": keeps_ids}
    writing: dict[str, Any] = {
        "layer_options": {
            "FID": key,
            "GEOMETRY_NAME": _unused(info["geometry_name"] or "geom", fields),
            "SPATIAL_INDEX": is_output,
        },
        "layer_metadata": info["layer_metadata"],
        "dataset_metadata": info["dataset_metadata"],
        "dataset_options": GEOPACKAGE,
    }
    if features.crs:  # which the user may have named or corrected
        writing["crs"] = features.crs
    if info["driver"] == "ESRI Shapefile":
        # Its "polygons" may be multiple, which a GeoPackage's may not.
        writing["geometry_type"] = "Unknown"
        if info["encoding"] != "UTF-8":  # it names no code page, so GDAL would pass the bytes on
            reading["encoding"] = info["encoding"]
    if info["driver"] == "GeoJSON" and not is_output:  # the output is text too, so dates stay text
        reading["DATE_AS_STRING"] = "YES"
    _stream(features.source, reading, package, driver="GPKG", layer=layer, **writing)
    return key, keeps_ids


def _store(features: Features, fields: Mapping[str, Array], package: Path, layer: str) -> str:
    """Write features that are held in memory to a GeoPackage. Returns its key column."""
    import pyogrio.raw
    import shapely

    taken = [name.lower() for name in fields]
    names = {"FID": _unused("fid", taken), "GEOMETRY_NAME": _unused("geom", taken)}
    are_points = (shapely.get_type_id(features.geometries) <= 0).all()
    pyogrio.raw.write(
        package,
        shapely.to_wkb(features.geometries),
        list(fields.values()),
        list(fields),
        layer=layer,
        driver="GPKG",
        crs=features.crs,
        geometry_type="Point" if are_points else "MultiPolygon",
        promote_to_multi=not are_points,
        layer_options=names,
        dataset_options=GEOPACKAGE,
    )
    return names["FID"]


def _stream(source: Path | str, reading: Mapping[str, Any], target: Path, **writing: Any) -> None:
    import pyogrio.raw

    # An Arrow timestamp has one time zone for the whole column; text keeps each value's own.
    opened = pyogrio.raw.open_arrow(source, batch_size=8192, datetime_as_string=True, **reading)
    with opened as (meta, stream):
        same = {
            "geometry_name": meta["geometry_name"] or "wkb_geometry",
            "geometry_type": meta["geometry_type"],
            "crs": meta["crs"],
        }
        pyogrio.raw.write_arrow(stream, target, **(same | writing))


def _add_columns(
    database: sqlite3.Connection,
    layer: str,
    key: str,
    ids: list[int],
    columns: Mapping[str, Column],
    prefix: str,
) -> list[str]:
    for function in _SPATIAL_FUNCTIONS:
        database.create_function(function, 1, lambda geometry: None)
    taken = [name.lower() for name in _column_names(database, layer)]
    names = []
    for wanted, column in columns.items():
        name = _unused(prefix + wanted, taken) if wanted.lower() in taken else wanted
        kind = _SQL_TYPES[column.dtype.kind]
        database.execute(f"ALTER TABLE {_quoted(layer)} ADD COLUMN {_quoted(name)} {kind}")
        taken.append(name.lower())
        names.append(name)
    cells = ", ".join(f"{_quoted(name)} = ?" for name in names)
    rows = zip(*(column.tolist() for column in columns.values()), ids, strict=True)
    database.executemany(f"UPDATE {_quoted(layer)} SET {cells} WHERE {_quoted(key)} = ?", rows)
    return names


def _write_csv(database: sqlite3.Connection, layer: str, path: Path) -> None:
    (geometry,) = database.execute("SELECT column_name FROM gpkg_geometry_columns").fetchone()
    names = [name for name in _column_names(database, layer) if name != geometry]
    rows = database.execute(f"SELECT {', '.join(map(_quoted, names))} FROM {_quoted(layer)}")
    write_table(path, names, rows)


def _write_geojson(package: Path, layer: str, key: str | None, path: Path) -> None:
    ids = f"{_quoted(key)} + 0 AS feature_id_, " if key else ""
    reading = {"sql": f"SELECT {ids}* FROM {_quoted(layer)}"}
    options = {"ID_FIELD": "feature_id_"} if key else {}
    _stream(package, reading, path, driver="GeoJSON", layer=layer, layer_options=options)


def _column_names(database: sqlite3.Connection, layer: str) -> list[str]:
    return [name for (name,) in database.execute("SELECT name FROM pragma_table_info(?)", [layer])]


def _unused(name: str, taken: Iterable[str]) -> str:
    choices = chain([name], (f"{name}_{number}" for number in count(2)))
    return next(choice for choice in choices if choice.lower() not in taken)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
