"""The `majority` stage."""

import numpy as np

import specflow as sf
from specflow_plugins.spatial.neighbourhood import LARGEST_RADIUS


class Majority(sf.Stage):
    """Give each pixel of a class map the commonest class in the square around it.

    In a tie, the pixel keeps its own class if that is among the commonest, and otherwise takes the
    one of them with the lowest value. Nodata does not vote, and stays nodata.
    """

    name = "majority"

    radius: int = sf.option(
        1, "Pixels on each side of the centre: 2 is a 5 x 5 square.", ge=1, le=LARGEST_RADIUS
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        if len(spec.bands) > 1 or spec.is_scaled or spec.quantity not in (None, "class"):
            raise sf.InputError(
                f"majority needs a class map, one band of labels, not {len(spec.bands)} of "
                f"{spec.quantity or 'values'}; run it after `predict`, and after "
                "`! bands --select class` if that had --layers"
            )

        def apply(block: sf.Array, window: sf.Window) -> sf.Flagged:
            labels, valid = block[0], ~spec.missing(block[0])
            if block.dtype.kind == "f" and np.any(valid & (labels != np.rint(labels))):
                raise sf.InputError("majority needs whole-number labels; for values, use `smooth`")
            result = block.copy()
            if valid.any():
                _vote(labels, valid, labels[valid].max(), self.radius, result[0])
            return sf.Flagged(result, {"pixels changed class": valid & (result[0] != labels)})

        return sf.Step(spec, apply, halo=self.radius, scratch=4 + spec.pixel_bytes, stored=True)


@sf.compiled
def _vote(labels: sf.Array, valid: sf.Array, highest: float, radius: int, out: sf.Array) -> None:
    """Counts one class at a time along a whole row, which the processor does in vectors.

    Only the classes that occur near the row are counted: each count also finds the next class up.
    """
    height, width = labels.shape
    down = np.zeros(width + 2 * radius, np.uint16)
    column = down[radius:]
    votes, most = np.empty(width, np.uint16), np.empty(width, np.uint16)
    following = np.empty(width, labels.dtype)
    for y in range(height):
        nearby = range(max(y - radius, 0), min(y + radius + 1, height))
        own, counted, result = labels[y], valid[y], out[y]
        most[:] = 0
        label, is_first = highest, True  # the first turn only finds the lowest class
        while True:
            column[:] = 0
            following[:] = highest
            for near in nearby:
                row, votes_here = labels[near], valid[near]
                for x in range(width):
                    value, least = row[x], following[x]
                    column[x] += value == label
                    is_next = votes_here[x] & (is_first | (value > label)) & (value < least)
                    following[x] = value if is_next else least
            if not is_first:
                votes[:] = 0
                for shift in range(2 * radius + 1):
                    shifted = down[shift:]
                    for x in range(width):
                        votes[x] += shifted[x]
                for x in range(width):
                    wins = (votes[x] > most[x]) | ((votes[x] == most[x]) & (own[x] == label))
                    result[x] = label if wins & counted[x] else result[x]
                    most[x] = max(most[x], votes[x])
                if label == highest:
                    break
            label, is_first = highest, False
            for x in range(width):
                label = min(label, following[x])
