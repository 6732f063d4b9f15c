"""A grid of patches seen in perspective, and the pixels of each patch."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from specflow.api.raster import Raster
from specflow.arrays import Array
from specflow.errors import OptionError
from specflow.raster.window import Window
from specflow.threads import parallel_map

_SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
_SATURATED_SHARE = 0.02
_MOST_CELLS = 2**24  # of one patch; a larger one is read about its centre


@dataclass(frozen=True, eq=False)
class ChartGrid:
    """Patches are counted along the rows, from the first corner towards the second."""

    columns: int
    rows: int
    corners: Array
    """(4, 2): x and y in pixels, from the image's top left corner."""

    def __len__(self) -> int:
        return self.columns * self.rows

    @property
    def size_text(self) -> str:
        return f"{self.columns}x{self.rows}"

    @property
    def corners_text(self) -> str:
        return " ".join(f"{x:g},{y:g}" for x, y in self.corners.round(1))

    @property
    def winding(self) -> int:
        """1 for corners that run clockwise on the screen, -1 anticlockwise, 0 if sides cross."""
        sides = np.roll(self.corners, -1, axis=0) - self.corners
        turns = np.sign(np.linalg.det(np.stack([sides, np.roll(sides, -1, axis=0)], axis=1)))
        return int(turns[0]) if (turns == turns[0]).all() else 0

    @cached_property
    def _homography(self) -> Array:
        def from_basis(points: Array) -> Array:
            columns = np.vstack([points.T, np.ones(4)])
            return np.asarray(columns[:, :3] * np.linalg.solve(columns[:, :3], columns[:, 3]))

        outline = _SQUARE * (self.columns, self.rows)
        return np.asarray(from_basis(self.corners) @ np.linalg.inv(from_basis(outline)))

    def to_image(self, places: Array) -> Array:
        """Pixel positions of places (..., 2) that are measured in patches."""
        return project(self._homography, places)

    def to_chart(self, points: Array) -> Array:
        return project(np.linalg.inv(self._homography), points)

    @cached_property
    def places(self) -> Array:
        """The centre of each patch, measured in patches."""
        return np.indices((self.rows, self.columns))[::-1].reshape(2, -1).T + 0.5

    def outlines(self, fraction: float) -> Array:
        """(patches, 4, 2): the corners of the central part of each patch."""
        return self.to_image(self.places[:, None] + fraction * (_SQUARE - 0.5))

    def widened(self) -> ChartGrid:
        """The grid whose corner patches have their centres at this one's corners."""
        size = np.array([self.columns, self.rows])
        outer = (_SQUARE * size - 0.5) * size / np.maximum(size - 1, 1)
        return ChartGrid(self.columns, self.rows, self.to_image(outer))


def project(matrix: Array, points: Array) -> Array:
    """Points (..., 2) through a homography."""
    mapped = points @ matrix[:, :2].T + matrix[:, 2]
    return np.asarray(mapped[..., :2] / mapped[..., 2:])


@dataclass(frozen=True)
class Patches:
    """Statistics (patches, bands) of each patch's pixels; NaN where most are nodata."""

    means: Array
    variances: Array
    steps: Array
    """How far the means of its quarters lie apart: large if it straddles an edge."""


def measure_patches(image: Raster, grid: ChartGrid, fraction: float) -> Patches:
    bands = len(image.spec.bands)
    image.prepare()  # first passes run once, before the threads start

    def measure(patch: tuple[Array, Array]) -> Array:
        place, outline = patch
        window = _limited(Window.around(outline), bands).intersect(image.spec.window)
        if not window.pixels:
            return np.full((3, bands), np.nan)
        y, x = np.mgrid[window.rows, window.columns] + 0.5
        offsets = grid.to_chart(np.stack([x, y], axis=-1)) - place
        distances = np.abs(offsets).max(axis=-1)
        inside = distances <= max(fraction / 2, distances.min())
        block = image.read(window, decode=True)
        valid = inside & np.isfinite(block).all(axis=0)
        if 2 * valid.sum() < inside.sum():
            return np.full((3, bands), np.nan)
        pixels, quarter = block[:, valid].astype(np.float64), (offsets[valid] > 0) @ (1, 2)
        quarters = [pixels[:, quarter == each].mean(axis=1) for each in np.unique(quarter)]
        return np.array([pixels.mean(axis=1), pixels.var(axis=1), np.ptp(quarters, axis=0)])

    found = parallel_map(measure, zip(grid.places, grid.outlines(fraction), strict=True))
    return Patches(*np.stack(found, axis=1))


def _limited(window: Window, bands: int) -> Window:
    reach = int(np.sqrt(_MOST_CELLS / (bands + 8))) // 2
    centre = Window(window.top + window.height // 2, window.left + window.width // 2, 1, 1)
    return window.intersect(centre.grow(reach))


def saturated_patches(image: Raster, grid: ChartGrid, fraction: float) -> Array:
    """Which patches the sensor clipped. It is judged on the source, since stages hide it."""
    source = Raster(image.recipe.source)
    spec = source.spec
    level = spec.saturation_level or np.inf

    def measure(outline: Array) -> Array:
        # However the chart is turned, this upright square lies within the patch's outline.
        reach = np.linalg.norm(outline - np.roll(outline, 1, axis=0), axis=1).min() / 8**0.5
        square = Window.around(outline.mean(axis=0) + np.array([[-reach], [reach]]))
        square = _limited(square, len(spec.bands)).intersect(image.spec.window)
        behind = square
        for planned in reversed(image.recipe.stages):
            behind = planned.step.reads(behind) if planned.step.reads else behind
        pixels = source.read(behind, decode=True).reshape(len(spec.bands), -1)
        peak = np.fmax.reduce(pixels, axis=1)
        return np.array([(pixels >= level).mean(axis=1), peak, (peak == pixels.T).mean(axis=0)])

    clipped, peaks, at_peak = np.stack(parallel_map(measure, grid.outlines(fraction)), axis=1)
    # 12 or 14 bits in a 16-bit file clip lower: the brightest patch is flat where others are noisy.
    is_noisy = np.median(at_peak, axis=0) < 0.2
    plateau = (peaks == np.fmax.reduce(peaks, axis=0)) & (at_peak > 0.9) & is_noisy
    saturated = (clipped > _SATURATED_SHARE) | plateau
    names, kept = spec.band_names, image.spec.band_names
    if names and kept and set(kept) < set(names):  # the others were dropped, and do no harm
        saturated = saturated[:, np.isin(names, kept)]
    is_opaque = saturated.all(axis=0)  # full even on the darkest patch: an alpha band
    return np.asarray(saturated[:, ~is_opaque | is_opaque.all()].any(axis=1))


def check_placement(grid: ChartGrid, extent: Window) -> None:
    """Refuse corners that cannot be those of a chart in this image."""
    if not grid.winding:
        raise OptionError(
            f"--corners {grid.corners_text} do not go round a four-sided shape; "
            "give them clockwise, starting at the first patch"
        )
    centres = grid.to_image(grid.places)
    if (centres < 0).any() or (centres >= (extent.width, extent.height)).any():
        raise OptionError(
            f"--corners {grid.corners_text} put patches outside the image, which is "
            f"{extent.width} x {extent.height}; give X,Y in pixels from its top left corner"
        )
    if np.linalg.norm(grid.outlines(1) - centres[:, None], axis=-1).min() < 0.7:
        raise OptionError(
            f"--corners {grid.corners_text} leave less than a pixel for each patch; "
            "give X,Y in pixels"
        )
