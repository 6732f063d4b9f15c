"""Kernel matrices that a method can rely on: finite, and as definite as it needs."""

import numpy as np

import specflow as sf
from specflow_plugins.classify import svm_space
from specflow_plugins.classify.svm_solver import Gram, Solution


def require_order(mixture: sf.Mixture, features: int, highest: float, estimator: str) -> None:
    """Refuse kernels that are only definite beside more monomials than an estimator has."""
    for factor in mixture.factors:
        if factor.order(features) > highest:
            raise sf.OptionError(
                f"{estimator} cannot use the kernel {factor.kernel}, which is positive definite "
                f"only beside a polynomial; give another --kernel, such as "
                f"{'radial' if highest else 'gaussian'}"
            )


def finite_gram(mixture: sf.Mixture, rows: sf.Array) -> sf.Array:
    """The kernel matrix of some samples, unless it overflows."""
    with np.errstate(all="ignore"):
        gram = mixture.gram(rows)
    if not np.isfinite(gram).all():
        raise sf.OptionError(
            f"the kernel {mixture} overflows on these samples; give a lower --gamma or degree, "
            f"or another --kernel"
        )
    return gram


class Definite:
    """A kernel on some samples, in the form that an SVM takes: `tps` gets its polynomial."""

    def __init__(self, mixture: sf.Mixture, rows: sf.Array) -> None:
        self._mixture, self._rows, self._trend = mixture, rows, None
        self.gram: Gram = lambda left, right: mixture.gram(rows[left], rows[right])
        if (degree := mixture.order(rows.shape[1]) - 1) > 0:
            self._trend = svm_space.Trend(svm_space.Design(str(mixture)), rows, degree)
            self.gram = self._trend.gram(mixture)

    def whole(self) -> sf.Array:
        everyone = np.arange(len(self._rows))
        return self.gram(everyone, everyone)

    def expansion(self, solution: Solution) -> sf.Expansion:
        if self._trend:
            return self._trend.expansion(self._mixture, solution)
        return solution.expansion(self._mixture, self._rows)
