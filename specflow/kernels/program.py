"""An expansion laid out as the tables that the evaluator walks."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from specflow.arrays import Array
from specflow.compiling import compiled
from specflow.kernels.mixture import FEW_BANDS, Factor, Mixture

BLOCK = 32
"""The centres in one pass, whose arguments and values then stay in the first-level cache."""
LONGEST_SPAN = 32
"""The most features in one pass, for the same reason. Short sums also keep the error bound low."""

SET, ADD, MULTIPLY = range(3)
"""What a kernel's loop does with the values that are already there."""
LOOP, PAIRS, FOLD = range(3)
"""Instructions: a kernel on a view, a kernel on one band's pairs, and values += product."""
VALUES, PRODUCT, FIRST_VIEW = range(3)
"""Slots of `BLOCK` rows in the evaluator's scratch tile."""


class View(NamedTuple):
    """The argument that some kernels share: a distance or a dot product over some features."""

    of: str
    columns: tuple[int, ...]

    @property
    def by_differences(self) -> bool:
        return self.of == "distance" and len(self.columns) <= FEW_BANDS

    @property
    def by_norms(self) -> bool:
        """`|x|**2 + |z|**2 - 2 x.z`, so that the products are shared with other views."""
        return self.of == "distance" and not self.by_differences


class Tables(NamedTuple):
    centres: Array
    """(centres padded to whole blocks, features then a pair of columns for each view by norms)."""
    spans: Array
    """Runs of columns that lie in the same views: start, stop, and 1 for differences."""
    shares: Array
    """(spans, views): how much of a span's sum goes to each view."""
    opening: Array
    """The first span of each view, which overwrites where the others add."""
    instructions: Array
    """Kind, factor, source (a slot, or a column for pairs), target slot and mode."""
    numbers: Array
    """Gamma and weight of each instruction."""
    coefficients: Array
    """(rows, BLOCK). A block has rows only for outputs that it adds to, padded to an even count."""
    outputs: Array
    """The output of each row."""
    block_starts: Array


@dataclass(frozen=True)
class Program:
    """`sum_j coefficients[j] * mixture(x, centres[j])` in one precision."""

    mixture: Mixture
    centres: Array
    coefficients: Array
    precision: str

    def view(self, factor: Factor) -> View:
        return View(factor.definition.measure, factor.columns(self.centres.shape[1]))

    @cached_property
    def views(self) -> list[View]:
        wanted = (self.view(factor) for factor in self.mixture.factors)
        return list(dict.fromkeys(view for view in wanted if view.of != "pair"))

    @cached_property
    def tables(self) -> Tables:
        count = len(self.centres)
        columns = [self.centres]
        for norms in self._norms(self.centres.T):
            columns += [np.ones(count), norms]
        centres = np.pad(np.column_stack(columns), ((0, -count % BLOCK), (0, 0)), mode="edge")
        return Tables(
            np.ascontiguousarray(centres, self.precision),
            *self._spans(),
            *self._instructions(),
            *self._packed_coefficients(),
        )

    def _norms(self, features: Array) -> list[Array]:
        views = [np.array(view.columns) for view in self.views if view.by_norms]
        return [_sum_of_squares(np.require(features, np.float64, ["C", "W"]), v) for v in views]

    def operands(self, features: Array) -> Array:
        """Features (d, n) with the rows that pair with the centres' extra columns."""
        norms = self._norms(features)
        if not norms and self.precision == "float64":
            return np.require(features, np.float64, ["C", "W"])
        operands = np.empty((len(features) + 2 * len(norms), features.shape[1]), self.precision)
        # In float32 every kernel has decayed to zero long before these limits, which keep
        # infinities out of the sums.
        far = 1e15 if self.precision == "float32" else np.inf
        np.clip(features, -far, far, out=operands[: len(features)], casting="same_kind")
        for index, values in enumerate(norms):
            operands[len(features) + 2 * index] = np.minimum(values, far * far)
            operands[len(features) + 2 * index + 1] = 1
        return operands

    def _runs(self, differences: bool) -> list[tuple[list[int], list[float]]]:
        """Runs of columns that add to the same views, with their factor in each view."""
        factors = np.zeros((self.centres.shape[1], len(self.views)))
        for index, view in enumerate(self.views):
            if view.by_differences == differences:
                np.add.at(factors[:, index], list(view.columns), -2 if view.by_norms else 1)
        runs = groupby(range(len(factors)), key=lambda column: factors[column].tolist())
        return [(list(columns), row) for row, columns in runs if any(row)]

    def _spans(self) -> tuple[Array, Array, Array]:
        features = self.centres.shape[1]
        spans: list[tuple[int, int, bool]] = []
        shares: list[Any] = []
        for differences in (True, False):
            for columns, row in self._runs(differences):
                for part in np.array_split(columns, -(-len(columns) // LONGEST_SPAN)):
                    spans.append((part[0], part[-1] + 1, differences))
                    shares.append(row)
        by_norms = [index for index, view in enumerate(self.views) if view.by_norms]
        for extra, index in enumerate(by_norms):
            spans.append((features + 2 * extra, features + 2 * extra + 2, False))
            shares.append(np.eye(len(self.views))[index])
        table = np.array(shares, self.precision).reshape(len(spans), len(self.views))
        opening = np.array([np.flatnonzero(column)[0] for column in table.T], np.intp)
        return np.array(spans, np.intp).reshape(-1, 3), table, opening

    def _instructions(self) -> tuple[Array, Array]:
        instructions: list[tuple[int, int, int, int, int]] = []
        numbers: list[tuple[float, float]] = []
        for position, term in enumerate(self.mixture.terms):
            calls: list[tuple[int, int, int, float]] = []
            for factor in term.factors:
                view, index = self.view(factor), self.mixture.factors.index(factor)
                if view.of == "pair":
                    calls += [(PAIRS, index, column, 1.0) for column in view.columns]
                else:
                    calls.append((LOOP, index, FIRST_VIEW + self.views.index(view), factor.gamma))
            target = PRODUCT if position and len(calls) > 1 else VALUES
            mode, weight = ADD if position and target == VALUES else SET, term.weight
            for kind, index, source, gamma in calls:
                instructions.append((kind, index, source, target, mode))
                numbers.append((gamma, weight))
                mode, weight = MULTIPLY, 1.0
            if target == PRODUCT:
                instructions.append((FOLD, 0, PRODUCT, VALUES, ADD))
                numbers.append((1.0, 1.0))
        return np.array(instructions, np.intp), np.array(numbers, self.precision)

    def _packed_coefficients(self) -> tuple[Array, Array, Array]:
        # One against one, a support vector adds only to the pairs of its own class.
        count, spare = self.coefficients.shape
        padded = np.pad(self.coefficients, ((0, -count % BLOCK), (0, 1)))
        rows, outputs = [], []
        for block in np.split(padded, len(padded) // BLOCK):
            used = np.flatnonzero(block.any(axis=0))
            outputs.append(np.append(used, [spare] * (len(used) % 2)).astype(np.intp))
            rows.append(block.T[outputs[-1]])
        starts = np.cumsum([0, *map(len, outputs)], dtype=np.intp)
        packed = np.ascontiguousarray(np.concatenate(rows), self.precision)
        return packed, np.concatenate(outputs), starts


@compiled
def _sum_of_squares(features: Array, columns: Array) -> Array:
    total = np.zeros(features.shape[1])
    for column in columns:
        for pixel in range(len(total)):
            total[pixel] += features[column, pixel] ** 2
    return total
