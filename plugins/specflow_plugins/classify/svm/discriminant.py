"""Linear discriminant analysis, whose log-odds may be added to an SVM's decisions.

It whitens within the classes, and so learns from every sample where an SVM learns from those at
the margin. With many bands and few samples the two err differently, and their sum beats both.
"""

import numpy as np

import specflow as sf
from specflow.kernels import monomial_powers, whitening
from specflow_plugins.classify.svm.features import FeatureSpace

_SHRINKAGE = 0.001


def fit_discriminant(rows: sf.Array, classes: sf.Array, weights: sf.Array) -> sf.Array:
    """The constant and slopes (1 + features, classes) of each class's log-probability.

    A class's prior is the sum of its samples' `weights`.
    """
    members = classes == np.arange(len(weights))[:, None]
    counts = np.maximum(members.sum(axis=1), 1)
    means = members @ rows / counts[:, None]
    matrix = whitening(rows - means[classes], _SHRINKAGE)
    whitened = matrix @ means.T
    constants = np.log(counts * weights) - np.square(whitened).sum(axis=0) / 2
    return np.vstack([constants, matrix.T @ whitened])


def with_discriminant(
    expansion: sf.Expansion, space: FeatureSpace, scores: sf.Array
) -> sf.Expansion:
    """The expansion with each pair's difference in `scores`, which are of the standard rows."""
    if (matrix := space.features.matrix) is not None:
        scores = np.vstack([scores[0], np.linalg.solve(matrix.T, scores[1:])])
    first, second = np.triu_indices(scores.shape[1], 1)
    powers = np.vstack([expansion.powers, monomial_powers(expansion.features, 1)])
    distinct, index = np.unique(powers, axis=0, return_inverse=True)
    trend = np.zeros((len(distinct), expansion.outputs))
    np.add.at(
        trend, index.ravel(), np.vstack([expansion.trend, scores[:, first] - scores[:, second]])
    )
    return sf.Expansion.model_validate(dict(expansion) | {"powers": distinct, "trend": trend})
