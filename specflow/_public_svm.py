"""Public names, to be merged into the package's list."""

from specflow.learning.folds import Fold
from specflow.learning.kernel_classifier import class_probabilities, pair_winners

__all__ = ["Fold", "class_probabilities", "pair_winners"]
