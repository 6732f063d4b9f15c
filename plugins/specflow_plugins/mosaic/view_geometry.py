"""The direction from which each cell of a strip was seen.

A view is a vector (east, north) from the camera's track to the cell. Its length is the view zenith
angle, in units of a typical half field of view.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import specflow as sf

HALF_FIELD = 30.0
"""Degrees. Where no angles are given, a strip's edge is taken to be this far off nadir."""

_PARALLEL = 0.95  # the cosine of 18 degrees


class Swath(NamedTuple):
    """The ground between two parallel lines: `low <= across . point <= high`."""

    across: sf.Array
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low

    def views(self, points: sf.Array) -> sf.Array:
        """The views (2, ...) of points (2, ...)."""
        position = 2 * (np.tensordot(self.across, points, 1) - self.low) / self.width - 1
        return np.asarray(np.multiply.outer(self.across, np.clip(position, -1.1, 1.1)))


def narrowest_swath(points: sf.Array, facing: sf.Array | None = None) -> Swath:
    """The narrowest swath that holds the points (2, n). One side is an edge of their hull.

    With `facing`, that is the high side, and the main edge that faces about that way.
    """
    from scipy.spatial import ConvexHull

    hull = ConvexHull(points.T - points.mean(axis=1), qhull_options="QJ")
    normals, from_centre = hull.equations[:, :2], -hull.equations[:, 2]
    positions = normals @ points[:, hull.vertices]
    if facing is None:
        best = np.ptp(positions, axis=1).argmin()
    else:
        alike = normals @ facing
        best = np.where(alike >= min(_PARALLEL, alike.max()), from_centre, np.inf).argmin()
    return Swath(normals[best], positions[best].min(), positions[best].max())


def whole_swath(points: sf.Array, neighbours: Sequence[sf.Array]) -> Swath:
    """A strip's swath as it was flown, though the edge of the survey may have cut its outer side.

    Such a strip has parallel neighbours to one side only. That side has its heading, and they its
    width.
    """
    swath = narrowest_swath(points)
    others = [(narrowest_swath(each), each.mean(axis=1)) for each in neighbours]
    parallel = [pair for pair in others if abs(pair[0].across @ swath.across) > _PARALLEL]
    sides = {np.sign(swath.across @ (centre - points.mean(axis=1))) for _, centre in parallel}
    if len(sides) != 1:
        return swath
    swath = narrowest_swath(points, sides.pop() * swath.across)
    return swath._replace(low=swath.high - max(swath.width, *(each.width for each, _ in parallel)))


def views_from_lines(points: sf.Array, valid: sf.Array, lines: sf.Array) -> sf.Array | None:
    """The views of points (2, y, x) from the line, or camera station, nearest the valid ones.

    It is None if all lie further from the strip than the strip is long.
    """
    import shapely

    inside = points[:, valid]
    probes = shapely.points(inside[:, :: 1 + inside.shape[1] // 50].T)
    distances = shapely.distance(lines[:, None], probes).mean(axis=1)
    if distances.min() > np.ptp(inside, axis=1).max():
        return None
    rays = shapely.shortest_line(lines[distances.argmin()], shapely.points(*points).ravel())
    views = np.diff(shapely.get_coordinates(rays).T.reshape(*points.shape, 2))[..., 0]
    lengths = np.hypot(*views)
    return np.asarray(views / np.maximum(lengths[valid].max(), lengths / 1.1))


def as_views(angles: sf.Array) -> sf.Array:
    """A block of view zenith and azimuth, in degrees, as views, which can be averaged."""
    zenith, azimuth = angles[0] / HALF_FIELD, np.radians(angles[1])
    return np.array([-zenith * np.sin(azimuth), -zenith * np.cos(azimuth)])


def views_from_angles(points: sf.Array, angles: sf.Array) -> sf.Array:
    """Views with their gaps filled. One band is a signed angle, which grows across the track."""
    from scipy.ndimage import distance_transform_edt

    known = np.isfinite(angles).all(axis=0)
    if len(angles) == 1:
        places = points[:, known].T
        across = np.linalg.lstsq(places - places.mean(axis=0), angles[0, known])[0]
        angles = np.multiply.outer(across / np.hypot(*across), angles[0] / HALF_FIELD)
    rows, columns = distance_transform_edt(~known, return_distances=False, return_indices=True)
    return np.asarray(angles[:, rows, columns])


def walthall_terms(views: sf.Array, sun: tuple[float, float] | None) -> sf.Array:
    """The terms of the modified Walthall model that vanish at nadir.

    Without the sun's zenith angle and azimuth, the direction of the slope is fitted too.
    """
    east, north = views
    squared = east**2 + north**2
    if sun is None:
        return np.array([east, north, squared], np.float32)
    zenith, azimuth = sun
    towards_sun = east * np.sin(azimuth) + north * np.cos(azimuth)
    return np.array([zenith * towards_sun, zenith**2 * squared, squared], np.float32)
