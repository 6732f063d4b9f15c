"""Samples, estimators, models and model files."""

from specflow.learning.class_names import by_class, named_numbers
from specflow.learning.compatibility import band_order
from specflow.learning.images import Image
from specflow.learning.neighbourhood import NeighbourhoodModel

__all__ = [
    "Image",
    "NeighbourhoodModel",
    "band_order",
    "by_class",
    "named_numbers",
]
