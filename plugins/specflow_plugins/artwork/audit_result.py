"""The result of an audit: each measure against its limits, as text, figures and a report."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import specflow as sf
from specflow.colour import ColourPairs, Standard
from specflow.report import DataTable, Facts, Section

_TITLES = {
    "de2000_mean": "colour error, mean (CIEDE2000)",
    "de2000_p90": "colour error, 90th percentile",
    "de2000_max": "colour error, largest",
    "lightness_error": "tone (largest ΔL* of a grey)",
    "white_balance_error": "white balance (largest Δa*b* of a grey)",
    "lightness_noise": "noise (largest SD of L* in a grey)",
    "misregistration": "channel misregistration (pixels)",
    "ppi": "resolution (ppi, as the file states it)",
    "long_side": "or the long side (pixels)",
    "bit_depth": "bit depth",
    "colour_space": "colour space",
}
_RESOLUTION = "ppi", "long_side"  # either is enough
_SIGNS = {"at most": "≤ ", "at least": "≥ ", "one of": ""}


@dataclass(frozen=True, eq=False)
class AuditResult:
    """`measured` has None for what the image or the chart could not tell."""

    standard: Standard
    level: int
    is_required: bool
    measured: Mapping[str, Any]
    patches: sf.Samples
    colours: ColourPairs
    noise: sf.Array
    is_grey: sf.Array
    date: str

    def passes(self, name: str, level: int) -> bool | None:
        """None if the measure has no limit or no value, or if its alternative makes up for it."""
        limits = self.standard.limits
        results = {
            each: limits[each].allows(self.measured[each], level)
            for each in (_RESOLUTION if name in _RESOLUTION else (name,))
            if each in limits and self.measured[each] is not None
        }
        return (results.get(name) or None) if any(results.values()) else results.get(name)

    def _best_level(self, *names: str) -> str | None:
        for level, title in enumerate(self.standard.levels):
            results = [self.passes(name, level) for name in names]
            if any(results) and False not in results:
                return title
        return None

    @property
    def failed(self) -> list[str]:
        return [name for name in self.measured if self.passes(name, self.level) is False]

    @property
    def exit_status(self) -> int:
        return int(self.is_required and bool(self.failed))

    @property
    def not_measured(self) -> list[str]:
        unknown = [_TITLES[name] for name, value in self.measured.items() if value is None]
        return [*(title.partition(" (")[0] for title in unknown), *self.standard.further]

    def _line(self, name: str) -> dict[str, Any]:
        limit = self.standard.limits.get(name)
        return {
            "value": self.measured[name],
            "limit": limit and limit.levels[self.level],
            "passed": self.passes(name, self.level),
            "level_met": self._best_level(name),
            "source": limit and limit.source,
        }

    def patch_table(self) -> tuple[list[str], list[list[Any]]]:
        """A header, and a row for each patch."""
        lab, truth = self.colours.predicted, self.colours.truth
        numbers = np.column_stack([lab, truth, self.colours.de2000, self.noise]).round(4).tolist()
        cells = np.asarray(self.patches.cells) + 1
        columns = np.asarray(self.patches.names), cells.tolist(), self.is_grey.tolist(), numbers
        header = ["name", "column", "row", "grey", *"Lab", *(f"reference_{c}" for c in "Lab")]
        rows = [[str(n), *cell, grey, *rest] for n, cell, grey, rest in zip(*columns, strict=True)]
        return [*header, "de2000", "noise"], rows

    def figures(self) -> dict[str, Any]:
        header, rows = self.patch_table()
        return {
            "standard": self.standard.title,
            "edition": self.standard.edition,
            "level": self.standard.levels[self.level],
            "passed": not self.failed,
            "level_met": self._best_level(*self.measured),
            "date": self.date,
            **self.patches.provenance,
            **self.colours.figures(),
            "measures": {name: self._line(name) for name in self.measured},
            "not_measured": self.not_measured,
            "patches": [dict(zip(header, row, strict=True)) for row in rows],
        }

    @property
    def verdict(self) -> str:
        wanted = f"{self.standard.title}, {self.standard.levels[self.level]}"
        if not self.failed:
            return f"All that was measured meets {wanted}."
        best = self._best_level(*self.measured)
        return f"It does not meet {wanted}" + (
            f"; all that was measured meets {best}." if best else "."
        )

    def _table(self) -> DataTable:
        rows = []
        for name in self.measured:
            line, limit = self._line(name), self.standard.limits.get(name)
            value, allowed = line["value"], "none"
            if limit:
                allowed = (
                    "listed" if limit.rule == "one of" else f"{_SIGNS[limit.rule]}{line['limit']}"
                )
            result = {True: "pass", False: "FAIL", None: None}[line["passed"]]
            shown = f"{value:.2f}" if isinstance(value, float) and name != "ppi" else value
            rows.append([_TITLES[name], shown, allowed, result, line["level_met"]])
        return DataTable(["", "measured", "limit", "result", "best level"], rows)

    def _remarks(self) -> list[str]:
        record = self.patches.provenance
        reasons = [why for why in ("excluded", "nodata", "hidden") if record.get(why)]
        return [
            *(f"Left out as {why}: {', '.join(record[why])}." for why in reasons),
            f"Not measured, though a rating needs them: {', '.join(self.not_measured)}.",
            "Not every limit was read in its standard's own text; the report gives the sources.",
        ]

    def __str__(self) -> str:
        return "\n".join([self.verdict, str(self._table()), *self._remarks()])

    def sections(self) -> list[Section]:
        record, viewing = self.patches.provenance, self.colours.viewing
        facts = {name: record[name] for name in ("image", "reference")}
        facts |= {"date": self.date, "standard": self.standard.edition}
        facts |= {"colours": f"L*a*b* under {viewing.illuminant}, {viewing.observer}° observer"}
        swatches = self.colours.swatches("measured", self.patches.names, self.patches.cells)
        header = ["patch", "L*", "a*", "b*", "reference L*", "a*", "b*", "CIEDE2000", "SD of L*"]
        rows = [[row[0], *(f"{n:.2f}" for n in row[4:])] for row in self.patch_table()[1]]
        return [
            Section("Result", [Facts(facts), self._table(), *self._remarks()]),
            Section("Patches", [swatches, DataTable(header, rows)]),
            *self.patches.sections,
            Section("The limits", [self._limit_table()]),
        ]

    def _limit_table(self) -> DataTable:
        limits = self.standard.limits
        rows = [[_TITLES[n], *limits[n].levels, limits[n].source] for n in _TITLES if n in limits]
        caption = "Check these against the standard's own text before you certify a file."
        return DataTable(["", *self.standard.levels, "taken from"], rows, caption)
