"""The transforms between exposures, and the file that holds them."""

import dataclasses
import json
import os
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, FiniteFloat, PositiveInt, ValidationError

import specflow as sf
from specflow.engine import ends_of, saving
from specflow.options import locate
from specflow.tables import read_text

Row = tuple[FiniteFloat, FiniteFloat, FiniteFloat]


class Place(sf.Frozen):
    """What a moved image takes from the reference, with its grid."""

    transform: tuple[float, float, float, float, float, float] | None = None
    crs: str | None = None
    resolution: tuple[float, float] | None = None
    orientation: int = 1

    @classmethod
    def of(cls, spec: sf.RasterSpec) -> Self:
        return cls(
            transform=spec.transform and spec.transform[:6],
            crs=spec.crs,
            resolution=spec.resolution,
            orientation=spec.orientation,
        )


class Exposure(sf.Frozen):
    """One image, and where the reference's pixels lie in it."""

    name: str
    bands: PositiveInt
    size: tuple[PositiveInt, PositiveInt]
    """Width and height."""
    matrix: tuple[Row, Row] = ((1, 0, 0), (0, 1, 0))
    """From (column, row, 1) in the reference to (column, row) here; pixel centres are whole."""
    residual: float = 0.0
    """In pixels: how far the matched tiles typically lie from where the matrix puts them."""
    tiles: int = 0
    """None were matched if the matrix is from tie points alone."""
    place: Place = Place()
    content: str | None = None
    """A hash by which its file is known under another name."""


def content_of(path: str) -> str | None:
    return sha256(ends_of(Path(path))).hexdigest()[:16] if Path(path).is_file() else None


class _File(sf.Frozen):
    format: Literal["specflow-alignment-1"]
    exposures: tuple[Exposure, ...] = Field(min_length=2)


@dataclass(frozen=True)
class Alignment:
    """What `register` finds and `align` applies. The first exposure is the reference."""

    exposures: tuple[Exposure, ...]
    files: tuple[Path, ...] = ()

    def fingerprint(self) -> str:
        return repr(self.exposures)

    def motion(self, exposure: Exposure) -> dict[str, Any]:
        """An exposure's shift at the centre of the reference, its rotation and its scale."""
        matrix, centre = np.array(exposure.matrix), (np.array(self.exposures[0].size) - 1) / 2
        (a, b), (c, d) = matrix[:, :2]
        if mirrored := bool(a * d < b * c):  # left for right, before the turn
            a, c = -a, -c
        return {
            "mirrored": mirrored,
            "shift": (matrix @ (*centre, 1) - centre).tolist(),
            "rotation": float(np.degrees(np.arctan2(c - b, a + d))),
            "scale": float(np.sqrt(abs(a * d - b * c))),
        }

    def figures(self) -> dict[str, Any]:
        return {"exposures": [each.model_dump() | self.motion(each) for each in self.exposures]}

    def name_of(self, path: str) -> str | None:
        """The exposure that a file is, by its content or else by its name."""
        content, place = content_of(path), Path(path).absolute().as_posix()
        same = [each.name for each in self.exposures if content and each.content == content]
        named = (each.name for each in self.exposures if place.endswith(f"/{each.name}"))
        return same[0] if len(same) == 1 else next(named, None)

    def save(self, path: str | Path, *, overwrite: bool = False) -> "Alignment":
        """Write the JSON file that `align --transform` reads."""
        document = _File(format="specflow-alignment-1", exposures=self.exposures).model_dump()
        with saving(path, overwrite=overwrite) as temporary:
            temporary.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
        return dataclasses.replace(self, files=(Path(path),))

    def __str__(self) -> str:
        lines = [f"Wrote {path}" for path in self.files]
        for each in self.exposures[1:]:
            mirrored, (x, y), rotation, scale = self.motion(each).values()
            evidence = f"{each.tiles} tiles" if each.tiles else "the tie points"
            lines.append(
                f"  {each.name}: {'mirrored, ' * mirrored}shifted {x:.2f},{y:.2f} pixels, "
                f"turned {rotation:.4f}° clockwise, "
                f"scaled {scale:.5f}; {evidence} agree within {each.residual:.2g} pixel"
            )
        return "\n".join(lines)


def _as_alignment(value: Any) -> Any:
    if not isinstance(value, str | os.PathLike):
        return value
    path = locate(value)
    try:
        return Alignment(_File.model_validate_json(read_text(path)).exposures, (path,))
    except ValidationError as error:
        raise sf.InputError(
            f"{path} is not a transform from `specflow register`: {error.errors()[0]['msg']}"
        ) from error


AlignmentInput = Annotated[Alignment, BeforeValidator(_as_alignment)]
