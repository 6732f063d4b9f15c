"""Self-contained HTML reports."""

from specflow.report.page import write_report
from specflow.report.sections import DataTable, Facts, Plot, Section

__all__ = [
    "DataTable",
    "Facts",
    "Plot",
    "Section",
    "write_report",
]
