"""Public names, to be merged into the package's list."""

from specflow.kernels.parsing import KernelParameters, parse_kernel

__all__ = ["KernelParameters", "parse_kernel"]
