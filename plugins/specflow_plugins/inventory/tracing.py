"""The outlines of patches of pixels, as polygons."""

import numpy as np

import specflow as sf

# East, south, west and north. An outline runs clockwise on the screen, with its patch on the right.
_DOWN, _ACROSS = (0, 1, 0, -1), (1, 0, -1, 0)


@sf.compiled
def connected_patches(owners: sf.Array, seeds: sf.Array) -> tuple[sf.Array, sf.Array]:
    """The pixels that have a seed's owner and are joined to it by their sides.

    Returns the seed's index at each pixel or -1, and each patch's size.
    """
    height, width = owners.shape
    patches = np.full((height, width), -1, np.int32)
    sizes = np.zeros(len(seeds), np.int64)
    waiting = np.empty((owners.size, 2), np.int32)
    for index in range(len(seeds)):
        row, column = seeds[index, 0], seeds[index, 1]
        owner, count = owners[row, column], 1
        waiting[0, 0], waiting[0, 1], patches[row, column] = row, column, index
        while count:
            count -= 1
            row, column = waiting[count, 0], waiting[count, 1]
            sizes[index] += 1
            for side in range(4):
                y, x = row + _DOWN[side], column + _ACROSS[side]
                is_inside = 0 <= y < height and 0 <= x < width
                if is_inside and owners[y, x] == owner and patches[y, x] < 0:
                    waiting[count, 0], waiting[count, 1], patches[y, x] = y, x, index
                    count += 1
    return patches, sizes


def trace(patches: sf.Array) -> tuple[sf.Array, sf.Array, sf.Array]:
    """Patches numbered from 0, as the ragged arrays that shapely and GeoArrow make polygons of.

    These are the corners as columns and rows, where each ring starts, and each patch's first ring.
    """
    corners, ends, owners = _rings(np.pad(patches, 1, constant_values=-1))
    order = np.argsort(owners, kind="stable")  # a patch's outer ring is found before its holes
    lengths = np.diff(ends, prepend=0)[order]
    starts = np.r_[0, np.cumsum(lengths)]
    places = np.repeat(ends[order] - starts[1:], lengths) + np.arange(starts[-1])
    return corners.take(places, axis=0), starts, np.r_[0, np.cumsum(np.bincount(owners))]


@sf.compiled
def _rings(padded: sf.Array) -> tuple[sf.Array, sf.Array, sf.Array]:
    """The corners of all closed rings, where each ring ends, and its patch."""
    corners = np.empty((5 * padded.size, 2), np.int32)
    ends, owners = np.empty(padded.size, np.int64), np.empty(padded.size, np.int32)
    traced = np.zeros(padded.shape, np.bool_)  # whether a pixel's upper side is in a ring
    count = rings = 0
    for row in range(1, padded.shape[0] - 1):
        for column in range(1, padded.shape[1] - 1):
            own = padded[row, column]
            if own < 0 or padded[row - 1, column] == own or traced[row, column]:
                continue
            y, x, heading, first = row, column, 0, count
            while not (heading == 0 and traced[y, x]):
                traced[y, x] |= heading == 0
                left = (heading + 3) % 4
                next_y, next_x = y + _DOWN[heading], x + _ACROSS[heading]
                # Where a patch touches itself at a corner, turning left keeps every ring simple.
                turns_left = padded[next_y + _DOWN[left], next_x + _ACROSS[left]] == own
                if not turns_left and padded[next_y, next_x] == own:
                    y, x = next_y, next_x
                    continue
                corners[count, 0], corners[count, 1] = x - (heading >= 2), y - (heading % 3 == 0)
                count += 1
                if turns_left:
                    y, x, heading = next_y + _DOWN[left], next_x + _ACROSS[left], left
                else:
                    heading = (heading + 1) % 4
            corners[count] = corners[first]
            count += 1
            ends[rings], owners[rings] = count, own
            rings += 1
    return corners[:count], ends[:rings], owners[:rings]
