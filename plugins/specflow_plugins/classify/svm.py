"""The `svm` estimator."""

from itertools import product

import numpy as np

import specflow as sf


class Svm(sf.Estimator):
    """A support vector classifier, one against one."""

    name = "svm"
    learns = "classes"
    produces = sf.KernelClassifier

    kernel: str = sf.option("gaussian", "A registered kernel.", metavar="NAME")
    C: float | None = sf.option(None, "The cost of a sample inside the margin, as in libsvm.", gt=0)
    gamma: float | None = sf.option(
        None, "The kernel's inverse width, on standardised inputs.", gt=0
    )

    def fit(self, samples: sf.Samples) -> sf.KernelClassifier:
        bands = samples.values.shape[1]
        gammas = [self.gamma] if self.gamma else [0.25 / bands, 1 / bands, 4 / bands]
        grid = list(product(gammas, [self.C] if self.C else [1.0, 10.0, 100.0]))
        if len(grid) == 1:
            return self._fit(samples, *grid[0])

        def hits(parameters: tuple[float, float]) -> int:
            total = 0
            for train, test in sf.make_folds(samples, 3):
                part = samples.take(train)
                found = self._fit(part, *parameters).predict(samples.values[test].T)
                total += np.sum(part.class_labels[found] == samples.take(test).labels)
            return total

        return self._fit(samples, *grid[np.argmax(sf.parallel_map(hits, grid))])

    def _fit(self, samples: sf.Samples, gamma: float, cost: float) -> sf.KernelClassifier:
        from sklearn.svm import SVC

        features = sf.FeatureMap.fit(samples.values, sf.installed.kernels[self.kernel])
        mixture, rows = sf.Mixture.of(self.kernel, gamma), features.rows(samples.values)
        svc = SVC(C=cost, kernel="precomputed").fit(mixture.gram(rows), samples.class_indices)
        expansion = sf.svc_expansion(svc, mixture, rows[svc.support_])
        chosen = {"kernel": self.kernel, "gamma": gamma, "C": cost}
        return sf.KernelClassifier(features=features, expansion=expansion, chosen=chosen)
