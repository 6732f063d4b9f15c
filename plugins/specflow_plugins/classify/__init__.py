"""Classifiers, and what follows from a class map."""

import specflow as sf
from specflow.vector import Labels
from specflow_plugins.classify import crowns, multikernel
from specflow_plugins.classify.svm import Svm

__all__ = ["Svm"]


@sf.hookimpl
def specflow_estimators() -> list[type[sf.Estimator]]:
    return [Svm, *multikernel.ESTIMATORS]


@sf.hookimpl
def specflow_commands() -> list[type[sf.Command]]:
    return crowns.COMMANDS


@sf.hookimpl
def specflow_truths() -> list[type[sf.Truth]]:
    return [Labels]
