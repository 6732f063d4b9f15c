"""How labels and objects are laid over an image, and which of their pixels count."""

import dataclasses
import functools
import math
import re
from collections.abc import Mapping
from typing import Any, Protocol, Self

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError
from specflow.options import Options, option
from specflow.raster.crs import as_wkt, crs_name, parse_crs, reproject
from specflow.raster.history import added_bands
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window
from specflow.vector.coverage import to_map
from specflow.vector.features import Features

_METRES_A_DEGREE = 111_320
_SQUARE_METRES_A_HECTARE = 10_000
_EQUAL_AREA = "EPSG:6933"
_TREATMENT = {"buffer", "point_radius", "sunlit", "sunlit_band", "crown_means"}
_SPECTRAL_NAME = re.compile(
    r"[rgb]|.*(red|green|blue|yellow|coastal|infra).*|(nir|swir|pan|uv|ir)[\W_]*\w*|b(and)?[\W_]*\d+a?"
)


class Cover(Protocol):
    """Numbered objects on the grid of one scene."""

    @property
    def count(self) -> int:
        """How many objects there are."""

    def blocks(self, shape: tuple[int, int]) -> tuple[list[Window], int]:
        """The windows of `shape` that may hold objects, and the most that `pixels` gives in one."""

    def pixels(self, window: Window) -> tuple[Array, Array]:
        """Pairs of an object and a pixel of `window`, numbered row by row; sorted by object."""


class LayerOptions(Options):
    """Which layer is meant, and where it lies."""

    layer: str | None = option(
        None, "The layer or sheet to read, if the file has several.", metavar="NAME"
    )
    layer_crs: str | None = option(
        None,
        "The CRS of the polygons, points or label raster, where their file lacks it or is wrong: "
        "EPSG:3067, say, or `image` for the image's own coordinates.",
        metavar="CRS",
    )

    def crs_of(self, name: str, stored: str | None, scene: str, spec: RasterSpec) -> str | None:
        """The CRS that the labels in the file `name` are in; None if it is simply the image's."""
        if self.layer_crs and self.layer_crs.lower() == "image":
            return None
        crs = as_wkt(self.layer_crs) if self.layer_crs else stored
        if spec.crs and not crs:
            raise InputError(
                f"{name} has no CRS, and {scene} is in {crs_name(spec.crs)}; name it with "
                "--layer-crs EPSG:..., or pass --layer-crs image if the two are the same"
            )
        if crs and not spec.crs:
            units = "coordinates" if spec.transform else "columns and rows"
            raise InputError(
                f"{scene} has no CRS, and {name} is in {crs_name(crs)}; name it with --crs, "
                f"or pass --layer-crs image if {name} holds the image's own {units}"
            )
        return crs

    def with_crs(self, features: Features, image: str | None) -> Features:
        """The features under the CRS that was named for them, if any, for a copy to state."""
        if not self.layer_crs:
            return features
        crs = image if self.layer_crs.lower() == "image" else as_wkt(self.layer_crs)
        return dataclasses.replace(features, crs=crs or features.crs)


class ObjectOptions(LayerOptions):
    """Where polygons and points lie, and which of their pixels stand for them."""

    buffer: float = option(
        0.0, "Leave out pixels this near to a polygon's edge.", metavar="METRES", ge=0
    )
    point_radius: float = option(
        0.0, "Take a disc around each point, not the one pixel under it.", metavar="METRES", ge=0
    )
    sunlit: float = option(
        1.0, "Use only this brightest share of each polygon.", metavar="FRACTION", gt=0, le=1
    )
    sunlit_band: str | None = option(
        None,
        "The band that tells brightness, or `all` for their mean. By default `spectral`: the mean "
        "of the image's own bands, without heights or other features.",
        metavar="BAND",
    )
    crown_means: bool = option(False, "Use the mean of each polygon's pixels, not the pixels.")

    def treatment(self) -> dict[str, Any]:
        """The choices that a model keeps, so that other polygons are later treated alike."""
        choices = self.model_dump(include=_TREATMENT)
        return choices | (
            {"sunlit_band": self.sunlit_band or "spectral"} if self.sunlit < 1 else {}
        )

    def as_trained(self, provenance: Mapping[str, Any]) -> Self:
        """These options, with a model's `treatment` for those that were not given."""
        choices = {name: provenance[name] for name in _TREATMENT & provenance.keys()}
        if choices.get("sunlit", 1) < 1:  # release 0.1 named no band when it used them all
            choices["sunlit_band"] = choices.get("sunlit_band") or "all"
        trained = ObjectOptions(**choices).model_dump(include=set(choices) - self.model_fields_set)
        return self.model_copy(update=trained)

    def brightness_bands(self, spec: RasterSpec) -> list[int]:
        """The bands whose mean tells which pixels are sunlit."""
        every = list(range(len(spec.bands)))
        if self.sunlit_band == "all":
            return every
        if self.sunlit_band and self.sunlit_band != "spectral":
            return [spec.band_index(self.sunlit_band)]
        added, labels = added_bands(spec.history), spec.band_labels
        own = [index for index in every if labels[index] not in added] or every
        # Files that were stacked as they were opened have no history to tell heights by.
        spectral = [
            index
            for index in own
            if spec.bands[index].wavelength or _SPECTRAL_NAME.fullmatch(labels[index].lower())
        ]
        return spectral or own


def is_in_feet(crs: str | None) -> bool:
    """Whether a map counts in feet, so that heights on it may too."""
    return bool(crs and 0.3 < unit_lengths(crs, 0)[1] < 0.31)


def unit_lengths(crs: str | None, y: float) -> Array:
    """The metres in a unit of x and of y, near the northing `y`. Without a CRS, 1."""
    if crs is None:
        return np.ones(2)
    if (parsed := parse_crs(crs)).is_geographic:
        return np.array([_METRES_A_DEGREE * math.cos(math.radians(y)), _METRES_A_DEGREE])
    return np.full(2, parsed.units_factor[1])


@functools.lru_cache(16)
def _stretches_areas(crs: str) -> bool:
    parsed = parse_crs(crs)
    return bool(parsed.is_geographic or parsed.to_dict().get("proj") in ("merc", "webmerc", "eqc"))


def hectares(geometries: Array, crs: str) -> Array:
    """Areas on the map; on the ellipsoid where the CRS is geographic or Mercator's."""
    import shapely

    if not _stretches_areas(crs):
        metres = unit_lengths(crs, 0)
        return np.asarray(shapely.area(geometries) * metres.prod() / _SQUARE_METRES_A_HECTARE)
    # A long edge bends in the other CRS, so it is given a point about every kilometre.
    dense = shapely.segmentize(geometries, 1000 / unit_lengths(crs, 0)[1])

    pole = 90 if parse_crs(crs).is_geographic else np.inf  # a global grid may reach past it

    def equal_area(points: Array) -> Array:
        # Longitude is proportional to x in all these systems, and scaling it never wraps at 180°.
        north = reproject(np.clip(points, (0, -pole), (0, pole)), crs, _EQUAL_AREA)[:, 1]
        east = np.diff(reproject(np.array([[0.0, 0], [1, 0]]), crs, _EQUAL_AREA)[:, 0])
        return np.column_stack([points[:, 0] * east, north])

    return np.asarray(shapely.area(shapely.transform(dense, equal_area)) / _SQUARE_METRES_A_HECTARE)


def pixel_areas(spec: RasterSpec, window: Window) -> Array:
    """The hectares in a pixel of each row of `window`; 1 where there is no CRS."""
    import shapely

    if not (spec.crs and spec.transform):
        return np.ones(window.height)
    if not _stretches_areas(spec.crs):
        square_metres = abs(spec.transform.determinant) * unit_lengths(spec.crs, 0).prod()
        return np.full(window.height, square_metres / _SQUARE_METRES_A_HECTARE)
    rows, column = np.arange(window.top, window.bottom), (window.left + window.right) // 2
    pixels = shapely.box(column, rows, column + 1, rows + 1)
    return hectares(shapely.transform(pixels, lambda corners: to_map(corners, spec)), spec.crs)


def extent(points: Array) -> str:
    """The box around points (n, 2), for a message."""
    (left, bottom), (right, top) = points.min(axis=0), points.max(axis=0)
    return f"x {left:.8g} to {right:.8g}, y {bottom:.8g} to {top:.8g}"


def missed(name: str, points: Array, scene: str, outline: Array) -> InputError:
    """The error for labels around `points` that lie on no scene."""
    return InputError(
        f"nothing in {name} lies on the image; check that they are of the same place, and the CRS "
        f"(see --layer-crs)\n  {name}: {extent(points)}\n  {scene}: {extent(outline)}"
    )
