"""Curves from recorded values to light: sRGB, those of an ICC profile, and measured ones."""

import struct
from collections.abc import Callable
from functools import partial

import numpy as np

import specflow as sf
from specflow_plugins.radiometry.coefficients import BandTable

Curve = Callable[[sf.Array], sf.Array]
"""Of values from 0, where 1 is white."""

_HEADER_BYTES = 128
_CURVE_TAGS = {b"RGB ": (b"rTRC", b"gTRC", b"bTRC"), b"GRAY": (b"kTRC",)}
_PARAMETER_COUNTS = (1, 3, 4, 5, 7)
_LINEAR = "linear"


def power(gamma: float) -> Curve:
    return lambda values: values**gamma


def _two_piece(
    values: sf.Array, g: float, a: float, b: float, c: float, d: float, e: float = 0, f: float = 0
) -> sf.Array:
    """A line below `d` and a power above it, in the letters of the ICC specification."""
    return np.where(values >= d, np.maximum(a * values + b, 0) ** g + e, c * values + f)


srgb: Curve = partial(_two_piece, g=2.4, a=1 / 1.055, b=0.055 / 1.055, c=1 / 12.92, d=0.04045)


def profile_curves(profile: bytes) -> list[Curve]:
    """The tone curve of each channel of an RGB or a grey ICC profile."""
    try:
        (count,) = struct.unpack_from(">I", profile, _HEADER_BYTES)
        entries = profile[_HEADER_BYTES + 4 :][: 12 * count]
        tags = {name: profile[at : at + n] for name, at, n in struct.iter_unpack(">4sII", entries)}
        names = _CURVE_TAGS.get(profile[16:20], ())
        if profile[36:40] != b"acsp":
            raise ValueError("no signature")
        curves = [_read_curve(tags[name]) for name in names if name in tags]
    except (struct.error, ValueError, IndexError, ZeroDivisionError) as error:
        raise sf.InputError("the ICC profile is damaged; give --gamma or --curve") from error
    if not names or len(curves) < len(names):
        raise sf.InputError(
            "the ICC profile has no RGB or grey tone curves; convert the image to a space that "
            "has, such as ProPhoto RGB, or give --gamma"
        )
    return curves


def _read_curve(tag: bytes) -> Curve:
    if tag[:4] == b"curv":
        (count,) = struct.unpack_from(">I", tag, 8)
        table = np.frombuffer(tag, ">u2", count, 12)
        if count < 2:
            return power(float(table[0]) / 256 if count else 1.0)
        return partial(_through, np.linspace(0, 1, count), table / 65535)
    if tag[:4] != b"para":
        raise ValueError("not a curve")
    (kind,) = struct.unpack_from(">H", tag, 8)
    g, *rest = (np.frombuffer(tag, ">i4", _PARAMETER_COUNTS[kind], 12) / 65536).tolist()
    if kind == 0:
        return power(g)
    if kind in (1, 2):  # a power that is level below its zero
        a, b, floor = [*rest, 0][:3]
        rest = [a, b, 0, -b / a, floor, floor]
    return lambda values: _two_piece(values, g, *rest)


def measured_curves(table: BandTable, spec: sf.RasterSpec) -> list[Curve]:
    """Lines through measured points, continued past the ends. They take the image's own values."""
    names = [name.lower() for name in table.columns or ()]
    if _LINEAR not in names or min(table.values.shape) < 2:
        raise sf.InputError(
            f"--curve needs two or more rows, a column called {_LINEAR!r} with the light, and the "
            "recorded values in one more column, or in one for each band"
        )
    table_rows = table.values[np.argsort(table.values[:, names.index(_LINEAR)])]
    light = table_rows[:, names.index(_LINEAR)]
    others = [index for index, name in enumerate(names) if name != _LINEAR]
    labels = tuple(names[index] for index in others) if len(others) > 1 else None
    recorded = BandTable(table_rows[:, others], labels, table.files).rows(spec, "--curve")
    if (np.diff(recorded, axis=0) <= 0).any():
        raise sf.InputError("--curve must rise with the light; leave out repeated or clipped rows")
    if recorded.max() <= 1 and spec.largest_code:
        raise sf.InputError(
            f"--curve stops at 1; give the values as the image has them, to {spec.largest_code:g}"
        )
    return [partial(_through, column, light) for column in recorded.T[: len(others)]]


def _through(recorded: sf.Array, light: sf.Array, values: sf.Array) -> sf.Array:
    slopes = np.diff(light) / np.diff(recorded)
    below, above = np.minimum(values - recorded[0], 0), np.maximum(values - recorded[-1], 0)
    return np.asarray(np.interp(values, recorded, light) + below * slopes[0] + above * slopes[-1])
