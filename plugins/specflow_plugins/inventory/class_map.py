"""The classes of a map, which may come from any tool."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

import specflow as sf
from specflow.raster import Category, class_colour
from specflow.sampling import read_legend
from specflow.tables import one_spelling

_MOST_UNLISTED = 256


class ClassMap:
    """One band of class values, with the names of `legend` or else the map's own."""

    def __init__(self, name: str, raster: sf.Raster, legend: Path | None) -> None:
        spec, self.name = raster.spec, name
        if len(spec.bands) > 1 and not spec.classes:
            raise sf.InputError(
                f"{name} has {len(spec.bands)} bands, and a class map has one; choose it with "
                "! bands --select, or make it with ! predict"
            )
        self.band = spec.label_bands[0] if spec.classes else 0
        self.listed = {each.value: each for each in spec.classes}
        self.listed |= {each.value: each for each in (read_legend(legend) if legend else ())}
        values: dict[str, int] = {}
        for each in self.listed.values():
            if (first := values.setdefault(each.label, each.value)) != each.value:
                raise sf.InputError(
                    f"the values {first} and {each.value} of {name} would both be called "
                    f"{each.label}; give each a name of its own in --classes"
                )

    def values_in(self, block: sf.Array) -> sf.Array:
        """The distinct values in a block of the class band, sorted."""
        flat = block.ravel()
        starts = flat[np.r_[True, flat[1:] != flat[:-1]] & np.isfinite(flat)]
        values = np.unique(starts)
        if len(odd := values[values != values.round()]):
            raise sf.InputError(f"{self.name} is no class map: it holds values such as {odd[0]:g}")
        self._refuse_many(values.tolist())
        return values

    def _refuse_many(self, values: Collection[int]) -> None:
        if len(set(values) - self.listed.keys()) > _MOST_UNLISTED:
            raise sf.InputError(
                f"{self.name} has over {_MOST_UNLISTED} different values; if they really are "
                "classes, list them with --classes"
            )

    def classes(self, found: Collection[int]) -> tuple[Category, ...]:
        """The listed classes and any others that were `found`, by value."""
        self._refuse_many(found)
        values = enumerate(sorted({*self.listed, *found}))
        return tuple(self.listed.get(v) or Category(v, None, class_colour(i)) for i, v in values)

    def classes_in(self, block: sf.Array) -> tuple[Category, ...]:
        """The listed classes and any others in a block of the class band."""
        return self.classes(self.values_in(block).astype(int).tolist())


def as_classes(cells: sf.Array) -> sf.Array:
    """A field as text, which is empty for NULL. Whole numbers come as floats beside a NULL."""
    texts = ["" if cell is None or cell != cell else str(cell).strip() for cell in cells.tolist()]
    if cells.dtype.kind == "f":
        return np.array([text.removesuffix(".0") for text in texts])
    return one_spelling(np.array(texts))
