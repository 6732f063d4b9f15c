"""Public names, to be merged into the package's list."""

from specflow.commands.class_maps import mapped_areas
from specflow.learning.class_names import by_class, named_numbers
from specflow.learning.folds import Fold
from specflow.learning.kernel_classifier import class_probabilities, pair_winners
from specflow.learning.proportions import mcnemar

__all__ = [
    "Fold",
    "by_class",
    "class_probabilities",
    "mapped_areas",
    "mcnemar",
    "named_numbers",
    "pair_winners",
]
