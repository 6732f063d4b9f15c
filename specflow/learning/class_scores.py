"""How well predicted labels agree with true ones."""

from typing import Any

import numpy as np

from specflow.arrays import Array
from specflow.errors import InputError
from specflow.learning.samples import Samples
from specflow.learning.trained import TrainedModel
from specflow.options import Options
from specflow.report.sections import Facts, Section


class ClassScoreOptions(Options):
    """How class predictions are scored."""


class ClassScores:
    """A confusion matrix (rows are the truth), and what follows from it."""

    def __init__(
        self, model: TrainedModel, samples: Samples, predicted: Array, options: ClassScoreOptions
    ) -> None:
        truth = samples.class_labels[samples.class_indices]
        if (truth.dtype.kind == "U") != (predicted.dtype.kind == "U"):
            raise InputError(
                f"the model's classes are like {predicted[0]}, but the labels like {truth[0]}"
            )
        self.labels, indices = np.unique([truth, predicted], return_inverse=True)
        self.confusion = np.zeros((len(self.labels),) * 2, int)
        np.add.at(self.confusion, tuple(indices.reshape(2, -1)), 1)

    def figures(self) -> dict[str, Any]:
        shares = self.confusion / self.confusion.sum()
        accuracy, chance = shares.trace(), shares.sum(axis=0) @ shares.sum(axis=1)
        return {
            "accuracy": float(accuracy),
            "kappa": float((accuracy - chance) / (1 - chance)) if chance < 1 else None,
            "classes": self.labels.tolist(),
            "confusion": self.confusion.tolist(),
        }

    def __str__(self) -> str:
        return f"  accuracy {self.figures()['accuracy']:.1%}"

    def sections(self) -> list[Section]:
        return [Section("Accuracy", [Facts({"accuracy": f"{self.figures()['accuracy']:.1%}"})])]
