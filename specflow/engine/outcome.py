"""What a run reports."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from specflow.engine.chunking import ChunkPlan
from specflow.pipeline.tallies import OF_SCENES, Tallies
from specflow.raster.spec import RasterSpec
from specflow.units import format_bytes, format_seconds


@dataclass(frozen=True)
class RunResult:
    """A finished run, or the plan of a dry one."""

    output: Path
    spec: RasterSpec
    plan: ChunkPlan
    size: int
    """Bytes before compression."""
    seconds: float | None = None
    """None for a dry run."""
    resumed: int = 0
    """Chunks taken over from an interrupted run."""
    tallies: Tallies = field(default_factory=dict)
    """What the stages flagged: for each label, how many and out of how many.

    Under a label that starts with "scenes, ", from before a `merge`, only their ratio is of use.
    """

    def figures(self) -> dict[str, Any]:
        return {
            "output": str(self.output),
            "shape": self.spec.shape,
            "dtype": str(self.spec.dtype),
            "bytes": self.size,
            "chunks": self.plan.chunk_count,
            "chunk_shape": self.plan.chunk_shape,
            "workers": self.plan.workers,
            "memory": self.plan.memory,
            "seconds": self.seconds,
            "resumed_chunks": self.resumed,
            "counts": {
                label: {
                    "count": None if label.startswith(OF_SCENES) else count,
                    "share": count / max(seen, 1),
                }
                for label, (count, seen) in self.tallies.items()
            },
        }

    def __str__(self) -> str:
        spec, plan = self.spec, self.plan
        bands = f"{len(spec.bands)} band{'s' * (len(spec.bands) > 1)}"
        size = f"{spec.width} pixels wide" if spec.live else f"{spec.width} x {spec.height} pixels"
        what = f"{self.output}: {size}, {bands} of {spec.dtype}"
        if self.seconds is None:
            chunks = f"{plan.chunk_shape[1]} x {plan.chunk_shape[0]} pixels"
            lines = [f"Would write {what}"]
            if not spec.live:
                lines.append(f"  size    {format_bytes(self.size)} before compression")
                chunks = f"{plan.chunk_count:,} of {chunks}"
            memory = f"{format_bytes(plan.memory)} for pixels, with {plan.workers} at work"
            return "\n".join([*lines, f"  chunks  {chunks}", f"  memory  {memory}"])
        lines = [f"Wrote {what}, in {format_seconds(self.seconds)}"]
        if self.resumed:
            lines.append(f"  resumed: {self.resumed:,} chunks were already done")
        for label, (count, seen) in self.tallies.items():
            stage, _, text = label.removeprefix(OF_SCENES).partition(": ")
            if count and label.startswith(OF_SCENES):
                lines.append(f"  {stage}: about {100 * count / seen:.3g}% of the scenes' {text}")
            elif count:
                lines.append(f"  {stage}: {count:,} {text} ({100 * count / seen:.3g}%)")
        return "\n".join(lines)
