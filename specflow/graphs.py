"""Groups of things that are linked in pairs."""

from typing import Any

import numpy as np

from specflow.arrays import Array


def connected_components(count: int, pairs: Any) -> Array:
    """The number of the group that each of `count` nodes is in, given the linked `pairs` (n, 2)."""
    from scipy.sparse import coo_array, csgraph

    first, second = np.asarray(pairs, np.intp).reshape(-1, 2).T
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return np.asarray(csgraph.connected_components(links, directed=False)[1])
