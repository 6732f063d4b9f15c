"""The `ksrc` estimator: classes by sparse representation in a kernel's feature space."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

import specflow as sf
from specflow.raster import bands_named
from specflow.validation import Fold, subsample
from specflow_plugins.classify.multikernel.scores import ShowsScores
from specflow_plugins.classify.multikernel.search import MultiKernelEstimator
from specflow_plugins.classify.multikernel.views import ViewMap
from specflow_plugins.classify.tuning import ClassWeights

_SPARSITIES = (0.1, 0.03, 0.01)  # Lower ones take several times as long and classify no better.
_MOST_ATOMS = 10_000
_BLOCK = 256  # The atoms in one expansion, whose coefficients take the square of this.


class SparseClassifier(ShowsScores):
    """Codes a pixel with few atoms. The class whose part leaves the least residual wins."""

    features: ViewMap
    mixture: sf.Mixture
    atoms: sf.FloatArray
    """(atoms, features): the training samples."""
    owners: sf.IntegerArray
    """The class index of each atom."""
    boosts: sf.FloatArray
    """A factor on each class's gain."""
    sparsity: Annotated[float, Field(gt=0, lt=1)]

    @model_validator(mode="after")
    def _check_atoms(self) -> Self:
        width = self.features.bands if self.features.matrix is None else len(self.features.matrix)
        if self.owners.ndim != 1 or self.atoms.shape != (len(self.owners), width):
            raise ValueError("the atoms do not fit their classes or the features")
        if not 0 <= self.owners.min() < self.owners.max() < len(self.owners) <= _MOST_ATOMS:
            raise ValueError(f"there must be up to {_MOST_ATOMS} atoms, of several classes")
        if self.boosts.shape != (self.owners.max() + 1,):
            raise ValueError("there must be one boost a class")
        return self

    @cached_property
    def _dictionary(self) -> tuple[list[sf.Expansion], sf.Array]:
        """Expansions with an output for each atom at unit length, and the atoms' kernel matrix."""
        scales = _inverse_lengths(self.mixture.diagonal(self.atoms))
        blocks = [
            sf.Expansion.of(
                self.mixture, self.atoms[at : at + _BLOCK], np.diag(scales[at : at + _BLOCK])
            )
            for at in range(0, len(scales), _BLOCK)
        ]
        gram = _similarities(blocks, np.ascontiguousarray(self.atoms.T))
        gram *= scales[:, None]
        np.fill_diagonal(gram, 1)
        return blocks, gram

    def __getstate__(self) -> dict[Any, Any]:
        # A worker builds the kernel matrix sooner than it could be sent.
        return super().__getstate__() | {"__dict__": dict(self)}

    @property
    def scratch(self) -> int:
        return 8 * (2 * len(self.atoms) + 3 * len(self.atoms.T) + 2 * _BLOCK)

    def gains(self, pixels: sf.Array) -> sf.Array:
        """(classes, n): how far each class's part of the code lowers the squared residual."""
        blocks, gram = self._dictionary
        similarities = _similarities(blocks, self.features(pixels))
        return _gains(gram, similarities, self.owners, self.boosts, self.sparsity)

    def predict(self, pixels: sf.Array) -> sf.Array:
        return np.asarray(self.gains(pixels).argmax(axis=0))

    @property
    def layers(self) -> dict[str, tuple[sf.Band, ...]]:
        """Confidence is the winner's share of the classes' gains. It is no probability."""
        return {"confidence": bands_named(["confidence"])}

    def layer(self, name: str, pixels: sf.Array) -> sf.Array:
        gains = np.maximum(self.gains(pixels), 0)
        total = sum(gains)  # row by row: the same order for any number of pixels
        return np.asarray(gains.max(axis=0, keepdims=True) / np.where(total > 0, total, 1))

    def details(self) -> dict[str, Any]:
        return super().details() | {"sparsity": self.sparsity, "atoms": len(self.atoms)}


class Ksrc(MultiKernelEstimator):
    """The kernel sparse representation classifier, on one kernel or a learned combination."""

    name = "ksrc"
    learns = "classes"
    produces = SparseClassifier
    highest_order = 0

    sparsity: float | None = sf.option(
        None,
        "The L1 penalty, as a share of the least that would leave a pixel's code empty. Lower "
        "values use more atoms, and take longer.",
        ge=1e-5,
        lt=1,
    )
    atoms: int = sf.option(
        4000,
        "The most training samples to keep. A pixel's time grows with their number.",
        ge=2,
        le=_MOST_ATOMS,
    )

    @property
    def settings(self) -> Sequence[float]:
        return [self.sparsity] if self.sparsity else _SPARSITIES

    def held_out(
        self, gram: sf.Array, classes: sf.Array, weights: ClassWeights, fold: Fold
    ) -> sf.Array:
        train, test = fold
        scales = _inverse_lengths(gram.diagonal()[train])
        columns = gram.take(train, axis=1) * scales
        inner, across = columns[train] * scales[:, None], columns[test]
        np.fill_diagonal(inner, 1)
        boosts = _boosts(weights)
        gains = [_gains(inner, across, classes[train], boosts, each) for each in self.settings]
        return np.asarray(np.argmax(gains, axis=1))

    def fit(self, samples: sf.Samples) -> SparseClassifier:
        if self.atoms < len(samples.classes):
            raise sf.OptionError(f"--atoms must be at least {len(samples.classes)}, one a class")
        features, mixture, sparsity, findings = self.combine(samples)
        kept = subsample(samples, self.atoms)
        return SparseClassifier(
            features=features,
            mixture=mixture,
            atoms=features.rows(samples.values[kept]),
            owners=samples.class_indices[kept],
            boosts=_boosts(self.weights_of(samples.take(kept))),
            sparsity=sparsity,
            findings=findings,
        )


def _inverse_lengths(diagonal: sf.Array) -> sf.Array:
    return np.asarray(np.where(diagonal > 0, diagonal, np.inf) ** -0.5)


def _similarities(blocks: list[sf.Expansion], features: sf.Array) -> sf.Array:
    """(n, atoms), so that each pixel's lie together."""
    found = np.empty((features.shape[1], sum(block.outputs for block in blocks)))
    for index, block in enumerate(blocks):
        found[:, index * _BLOCK : (index + 1) * _BLOCK] = block.evaluate(features).T
    return found


def _gains(
    gram: sf.Array, similarities: sf.Array, owners: sf.Array, boosts: sf.Array, sparsity: float
) -> sf.Array:
    from specflow_plugins.classify.multikernel.lasso import explained, sparse_codes

    codes = sparse_codes(gram, similarities, sparsity)
    gains: sf.Array = explained(gram, similarities, codes, owners.astype(np.intp), len(boosts))
    return np.asarray(gains * boosts[:, None])


def _boosts(weights: ClassWeights) -> sf.Array:
    # A large class has more atoms near any pixel, and so takes more than its share of a code.
    return np.asarray(np.sqrt(weights.total / weights.priors.min()))
