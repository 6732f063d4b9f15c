"""Polygons and points on the grids of scenes."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window
from specflow.threads import parallel_map
from specflow.vector.coverage import corners, joined_ranges, runs, to_map
from specflow.vector.features import Features
from specflow.vector.placing import ObjectOptions, missed, unit_lengths

_BUFFER_BATCH = 2048


class Outlines:
    """Features, reprojected and buffered once for each CRS that the scenes are in."""

    def __init__(self, features: Features, options: ObjectOptions) -> None:
        import shapely

        if shapely.is_missing(features.geometries).all():
            raise InputError(f"no feature in {features.path} has a usable geometry")
        self.features, self.options = features, options
        self._by_crs: dict[str | None, tuple[Array, Any]] = {}

    def on(self, scene: str, spec: RasterSpec) -> Shapes:
        import shapely

        if spec.crs not in self._by_crs:
            crs = self.options.crs_of(self.features.path.name, self.features.crs, scene, spec)
            moved = dataclasses.replace(self.features, crs=crs).to_crs(crs and spec.crs).geometries
            self._by_crs[spec.crs] = moved, shapely.STRtree(self._buffered(moved, spec.crs))
        return Shapes(spec, *self._by_crs[spec.crs])

    def require_overlap(self, scenes: list[tuple[str, RasterSpec]]) -> None:
        """Refuse features of which none lies on any of the scenes."""
        import shapely

        if not any(self.on(*scene).touching().any() for scene in scenes):
            name, spec = scenes[0]
            box = shapely.total_bounds(self.on(name, spec).drawn).reshape(2, 2)
            raise missed(self.features.path.name, box, name, to_map(spec.window.corners, spec))

    def _buffered(self, geometries: Array, crs: str | None) -> Array:
        import shapely

        is_point = shapely.get_dimensions(geometries) == 0
        distances = np.where(is_point, self.options.point_radius, -self.options.buffer)
        if not len(changed := np.flatnonzero(distances)):
            return geometries
        metres = unit_lengths(crs, shapely.total_bounds(geometries)[1::2].mean())
        result = geometries.copy()

        def buffer(start: int) -> None:
            part = changed[start : start + _BUFFER_BATCH]
            if (metres == 1).all():
                result[part] = shapely.buffer(geometries[part], distances[part])
            else:
                scaled = shapely.transform(geometries[part], lambda xy: xy * metres)
                grown = shapely.buffer(scaled, distances[part])
                result[part] = shapely.transform(grown, lambda xy: xy / metres)

        parallel_map(buffer, range(0, len(changed), _BUFFER_BATCH))
        return result


@dataclass(frozen=True, eq=False)
class Shapes:
    """Features on one scene, each with all the pixels that it covers."""

    spec: RasterSpec
    drawn: Array
    """The geometries before any buffer."""
    tree: Any
    """The index of the buffered geometries."""
    wanted: Array | None = None

    @property
    def count(self) -> int:
        return len(self.drawn)

    @property
    def geometries(self) -> Array:
        return np.asarray(self.tree.geometries)

    def only(self, wanted: Array) -> Shapes:
        """These shapes, of which those outside the mask `wanted` cover nothing."""
        return dataclasses.replace(self, wanted=wanted)

    def touching(self, among: Array | None = None) -> Array:
        """Which features, of those in the mask `among`, meet the scene."""
        import shapely

        shapely.prepare(footprint := self._footprints([self.spec.window])[0])
        meets = np.ones(self.count, bool) if among is None else among.copy()
        meets[meets] = shapely.intersects(footprint, self.drawn[meets])
        return meets

    def share_seen(self, valid: Array, covered: Array) -> Array:
        """How much of each feature the scene shows, from its counts of valid and of all pixels."""
        import shapely

        shapely.prepare(footprint := self._footprints([self.spec.window])[0])
        shares, areas = valid / np.maximum(covered, 1), shapely.area(self.geometries)
        cut = (shares > 0) & (areas > 0)
        cut[cut] = ~shapely.covers(footprint, self.geometries[cut])
        inside = shapely.intersection(shapely.make_valid(self.geometries[cut]), footprint)
        shares[cut] *= shapely.area(inside) / areas[cut]
        return np.asarray(shares.round(9))  # so that rounding never decides between two scenes

    def blocks(self, shape: tuple[int, int]) -> tuple[list[Window], int]:
        import shapely

        windows = list(self.spec.window.split(shape))
        block, feature = self.near(windows)
        pixel_area = abs(self.spec.transform.determinant) if self.spec.transform else 1
        sizes = np.minimum(shapely.area(self.geometries[feature]) / pixel_area + 1, np.prod(shape))
        loads = np.bincount(block, sizes, minlength=1)
        return [windows[index] for index in np.flatnonzero(loads)], int(loads.max())

    def pixels(self, window: Window) -> tuple[Array, Array]:
        near = np.sort(self.near([window])[1])
        owner, start, length = runs(self.geometries[near], self.spec, window)
        return np.repeat(near[owner], length), joined_ranges(start, length)

    def _footprints(self, windows: list[Window]) -> Array:
        import shapely

        return np.asarray(shapely.polygons(corners(windows, self.spec)))

    def near(self, windows: list[Window]) -> Array:
        """Pairs of a window and a feature whose box meets it, as (2, n)."""
        pairs: Array = self.tree.query(self._footprints([each.grow(1) for each in windows]))
        return pairs if self.wanted is None else pairs[:, self.wanted[pairs[1]]]


class ExclusiveShapes:
    """Labelled features on one scene, where no pixel is in two polygons.

    Between polygons of one class the first has it; between different classes, none.
    """

    def __init__(self, shapes: Shapes, classes: Array, contested: Array) -> None:
        import shapely

        self.shapes, self.classes, self.contested = shapes, classes, contested
        self.count, self.blocks = shapes.count, shapes.blocks
        self._is_point = shapely.get_dimensions(shapes.geometries) == 0

    def pixels(self, window: Window) -> tuple[Array, Array]:
        owners, pixels = self.shapes.pixels(window)
        keep = self._is_point[owners]  # each point is an observation of its own
        owner, pixel = owners[~keep], pixels[~keep]
        first = np.full(window.pixels, self.count)
        np.minimum.at(first, pixel, owner)
        clashes = np.zeros(window.pixels, bool)
        clashes[pixel[self.classes[owner] != self.classes[first[pixel]]]] = True
        self.contested[owner[clashes[pixel]]] = True
        keep[~keep] = (first[pixel] == owner) & ~clashes[pixel]
        return owners[keep], pixels[keep]
