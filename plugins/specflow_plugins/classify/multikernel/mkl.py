"""The `mkl` estimator."""

import math
from collections.abc import Sequence

import numpy as np

import specflow as sf
from specflow.engine import progress_share
from specflow.kernels import pair_winners
from specflow.validation import Fold
from specflow_plugins.classify.multikernel.scores import ShowsScores
from specflow_plugins.classify.multikernel.search import MultiKernelEstimator
from specflow_plugins.classify.multikernel.views import ViewMap
from specflow_plugins.classify.svm.gram import Gram
from specflow_plugins.classify.svm.solver import fit_gram, fold_decisions
from specflow_plugins.classify.tuning import ClassWeights

_COSTS = (0.1, 1.0, 10.0, 100.0, 1000.0, 10000.0)  # The kernels' values are scaled to about 1.
# For progress: at about this many samples, the final fit takes as long as the search.
_EVEN_SPLIT = 50_000


class CombinedClassifier(ShowsScores, sf.KernelClassifier):
    """An SVM that remembers how its kernel was found."""

    features: ViewMap


class Mkl(MultiKernelEstimator):
    """Multiple kernel learning: an SVM on a learned, weighted sum of kernels."""

    name = "mkl"
    learns = "classes"
    produces = CombinedClassifier
    highest_order = math.inf
    tuning_samples = 2048

    C: float | None = sf.option(None, "The cost of a sample inside the margin, as in libsvm.", gt=0)

    @property
    def settings(self) -> Sequence[float]:
        return [self.C] if self.C else _COSTS

    @property
    def lp_cost(self) -> float:
        return self.C or super().lp_cost

    def held_out(
        self, gram: sf.Array, classes: sf.Array, weights: ClassWeights, fold: Fold
    ) -> sf.Array:
        decisions = fold_decisions(gram, classes, fold, self.settings, weights.in_pairs)
        return np.array([pair_winners(each, len(weights.total)) for each in decisions])

    def fit(self, samples: sf.Samples) -> CombinedClassifier:
        with progress_share(_EVEN_SPLIT / (_EVEN_SPLIT + len(samples))):
            features, mixture, cost, findings = self.combine(samples)
        rows, classes = features.rows(samples.values), samples.class_indices
        gram = Gram(mixture, rows)
        solution = fit_gram(gram, classes, cost, self.weights_of(samples).in_pairs)
        return CombinedClassifier(
            features=features,
            expansion=gram.expansion(solution),
            chosen={"C": cost}
            | ({"share of samples fitted": solution.share} if solution.share < 1 else {}),
            findings=findings,
        )
