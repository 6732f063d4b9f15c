"""Forests, partial least squares and other general estimators."""

import specflow as sf
from specflow_plugins.estimators.components import Mnf, Pca
from specflow_plugins.estimators.forest import Forest
from specflow_plugins.estimators.match import Match
from specflow_plugins.estimators.pls import Pls

__all__ = ["Forest", "Pls"]


@sf.hookimpl
def specflow_estimators() -> list[type[sf.Estimator]]:
    return [Forest, Pls, Pca, Mnf, Match]
