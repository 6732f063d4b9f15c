"""A sheet of a workbook, as the text that a spreadsheet would export."""

import csv
import io
import os
from pathlib import Path
from typing import Any

from specflow import limits
from specflow.errors import InputError, OptionError, notify
from specflow.options import suggest

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")


def sheet_text(path: Path, sheet: str | None = None) -> str:
    """The named sheet, or the first that holds anything."""
    limits.require_file(path)
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise InputError(
            f"{path} is a workbook, which needs pip install 'specflow-imaging[excel]'; "
            "or save the sheet as CSV (UTF-8)"
        ) from None
    try:
        with CalamineWorkbook.from_path(os.fspath(path)) as book:
            sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
    except (CalamineError, OSError) as error:
        raise InputError(f"cannot read {path} ({error}); save the sheet as CSV (UTF-8)") from error
    if not (names := [name for name, each in sheets.items() if each.height]):
        raise InputError(f"{path} holds no table; all its sheets are empty")
    if sheet is not None and sheet not in names:
        raise OptionError(f"{path} has no sheet {sheet!r}; {suggest(sheet, names)}")
    if sheet is None and len(names) > 1:
        notify(f"{path.name} has the sheets {', '.join(names)}; only {names[0]} is read")
    rows = sheets[sheet or names[0]].to_python(skip_empty_area=False)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_as_shown, row) for row in rows)
    return text.getvalue()


def _as_shown(cell: Any) -> Any:
    """A workbook stores whole numbers as floats."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
