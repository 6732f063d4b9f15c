"""RGB colour spaces, and chromatic adaptation between whites."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

import specflow as sf

SpaceName = Literal["srgb", "adobe-rgb", "eci-rgb", "prophoto"]
Adaptation = Literal["bradford", "cat16", "none"]

_CONES = {
    "bradford": [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]],
    "cat16": [
        [0.401288, 0.650173, -0.051461],
        [-0.250268, 1.204414, 0.045854],
        [-0.002079, 0.048952, 0.953127],
    ],
}


def adaptation_matrix(source: Any, target: Any, method: Adaptation = "bradford") -> sf.Array:
    """The matrix on XYZ that takes the white `source` to the white `target`."""
    if method == "none":
        return np.eye(3)
    cones = np.array(_CONES[method])
    return np.asarray(np.linalg.solve(cones, np.diag((cones @ target) / (cones @ source)) @ cones))


@dataclass(frozen=True)
class ToneCurve:
    """Light is `((code + offset) / (1 + offset)) ** gamma`, or `code / slope` below the knee."""

    gamma: float
    offset: float = 0.0
    slope: float = 1.0
    knee: float = 0.0

    def encode(self, light: sf.Array) -> sf.Array:
        curved = (1 + self.offset) * light ** (1 / self.gamma) - self.offset
        return np.where(light * self.slope < self.knee, light * self.slope, curved)


@dataclass(frozen=True)
class Space:
    """An RGB space, from the chromaticities (x, y) of its primaries and its white."""

    title: str
    primaries: tuple[tuple[float, float], ...]
    white_point: tuple[float, float]
    curve: ToneCurve

    @property
    def white(self) -> sf.Array:
        x, y = self.white_point
        return np.array([x / y, 1, (1 - x - y) / y])

    @property
    def to_xyz(self) -> sf.Array:
        """The matrix from linear RGB to XYZ under the space's own white."""
        columns = np.transpose([(x, y, 1 - x - y) for x, y in self.primaries])
        return np.asarray(columns * np.linalg.solve(columns, self.white))


_D50, _D65 = (0.3457, 0.3585), (0.3127, 0.3290)

SPACES: dict[SpaceName, Space] = {
    "srgb": Space(
        "sRGB",
        ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06)),
        _D65,
        ToneCurve(2.4, offset=0.055, slope=12.92, knee=0.04045),
    ),
    "adobe-rgb": Space(
        "Adobe RGB (1998)", ((0.64, 0.33), (0.21, 0.71), (0.15, 0.06)), _D65, ToneCurve(563 / 256)
    ),
    "eci-rgb": Space(
        "eciRGB v2",
        ((0.67, 0.33), (0.21, 0.71), (0.14, 0.08)),
        _D50,
        ToneCurve(3.0, offset=0.16, slope=243.89 / 27, knee=0.08),  # L*
    ),
    "prophoto": Space(
        "ProPhoto RGB",
        ((0.7347, 0.2653), (0.1596, 0.8404), (0.0366, 0.0001)),
        _D50,
        ToneCurve(1.8, slope=16.0, knee=1 / 32),
    ),
}
