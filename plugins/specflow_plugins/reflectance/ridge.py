"""Kernel ridge regression for every σ² from one decomposition, after Heikkinen 2011, 4.1."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

import specflow as sf
from specflow.engine import parallel_map
from specflow.kernels import monomials

# Below these shares of the largest, singular values and eigenvalues are rounding error.
_RANK_FLOOR = 1e-9
_SPECTRUM_FLOOR = 1e-13
_LOW_RANK = 0.6  # At a rank above this share of the rows, the dual form is as quick.
_SMALL_GROUP = 24
_BLOCK_VALUES = 2**21
_STRIP_ROWS = 48


@dataclass(frozen=True, eq=False)
class RidgePath:
    """Minimises `|y - f(rows)|² + σ² |f|²`, where f has unpenalised monomials beside the kernel.

    The functions `K(x, centres) @ weights - q(x) @ overlap` are orthogonal on the rows, both to
    each other and to the orthonormal monomials `q(x) = monomials(x) @ to_orthonormal`. So σ² only
    shrinks each function by its own factor.
    """

    mixture: sf.Mixture
    rows: sf.Array
    centres: sf.Array
    powers: sf.Array
    to_orthonormal: sf.Array
    weights: sf.Array
    overlap: sf.Array
    eigenvalues: sf.Array
    at_rows: sf.Array | None = None
    """`K(rows, centres) @ weights`, if the factorisation gave it as a by-product."""

    @classmethod
    def of(
        cls, mixture: sf.Mixture, rows: sf.Array, powers: sf.Array, centres: sf.Array | None = None
    ) -> RidgePath:
        """The dual form, or with `centres` the primal form in the span of their kernels."""
        if centres is not None:
            dual = cls.of(mixture, centres, powers)
            kept = dual.eigenvalues > _SPECTRUM_FLOOR * dual.eigenvalues.max(initial=0)
            unit = dual.weights[:, kept] / np.sqrt(dual.eigenvalues[kept])
            return cls._primal(mixture, rows, powers, centres, unit)
        return cls._dual(mixture, rows, powers, _gram(mixture, rows))

    @classmethod
    def within(
        cls, tolerance: float, mixture: sf.Mixture, rows: sf.Array, powers: sf.Array
    ) -> RidgePath:
        """The quickest form whose kernel is off by at most `tolerance` between any two rows.

        Smooth kernels of a few bands have low rank, which a pivoted Cholesky factor reveals.
        """
        from scipy.linalg import lapack

        gram = _gram(mixture, rows)
        if not mixture.order(rows.shape[1]):
            tolerance = max(tolerance, _SPECTRUM_FLOOR * gram.diagonal().max())
            factor, pivots, rank, _ = lapack.dpstrf(gram.T, tolerance)
            if 0 < rank < _LOW_RANK * len(rows):
                unit = np.triu(lapack.dtrtri(factor[:rank, :rank])[0])
                values = np.tril(factor[:rank].T)[np.argsort(pivots)]
                return cls._primal(mixture, rows, powers, rows[pivots[:rank] - 1], unit, values)
        return cls._dual(mixture, rows, powers, gram)

    @classmethod
    def solve_once(
        cls, mixture: sf.Mixture, rows: sf.Array, powers: sf.Array, targets: sf.Array, sigma2: float
    ) -> tuple[sf.Array, sf.Array, sf.Array]:
        """As `solve` in the dual form, but by a Cholesky factor: far quicker for one σ²."""
        from scipy.linalg import lapack

        trend, to_orthonormal = _orthonormal(monomials(powers, rows.T).T)
        gram = _gram(mixture, rows)
        across, size = _deflate(gram, trend, sign=1)
        gram[np.diag_indices_from(gram)] += sigma2
        along = trend.T @ targets
        rest = targets - trend @ along
        _, amounts, failed = lapack.dposv(gram.T, rest, lower=True, overwrite_a=True)
        if failed or sigma2 < _SPECTRUM_FLOOR * size:
            return cls.of(mixture, rows, powers).solve(targets, sigma2)
        amounts = amounts - trend @ (trend.T @ amounts)
        energy = np.maximum((rest * amounts).sum(axis=0), 0)
        amplitude = np.sqrt(energy / max(len(targets) - len(along), 1))
        return amounts, to_orthonormal @ (along - across @ amounts), amplitude

    @classmethod
    def _dual(
        cls, mixture: sf.Mixture, rows: sf.Array, powers: sf.Array, gram: sf.Array
    ) -> RidgePath:
        trend, to_orthonormal = _orthonormal(monomials(powers, rows.T).T)
        # The monomials' own directions get an eigenvalue below all others, and are then dropped.
        across, size = _deflate(gram, trend, sign=-1)
        eigenvalues, vectors = np.linalg.eigh(gram)
        weights = np.ascontiguousarray(vectors[:, len(across) :])
        eigenvalues = eigenvalues[len(across) :]
        if eigenvalues.min(initial=0) < -1e-8 * size:
            raise sf.InputError(
                f"the kernel {mixture} is not positive definite here; check its parameters, or "
                f"give it a higher --trend"
            )
        eigenvalues = np.maximum(eigenvalues, 0)
        return cls(
            mixture, rows, rows, powers, to_orthonormal, weights, across @ weights, eigenvalues
        )

    @classmethod
    def _primal(
        cls,
        mixture: sf.Mixture,
        rows: sf.Array,
        powers: sf.Array,
        centres: sf.Array,
        unit: sf.Array,
        known: sf.Array | None = None,
    ) -> RidgePath:
        """The columns of `unit` combine the centres' kernels into orthonormal functions.

        `known` holds their values at the rows, if these are at hand.
        """
        trend, to_orthonormal = _orthonormal(monomials(powers, rows.T).T)
        across, normal = np.zeros((trend.shape[1], unit.shape[1])), np.zeros((unit.shape[1],) * 2)

        def accumulate(part: slice) -> None:
            values = mixture.gram(rows[part], centres) @ unit if known is None else known[part]
            across[:] += trend[part].T @ values
            normal[:] += values.T @ values

        parallel_map(accumulate, _blocks(len(rows), len(centres)), workers=1, share=0.7)
        eigenvalues, vectors = np.linalg.eigh(normal - across.T @ across)
        solved = unit @ vectors, across @ vectors, np.maximum(eigenvalues, 0)
        at_rows = None if known is None else known @ vectors
        return cls(mixture, rows, centres, powers, to_orthonormal, *solved, at_rows)

    @property
    def _is_dual(self) -> bool:
        return self.rows is self.centres

    @cached_property
    def trend(self) -> sf.Array:
        """The orthonormal monomials at the rows."""
        return np.asarray(monomials(self.powers, self.rows.T).T @ self.to_orthonormal)

    @cached_property
    def _loadings(self) -> sf.Array:
        """L in `I - hat = L diag(d) L'`, to which the primal form adds the identity."""
        if self._is_dual:
            return self.weights
        if (values := self.at_rows) is None:
            values = self.mixture.gram(self.rows, self.centres) @ self.weights
        return np.hstack([self.trend, values - self.trend @ self.overlap])

    def _diagonals(self, sigma2: sf.Array) -> sf.Array:
        """d, as (σ², columns of L). The dual form has no subtraction, so tiny σ² stay exact."""
        inverse = 1 / (self.eigenvalues + sigma2[:, None])
        if self._is_dual:
            return np.asarray(sigma2[:, None] * inverse)
        return -np.pad(inverse, ((0, 0), (self.trend.shape[1], 0)), constant_values=1)

    def held_out(self, targets: sf.Array, sigma2: sf.Array, groups: Sequence[sf.Array]) -> sf.Array:
        """Predictions (σ², rows, k) of each group by the fit to all other rows, in closed form.

        `groups` holds an array (groups, size) of row numbers for each size of group.
        """
        loadings, diagonals = self._loadings, self._diagonals(sigma2)
        scaled = diagonals.T[:, :, None] * (loadings.T @ targets)[:, None]
        residuals = np.moveaxis(np.tensordot(loadings, scaled, 1), 1, 0)
        identity = 0 if self._is_dual else 1
        if identity:
            residuals += targets
        for members in groups:
            own, size = loadings[members], members.shape[1]
            if size == 1:
                free = diagonals @ np.square(own[:, 0]).T + identity
                residuals[:, members[:, 0]] /= free[..., None]
                continue
            inner = own.mT @ own if identity and own.shape[2] < size else None
            for residual, root in zip(residuals, np.sqrt(np.abs(diagonals)), strict=True):
                half = own * root  # a symmetric product is half the work
                if inner is not None:  # fewer functions than rows: Woodbury's identity
                    free = np.eye(len(root)) - inner * np.outer(root, root)
                    residual[members] += half @ _solve(free, half.mT @ residual[members])
                    continue
                free = np.eye(size) - half @ half.mT if identity else half @ half.mT
                residual[members] = _solve(free, residual[members])
        return np.asarray(targets - residuals)

    def solve(self, targets: sf.Array, sigma2: float) -> tuple[sf.Array, sf.Array, sf.Array]:
        """The coefficients of the kernels and of the monomials, and each target's amplitude.

        The amplitude is the standard deviation by which a Gaussian process with this kernel
        is scaled to make the targets most likely.
        """
        along = self.trend.T @ targets
        if self._is_dual:
            moments = self.weights.T @ targets
        else:
            rest = targets - self.trend @ along
            moments = self.weights.T @ sum(
                self.mixture.gram(self.centres, self.rows[part]) @ rest[part]
                for part in _blocks(len(rest), len(self.centres))
            )
        amounts = moments / (self.eigenvalues + sigma2)[:, None]
        energy = (moments * amounts).sum(axis=0)
        if not self._is_dual:
            energy = np.maximum(np.square(rest).sum(axis=0) - energy, 0) / sigma2
        amplitude = np.sqrt(energy / max(len(targets) - len(along), 1))
        return (
            self.weights @ amounts,
            self.to_orthonormal @ (along - self.overlap @ amounts),
            amplitude,
        )

    def variance_terms(self, sigma2: float) -> sf.Expansion:
        """Outputs e, u and q, of which the posterior variance is `k(x, x) - |e|² - 2 u.q`.

        That is (4.43), carried over to a flat prior on the monomials. It needs the dual form.
        """
        trend, count = self.trend, self.trend.shape[1]
        shrink = 1 / np.sqrt(self.eigenvalues + sigma2)
        inner = trend.T @ self.mixture.gram(self.rows) @ trend + sigma2 * np.eye(count)
        kernels = np.hstack([self.weights * shrink, trend, np.zeros_like(trend)])
        rest = self.to_orthonormal @ np.hstack([-self.overlap * shrink, -inner / 2, np.eye(count)])
        return sf.Expansion.of(self.mixture, self.centres, kernels, self.powers, rest)


def _orthonormal(design: sf.Array) -> tuple[sf.Array, sf.Array]:
    """An orthonormal basis of the columns, and the matrix that takes them to it."""
    norms = np.linalg.norm(design, axis=0)
    norms[norms == 0] = 1
    basis, sizes, axes = np.linalg.svd(design / norms, full_matrices=False)
    kept = sizes > _RANK_FLOOR * sizes.max(initial=0)
    return basis[:, kept], axes[kept].T / sizes[kept] / norms[:, None]


def _deflate(gram: sf.Array, trend: sf.Array, sign: int) -> tuple[sf.Array, float]:
    """Make the trend's columns eigenvectors of `gram`, of eigenvalue `sign` times its norm.

    Returns `trend' gram` as it was, and that norm.
    """
    across, size = trend.T @ gram, float(np.linalg.norm(gram)) or 1.0
    if trend.size:
        half = across - 0.5 * (across @ trend + sign * size * np.eye(len(across))) @ trend.T
        gram -= np.hstack([trend, half.T]) @ np.vstack([half, trend.T])
    return across, size


def _gram(mixture: sf.Mixture, rows: sf.Array) -> sf.Array:
    gram = np.empty((len(rows), len(rows)))
    # Strips of one triangle are half the work, and stay in the cache.
    for start in range(0, len(rows), _STRIP_ROWS):
        strip = slice(start, start + _STRIP_ROWS)
        values = mixture.finite_gram(rows[strip], rows[start:])
        gram[strip, start:], gram[start:, strip] = values, values.T
    return gram


def _solve(matrices: sf.Array, sides: sf.Array) -> sf.Array:
    """Solve positive definite systems; NaN where the other rows do not determine a group."""
    from scipy.linalg import lapack

    if matrices.shape[1] > _SMALL_GROUP:
        solved = (lapack.dposv(a.T, b, lower=True) for a, b in zip(matrices, sides, strict=True))
        return np.array([x * np.nan if failed else x for _, x, failed in solved])
    try:
        return np.asarray(np.linalg.inv(matrices) @ sides)
    except np.linalg.LinAlgError:
        return np.full_like(sides, np.nan)


def _blocks(rows: int, columns: int) -> Iterator[slice]:
    step = max(_BLOCK_VALUES // columns, 1)
    return (slice(start, start + step) for start in range(0, rows, step))
