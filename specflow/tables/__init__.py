"""Text tables, read as people save them and written so that text stays text."""

from specflow.limits import read_text
from specflow.tables.delimited import read_table, write_table
from specflow.tables.envi_header import EnviHeader, read_envi_header
from specflow.tables.identifiers import one_spelling
from specflow.tables.table import Table

__all__ = [
    "EnviHeader",
    "Table",
    "one_spelling",
    "read_envi_header",
    "read_table",
    "read_text",
    "write_table",
]
