"""Classifiers, and what follows from a class map."""

import specflow as sf
from specflow_plugins.classify.svm import Svm

__all__ = ["Svm"]


@sf.hookimpl
def specflow_estimators() -> list[type[sf.Estimator]]:
    return [Svm]
