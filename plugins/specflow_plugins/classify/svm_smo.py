"""The SVM of two classes, by sequential minimal optimisation at one cost after another.

This is libsvm's algorithm (Fan, Chen and Lin 2005). libsvm cannot start from an earlier solution,
so in a search it spends most of its time finding again what it knew at the cost before.
"""

from typing import Any

import numpy as np

import specflow as sf

_POSITION = 0xFFFFF  # a score's low bits carry its position: a maximum vectorises, an argmax not
_FLAT = 1e-12
_ROUND = 0.2  # a round ends when its disorder has fallen to this share


@sf.compiled
def optimise(
    gram: sf.Array,
    members: sf.Array,
    reach: sf.Array,
    costs: sf.Array,
    tolerance: float,
    work: int,
) -> tuple[sf.Array, sf.Array, bool]:
    """Coefficients (costs, members) and intercepts at rising costs, and whether the last settled.

    `members` are positions in `gram`. A coefficient lies between 0 and `cost * reach`, whose sign
    is the class. Each cost gets about `work` kernel look-ups; then its solution stands as it is.
    """

    def ranked(score: Any, position: int) -> Any:
        return np.float64(score).view(np.int64) & ~_POSITION | position

    def descend(kernel: Any, state: Any, floor: float, target: float, steps: int) -> int:
        """Move two coefficients at a time until no slacks are more than `target` out of order."""
        beta, slack, low, high, diagonal = state[0], state[1], state[2], state[3], state[4]
        size = len(beta)
        for step in range(steps):
            best = 0
            for k in range(size):
                lead = slack[k] - floor
                best = max(best, ranked(lead if beta[k] < high[k] else 0.0, k))
            i = best & _POSITION
            row, top, own, best, unsettled = kernel[i], slack[i], diagonal[i], 0, 0
            for k in range(size):
                gap = top - slack[k]
                gap = gap if beta[k] > low[k] else 0.0
                bend = max(own + diagonal[k] - 2 * row[k], _FLAT)
                best = max(best, ranked(gap * abs(gap) / bend, k))
                unsettled += gap > target
            if not unsettled or beta[i] >= high[i]:
                return step
            j = best & _POSITION
            other, rise, fall = kernel[j], high[i] - beta[i], beta[j] - low[j]
            move = min((top - slack[j]) / max(own + diagonal[j] - 2 * row[j], _FLAT), rise, fall)
            beta[i] = high[i] if move == rise else beta[i] + move
            beta[j] = low[j] if move == fall else beta[j] - move
            for k in range(size):
                slack[k] -= move * (row[k] - other[k])
        return steps

    count, top, bottom = len(members), 0.0, 0.0
    beta, slack = np.zeros(count), np.sign(reach)  # the slack is the sign less the kernel sum
    coefficients, intercepts = np.empty((len(costs), count)), np.empty(len(costs))
    low, high = np.zeros(count), np.zeros(count)
    active, columns = np.empty(count, np.int64), np.empty(count, np.int64)
    for index in range(len(costs)):
        cost, gain, most = costs[index], 1.0, costs[index] / costs[max(index - 1, 0)]
        if index:  # start from the best multiple of the last solution
            pull = spare = 0.0
            for k in range(count):
                pull, spare = pull + abs(beta[k]), spare + beta[k] * slack[k]
            gain = min(max(pull / max(pull - spare, _FLAT), 1.0), most)
        for k in range(count):
            stays_bound = index > 0 and gain == most and abs(beta[k]) == high[k] - low[k]
            low[k], high[k] = min(cost * reach[k], 0.0), max(cost * reach[k], 0.0)
            beta[k] = cost * reach[k] if stays_bound else gain * beta[k]
            slack[k] += (gain - 1) * (slack[k] - np.sign(reach[k]))
        left = work
        while True:
            top, bottom, size = -np.inf, np.inf, 0
            for k in range(count):
                top = max(top, slack[k] if beta[k] < high[k] else -np.inf)
                bottom = min(bottom, slack[k] if beta[k] > low[k] else np.inf)
            if not top - bottom > tolerance or left <= 0:
                break
            # Only samples that are out of order take part in a round, on a matrix of their own.
            for k in range(count):
                active[size] = k
                can_rise = beta[k] < high[k] and slack[k] > bottom
                size += can_rise or (beta[k] > low[k] and slack[k] < top)
            kernel, state = np.empty((size, size)), np.empty((5, size))
            for a in range(size):
                columns[a] = members[active[a]]
            for a in range(size):
                k, source = active[a], gram[columns[a]]
                for b in range(size):
                    kernel[a, b] = source[np.uint64(columns[b])]
                state[0, a], state[1, a], state[2, a] = beta[k], slack[k], low[k]
                state[3, a], state[4, a] = high[k], kernel[a, a]
            target = max(0.9 * tolerance, _ROUND * (top - bottom))
            steps = descend(kernel, state, 2 * bottom - top, target, left // size + 1)
            left -= (steps + size + 1000) * size
            for a in range(size):
                change = state[0, a] - beta[active[a]]
                if change:
                    beta[active[a]], source = state[0, a], gram[columns[a]]
                    for k in range(count):
                        slack[k] -= change * source[np.uint64(members[k])]
        intercepts[index] = (top + bottom) / 2
        for k in range(count):
            coefficients[index, k] = beta[k]
    return coefficients, intercepts, not top - bottom > tolerance
