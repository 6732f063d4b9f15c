"""Public names, to be merged into the package's list."""

from specflow.kernels.parsing import KernelParameters, parse_kernel
from specflow.learning.posterior import Posterior
from specflow.learning.ridge import RidgePath
from specflow.learning.subspaces import principal_axes
from specflow.spectra.cie import has_colour

__all__ = [
    "KernelParameters",
    "Posterior",
    "RidgePath",
    "has_colour",
    "parse_kernel",
    "principal_axes",
]
