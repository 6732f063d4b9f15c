"""Long tables, which Arrow parses without making a Python object of each cell."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from specflow.arrays import Array


class ArrowColumn(Sequence[str]):
    """The cells of one column, held in an Arrow array of strings."""

    def __init__(self, cells: Any) -> None:
        self._cells = cells

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, index: Any) -> Any:
        found = self._cells[index]
        return ArrowColumn(found) if isinstance(index, slice) else found.as_py()

    def __iter__(self) -> Iterator[str]:
        encoded = self._cells.dictionary_encode().combine_chunks()
        distinct = np.array(encoded.dictionary.to_pylist(), object)
        # Unlike to_numpy, DLPack never makes Arrow import pandas.
        indices: Array = np.from_dlpack(encoded.indices)
        return iter(list(distinct[indices]))

    def may_hold(self, character: str) -> bool:
        """A quick test of the raw bytes, which include those of rows that were sliced off."""
        texts = (chunk.buffers()[2] for chunk in self._cells.chunks)
        return any(character.encode() in text.to_pybytes() for text in texts if text)

    def floats(self, decimal_mark: str) -> Array:
        """The cells as numbers. Raises ValueError unless all are plain ones with that mark."""
        from pyarrow import compute

        cells = self._cells
        if decimal_mark == ",":
            if self.may_hold(".") and compute.any(compute.match_substring(cells, ".")).as_py():
                raise ValueError("a point may group thousands")
            cells = compute.replace_substring(cells, ",", ".")
        return np.from_dlpack(cells.cast("float64").combine_chunks())


def read_columns(text: str, separator: str, width: int) -> list[ArrowColumn] | None:
    """The columns of `text`, or None unless each line is a row of `width` cells, and not blank."""
    import pyarrow
    from pyarrow import compute, csv

    names = [str(column) for column in range(width)]
    try:
        table = csv.read_csv(
            pyarrow.py_buffer(text.encode()),
            csv.ReadOptions(column_names=names, block_size=2**22),
            csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, "string"), check_utf8=False),
        )
    except ValueError:
        return None
    # Arrow forgives an unclosed quote, which then runs on over the ends of lines.
    if '"' in text and (len(table) != text.count("\n") + 1 or text.count('"') % 2 or ' "' in text):
        return None
    columns = [compute.utf8_trim_whitespace(column) for column in table.columns]
    is_blank = np.ones(len(table), bool)
    for column in columns:
        is_blank &= np.from_dlpack(compute.binary_length(column).combine_chunks()) == 0
        if not is_blank.any():
            return [ArrowColumn(column) for column in columns]
    return None
