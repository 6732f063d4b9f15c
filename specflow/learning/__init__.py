"""Samples, estimators, models and model files."""

from specflow.learning.class_names import by_class, named_numbers
from specflow.learning.compatibility import band_order

__all__ = [
    "band_order",
    "by_class",
    "named_numbers",
]
