"""Scores on held-out samples: folds, figures with their intervals, and area estimates."""

from specflow.validation.evaluation import Evaluation
from specflow.validation.folds import Fold, make_folds, subsample
from specflow.validation.proportions import mcnemar

__all__ = [
    "Evaluation",
    "Fold",
    "make_folds",
    "mcnemar",
    "subsample",
]
