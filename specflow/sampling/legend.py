"""The user's own values, names and colours for classes."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from specflow.errors import InputError, listed
from specflow.learning.samples import Samples
from specflow.limits import read_text
from specflow.raster.metadata import Category, class_colour
from specflow.tables.delimited import read_table


def read_legend(path: Path) -> tuple[Category, ...]:
    """The classes in a QGIS style, or in a table of `value`, `name` and, optionally, `colour`."""
    rows = _style_rows(path) if path.suffix.lower() == ".qml" else _table_rows(path)
    legend = []
    for index, (value, name, colour) in enumerate(rows):
        if not re.fullmatch(r"-?\d{1,15}(\.0*)?", value):
            raise InputError(f"{path}: the value of {name!r} must be a whole number, not {value!r}")
        if not re.fullmatch(r"(#?[0-9a-fA-F]{6})?", colour):
            raise InputError(f"{path}: write the colour of {name!r} like #2e7d32, not {colour!r}")
        red, green, blue = bytes.fromhex(colour.lstrip("#")) or class_colour(index)
        legend.append(Category(int(float(value)), name or None, (red, green, blue)))
    for column in ([each.value for each in legend], [each.label for each in legend]):
        if twice := [item for item, count in Counter(column).items() if count > 1]:
            raise InputError(f"{path} lists {twice[0]!r} twice; give each class one row")
    return tuple(legend)


def _table_rows(path: Path) -> list[tuple[str, str, str]]:
    table = read_table(path)
    header = [name.lower() for name in table.header or ()]
    if not {"value", "name"} <= set(header):
        raise InputError(f"{path} needs a first row that says value,name or value,name,colour")
    names, values = table.text(table.index("name")), table.text(table.index("value"))
    coloured = [table.text(table.index(word)) for word in ("colour", "color") if word in header]
    return list(zip(values, names, coloured[0] if coloured else [""] * len(names), strict=True))


def _style_rows(path: Path) -> list[tuple[str, str, str]]:
    """The entries of a raster's palette, or the categories of a vector layer."""
    from defusedxml import DefusedXmlException, ElementTree

    try:
        style = ElementTree.fromstring(read_text(path))
    except (ElementTree.ParseError, DefusedXmlException) as error:
        raise InputError(f"{path} is not a QGIS style: {error}") from error
    entries = style.iter("paletteEntry")
    rows = [
        (each.get("value", ""), each.get("label", ""), each.get("color", "")) for each in entries
    ]
    categories = [
        each for each in style.iter("category") if each.get("value", "") not in ("", "NULL")
    ]
    are_numbers = all(re.fullmatch(r"-?\d+", each.get("value")) for each in categories)
    for number, each in enumerate(categories, start=1):
        value, name = each.get("value"), each.get("label", "")
        colour = _symbol_colour(style, each.get("symbol"))
        rows.append((value, name, colour) if are_numbers else (str(number), value, colour))
    if not rows:
        raise InputError(
            f"{path} lists no classes; in QGIS, save a style that is Paletted or Categorized"
        )
    return rows


def _symbol_colour(style: Any, name: str) -> str:
    """The colour of a category's symbol as rrggbb, or nothing. QGIS 3.26 renamed the attributes."""
    symbols = (each for each in style.iterfind(".//symbols/symbol") if each.get("name") == name)
    for part in (part for symbol in symbols for part in symbol.iter()):
        found = re.match(r"(\d+),(\d+),(\d+)", part.get("value") or part.get("v") or "")
        if found and "color" in (part.get("name"), part.get("k")):
            return "".join(f"{int(level):02x}" for level in found.groups())
    return ""


def with_legend(samples: Samples, path: Path) -> Samples:
    """`samples` with the legend at `path`, which must list all their labels."""
    legend = read_legend(path)
    is_text = samples.has_text_labels
    known = {each.name if is_text else each.value for each in legend}
    if absent := [repr(label) for label in samples.class_labels.tolist() if label not in known]:
        column = "name" if is_text else "value"
        raise InputError(
            f"{path} has no row with the {column} {listed(absent)}; add it, or spell the label as "
            f"the file does ({listed(each.label for each in legend)})"
        )
    return samples.replace(legend=legend, files=(*samples.files, path))
