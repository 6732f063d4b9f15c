"""The contracts for estimators, and for the models that they make."""

import threading
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from specflow.arrays import Array
from specflow.field_kinds import choices
from specflow.frozen import Frozen
from specflow.learning.samples import Samples
from specflow.options import Options
from specflow.raster.metadata import Band, Signature
from specflow.report.sections import Section

if TYPE_CHECKING:
    from specflow.kernels.features import FeatureMap

PREDICTION = "prediction"
"""The name of a model's main result among its layers."""

_LOADED = "_what_load_made"
_LOADING = threading.RLock()


class Model(Frozen):
    """What an estimator learned. Its fields are saved as they are, with no pickle."""

    @abstractmethod
    def predict(self, pixels: Array) -> Array:
        """For valid pixels (bands, n) of any number type: values (k, n), or class indices (n,).

        It is called from several threads at once, each time with as many pixels as fit in 16 MB
        by `scratch`.
        """

    def predict_into(self, pixels: Array, out: Array, start: int) -> None:
        """`predict` into the columns of `out` from `start` on. Override it to spare the copy."""
        out[:, start : start + pixels.shape[1]] = self.predict(pixels)

    @property
    def scratch(self) -> int:
        """The bytes of working memory that predicting takes for each pixel; 0 if not known."""
        return 0

    @property
    def sees_only_angles(self) -> bool:
        """Whether only a spectrum's direction counts, so that one of zeros has no result."""
        return bool(getattr(getattr(self, "features", None), "unit_length", False))

    def output(self, truth: Signature) -> Signature:
        """What `predict` returns. By default it is what the training labels or targets were."""
        return truth

    @property
    def illuminant_spectrum(self) -> Array | None:
        """For a model of colours, the light that they are for: wavelengths and power, (2, n)."""
        return None

    @property
    def layers(self) -> dict[str, tuple[Band, ...]]:
        """Further results that `layer` can give, such as "confidence", with their bands."""
        return {}

    def layer(self, name: str, pixels: Array) -> Array:
        """One of `layers`, as (k, n)."""
        raise NotImplementedError

    def predict_layers(self, pixels: Array, names: Sequence[str]) -> Mapping[str, Array]:
        """At least the `layers` in `names`, where "prediction" is what `predict` gives.

        Override it where one evaluation gives them all.
        """
        return {
            name: self.predict(pixels) if name == PREDICTION else self.layer(name, pixels)
            for name in names
        }

    def load(self) -> Any:
        """Make from the fields what cannot be saved or pickled, such as a network's session."""
        raise NotImplementedError

    @property
    def loaded(self) -> Any:
        """What `load` made. It runs once on each worker, however many threads ask."""
        with _LOADING:
            if _LOADED not in vars(self):
                vars(self)[_LOADED] = self.load()
        return vars(self)[_LOADED]

    def __getstate__(self) -> dict[Any, Any]:
        kept = {name: value for name, value in vars(self).items() if name != _LOADED}
        return super().__getstate__() | {"__dict__": kept}

    def details(self) -> dict[str, Any]:
        """What `info` and reports show, as JSON: above all, the parameters that were chosen."""
        return {}

    def sections(self) -> list[Section]:
        """Further parts of a training report."""
        return []


class Estimator(Options):
    """A way to learn. Subclasses set `name`, `learns` and `produces`, and write `fit`."""

    learns: ClassVar[Literal["classes", "values", "either", "features"]]
    """Classes need labels and values need targets; "either" learns whichever the samples have.

    Features may use labels, and get no score.
    """
    produces: ClassVar[type[Model]]
    """The class of what `fit` returns, into which a model file is loaded."""
    uses_labels: ClassVar[bool] = True
    """False for features that ignore the labels, so that a classifier of them can be scored."""

    @property
    def remedy_for_rare_classes(self) -> str | None:
        """The option to suggest when the model never predicts a class, if one would help."""
        return None

    @classmethod
    def owns_target(cls, value: Any) -> bool:
        """Whether `--target VALUE` sets an option of the estimator, and names no numbers."""
        if (field := cls.model_fields.get("target")) is None:
            return False
        return not choices(field) or value in choices(field)

    @classmethod
    def from_sklearn(
        cls, fitted: Any, features: "FeatureMap | None", class_names: tuple[str, ...]
    ) -> Model | None:
        """For `sf.from_sklearn`: its own form of a fitted model, or None if it has none.

        `features` stands for the steps before it, and a regressor has no `class_names`.
        """
        return None

    def classifies(self, samples: Samples) -> bool:
        """Whether it learns classes from these samples."""
        return self.learns == "classes" or (self.learns == "either" and samples.labels is not None)

    @abstractmethod
    def fit(self, samples: Samples) -> Model:
        """Learn from `samples`, choosing any option left open by cross-validation within them.

        It is called again on each fold for the held-out score, so it must use no other samples.
        """
