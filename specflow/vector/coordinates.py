"""Points from a table that has columns of coordinates."""

import re

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError
from specflow.tables.cells import is_missing
from specflow.tables.headings import key
from specflow.tables.table import Table

# The headings of x and of y, and the CRS that they imply. A bare x and y may be of a plot, so the
# others go first.
_HEADINGS = (
    ("(utm)?east(ing)?|utm[ex]", "(utm)?north(ing)?|utm[ny]", None),
    ("(decimal)?(lon|long|lng|longitude)", "(decimal)?(lat|latitude)", "EPSG:4326"),
    ("(point|coord)?x(coord|coordinate)?", "(point|coord)?y(coord|coordinate)?", None),
    ("e", "n", None),
)
_UNIT = "(m|ft|dd|deg|degrees|wgs84)?"


def table_points(table: Table) -> tuple[Array, str | None]:
    """A point for each row, or None where a coordinate is blank; and the CRS, if it is implied."""
    import shapely

    for *patterns, crs in _HEADINGS:
        across, along = (_columns_like(table, pattern) for pattern in patterns)
        if not (across and along):
            continue
        if len(rivals := max(across, along, key=len)) > 1:
            titles = " and ".join(map(table.title, rivals))
            raise InputError(f"{table.path}: {titles} name the same coordinate; rename one")
        places = table.numbers(across + along, gaps=True)
        points = shapely.points(places)
        points[np.isnan(places).any(axis=1)] = None
        return points, crs
    raise InputError(
        f"{table.path} has no columns of coordinates; head them x and y, easting and northing, "
        f"or longitude and latitude (its first row: {', '.join(table.header or table.row(0)):.200})"
    )


def _columns_like(table: Table, pattern: str) -> list[int]:
    headings = enumerate(map(key, table.header or ()))
    return [index for index, name in headings if re.fullmatch(f"({pattern}){_UNIT}", name)]


def table_fields(table: Table) -> dict[str, Array]:
    """Each column that has a heading, as a vector file would hold it."""
    return {name: _field(table, table.index(name)) for name in table.header or () if name}


def _field(table: Table, column: int) -> Array:
    cells = table.text(column)
    has_codes = any(re.fullmatch(r"0\d+|\d{16,}", cell) for cell in cells)  # such as 007
    if has_codes or not table.is_numeric(column):
        return np.array([None if is_missing(cell) else cell for cell in cells], object)
    numbers = table.numbers([column], gaps=True)[:, 0]
    return numbers.astype(np.int64) if (numbers == numbers.round()).all() else numbers
