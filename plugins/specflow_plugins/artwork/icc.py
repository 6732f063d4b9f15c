"""ICC profiles: ours are written here, and any is read through Little CMS."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

import specflow as sf
from specflow.colour import D50
from specflow.raster import convert_colours
from specflow_plugins.artwork.spaces import Space, ToneCurve, adaptation_matrix

CONNECTION_WHITE = D50.white
"""Profiles give XYZ relative to this white."""

_DATE = 2024, 1, 1, 0, 0, 0  # fixed, so that the same job writes the same bytes
_NO_OPTIMIZATION = 0x100


def _fixed(values: Any) -> bytes:
    return bytes(np.rint(np.multiply(values, 2**16)).astype(">i4").tobytes())


def _text(text: str) -> bytes:
    encoded = text.encode("utf-16-be")
    return b"mluc" + struct.pack(">4xII4sII", 1, 12, b"enUS", len(encoded), 28) + encoded


def _curve(curve: ToneCurve) -> bytes:
    gain = 1 / (1 + curve.offset)
    numbers = curve.gamma, gain, curve.offset * gain, 1 / curve.slope, curve.knee
    kind, used = (3, numbers) if curve.knee else (0, numbers[:1])
    return b"para" + struct.pack(">4xH2x", kind) + _fixed(used)


def _profile(title: str, to_xyz: sf.Array, white: Any, curve: ToneCurve) -> bytes:
    """A version 4 display profile of a matrix and one curve."""
    adaptation = adaptation_matrix(white, CONNECTION_WHITE)
    colorants = np.rint(adaptation @ to_xyz * 2**16) / 2**16
    colorants[:, 1] += CONNECTION_WHITE - colorants.sum(axis=1)  # greys stay exactly neutral
    tags = {
        b"desc": _text(title),
        b"cprt": _text("No copyright; use freely"),
        b"wtpt": b"XYZ \0\0\0\0" + _fixed(CONNECTION_WHITE),
        b"chad": b"sf32\0\0\0\0" + _fixed(adaptation),
    }
    for channel, colorant in zip((b"r", b"g", b"b"), colorants.T, strict=True):
        tags[channel + b"XYZ"] = b"XYZ \0\0\0\0" + _fixed(colorant)
        tags[channel + b"TRC"] = _curve(curve)
    start = 132 + 12 * len(tags)
    table, body = struct.pack(">I", len(tags)), b""
    for signature, data in tags.items():
        table += struct.pack(">4sII", signature, start + len(body), len(data))
        body += data + bytes(-len(data) % 4)
    header = struct.pack(
        ">I4xI12s6H4s28x", start + len(body), 0x04300000, b"mntrRGB XYZ ", *_DATE, b"acsp"
    )
    return (header + _fixed(CONNECTION_WHITE)).ljust(128, b"\0") + table + body


def profile_of(space: Space) -> bytes:
    return _profile(f"{space.title} compatible", space.to_xyz, space.white, space.curve)


def profile_reader(profile: bytes) -> Callable[[sf.Array], sf.Array]:
    """A function from RGB (3, n), between 0 and 1, to the XYZ that `profile` gives it."""
    if profile[16:20] == b"CMYK":
        raise sf.InputError("the picture is CMYK; convert it to RGB in an image editor")
    white = np.array(CONNECTION_WHITE)
    # Linear channels that are X, Y and Z over their white; in floats nothing is clipped.
    linear = _profile("XYZ", np.diag(white), white, ToneCurve(1.0))

    def to_xyz(rgb: sf.Array) -> sf.Array:
        codes = np.ascontiguousarray(rgb.T[None], np.float32)
        ratios = convert_colours(codes, profile, linear, flags=_NO_OPTIMIZATION)
        return np.ascontiguousarray(ratios[0].T * white[:, None], np.float32)

    try:
        to_xyz(np.zeros((3, 1)))
    except ValueError as error:
        raise sf.InputError(
            f"render: the input's ICC profile is damaged or not for RGB ({error}); "
            "say what the space is with --input-space"
        ) from error
    return to_xyz


def as_curves_and_matrix(
    to_xyz: Callable[[sf.Array], sf.Array], top: int
) -> tuple[sf.Array, sf.Array] | None:
    """Tables (3, codes up to `top`) and a matrix that do what `to_xyz` does, if there are any."""
    matrix = to_xyz(np.eye(3)).astype(np.float64)
    inverse, codes = np.linalg.pinv(matrix), np.arange(top + 1)
    curves = inverse @ to_xyz(np.tile(codes / top, (3, 1)))
    probes = np.indices((9, 9, 9)).reshape(3, -1) * top // 8
    error = matrix @ np.take_along_axis(curves, probes, axis=1) - to_xyz(probes / top)
    return (curves.astype(np.float32), matrix) if np.abs(error).max() < 1e-5 else None
