"""The cross-validated scores of the kernels and their combinations, as a model keeps them."""

from typing import Any

import specflow as sf
from specflow.report import DataTable, Facts, Plot, Section


class Score(sf.Frozen):
    """A kernel or a way to combine some, with its cross-validated score."""

    name: str
    score: float | None = None
    weight: float = 0.0
    """A kernel's share in the model."""


class KernelScores(sf.Frozen):
    """The choice, and what it was compared with."""

    choice: Score
    measure: str
    kernels: tuple[Score, ...]
    combinations: tuple[Score, ...] = ()

    @property
    def weights(self) -> dict[str, float]:
        """The share of each kernel that is in use."""
        return {each.name: each.weight for each in self.kernels if each.weight}

    def sections(self) -> list[Section]:
        parts: list[str | Facts | DataTable | Plot] = []
        if self.choice.score is not None:
            parts.append(
                f"The model uses {self.choice.name}, whose {self.measure} while tuning was "
                f"{self.choice.score:.1%}. Tuning scores come from folds within the training "
                f"samples. They compare kernels; the winner's is a little high, for it was picked."
            )
        if self.combinations and self.choice not in self.combinations:
            parts.append("No combination was clearly better than the best kernel alone.")
        rows = [[k.name, f"{k.weight:.3f}", *self._beside(k)] for k in self.kernels]
        parts.append(DataTable(["kernel", "weight", "alone", "the model's gain, in points"], rows))
        if self.combinations:
            header = ["combination", self.measure, "the model's gain, in points"]
            parts.append(DataTable(header, [[c.name, *self._beside(c)] for c in self.combinations]))
        return [Section("Kernel weights", parts)]

    def _beside(self, scored: Score) -> list[str | None]:
        if scored.score is None or self.choice.score is None:
            return [None, None]
        return [f"{scored.score:.1%}", f"{100 * (self.choice.score - scored.score):+.1f}"]


class ShowsScores(sf.Model):
    """A model that keeps how its kernel was found, if it was searched for."""

    findings: KernelScores | None = None

    def details(self) -> dict[str, Any]:
        if not self.findings:
            return super().details()
        weights = self.findings.weights
        kernels = {"kernel": next(iter(weights))} if len(weights) == 1 else {"weights": weights}
        return {"method": self.findings.choice.name, **kernels, **super().details()}

    def sections(self) -> list[Section]:
        return self.findings.sections() if self.findings else []
