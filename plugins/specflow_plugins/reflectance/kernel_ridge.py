"""The `kernel-ridge` estimator."""

import numpy as np

import specflow as sf


class KernelRidge(sf.Estimator):
    """Kernel ridge regression."""

    name = "kernel-ridge"
    learns = "values"
    produces = sf.KernelRegressor

    kernel: str = sf.option("gaussian", "A registered kernel.", metavar="NAME")
    gamma: float = sf.option(0.1, "The kernel's inverse width, on standardised inputs.", gt=0)
    sigma2: float = sf.option(1e-4, "The regulariser σ².", gt=0)

    def fit(self, samples: sf.Samples) -> sf.KernelRegressor:
        assert samples.targets is not None
        features = sf.FeatureMap.fit(samples.values, sf.installed.kernels[self.kernel])
        mixture, rows = sf.Mixture.of(self.kernel, self.gamma), features.rows(samples.values)
        mean = samples.targets.mean(axis=0)
        system = mixture.gram(rows) + self.sigma2 * np.eye(len(rows))
        coefficients = np.linalg.solve(system, samples.targets - mean)
        expansion = sf.Expansion.of(mixture, rows, coefficients, trend=mean)
        return sf.KernelRegressor(features=features, expansion=expansion, chosen=dict(self))
