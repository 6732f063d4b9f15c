"""The kernel contract, kernel expansions, and the one compiled evaluator."""

from specflow.kernels.classifier import KernelClassifier, class_probabilities
from specflow.kernels.expansion import Expansion, monomial_powers, monomials
from specflow.kernels.features import FeatureMap, whitening
from specflow.kernels.kernel import Kernel, exp, log
from specflow.kernels.mixing import mix
from specflow.kernels.mixture import Mixture, squared_distances
from specflow.kernels.parsing import KernelParameters, parse_kernel
from specflow.kernels.regressor import KernelRegressor
from specflow.kernels.voting import pair_winners

__all__ = [
    "Expansion",
    "FeatureMap",
    "Kernel",
    "KernelClassifier",
    "KernelParameters",
    "KernelRegressor",
    "Mixture",
    "class_probabilities",
    "exp",
    "log",
    "mix",
    "monomial_powers",
    "monomials",
    "pair_winners",
    "parse_kernel",
    "squared_distances",
    "whitening",
]
