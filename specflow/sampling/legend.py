"""The user's own values, names and colours for classes."""

import re
from collections import Counter
from pathlib import Path

from specflow.errors import InputError
from specflow.learning.samples import Samples
from specflow.raster.metadata import Category, class_colour
from specflow.tables.delimited import read_table


def read_legend(path: Path) -> tuple[Category, ...]:
    """The classes in a table with the columns `value`, `name` and, optionally, `colour`."""
    table = read_table(path)
    header = [name.lower() for name in table.header or ()]
    if not {"value", "name"} <= set(header):
        raise InputError(f"{path} needs a first row that says value,name or value,name,colour")
    names, values = table.text(table.index("name")), table.text(table.index("value"))
    coloured = [table.text(table.index(word)) for word in ("colour", "color") if word in header]
    colours = coloured[0] if coloured else [""] * len(names)
    legend = []
    for index, (value, name, colour) in enumerate(zip(values, names, colours, strict=True)):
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


def with_legend(samples: Samples, path: Path) -> Samples:
    """`samples` with the legend at `path`, which must list all their labels."""
    legend = read_legend(path)
    is_text = samples.class_labels.dtype.kind == "U"
    listed = {each.name if is_text else each.value for each in legend}
    if absent := [repr(label) for label in samples.class_labels.tolist() if label not in listed]:
        column = "name" if is_text else "value"
        raise InputError(f"{path} has no row with the {column} {', '.join(absent[:8])}; add it")
    return samples.replace(legend=legend, files=(*samples.files, path))
