"""The lasso in a kernel's feature space, solved exactly, one pixel at a time.

This module imports numba, so import it only when there are pixels to code.
"""

# numba's decorator has no types.
# mypy: disable-error-code="untyped-decorator"

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

import specflow as sf

_CANDIDATES = 48  # atoms that are tried between two passes over the whole dictionary
_RIDGE = 1e-10  # keeps the factor finite when atoms repeat, or outnumber the kernel's rank
_TOLERANCE = 1e-7  # of the penalty


class _Active(NamedTuple):
    """The atoms in use. Each array has room for all atoms, of which only the first are touched."""

    atoms: sf.Array
    signs: sf.Array
    code: sf.Array
    factor: sf.Array
    """The lower Cholesky factor of their kernel matrix."""
    forward: sf.Array
    """The solution of `factor @ forward = k - penalty * signs`."""
    links: sf.Array
    """Their kernel with each candidate."""


@sf.compiled
def sparse_codes(gram: sf.Array, similarities: sf.Array, sparsity: float) -> sf.Array:
    """For each row k of `similarities`, the `a` that minimises `a'Ka / 2 - a'k + penalty |a|_1`.

    K is `gram`, with a unit diagonal; the penalty is `sparsity * max |k|`. This is Lawson and
    Hanson's active set method with signs: the atom that most breaks the conditions of optimality
    joins, and atoms leave as their coefficients reach zero.
    """
    n = len(gram)
    codes, scratch = np.zeros(similarities.shape), np.empty(n)
    room = np.empty(n), np.empty(n), np.empty((n, n)), np.empty(n), np.empty((n, _CANDIDATES))
    active = _Active(np.empty(n, np.uintp), *room)
    candidates, slopes = np.zeros(_CANDIDATES, np.uintp), np.zeros(_CANDIDATES)
    for pixel in range(len(similarities)):
        k, size = similarities[pixel], 0
        penalty = sparsity * np.abs(k).max()
        limit = penalty * (1 + _TOLERANCE)
        for _ in range(n + 100):  # rounding could let one atom join and leave for ever
            scratch[:] = k
            count = _shortlist(gram, active, size, limit, scratch, candidates, slopes)
            if not count:
                break
            for turn in range(count):
                best = _steepest(k, active, size, candidates, slopes, turn, count)
                if not abs(slopes[best]) > limit:
                    break
                atom, sign = candidates[best], np.sign(slopes[best])
                candidates[best] = candidates[turn]  # each gets one turn
                for i in range(size):
                    active.links[i, best] = active.links[i, turn]
                _join(gram[atom], active, size, candidates, k[atom] - penalty * sign)
                active.atoms[size], active.signs[size], active.code[size] = atom, sign, 0.0
                size += 1
                gone = _advance(active, size, scratch)
                while gone >= 0:
                    _leave(active, size, gone)
                    size -= 1
                    gone = _advance(active, size, scratch)
        for i in range(size):
            codes[pixel, active.atoms[i]] = active.code[i]
    return codes


@register_jitable
def _shortlist(
    gram: sf.Array,
    active: _Active,
    size: int,
    limit: float,
    gradient: sf.Array,
    candidates: sf.Array,
    slopes: sf.Array,
) -> int:
    """Fill `candidates` with the steepest atoms past `limit`, and count them."""
    for i in range(size):
        row, weight = gram[active.atoms[i]], active.code[i]
        for atom in range(len(row)):
            gradient[atom] -= weight * row[atom]
    for i in range(size):
        gradient[active.atoms[i]] = 0
    count = 0
    for atom in range(len(gradient)):
        slope = abs(gradient[atom])
        if slope > limit:
            count = min(count + 1, _CANDIDATES)
            place = count - 1
            while place and slopes[place - 1] < slope:
                slopes[place], candidates[place] = slopes[place - 1], candidates[place - 1]
                place -= 1
            slopes[place], candidates[place] = slope, atom
            if count == _CANDIDATES:
                limit = slopes[-1]
    for i in range(size):
        for c in range(count):
            active.links[i, c] = gram[active.atoms[i], candidates[c]]
    return count


@register_jitable
def _steepest(
    k: sf.Array,
    active: _Active,
    size: int,
    candidates: sf.Array,
    slopes: sf.Array,
    first: int,
    count: int,
) -> int:
    """Bring the candidates' `slopes` up to date, and find the steepest from `first` on."""
    for c in range(count):
        slopes[c] = k[candidates[c]]
    for i in range(size):
        weight = active.code[i]
        for c in range(count):
            slopes[c] -= weight * active.links[i, c]
    best = first
    for c in range(first + 1, count):
        best = c if abs(slopes[c]) > abs(slopes[best]) else best
    return best


@register_jitable
def _join(row: sf.Array, active: _Active, size: int, candidates: sf.Array, target: float) -> None:
    """Grow the factor by the atom whose kernel with the others is `row`."""
    factor, rest = active.factor, 1 + _RIDGE
    for i in range(size):
        value = row[active.atoms[i]]
        for j in range(i):
            value -= factor[i, j] * factor[size, j]
        value /= factor[i, i]
        factor[size, i] = value
        rest -= value * value
        target -= value * active.forward[i]
    factor[size, size] = np.sqrt(max(rest, _RIDGE))
    active.forward[size] = target / factor[size, size]
    for c in range(_CANDIDATES):
        active.links[size, c] = row[candidates[c]]


@register_jitable
def _advance(active: _Active, size: int, goal: sf.Array) -> int:
    """Move towards the best code with these signs. The atom that reaches zero first, or -1."""
    factor, code = active.factor, active.code
    for i in range(size):
        goal[i] = active.forward[i]
    for i in range(size - 1, -1, -1):
        value = goal[i] / factor[i, i]
        goal[i] = value
        for j in range(i):
            goal[j] -= value * factor[i, j]
    step, gone = 1.0, -1
    for i in range(size):
        to_zero = code[i] / (code[i] - goal[i]) if goal[i] * active.signs[i] < 0 else np.inf
        if to_zero <= step:
            step, gone = to_zero, i
    for i in range(size):
        code[i] += step * (goal[i] - code[i])
    return gone


@register_jitable
def _leave(active: _Active, size: int, gone: int) -> None:
    """Drop an atom's row from the factor, and rotate the rest back into a triangle."""
    atoms, signs, code, factor, forward, links = active
    for i in range(gone, size - 1):
        atoms[i], signs[i], code[i] = atoms[i + 1], signs[i + 1], code[i + 1]
        for j in range(i + 2):
            factor[i, j] = factor[i + 1, j]
        for c in range(_CANDIDATES):
            links[i, c] = links[i + 1, c]
    for i in range(gone, size - 1):
        length = np.sqrt(factor[i, i] ** 2 + factor[i, i + 1] ** 2)
        cos, sin = factor[i, i] / length, factor[i, i + 1] / length
        for j in range(i, size - 1):
            left, right = factor[j, i], factor[j, i + 1]
            factor[j, i], factor[j, i + 1] = cos * left + sin * right, cos * right - sin * left
        left, right = forward[i], forward[i + 1]
        forward[i], forward[i + 1] = cos * left + sin * right, cos * right - sin * left


@sf.compiled
def explained(
    gram: sf.Array, similarities: sf.Array, codes: sf.Array, owners: sf.Array, classes: int
) -> sf.Array:
    """(classes, pixels): how far each class's part of a code lowers the squared residual."""
    gains = np.zeros((classes, len(codes)))
    for pixel in range(len(codes)):
        code = codes[pixel]
        used = np.flatnonzero(code)
        for i in used:
            gain = 2 * similarities[pixel, i]
            for j in used:
                if owners[i] == owners[j]:
                    gain -= code[j] * gram[i, j]
            gains[owners[i], pixel] += code[i] * gain
    return gains
