"""The SVM of two classes, by sequential minimal optimisation at one cost after another.

This is libsvm's algorithm (Fan, Chen and Lin 2005) with a warm start, which libsvm lacks. `beta`
holds the signed dual coefficients, each between `low` and `high`. The dual's `gradient` is a
sample's sign less its kernel sum. At the optimum, no coefficient that can rise has a greater
gradient than one that can fall; the largest such excess is the KKT violation.

This module imports numba, so import it only when there is something to solve.
"""

# numba's decorator has no types.
# mypy: disable-error-code="untyped-decorator"

from typing import Any

import numpy as np
from numba.extending import register_jitable

import specflow as sf

_POSITION_BITS = 0xFFFFF
_TINY = 1e-12
_REDUCTION = 0.2  # A round ends when the KKT violation has fallen to this share.

# The helpers allocate nothing, so they can do without reference counts in their loops.
_helper = register_jitable(error_model="numpy", fastmath={"contract"}, forceinline=True, _nrt=False)


@sf.compiled
def optimise(
    gram: sf.Array,
    signed_weights: sf.Array,
    start: sf.Array,
    costs: sf.Array,
    tolerance: float,
    work: int,
) -> tuple[sf.Array, float, bool]:
    """The coefficients and intercept at the last of some rising costs, and whether they converged.

    A coefficient lies between 0 and the cost times its weight, whose sign is the class. `start`
    holds the first coefficients. Each cost stops after about `work` kernel look-ups.
    """
    count, intercept, violation = len(gram), 0.0, 0.0
    members, gradient = np.arange(count), np.sign(signed_weights)
    for vector in range(count):
        if start[vector]:
            beta, row = start[vector], gram[vector]
            for k in range(count):
                gradient[k] -= beta * row[k]
    state = start, gradient, np.zeros(count), np.zeros(count)
    for index in range(len(costs)):
        _warm_start(state, signed_weights, costs[index - 1] if index else 0.0, costs[index])
        intercept, violation = _settle(gram, members, state, tolerance, work)
    return start, intercept, not violation > tolerance


@sf.compiled
def optimise_pairs(
    gram: sf.Array,
    train: sf.Array,
    starts: sf.Array,
    weights: sf.Array,
    solution: tuple[sf.Array, sf.Array, sf.Array],
    costs: tuple[float, float],
    tolerance: float,
    work: int,
) -> None:
    """Take the `solution` of every pair of classes from one of `costs` to the other, in place.

    `train` is sorted by class, and `starts` says where each class begins in it. The solution is
    coefficients and gradients (rivals, train), and intercepts (classes, rivals), each signed in
    favour of the sample's or row's own class.
    """
    betas, gradients, intercepts = solution
    for first in range(len(weights)):
        for second in range(first + 1, len(weights)):
            own = starts[first + 1] - starts[first]
            count = own + starts[second + 1] - starts[second]
            if own in (0, count):
                continue
            members, space = np.empty(count, np.int64), np.empty((5, count))
            state, signed_weights = (space[0], space[1], space[2], space[3]), space[4]
            for k in range(count):
                label, rival, sign = (first, second, 1) if k < own else (second, first, -1)
                at = starts[label] + (k if k < own else k - own)
                members[k], signed_weights[k] = train[at], sign * weights[label, rival]
                space[0, k], space[1, k] = sign * betas[rival, at], sign * gradients[rival, at]
            _warm_start(state, signed_weights, costs[0], costs[1])
            intercept, _ = _settle(gram, members, state, tolerance, work)
            intercepts[first, second], intercepts[second, first] = intercept, -intercept
            for k in range(count):
                label, rival, sign = (first, second, 1) if k < own else (second, first, -1)
                at = starts[label] + (k if k < own else k - own)
                betas[rival, at], gradients[rival, at] = sign * space[0, k], sign * space[1, k]


@register_jitable(error_model="numpy", fastmath={"contract"})
def _settle(
    gram: sf.Array, members: sf.Array, state: Any, tolerance: float, work: int
) -> tuple[float, float]:
    """Optimise at the bounds in `state`, and return the intercept and the KKT violation left."""
    active, columns = np.empty(len(members), np.int64), np.empty(len(members), np.int64)
    top, bottom = _extreme_gradients(state)
    while top - bottom > tolerance and work > 0:
        # Only the violators take part in a round, on a compact matrix of their own.
        size = _find_violators(state, top, bottom, active)
        kernel, subproblem = np.empty((size, size), gram.dtype), np.empty((5, size))
        _gather(gram, members, state, active, columns, kernel, subproblem)
        target = max(0.9 * tolerance, _REDUCTION * (top - bottom))
        steps = _descend(kernel, subproblem, 2 * bottom - top, target, work // size + 1)
        work -= (steps + size + 1000) * size
        _scatter(gram, members, state, active, subproblem)
        top, bottom = _extreme_gradients(state)
    return (top + bottom) / 2, top - bottom


@_helper
def _warm_start(state: Any, signed_weights: sf.Array, last: float, cost: float) -> None:
    """Set the bounds for `cost`, and scale the solution at the `last` (0 if none) to suit them."""
    beta, gradient, low, high = state
    factor, most = 1.0, cost / (last or cost)
    if last:
        linear = slope = 0.0
        for k in range(len(beta)):
            linear, slope = linear + abs(beta[k]), slope + beta[k] * gradient[k]
        factor = min(max(linear / max(linear - slope, _TINY), 1.0), most)
    for k in range(len(beta)):
        bound = cost * signed_weights[k]
        stays_bound = last > 0 and factor == most and beta[k] == last * signed_weights[k]
        low[k], high[k] = min(bound, 0.0), max(bound, 0.0)
        beta[k] = bound if stays_bound else factor * beta[k]
        gradient[k] += (factor - 1) * (gradient[k] - np.sign(signed_weights[k]))


@sf.compiled
def own_leads(
    across: sf.Array, starts: sf.Array, test_starts: sf.Array, betas: sf.Array
) -> sf.Array:
    """The kernel sums (rivals, test) for each held-out sample's own class against each other.

    `across` is the kernel (train, test), with both sorted by class.
    """
    leads = np.zeros((len(betas), across.shape[1]))
    for label in range(len(betas)):
        for rival in range(len(betas)):
            for at in range(starts[label], starts[label + 1]):
                beta = betas[rival, at]
                if beta != 0:
                    for t in range(test_starts[label], test_starts[label + 1]):
                        leads[rival, t] += beta * across[at, t]
                    for t in range(test_starts[rival], test_starts[rival + 1]):
                        leads[label, t] -= beta * across[at, t]
    return leads


@_helper
def _extreme_gradients(state: Any) -> tuple[float, float]:
    """The greatest where a coefficient can rise, and the least where one can fall."""
    beta, gradient, low, high = state
    top, bottom = -np.inf, np.inf
    for k in range(len(beta)):
        top = max(top, gradient[k] if beta[k] < high[k] else -np.inf)
        bottom = min(bottom, gradient[k] if beta[k] > low[k] else np.inf)
    return top, bottom


@_helper
def _find_violators(state: Any, top: float, bottom: float, active: sf.Array) -> int:
    """List in `active` the samples that violate the KKT conditions, and count them."""
    beta, gradient, low, high = state
    size = 0
    for k in range(len(beta)):
        active[size] = k
        should_rise = beta[k] < high[k] and gradient[k] > bottom
        size += should_rise or (beta[k] > low[k] and gradient[k] < top)
    return size


@_helper
def _gather(
    gram: sf.Array,
    members: sf.Array,
    state: Any,
    active: sf.Array,
    columns: sf.Array,
    kernel: sf.Array,
    subproblem: sf.Array,
) -> None:
    """Copy out the active samples' `kernel`, and their state and its diagonal as `subproblem`."""
    beta, gradient, low, high = state
    size = len(kernel)
    for a in range(size):
        columns[a] = members[active[a]]
    for a in range(size):
        k, row = active[a], gram[columns[a]]
        for b in range(size):
            kernel[a, b] = row[np.uint64(columns[b])]
        subproblem[0, a], subproblem[1, a], subproblem[2, a] = beta[k], gradient[k], low[k]
        subproblem[3, a], subproblem[4, a] = high[k], kernel[a, a]


@_helper
def _scatter(
    gram: sf.Array, members: sf.Array, state: Any, active: sf.Array, subproblem: sf.Array
) -> None:
    """Take over the active samples' new coefficients, and update every gradient."""
    beta, gradient, _, _ = state
    for a in range(subproblem.shape[1]):
        change = subproblem[0, a] - beta[active[a]]
        if change:
            beta[active[a]], row = subproblem[0, a], gram[members[active[a]]]
            for k in range(len(members)):
                gradient[k] -= change * row[np.uint64(members[k])]


@_helper
def _with_position(score: Any, position: int) -> Any:
    """A score with a position in its low bits, because a maximum vectorises and argmax does not."""
    return np.float64(score).view(np.int64) & ~_POSITION_BITS | position


@_helper
def _descend(kernel: sf.Array, state: sf.Array, floor: float, target: float, steps: int) -> int:
    """Move two coefficients at a time until the KKT violation is at most `target`."""
    beta, gradient, low, high, diagonal = state[0], state[1], state[2], state[3], state[4]
    size = len(beta)
    for step in range(steps):
        best = 0
        for k in range(size):
            above_floor = gradient[k] - floor
            best = max(best, _with_position(above_floor if beta[k] < high[k] else 0.0, k))
        i = best & _POSITION_BITS
        row, top, own, best, violators = kernel[i], gradient[i], diagonal[i], 0, 0
        for k in range(size):
            gap = top - gradient[k]
            gap = gap if beta[k] > low[k] else 0.0
            curvature = max(own + diagonal[k] - 2 * row[k], _TINY)
            best = max(best, _with_position(gap * abs(gap) / curvature, k))
            violators += gap > target
        if not violators or beta[i] >= high[i]:
            return step
        j = best & _POSITION_BITS
        other, rise, fall = kernel[j], high[i] - beta[i], beta[j] - low[j]
        move = min((top - gradient[j]) / max(own + diagonal[j] - 2 * row[j], _TINY), rise, fall)
        beta[i] = high[i] if move == rise else beta[i] + move
        beta[j] = low[j] if move == fall else beta[j] - move
        for k in range(size):
            gradient[k] -= move * (row[k] - other[k])
    return steps
