"""The `svm` estimator."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, PositiveFloat, field_validator

import specflow as sf
from specflow.engine import progress_share
from specflow.kernels import KernelParameters
from specflow.learning import by_class, named_numbers
from specflow.options import Numbers
from specflow_plugins.classify.svm.features import Design, FeatureSpace
from specflow_plugins.classify.svm.search import GridSearch
from specflow_plugins.classify.svm.solver import MOST_VECTORS, fit_gram
from specflow_plugins.classify.tuning import balanced_weights, check_class_count

_MOST_WHITENED = 1000  # Whitening takes time with the cube of the number of bands.
_SHRINKAGES = (0.0, 0.02)
_LARGEST_MATRIX = 20_000
# For progress: at about this many samples, the final fit takes as long as the search.
_EVEN_SPLIT = 10_000


def _as_weights(value: Any) -> Any:
    if isinstance(value, str) and "=" not in value:
        if value.lower() != "balanced":
            raise ValueError("write balanced, or factors such as aspen=3,pine=0.5")
        return "balanced"
    return named_numbers(value)


class Svm(sf.Estimator):
    """A support vector classifier, one against one.

    Whatever is left out of the kernel, the log transform, gamma and C is chosen by
    cross-validation, with whole polygons or groups held out.
    """

    name = "svm"
    learns = "classes"
    produces = sf.KernelClassifier

    kernel: str | None = sf.option(
        None,
        "A registered kernel, or a sum of products such as gaussian+0.1*linear. By default the "
        "best of linear, gaussian and mahalanobis; with --gamma, gaussian.",
        metavar="KERNEL",
    )
    kernel_parameters: KernelParameters = sf.option(
        {}, "The kernel's own parameters, such as degree=2.", metavar="NAME=NUMBER,..."
    )
    C: Numbers | None = sf.option(
        None, "The cost of a sample inside the margin, as in libsvm; or several to choose from."
    )
    gamma: Numbers | None = sf.option(
        None, "The kernel's inverse width on standardised inputs; or several to choose from."
    )
    log: bool | None = sf.option(
        None,
        "Take the logarithm of each band. By default it is tried, unless --C or --gamma is given "
        "or some value is negative.",
    )
    shrinkage: float | None = sf.option(
        None,
        "How far the covariance of mahalanobis is drawn toward the identity, from 0 to 1.",
        ge=0,
        le=1,
    )
    class_weights: Annotated[
        dict[str, PositiveFloat] | Literal["balanced"] | None, BeforeValidator(_as_weights)
    ] = sf.option(
        None,
        "Factors on C, such as aspen=3; or balanced, for every class to count alike whatever its "
        "number of samples.",
        metavar="balanced|CLASS=FACTOR,...",
    )
    calibrate: bool = sf.option(
        True, "Give probabilities, fitted to held-out samples. Otherwise confidence is the margin."
    )
    tuning_samples: int = sf.option(
        1500, "About the most samples that the search uses.", ge=10, le=_LARGEST_MATRIX
    )
    max_vectors: int = sf.option(
        MOST_VECTORS,
        "A pair of classes with more samples than this on or inside its margin is fitted on a "
        "random share of them. Memory grows with the square.",
        ge=100,
        le=_LARGEST_MATRIX,
    )

    @field_validator("C", "gamma")
    @classmethod
    def _check_positive(cls, values: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if values is not None and not (values and min(values) >= 1e-12 and max(values) <= 1e12):
            raise ValueError("give numbers above 0, between 1e-12 and 1e12")
        return values

    @property
    def remedy_for_rare_classes(self) -> str | None:
        return None if self.class_weights == "balanced" else "--class-weights balanced"

    def fit(self, samples: sf.Samples) -> sf.KernelClassifier:
        check_class_count(samples, self.name)
        designs, weights = self._designs(samples.values), self._weights(samples)
        search = GridSearch(samples, weights, self.tuning_samples)
        design, gamma, cost = self._choose(
            search, designs, _EVEN_SPLIT / (_EVEN_SPLIT + len(samples))
        )
        space = FeatureSpace(design, samples.values, samples.class_indices)
        gram = space.gram(gamma)
        with progress_share(0.9):  # Calibration takes the rest.
            solution = fit_gram(gram, samples.class_indices, cost, weights, self.max_vectors)
        if solution.share < 1:
            sf.notify(
                f"the classes that overlap most were fitted on {solution.share:.0%} of their "
                f"samples; a higher --max-vectors takes more, and makes a slower model"
            )
        chosen = {
            "kernel": design.kernel,
            **design.parameters,
            "log": design.log,
            "shrinkage": design.shrinkage if design.uses("covariance") else None,
            "gamma": gamma,
            "C": cost,
            "class weights": self.class_weights,
        }
        return sf.KernelClassifier(
            features=space.features,
            expansion=gram.expansion(solution),
            chosen={name: value for name, value in chosen.items() if value is not None},
            slope=search.slope(design, gamma, cost) if self.calibrate else None,
            class_names=tuple(each.label for each in samples.classes),
        )

    def _choose(
        self, search: GridSearch, designs: list[Design], share: float
    ) -> tuple[Design, float | None, float]:
        gammas, costs, first = self.gamma or (), self.C or (), designs[0]
        if gammas and not first.has_width:
            sf.notify(f"--gamma has no effect on the kernel {first.kernel}")
        if len(designs) == len(costs) == 1 and (len(gammas) == 1 or not first.has_width):
            return first, gammas[0] if first.has_width else None, costs[0]
        with progress_share(share):
            best = search.best(designs, gammas, costs)
        return best.design, best.gamma, best.cost

    def _designs(self, values: sf.Array) -> list[Design]:
        # A given C or gamma would mean something else on other inputs, so these are then fixed.
        is_open = not (self.C or self.gamma)
        logs, shrinkages = self._logs(values, is_open), self._shrinkages(values, is_open)
        designs = [
            Design(kernel, self.kernel_parameters, log, shrinkage)
            for kernel in self._kernels(values.shape[1])
            for log in logs
            for shrinkage in (shrinkages if Design(kernel).uses("covariance") else shrinkages[:1])
        ]
        if self.shrinkage is not None and not any(each.uses("covariance") for each in designs):
            raise sf.OptionError("--shrinkage needs --kernel mahalanobis")
        return designs

    def _kernels(self, bands: int) -> list[str]:
        if self.kernel is not None:
            return [self.kernel]
        if self.gamma:
            return ["gaussian"]
        return ["linear", "gaussian"] + ["mahalanobis"] * (bands <= _MOST_WHITENED)

    def _logs(self, values: sf.Array, is_open: bool) -> list[bool]:
        if self.log and not (values > 0).any(axis=0).all():
            raise sf.InputError("some band has no value above 0; leave out --log")
        if self.log is not None:
            return [self.log]
        return [False, True] if is_open and values.min() >= 0 else [False]

    def _shrinkages(self, values: sf.Array, is_open: bool) -> tuple[float, ...]:
        if self.shrinkage is not None:
            return (self.shrinkage,)
        # Too few samples leave the covariance singular, or nearly so.
        shrinkages = _SHRINKAGES if len(values) > 2 * values.shape[1] else _SHRINKAGES[1:]
        return shrinkages if is_open else shrinkages[:1]

    def _weights(self, samples: sf.Samples) -> sf.Array:
        if self.class_weights == "balanced":
            return balanced_weights(samples.class_indices)
        given = self.class_weights or {}
        return np.array(by_class(given, samples.classes, "--class-weights", default=1.0))
