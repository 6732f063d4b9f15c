"""The `kernel-ridge` estimator."""

import dataclasses
import math
from itertools import product
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

import specflow as sf
from specflow.colour import LightInput, Observer
from specflow.engine import parallel_map
from specflow.kernels import FeatureMap, KernelParameters
from specflow.options import Wavelengths, as_items
from specflow.spectra import principal_axes
from specflow.validation import subsample
from specflow_plugins.reflectance.fitting import Configuration, TrainingSet, Trend
from specflow_plugins.reflectance.model import Fallback, RidgeRegressor
from specflow_plugins.reflectance.selection import Criterion, RidgeSelection, cheapest_of
from specflow_plugins.reflectance.targets import Target, Targets, is_light

_KERNELS = "linear", "radial", "gaussian"
_POWERS = 1.0, 1 / 3
_BLACK = 1e-6  # A sample below this share of the brightest has no signal.
# Half the noise gives nearly all the gain on pixels. All of it would dull the colours.
_NOISE_SHARE = 0.5
_FEWEST_SAMPLES = 4
_SELECTION_SAMPLES, _SELECTION_ROWS = 800, 2400
# For progress: at about this many rows, the final fit takes as long as the search.
_EVEN_SPLIT = 5000


_Positive = Annotated[tuple[PositiveFloat, ...], BeforeValidator(as_items), Field(min_length=1)]


class KernelRidge(sf.Estimator):
    """Reflectance or colour from a camera's responses, by kernel ridge regression.

    Without --kernel, the kernel, the transforms and all parameters are chosen by held-out error.
    With it, only that kernel's parameters are, and a transform is used only if it is asked for.
    """

    name = "kernel-ridge"
    learns = "values"
    produces = RidgeRegressor

    kernel: str | None = sf.option(
        None,
        "linear, polynomial, gaussian, anisotropic, mahalanobis, tps, radial, spline or a plugin's "
        "kernel; or a sum or product, such as gaussian+0.1*linear.",
        metavar="KERNEL",
    )
    gamma: _Positive | None = sf.option(
        None, "The kernel's inverse width on the scaled inputs, or several to choose from."
    )
    sigma2: _Positive | None = sf.option(None, "The regulariser σ², or several to choose from.")
    degree: int | None = sf.option(
        None, "Of the kernel polynomial (3), spline (1) or tps (the lowest that is valid).", ge=1
    )
    kernel_parameters: KernelParameters | None = sf.option(
        None, "The kernel's other parameters.", metavar="NAME=NUMBER,..."
    )
    band_weights: _Positive | None = sf.option(
        None, "A factor for each scaled band. The kernel anisotropic otherwise chooses its own."
    )
    trend: Trend | None = sf.option(
        None,
        "The unpenalised part beside the kernel: nothing, the targets' mean, or a fitted "
        "polynomial. By default the mean, or for tps and radial the polynomial that they need.",
    )
    scaling: bool = sf.option(True, "Standardise the inputs (for spline, scale them to 0-1).")
    power: _Positive | None = sf.option(
        None, "Raise the inputs to this power, such as 0.333, or choose among several."
    )
    homogeneous: bool | None = sf.option(
        None, "Divide by each pixel's mean signal, so that the result scales with the exposure."
    )
    relative: bool | None = sf.option(
        None,
        "Likewise, but the kernel sees that mean signal too, up to the brightest sample's: light "
        "and dark colours of one hue may then differ in shape.",
    )
    logit: bool | None = sf.option(
        None, "Fit the logit of the targets, which keeps predictions positive and bounded."
    )
    fallback: bool | None = sf.option(
        None,
        "Fade into a linear model away from the training samples. On by default, unless --kernel "
        "or --gamma is given or the chosen model turns linear there by itself.",
    )
    components: int | None = sf.option(
        None, "Fit only this many principal components of the targets; 0 for all.", ge=0
    )
    reduced_set: int | None = sf.option(
        None,
        "Replace the samples' kernels by this many, placed to give nearly the same model, which "
        "is faster; 0 for none.",
        ge=0,
        le=400,
    )
    target: Target = sf.option("spectra", "What to predict from the reference spectra.")
    output_wavelengths: Wavelengths | None = sf.option(
        None, "Predict at these wavelengths in nm: a list, or START:STOP:STEP.", metavar="NM"
    )
    viewing_illuminant: LightInput | None = sf.option(
        None,
        "The light for XYZ and L*a*b* targets and for choosing by colour: a CIE name or a file. "
        "By default D50.",
        metavar="NAME|FILE",
    )
    viewing_observer: Observer = sf.option("2", "The CIE observer for the same.")
    pixel_noise: float | None = sf.option(
        None,
        "Regularise for this multiple of the pixels' noise, as measured in a chart's patches or "
        "given by --snr: less for images that will be smoothed, 0 to fit the means alone. "
        "By default 0.5, or with --kernel 1, as in the Wiener estimate.",
        ge=0,
    )
    select_by: Criterion | None = sf.option(
        None,
        "The held-out error to minimise. By default both (their geometric mean; rmse for targets "
        "with no colour).",
    )
    select_folds: int | None = sf.option(
        None, "Choose by k-fold cross-validation, not by leaving out each sample or group.", ge=2
    )
    centres: int = sf.option(
        2000,
        "With more samples than this, all are fitted by the kernels of this many, spread evenly. "
        "Prediction takes time in proportion.",
        ge=_FEWEST_SAMPLES,
        le=10_000,
    )

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.kernel:
            sf.parse_kernel(self.kernel, parameters=self._parameters)
        elif self._parameters:
            raise ValueError("--degree and --kernel-parameters need --kernel")
        if sum(map(bool, (self.logit, self.homogeneous, self.relative))) > 1:
            raise ValueError("choose only one of --logit, --homogeneous and --relative")
        return self

    @property
    def _parameters(self) -> dict[str, float]:
        return (self.kernel_parameters or {}) | ({"degree": self.degree} if self.degree else {})

    @property
    def _noise_share(self) -> float:
        usual = 1.0 if self.kernel else _NOISE_SHARE
        return usual if self.pixel_noise is None else self.pixel_noise

    def fit(self, samples: sf.Samples) -> RidgeRegressor:
        light = self.viewing_illuminant
        truth = Targets.of(
            samples, self.target, self.output_wavelengths, light, self.viewing_observer
        )
        self._check(samples, truth)
        training = TrainingSet(
            samples.values, truth.values, self._deviations(samples), self.centres, truth.units
        )
        config, errors = self._choose(samples, training, truth)
        is_colour = self.target != "spectra"
        falls_back = not (self.kernel or self.gamma or config.ends_linear)
        falls_back = falls_back if self.fallback is None else self.fallback
        noise = self._noise_share if training.copies > 1 else None
        return training.fit(
            config,
            fallback=self._fallback(samples, training, truth, config) if falls_back else None,
            gives=truth.signature,
            light=np.vstack([light.wavelengths, light.values]) if light and is_colour else None,
            target_axes=principal_axes(truth.values) if truth.signature.wavelengths else None,
            chosen=_describe(config, noise, falls_back) | errors,
        )

    def _fallback(
        self, samples: sf.Samples, training: TrainingSet, truth: Targets, curved: Configuration
    ) -> Fallback:
        search = dataclasses.replace(self._search(samples, training, truth), sigma2=None)
        [linear] = search.tune(Configuration("linear", homogeneous=curved.homogeneous), [False])
        return training.fallback(curved, linear.config)

    def _check(self, samples: sf.Samples, truth: Targets) -> None:
        count, bands = samples.values.shape
        if count < _FEWEST_SAMPLES:
            raise sf.InputError(
                f"{self.name} needs at least {_FEWEST_SAMPLES} samples, not {count}"
            )
        if not np.ptp(samples.values, axis=0).any():
            raise sf.InputError(
                "every sample has the same values, so there is nothing to learn from"
            )
        if self.band_weights and len(self.band_weights) != bands:
            raise sf.OptionError(f"--band-weights needs a number for each of the {bands} bands")
        if self.select_by not in (None, "rmse") and not truth.white:
            raise sf.OptionError(
                f"--select-by {self.select_by} needs spectra with wavelengths across the visible "
                f"range; select by rmse"
            )
        if self.logit and truth.units is not None:
            raise sf.OptionError(
                "--logit gives the targets one ceiling, and these differ widely in size; leave it "
                "out, or train a model for each"
            )
        if (self.logit or self.homogeneous or self.relative) and not truth.scales_with_light:
            raise sf.OptionError(
                "--logit, --homogeneous and --relative need targets that are amounts of light, "
                "such as spectra or XYZ; these are L*a*b* or negative"
            )

    def _deviations(self, samples: sf.Samples) -> sf.Array | None:
        if samples.variance is None or not (self._noise_share and samples.variance.any()):
            return None
        if not (np.isfinite(samples.variance).all() and samples.variance.min() >= 0):
            raise sf.InputError("the samples' variances must be finite and not negative")
        return np.asarray(self._noise_share * np.sqrt(samples.variance))

    def _transforms(self, samples: sf.Samples, is_open: bool) -> list[dict[str, Any]]:
        """The treatments of the inputs to try: those asked for, or all that are not ruled out."""
        asked = {"homogeneous": self.homogeneous, "relative": self.relative}
        forms = [form for form, wanted in asked.items() if wanted]
        levels = FeatureMap.level(samples.values.T)
        can_divide = levels.min() > _BLACK * levels.max()
        if forms and not can_divide:
            raise sf.InputError(
                f"sample {levels.argmin() + 1} has no signal for --{forms[0]} to divide by; "
                f"leave it out"
            )
        if not forms:
            forms = ["plain"]
            if is_open and can_divide and not self.logit:
                forms += [form for form, wanted in asked.items() if wanted is None]
        return [
            {"homogeneous": form != "plain", "keep_level": form == "relative", "power": power}
            for form in forms
            for power in self.power or (_POWERS if is_open and form == "plain" else (1.0,))
        ]

    def _candidates(
        self, samples: sf.Samples, truth: Targets
    ) -> list[tuple[Configuration, list[bool]]]:
        """The configurations to tune, simplest first, each with the logit settings to try."""
        is_open = not self.kernel and truth.scales_with_light and is_light(samples.values)
        count, bands = samples.values.shape
        kernels = [self.kernel or "gaussian"] if self.kernel or self.gamma else _KERNELS
        candidates = []
        for kernel, transform in product(kernels, self._transforms(samples, is_open)):
            config = Configuration(
                kernel,
                self._parameters,
                trend=self.trend,
                scaling=self.scaling,
                components=self.components or None,
                reduced_set=self.reduced_set or None,
                band_weights=self.band_weights,
                **transform,
            )
            if not self.kernel and kernel == "radial" and 2 * config.monomials(bands + 1) > count:
                continue
            tries_logit = is_open and self.logit is None and not config.homogeneous
            tries_logit &= truth.units is None  # the model has one ceiling for all targets
            logits = [False, True] if tries_logit else [bool(self.logit)]
            for tuned in config.mixture.parameter_grid():
                candidates.append((config.replace(parameters=self._parameters | tuned), logits))
        return candidates

    def _choose(
        self, samples: sf.Samples, training: TrainingSet, truth: Targets
    ) -> tuple[Configuration, dict[str, Any]]:
        candidates = self._candidates(samples, truth)
        config = candidates[0][0]
        if self.kernel and self.gamma and not config.has_width:
            raise sf.OptionError(f"the kernel {self.kernel} has no width left for --gamma to set")
        if len(candidates) == 1 and (given := self._fully_given(config)):
            return given, {}
        search = self._search(samples, training, truth)
        share = _EVEN_SPLIT / (_EVEN_SPLIT + len(samples) * training.copies)
        tuned = parallel_map(lambda candidate: search.tune(*candidate), candidates, share=share)
        trials = [trial for finalists in tuned for trial in finalists]
        best = cheapest_of(trials)
        if math.isinf(best.score):
            raise sf.InputError(
                "too little is left to fit when a sample or group is held out; give more of them, "
                "or a lower --trend, or fix --gamma and --sigma2"
            )
        if not self.kernel and best.config.kernel != "linear":
            if self.components is None:
                best = search.compress(best)
            if self.reduced_set is None:
                best = search.reduce(best, training)
        return best.config, {"selected by": search.criterion}

    def _fully_given(self, config: Configuration) -> Configuration | None:
        """The configuration with the user's parameters, if these leave nothing to choose."""
        gammas = (self.gamma or ()) if config.has_width else (1.0,)
        sigma2 = self.sigma2 or ()
        if len(gammas) != 1 or len(sigma2) != 1 or config.wants_weights:
            return None
        return config.replace(gamma=gammas[0], sigma2=sigma2[0], logit=bool(self.logit))

    def _search(self, samples: sf.Samples, training: TrainingSet, truth: Targets) -> RidgeSelection:
        most = min(_SELECTION_SAMPLES, _SELECTION_ROWS // training.copies)
        if len(samples) > most:
            some = subsample(samples, most)
            samples, training = samples.take(some), training.take(some)
        if samples.groups is not None and len(np.unique(samples.groups)) == 1:
            samples = samples.replace(groups=None)
        folds = np.arange(len(samples)) if samples.groups is None else samples.groups
        if self.select_folds:
            folds = np.empty(len(samples), int)
            for fold, (_, held) in enumerate(sf.make_folds(samples, self.select_folds)):
                folds[held] = fold
        criterion = self.select_by or ("both" if truth.white else "rmse")
        return RidgeSelection(training, truth, folds, criterion, self.gamma, self.sigma2)


def _describe(config: Configuration, pixel_noise: float | None, fallback: bool) -> dict[str, Any]:
    """The options that give this model again."""
    settings = {
        "kernel": config.kernel,
        **config.parameters,
        "gamma": config.gamma if config.has_width else None,
        "sigma2": config.sigma2,
        "band_weights": list(config.band_weights or ()) or None,
        "trend": config.trend,
        "power": config.power,
        "homogeneous": config.homogeneous and not config.keep_level,
        "relative": config.keep_level,
        "logit": config.logit,
        "components": config.components,
        "reduced_set": config.reduced_set,
        "fallback": fallback or None,
        "pixel_noise": pixel_noise,
    }
    return {name: value for name, value in settings.items() if value is not None}
