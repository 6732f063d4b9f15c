"""Decision trees as plain arrays, and the sums of their leaves."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

import specflow as sf

_CACHE_LINE = 64
_COUNTS_OF_VOTES = 16  # how often in a whole forest it is worth looking for decided pixels
_ROUNDING = 1e-9


class Tree(NamedTuple):
    """One tree, with a row for each node and the root first."""

    is_leaf: sf.Array
    bands: sf.Array
    thresholds: sf.Array
    children: sf.Array
    """(nodes, 2): where a pixel goes if its band is at most the threshold, and if it is above."""
    values: sf.Array
    """(nodes, outputs)."""


class Trees(sf.Frozen):
    """Trees whose nodes are numbered together: first the distinct leaves, then the splits."""

    values: sf.FloatArray
    """(leaves, outputs)."""
    bands: sf.IntegerArray
    thresholds: sf.FloatArray
    children: sf.IntegerArray
    """(splits, 2)."""
    roots: sf.IntegerArray
    swings: sf.FloatArray
    """For each tree, the most that it can change the difference of two outputs."""
    precision: Literal["float32", "float64"]
    """What a pixel's values are rounded to before they meet the thresholds."""

    @classmethod
    def of(cls, trees: Sequence[Tree], precision: Literal["float32", "float64"]) -> Trees:
        is_leaf, bands, thresholds, children, values = map(np.concatenate, zip(*trees, strict=True))
        sizes = [len(tree.is_leaf) for tree in trees]
        starts, is_split = np.cumsum([0, *sizes[:-1]]), ~is_leaf
        # Most leaves of a deep classifier are alike, and sharing them halves the memory to read.
        leaves, which = np.unique(values[is_leaf], axis=0, return_inverse=True)
        numbers = len(leaves) + np.cumsum(is_split) - 1
        numbers[is_leaf] = which.ravel()
        return cls(
            values=leaves,
            bands=bands[is_split],
            thresholds=thresholds[is_split],
            children=numbers[(children + np.repeat(starts, sizes)[:, None])[is_split]],
            precision=precision,
            roots=numbers[starts],
            swings=np.maximum.reduceat(np.ptp(values, axis=1) * is_leaf, starts),
        )

    @model_validator(mode="after")
    def _check_nodes(self) -> Self:
        """The compiled walk checks no index, and ends only if every path leads down."""
        splits, trees = self.bands.size, self.roots.size
        arrays = self.bands, self.thresholds, self.children, self.roots, self.swings
        shapes = [(splits,), (splits,), (splits, 2), (trees,), (trees,)]
        if [a.shape for a in arrays] != shapes or self.values.ndim != 2:
            raise ValueError("the trees' arrays do not fit together")
        leaves, links = len(self.values), np.append(self.children, self.roots)
        own = leaves + np.arange(splits)[:, None]
        leads_down = ((self.children < leaves) | (self.children > own)).all()
        is_inside = trees and links.min() >= 0 and links.max() < leaves + splits
        if not (self.values.size and leads_down and is_inside and (self.bands >= 0).all()):
            raise ValueError("the nodes do not form trees")
        return self

    @property
    def outputs(self) -> int:
        return int(self.values.shape[1])

    def sums(self, pixels: sf.Array, *, until_decided: bool = False) -> sf.Array:
        """The sums (n, outputs) over the trees, in their order, for pixels (bands, n).

        With `until_decided`, a pixel's sums may stop once no other output can become its largest.
        """
        from specflow_plugins.estimators.tree_loops import TILE, add_leaves

        if len(pixels) <= self._last_band:
            raise sf.InputError(f"the trees ask for a band past the {len(pixels)} here")
        sums = _aligned_zeros((pixels.shape[1], self._tables[-1].shape[1]), np.float64)
        sums[:, self.outputs :] = -np.inf  # the padding must never lead
        tile = _aligned_zeros((self._last_band + 1, TILE), self.precision)
        leads = self._decisive_leads if until_decided else np.full(len(self.roots), np.inf)
        values = np.require(pixels, self.precision, ["C", "W"])
        add_leaves(values, self._tables, leads, tile, sums)
        return sums[:, : self.outputs]

    @cached_property
    def _last_band(self) -> int:
        return int(self.bands.max(initial=0))

    @cached_property
    def _decisive_leads(self) -> sf.Array:
        """After each tree, the lead that the later ones cannot undo; infinite for no count."""
        so_far = np.cumsum(self.swings)
        leads = (1 + _ROUNDING) * so_far[-1] - so_far
        possible = np.flatnonzero(so_far[:-1] > leads[:-1])
        counted = possible[:: max(len(leads) // _COUNTS_OF_VOTES, 4)]
        return np.where(np.isin(np.arange(len(leads)), counted), leads, np.inf)

    @cached_property
    def _tables(self) -> tuple[sf.Array, ...]:
        """The arrays as the walk reads them. A leaf is a split whose children are itself."""
        from specflow_plugins.estimators.tree_loops import ROW_STEP, TILE, TOP_LEVELS

        leaves = len(self.values)
        rows = np.pad(self.bands * TILE, (leaves, 0)).astype(np.uint32)
        thresholds = np.pad(self.thresholds, (leaves, 0))
        nearest = thresholds.astype(self.precision)
        limits = np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)
        children = np.append(np.arange(leaves).repeat(2), self.children).astype(np.uint32)
        levels = [self.roots[:, None].astype(np.uint32)]
        for _ in range(TOP_LEVELS):
            levels.append(children.reshape(-1, 2)[levels[-1]].reshape(len(self.roots), -1))
        top = np.hstack(levels[:-1])
        values = _aligned_zeros((leaves, self.outputs + -self.outputs % ROW_STEP), np.float64)
        values[:, : self.outputs] = self.values
        return np.hstack([rows[top], levels[-1]]), limits[top], rows, limits, children, values


def _aligned_zeros(shape: tuple[int, int], dtype: Any) -> sf.Array:
    """An array that starts on a cache line. A vector across two lines takes twice as long."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    memory: sf.Array = np.zeros(size + _CACHE_LINE, np.uint8)
    start: int = -memory.ctypes.data % _CACHE_LINE
    return np.ndarray(shape, dtype, memory, start)
