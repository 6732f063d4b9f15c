"""The `svm` estimator."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, PositiveFloat, field_validator

import specflow as sf
from specflow.engine import progress_share
from specflow.kernels import KernelParameters
from specflow.learning import by_class, named_numbers
from specflow.options import Numbers
from specflow_plugins.classify.svm.discriminant import fit_discriminant, with_discriminant
from specflow_plugins.classify.svm.features import Design, FeatureSpace
from specflow_plugins.classify.svm.search import GridSearch, Setting, are_few
from specflow_plugins.classify.svm.solver import MOST_VECTORS, fit_gram
from specflow_plugins.classify.tuning import ClassWeights, check_class_count

_MOST_WHITENED = 1000  # Whitening takes time with the cube of the number of bands.
_SHRINKAGES, _SHRINKAGES_FOR_FEW = (0.0, 0.02), (0.05,)
_DISCRIMINANT = 0.1  # An SVM's margin of 1 is then worth log-odds of 10.
_FEW_BANDS = 8  # With so few, a kernel needs no discriminant, and predicts faster alone.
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
    discriminant: float | None = sf.option(
        None,
        "Add this multiple of a linear discriminant's log-odds to each decision. By default 0 or "
        f"{_DISCRIMINANT}, whichever is better; 0 with --kernel, --C, --gamma or few bands.",
        ge=0,
        le=1000,
    )
    class_weights: Annotated[
        dict[str, PositiveFloat] | Literal["balanced"] | None, BeforeValidator(_as_weights)
    ] = sf.option(
        None,
        "Factors on C, such as aspen=3; or balanced, for every class to count alike whatever its "
        "number of samples. By default classes count as in the labels, before any cap.",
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
        with progress_share(_EVEN_SPLIT / (_EVEN_SPLIT + len(samples))):
            setting, slope = self._choose(samples, designs, weights)
        design, classes = setting.design, samples.class_indices
        space = FeatureSpace(design, samples.values, classes)
        gram = space.gram(setting.gamma)
        solution = fit_gram(gram, classes, setting.cost, weights.in_pairs, self.max_vectors)
        expansion = gram.expansion(solution)
        if setting.discriminant:
            scores = fit_discriminant(space.standard_rows, classes, weights.total)
            expansion = with_discriminant(expansion, space, setting.discriminant * scores)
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
            "gamma": setting.gamma,
            "C": setting.cost,
            "discriminant": setting.discriminant or None,
            "class weights": self.class_weights,
        }
        return sf.KernelClassifier(
            features=space.features,
            expansion=expansion,
            chosen={name: value for name, value in chosen.items() if value is not None},
            slope=slope,
            class_names=tuple(each.label for each in samples.classes),
        )

    def _choose(
        self, samples: sf.Samples, designs: list[Design], weights: ClassWeights
    ) -> tuple[Setting, float | None]:
        """The setting, and the slope that turns its decisions into log-odds."""
        gammas, costs, first = self.gamma or (), self.C or (), designs[0]
        discriminants = self._discriminants(samples.values.shape[1])
        if gammas and not first.has_width:
            sf.notify(f"--gamma has no effect on the kernel {first.kernel}")
        widths = gammas if first.has_width else (None,)
        if not self.calibrate and len(designs) == len(costs) == len(widths) == 1:
            return Setting(first, widths[0], costs[0], discriminants[0]), None
        search = GridSearch(samples, weights, self.tuning_samples, gammas, costs, discriminants)
        best = search.best(designs)
        return best.setting, best.slope if self.calibrate and search.can_score else None

    def _discriminants(self, bands: int) -> tuple[float, ...]:
        if self.discriminant is not None:
            return (self.discriminant,)
        is_plain = self.kernel or self.C or self.gamma or not _FEW_BANDS < bands <= _MOST_WHITENED
        return (0.0,) if is_plain else (0.0, _DISCRIMINANT)

    def _designs(self, values: sf.Array) -> list[Design]:
        # A given C or gamma would mean something else on other inputs, so these are then fixed.
        is_open = not (self.C or self.gamma)
        shrinkages, designs = self._shrinkages(values, is_open), []
        for kernel in self._kernels(values.shape[1]):
            given = Design(kernel, self.kernel_parameters)
            designs += [
                Design(kernel, self.kernel_parameters | tuned, log, shrinkage)
                for tuned in given.mixture().parameter_grid()
                for log in self._logs(values, is_open and not given.is_raw)
                for shrinkage in (shrinkages if given.uses("covariance") else shrinkages[:1])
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
        shrinkages = _SHRINKAGES_FOR_FEW if are_few(values) else _SHRINKAGES
        return shrinkages if is_open else shrinkages[:1]

    def _weights(self, samples: sf.Samples) -> ClassWeights:
        weights = ClassWeights.of(samples, balanced=self.class_weights == "balanced")
        if not isinstance(self.class_weights, dict):
            return weights
        factors = by_class(self.class_weights, samples.classes, "--class-weights", default=1.0)
        return weights._replace(factors=np.array(factors))
