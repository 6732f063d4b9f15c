"""How well predicted values agree with true ones."""

from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError
from specflow.learning.samples import Samples
from specflow.learning.trained import TrainedModel
from specflow.options import Options
from specflow.report.sections import Facts, Section


class ValueScoreOptions(Options):
    """How predicted spectra and colours are scored."""


class ValueScores:
    """Errors of each sample, and their summaries."""

    def __init__(
        self, model: TrainedModel, samples: Samples, predicted: Array, options: ValueScoreOptions
    ) -> None:
        predicted = predicted.reshape(len(predicted), -1)
        if samples.targets is None or samples.targets.shape != predicted.shape:
            raise InputError(f"the truth must have the model's {predicted.shape[1]} values")
        self.rmse = np.sqrt(np.mean((predicted - samples.targets) ** 2, axis=1))

    def figures(self) -> dict[str, Any]:
        return {"rmse": {"mean": float(self.rmse.mean()), "max": float(self.rmse.max())}}

    def __str__(self) -> str:
        return f"  mean RMSE {self.rmse.mean():.4g}"

    def sections(self) -> list[Section]:
        return [Section("Errors", [Facts({"mean RMSE": float(self.rmse.mean())})])]
