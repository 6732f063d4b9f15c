"""The checks of a kernel."""

import numpy as np

from specflow.kernels.expansion import Expansion, monomial_powers, monomials
from specflow.kernels.kernel import Kernel, Parameters
from specflow.kernels.mixture import Mixture
from specflow.testing.shared import ContractError, registered, require

_SAMPLES = 60


def check_kernel(kernel: Kernel, parameters: Parameters | None = None, bands: int = 3) -> None:
    """Check symmetry, definiteness, the compiled code and any stated float32 error."""
    name, rng = f"the kernel {kernel.name}", np.random.default_rng(0)
    rows = (rng.random if kernel.domain == "unit" else rng.standard_normal)((_SAMPLES, bands))
    if kernel.domain == "raw":
        rows = np.abs(rows)
    elif kernel.domain == "direction":
        rows = np.abs(rows) / np.linalg.norm(rows, axis=1, keepdims=True)
    with registered("kernel", kernel):
        for gamma in (0.05, 1.0, 8.0):
            mixture = Mixture.of(kernel.name, gamma, parameters=parameters)
            try:
                with np.errstate(all="ignore"):
                    gram = mixture.gram(rows)
            except (TypeError, ValueError) as error:
                raise ContractError(
                    f"{name} does not work on arrays ({error}); "
                    "use NumPy's ufuncs, and np.maximum or np.minimum in place of `if`"
                ) from error
            require(np.isfinite(gram).all(), f"{name} is not finite everywhere; mind distance 0")
            size = np.abs(gram).max()
            require(np.allclose(gram, gram.T, 0, 1e-12 * size), f"{name} is not symmetric")

            order = mixture.order(bands)
            basis = monomials(monomial_powers(bands, order - 1), rows.T)
            free = np.linalg.qr(basis.T, "complete")[0][:, len(basis) :]
            least = np.linalg.eigvalsh(free.T @ gram @ free).min(initial=0)
            require(
                least > -1e-10 * _SAMPLES * size,
                f"{name} is not {f'definite of order {order}' if order else 'positive definite'} "
                f"(an eigenvalue is {least:.3g}); check its sign, `order` and `domain`",
            )

            expansion = Expansion.of(mixture, rows, np.eye(_SAMPLES))
            require(
                np.allclose(expansion.evaluate(rows.T), gram, 0, 1e-7 * size),
                f"{name} gives other values compiled than in NumPy; keep to arithmetic and ufuncs",
            )
        if kernel.float32_error is not None:
            _check_float32(kernel, parameters)


def _check_float32(kernel: Kernel, parameters: Parameters | None) -> None:
    mixture = Mixture.of(kernel.name, parameters=parameters)
    single = Expansion.of(mixture, np.zeros((1, 1)), np.ones((1, 1)))
    # Whole multiples of a power of two, whose squares are exact: only the function's error is left.
    points = np.outer(2.0 ** np.arange(-20, 4), np.arange(4096)).reshape(1, -1)
    exact = single.evaluate(points)
    require(
        kernel.of == "distance" and abs(exact[0, -1]) < 1e-12,
        f"the kernel {kernel.name} does not decay with distance; remove its `float32_error`",
    )
    error = np.abs(single.evaluate(points, "float32") - exact).max()
    require(
        error <= (kernel.float32_error or 0),
        f"the kernel {kernel.name} is off by {error:.2g} in float32; raise its `float32_error`",
    )
