"""Random forests, and scikit-learn's other ensembles of trees."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import PositiveFloat

import specflow as sf
from specflow.kernels import FeatureMap
from specflow_plugins.estimators.trees import Tree, Trees

_LARGEST = 1e38  # a split that only sets missing values apart has an infinite threshold
_ROUNDING, _SINGLE_ROUNDING = 1e-14, 3e-7  # scalers keep float32 as it is
_TINY = 1e-3
_LINKS: dict[str, Literal["identity", "exp"]] = {"IdentityLink": "identity", "LogLink": "exp"}


class TreeEnsemble(sf.Model):
    """`link(sum of the trees' leaves / divisor)`: the probabilities of classes, or values."""

    trees: Trees
    features: FeatureMap | None = None
    divisor: PositiveFloat = 1
    link: Literal["identity", "exp", "softmax"] = "identity"
    class_names: tuple[str, ...] = ()
    chosen: dict[str, Any] = {}  # noqa: RUF012

    @property
    def scratch(self) -> int:
        return 24 * (self.trees.outputs + (self.features.bands if self.features else 0)) + 256

    def _scores(self, pixels: sf.Array, *, until_decided: bool = False) -> sf.Array:
        inputs = self.features(pixels) if self.features else pixels
        return self.trees.sums(inputs, until_decided=until_decided) / self.divisor

    def predict(self, pixels: sf.Array) -> sf.Array:
        if self.class_names:
            return np.asarray(self._scores(pixels, until_decided=True).argmax(axis=1))
        scores = self._scores(pixels).T
        return np.asarray(np.exp(scores)) if self.link == "exp" else scores

    @property
    def layers(self) -> dict[str, tuple[sf.Band, ...]]:
        if not self.class_names:
            return {}
        by_class = tuple(sf.Band(f"p({name})") for name in self.class_names)
        return {"confidence": (sf.Band("confidence"),), "probabilities": by_class}

    def layer(self, name: str, pixels: sf.Array) -> sf.Array:
        return self.predict_layers(pixels, [name])[name]

    def predict_layers(self, pixels: sf.Array, names: Sequence[str]) -> dict[str, sf.Array]:
        shares = scores = self._scores(pixels)
        if self.link == "softmax":
            odds = np.exp(scores - scores.max(axis=1, keepdims=True))
            shares = odds / odds.sum(axis=1, keepdims=True)
        return {
            "prediction": scores.argmax(axis=1),
            "confidence": shares.max(axis=1)[None],
            "probabilities": shares.T,
        }

    def details(self) -> dict[str, Any]:
        return self.chosen | {"splits": len(self.trees.bands)}


class Forest(sf.Estimator):
    """A random forest of classes (--field) or numbers (--target), grown by scikit-learn."""

    name = "forest"
    learns = "either"
    produces = TreeEnsemble

    trees: int = sf.option(100, "How many trees to grow.", ge=1)
    max_depth: int | None = sf.option(None, "The most splits on a path; by default any.", ge=1)
    min_leaf: int | None = sf.option(
        None, "The fewest samples in a leaf. By default 1 for classes and 5 for numbers.", ge=1
    )
    split_bands: float | None = sf.option(
        None,
        "The share of the bands that each split chooses from. By default the square root of their "
        "count for classes, and a third for numbers.",
        metavar="FRACTION",
        gt=0,
        le=1,
    )
    class_weights: Literal["balanced"] | None = sf.option(
        None, "Count every class alike. By default they count in the labels' own proportions."
    )
    seed: int = sf.option(0, "The seed of the random choices.", ge=0, lt=2**32)

    @property
    def remedy_for_rare_classes(self) -> str | None:
        return None if self.class_weights else "--class-weights balanced"

    def fit(self, samples: sf.Samples) -> TreeEnsemble:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        settings = {"max_depth": self.max_depth, "random_state": self.seed, "n_jobs": -1}
        if samples.labels is None:
            return self._fit_numbers(RandomForestRegressor(self.trees, **settings), samples)
        forest = RandomForestClassifier(self.trees, **settings)
        forest.set_params(
            min_samples_leaf=self.min_leaf or 1, max_features=self.split_bands or "sqrt"
        )
        classes = samples.class_indices
        weights = 1 / np.bincount(classes) if self.class_weights else samples.class_weights
        is_even = np.ptp(weights) == 0
        bands = _tiny_units(samples.values)
        forest.fit(samples.values / bands, classes, None if is_even else weights[classes])
        return _averaged(forest, bands, class_names=tuple(each.label for each in samples.classes))

    def _fit_numbers(self, forest: Any, samples: sf.Samples) -> TreeEnsemble:
        if self.class_weights:
            raise sf.OptionError("numbers have no classes; leave out --class-weights")
        targets = samples.targets
        assert targets is not None
        assert samples.target is not None
        forest.set_params(
            min_samples_leaf=self.min_leaf or 5, max_features=self.split_bands or 1 / 3
        )
        if targets.shape[1] == 1 or samples.target.wavelengths:
            units = _tiny_units(targets).max()
        else:  # in their own units, the target with the largest numbers would choose every split
            units = np.where(np.ptp(targets, axis=0) > 0, targets.std(axis=0), 1)
        bands = _tiny_units(samples.values)
        forest.fit(samples.values / bands, np.squeeze(targets / units))
        return _averaged(forest, bands, units)

    @classmethod
    def from_sklearn(
        cls, fitted: Any, features: FeatureMap | None, class_names: tuple[str, ...]
    ) -> TreeEnsemble | None:
        from sklearn import ensemble

        forests = (
            *(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
            *(ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
        )
        boosters = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
        if isinstance(fitted, forests):
            return _averaged(fitted, features=features, class_names=class_names)
        return _boosted(fitted, features, class_names) if isinstance(fitted, boosters) else None


def _tiny_units(columns: sf.Array) -> sf.Array:
    """Exact divisors for tiny columns, since scikit-learn sees no difference below about 1e-7."""
    sizes = np.abs(columns).max(axis=0)
    return np.where(sizes < _TINY, 2.0 ** np.frexp(sizes)[1], 1)


def _averaged(
    forest: Any, bands: sf.Array | float = 1.0, units: sf.Array | float = 1.0, **fields: Any
) -> TreeEnsemble:
    """`bands` and `units` are what the forest's inputs and targets were divided by."""
    trees = [
        Tree(
            tree.children_left < 0,
            tree.feature,
            np.minimum(tree.threshold, _LARGEST) * np.take(bands, tree.feature, mode="clip"),
            np.column_stack([tree.children_left, tree.children_right]),
            tree.value.reshape(tree.node_count, -1) * units,
        )
        for tree in (each.tree_ for each in forest.estimators_)
    ]
    chosen = {"trees": len(trees), "depth": max(each.get_depth() for each in forest.estimators_)}
    return TreeEnsemble(
        trees=Trees.of(trees, "float32"), divisor=len(trees), chosen=chosen, **fields
    )


def _boosted(
    booster: Any, features: FeatureMap | None, class_names: tuple[str, ...]
) -> TreeEnsemble:
    if booster.is_categorical_ is not None:
        raise sf.UsageError(f"a {type(booster).__name__} of categories cannot be converted")
    # Each tree adds to one output. Of two classes, the first stays at zero.
    outputs = np.eye(len(class_names) or 1)[-booster.n_trees_per_iteration_ :]
    nothing = np.zeros(1, int)
    baseline = booster._baseline_prediction @ outputs
    trees = [Tree(np.ones(1, bool), nothing, nothing, np.zeros((1, 2), int), baseline)]
    for predictors in booster._predictors:
        for output, nodes in zip(outputs, (each.nodes for each in predictors), strict=True):
            thresholds = np.minimum(nodes["num_threshold"], _LARGEST)
            if features:  # a threshold is often a sample's own value, which we may round otherwise
                is_single = thresholds == thresholds.astype(np.float32)
                rounding = np.where(is_single, _SINGLE_ROUNDING, _ROUNDING)
                thresholds = thresholds + rounding * (1 + np.abs(thresholds))
            children = np.column_stack([nodes["left"], nodes["right"]])
            values = np.outer(nodes["value"], output)
            is_leaf = nodes["is_leaf"].astype(bool)
            trees.append(Tree(is_leaf, nodes["feature_idx"], thresholds, children, values))
    return TreeEnsemble(
        trees=Trees.of(trees, "float64"),
        features=features,
        link="softmax" if class_names else _LINKS[type(booster._loss.link).__name__],
        class_names=class_names,
        chosen={"boosted trees": len(trees) - 1},
    )
