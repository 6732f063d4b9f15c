"""Which pixels a geometry covers, and the draw among them."""

import numpy as np
import rasterio.features
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

import specflow as sf
from specflow.hashing import scramble
from specflow.vector import rasterize
from specflow.vector.quota import Candidates, Quota
from support import TRANSFORM

SPEC = sf.from_array(np.zeros((1, 40, 50), np.uint8)).spec


@given(st.integers(0, 10**6), st.sampled_from([0, 30]), st.integers(3, 50))
def test_rasterize_agrees_with_gdal_in_any_window(seed, turn, side):
    rng, grid = np.random.default_rng(seed), TRANSFORM @ Affine.rotation(turn)
    tangles = shapely.make_valid(shapely.polygons(rng.uniform(-10, 60, (3, 7, 2))))
    ring = shapely.Point(rng.uniform(10, 30, 2)).buffer(4).boundary.buffer(1)
    drawn = [*tangles, ring, *shapely.points(rng.uniform(-5, 55, (5, 2)))]
    shapes = shapely.transform(drawn, lambda xy: np.column_stack(grid @ tuple(xy.T)))
    expected = rasterio.features.rasterize(
        zip(shapes, range(9), strict=True), (40, 50), -1, transform=grid, dtype="int32"
    )
    for window in SPEC.window.split((side, 23)):
        found = rasterize(shapes, SPEC.replace(transform=grid), window)
        np.testing.assert_array_equal(found, expected[window.rows, window.columns])


def test_neighbours_share_no_pixel_and_leave_none_out():
    corners = [(0.5, 0.5), (20.5, 0.5), (20.5, 20.5), (0.5, 20.5)]  # through pixel centres
    halves = shapely.polygons([corners[:3], [*corners[2:], corners[0]]])
    first, second = (rasterize([half], SPEC, SPEC.window) == 0 for half in halves)
    assert not (first & second).any()
    assert (first | second).sum() == 400


def test_missing_geometries_cover_nothing():
    assert (rasterize([None, shapely.Polygon()], SPEC, SPEC.window) == -1).all()


@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(1, 80), st.booleans())
def test_the_draw_is_the_same_in_any_parts(seed, per_object, per_class, in_turns):
    rng = np.random.default_rng(seed)
    classes, owners = rng.integers(0, 3, 12), rng.geometric(0.25, 400) % 12
    lots = scramble(np.arange(400), seed)
    turns = [np.sum(lots[owners == owner] < lot) for owner, lot in zip(owners, lots, strict=True)]
    queue = [i for i in np.lexsort((lots, turns if in_turns else lots)) if turns[i] < per_object]
    expected = [[i for i in queue if classes[owners[i]] == c][:per_class] for c in range(3)]
    quota = Quota(classes, per_object, np.full(3, per_class), in_turns)
    for part in np.array_split(rng.permutation(400), seed % 9 + 1):
        part = part[quota.choose(owners[part], lots[part])]
        quota.offer(Candidates(owners[part], lots[part], part, part, part))
    assert sorted(quota.drawn().values) == sorted(np.concatenate(expected))
