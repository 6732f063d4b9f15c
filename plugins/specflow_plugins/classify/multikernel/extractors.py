"""The `kpca` and `kda` estimators, whose models turn pixels into features."""

from collections.abc import Sequence

import numpy as np

import specflow as sf
from specflow.kernels import FeatureMap, squared_distances
from specflow.options import Options
from specflow.raster import bands_named
from specflow.validation import Fold, subsample
from specflow_plugins.classify.multikernel.bank import require_order
from specflow_plugins.classify.multikernel.scores import ShowsScores
from specflow_plugins.classify.multikernel.search import MultiKernelEstimator
from specflow_plugins.classify.tuning import ClassWeights

_RIDGES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
_KEPT_VARIANCE, _USUAL_COMPONENTS = 0.99, 32
_FLAT = 1e-10  # Eigenvalues below this share of the first are rounding error.


class Extractor(ShowsScores, sf.KernelRegressor):
    """Projections on some directions in a kernel's feature space."""


class _CentreOptions(Options):
    centres: int = sf.option(
        3000,
        "The most samples to learn from; more are thinned at random. A pixel's time grows with "
        "their number.",
        ge=2,
        le=10_000,
    )


class Kpca(_CentreOptions, sf.Estimator):
    """Kernel principal components, as features. Labels are not used."""

    name = "kpca"
    uses_labels = False
    learns = "features"
    produces = Extractor

    kernel: str = sf.option(
        "gaussian", "A registered kernel, or a sum such as gaussian+0.1*linear.", metavar="KERNEL"
    )
    gamma: float | None = sf.option(
        None, "The kernel's inverse width, on standardised inputs. By default 1 / bands.", gt=0
    )
    components: int | None = sf.option(
        None,
        f"How many features. By default the fewest that hold {_KEPT_VARIANCE:.0%} of the variance, "
        f"up to {_USUAL_COMPONENTS}.",
        ge=1,
    )

    def fit(self, samples: sf.Samples) -> Extractor:
        from scipy.linalg import eigh

        bands = samples.values.shape[1]
        mixture = sf.parse_kernel(self.kernel, gamma=self.gamma or 1 / bands)
        require_order(mixture, bands, 1, self.name)
        features = FeatureMap.fit(samples.values, mixture)
        kept = subsample(samples.replace(labels=None), self.centres)
        rows = features.rows(samples.values[kept])
        gram = mixture.finite_gram(rows)
        floor, means = _FLAT * np.abs(gram).max(), _centre(gram)
        total, count = gram.trace(), min(self.components or _USUAL_COMPONENTS, len(rows))
        variances, axes = eigh(gram, subset_by_index=(len(rows) - count, len(rows) - 1))
        variances, axes = variances[::-1], axes[:, ::-1]
        count = _usable(int(np.sum(variances > max(floor, _FLAT * variances[0]))), self.components)
        if not self.components:
            count = min(count, 1 + int(np.sum(variances.cumsum() < _KEPT_VARIANCE * total)))
        coefficients = axes[:, :count] / np.sqrt(variances[:count])
        share = float(variances[:count].sum() / total)
        return Extractor(
            gives=_named("component", count),
            features=features,
            expansion=_projection(mixture, rows, coefficients, means),
            chosen={"kernel": str(mixture), "components": count, "share of variance": share},
        )


class Kda(_CentreOptions, MultiKernelEstimator):
    """Kernel discriminants: the features that best set the classes apart.

    They have seen the labels. To score a classifier that uses them, evaluate it on other labels.
    """

    name = "kda"
    learns = "features"
    produces = Extractor

    components: int | None = sf.option(
        None, "How many features. By default all: one fewer than there are classes.", ge=1
    )
    ridge: float | None = sf.option(
        None, "Added to the total scatter, without which any labels could be told apart.", ge=1e-10
    )

    @property
    def settings(self) -> Sequence[float]:
        return [self.ridge] if self.ridge else _RIDGES

    def held_out(
        self, gram: sf.Array, classes: sf.Array, weights: ClassWeights, fold: Fold
    ) -> sf.Array:
        """By the nearest class mean among the discriminants."""
        train, test = fold
        present, own = np.unique(classes[train], return_inverse=True)
        inner = gram[np.ix_(train, train)]
        across = gram[np.ix_(test, train)] - _centre(inner)
        found = []
        for ridge in self.settings:
            coefficients, class_means = _discriminants(inner, own, ridge)
            projected = across @ coefficients[:, : self.components]
            distances = squared_distances(projected, class_means[:, : self.components])
            found.append(present[distances.argmin(axis=1)])
        return np.array(found)

    def fit(self, samples: sf.Samples) -> Extractor:
        count = len(samples.classes)
        if not 2 <= count <= self.centres:
            raise sf.InputError(f"kda needs from 2 to --centres classes; the labels have {count}")
        _usable(count - 1, self.components)
        features, mixture, ridge, findings = self.combine(samples)
        kept = subsample(samples, self.centres)
        rows = features.rows(samples.values[kept])
        gram = mixture.gram(rows)
        means = _centre(gram)
        coefficients = _discriminants(gram, samples.class_indices[kept], ridge)[0]
        count = _usable(coefficients.shape[1], self.components)
        sf.notify(
            "kda's features have seen these labels, so cross-validation on the same samples would "
            "flatter a classifier that uses them; score it with `evaluate` on other labels"
        )
        return Extractor(
            gives=_named("discriminant", count),
            features=features,
            expansion=_projection(mixture, rows, coefficients[:, :count], means),
            chosen={"ridge": ridge, "components": count},
            findings=findings,
        )


def _named(kind: str, count: int) -> sf.Signature:
    return sf.Signature(bands_named(f"{kind}_{n + 1}" for n in range(count)), "features")


def _usable(available: int, asked: int | None) -> int:
    if not available:
        raise sf.InputError("the samples are all alike to this kernel, so there are no features")
    if asked and asked > available:
        raise sf.OptionError(f"--components cannot be {asked}: these samples give {available}")
    return asked or available


def _centre(gram: sf.Array) -> sf.Array:
    """Centre a kernel matrix in place, and return the mean that each column had."""
    means: sf.Array = gram.mean(axis=0)
    gram -= means
    gram -= means[:, None] - means.mean()
    return means


def _discriminants(centred: sf.Array, classes: sf.Array, ridge: float) -> tuple[sf.Array, sf.Array]:
    """The coefficients that maximise `a'KGKa / a'(KK + n ridge K)a`, and the class means on them.

    G is YY' for scaled class indicators Y, so they are `(K + n ridge)⁻¹ Y` times the eigenvectors
    of a matrix with one row a class. Each discriminant has unit variance over the samples.
    """
    from scipy.linalg import cho_factor, cho_solve

    count, sizes = len(classes), np.bincount(classes)
    indicators = np.eye(len(sizes))[classes] / np.sqrt(sizes)
    targets, system = indicators - indicators.mean(axis=0), centred.copy()
    system.flat[:: count + 1] += count * ridge
    try:  # the transpose is the same matrix, in the order that LAPACK can overwrite
        solved = cho_solve(cho_factor(system.T, overwrite_a=True, check_finite=False), targets)
    except np.linalg.LinAlgError:
        raise sf.OptionError(
            "the kernel is not positive definite on these samples; give another --kernel, or a "
            "higher --ridge"
        ) from None
    fitted = centred @ solved
    ratios, axes = np.linalg.eigh(targets.T @ fitted)
    axes = axes[:, ::-1][:, : min(len(sizes) - 1, np.sum(ratios > _FLAT))]
    axes = axes / (fitted @ axes).std(axis=0)
    return solved @ axes, indicators.T @ fitted @ axes / np.sqrt(sizes)[:, None]


def _projection(
    mixture: sf.Mixture, rows: sf.Array, coefficients: sf.Array, means: sf.Array
) -> sf.Expansion:
    """Coefficients of the centred kernel, as an expansion in the plain one."""
    largest = np.take_along_axis(coefficients, np.abs(coefficients).argmax(axis=0)[None], axis=0)
    signed = (coefficients - coefficients.mean(axis=0)) * np.sign(largest)
    return sf.Expansion.of(mixture, rows, signed, trend=-means @ signed)
