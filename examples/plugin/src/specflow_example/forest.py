"""An estimator whose model is plain arrays, so that it is saved without pickle."""

from typing import Any

import numpy as np

import specflow as sf


class Tree(sf.Frozen):
    """For each node: its test, its children (-1 in a leaf) and its classes' shares."""

    band: sf.IntegerArray
    threshold: sf.FloatArray
    left: sf.IntegerArray
    right: sf.IntegerArray
    shares: sf.FloatArray

    def leaves(self, pixels: sf.Array) -> sf.Array:
        node = np.zeros(pixels.shape[1], int)
        for _ in range(len(self.band)):  # no path is longer, even in a damaged file
            moving = np.flatnonzero(self.left[node] >= 0)
            if not len(moving):
                break
            at = node[moving]
            goes_left = pixels[self.band[at], moving] <= self.threshold[at]
            node[moving] = np.where(goes_left, self.left[at], self.right[at])
        return node


class Forest(sf.Model):
    trees: tuple[Tree, ...]

    def _shares(self, pixels: sf.Array) -> sf.Array:
        values = pixels.astype(np.float32)  # as scikit-learn compared them
        return sum(tree.shares[tree.leaves(values)] for tree in self.trees) / len(self.trees)

    def predict(self, pixels: sf.Array) -> sf.Array:
        return self._shares(pixels).argmax(axis=1)

    @property
    def layers(self) -> dict[str, tuple[sf.Band, ...]]:
        return {"confidence": (sf.Band("confidence"),)}

    def layer(self, name: str, pixels: sf.Array) -> sf.Array:
        return self._shares(pixels).max(axis=1)[None]

    def details(self) -> dict[str, Any]:
        return {"trees": len(self.trees)}


class RandomForest(sf.Estimator):
    """A random forest, grown by scikit-learn."""

    name = "random-forest"
    learns = "classes"
    produces = Forest

    trees: int = sf.option(100, "How many trees to grow.", ge=1)
    seed: int = sf.option(0, "The seed of the random choices.")

    def fit(self, samples: sf.Samples) -> Forest:
        from sklearn.ensemble import RandomForestClassifier  # late, to keep start-up quick

        forest = RandomForestClassifier(self.trees, random_state=self.seed)
        forest.fit(samples.values, samples.class_indices)
        return Forest(trees=tuple(_as_arrays(each.tree_) for each in forest.estimators_))


def _as_arrays(tree: Any) -> Tree:
    return Tree(
        band=tree.feature,
        threshold=tree.threshold,
        left=tree.children_left,
        right=tree.children_right,
        shares=tree.value[:, 0],
    )
