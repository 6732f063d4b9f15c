"""Linear combinations of bands."""

import numpy as np

from specflow.arrays import Array


def mix(matrix: Array, block: Array) -> Array:
    """`matrix` (k, bands) times a block (bands, ...), in float32 if the block is, else float64.

    Unlike `@`, whose last bits depend on the block's size, it gives the same pixel in any chunk.
    """
    from specflow.kernels.evaluator import multiply_matrix

    if np.shape(matrix)[1] != len(block):
        raise ValueError(f"a matrix of {np.shape(matrix)} cannot mix {len(block)} bands")
    precision = np.float32 if block.dtype == np.float32 else np.float64
    values = np.require(block.reshape(len(block), -1), precision, ["C", "W"])
    return multiply_matrix(matrix, values).reshape(len(matrix), *block.shape[1:])
