"""The support vector classifier: its solver, its kernel matrices and its tuning."""

from specflow_plugins.classify.svm.estimator import Svm

__all__ = ["Svm"]
