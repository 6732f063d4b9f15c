"""Scores on held-out samples: folds, figures with their intervals, and area estimates."""

from specflow.validation.areas import are_points
from specflow.validation.class_report import class_legend
from specflow.validation.class_scores import ClassScores
from specflow.validation.evaluation import Evaluation, RequireOptions, Scored
from specflow.validation.folds import Fold, make_folds, subsample
from specflow.validation.overlap import find_overlap, held_out, places_in
from specflow.validation.proportions import mcnemar

__all__ = [
    "ClassScores",
    "Evaluation",
    "Fold",
    "RequireOptions",
    "Scored",
    "are_points",
    "class_legend",
    "find_overlap",
    "held_out",
    "make_folds",
    "mcnemar",
    "places_in",
    "subsample",
]
