"""The `linearize` stage."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

import specflow as sf
from specflow.raster import LINEAR_QUANTITIES
from specflow.remote import as_path
from specflow_plugins.radiometry import tone_curves
from specflow_plugins.radiometry.coefficients import (
    BY_BAND_HELP,
    BandTable,
    ByBand,
    as_table,
    is_table_file,
    per_band,
)
from specflow_plugins.radiometry.tone_curves import Curve

_FOURTEEN_BITS, _SIXTEEN_BITS = 2**14 - 1, 2**16 - 1
_HIGHEST_FRACTION = 8  # highlights pass 1, but counts pass this
_MOST_TABLE_ENTRIES = 2**22
_RUN = 2**14
_PROFILE_BYTES = 16 * 2**20


def _as_curve(value: Any) -> Any:
    if isinstance(value, str) and value.lower() in ("srgb", "icc"):
        return value.lower()
    if not isinstance(value, str | Path) or is_table_file(value):
        return as_table(value)
    if as_path(value).suffix.lower() not in (".icc", ".icm"):
        raise ValueError("give srgb, icc, an .icc file or a .csv file")
    return as_path(value)


CurveInput = Annotated[
    Literal["srgb", "icc"] | BandTable | sf.InputFile, BeforeValidator(_as_curve)
]


class Linearize(sf.Stage):
    """Undo a camera's or a file's tone curve, so that values are proportional to light.

    The result is scale * curve((value - black) / (white - black)). Without --gamma or --curve,
    the curves are those of the image's ICC profile. Values below black keep their sign.
    """

    name = "linearize"

    gamma: ByBand | None = sf.option(
        None, f"The decoding exponent, such as 2.2: {BY_BAND_HELP}.", metavar="NUMBERS"
    )
    curve: CurveInput | None = sf.option(
        None,
        "srgb; icc, for the image's own profile; an .icc file; or a CSV file of measurements, "
        "with the light in a column `linear` and the recorded values in the others.",
        metavar="srgb|icc|FILE",
    )
    black: ByBand = sf.option(
        0.0, "The value that becomes 0, given like --gamma.", metavar="NUMBERS"
    )
    white: float | None = sf.option(
        None,
        "The value that becomes 1: 4095 for 12 bits. By default, the file's white level, or else "
        "its full scale, or 1 for floats. Data that does not suit the default is refused.",
        per_capture=True,
        gt=0,
    )
    scale: ByBand = sf.option(1.0, "A factor on the result, given like --gamma.", metavar="NUMBERS")

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        spec.require_values(self.name)
        if self.gamma is not None and self.curve is not None:
            raise sf.OptionError("linearize: --gamma and --curve are two curves; give one")
        is_straight = self.gamma is not None and np.all(per_band(self.gamma, spec, "--gamma") == 1)
        if spec.quantity in LINEAR_QUANTITIES and not is_straight:
            raise sf.InputError(
                "linearize: the input is linear already, as camera raw and corrected values are; "
                "drop the stage, or pass --quantity counts if it is not"
            )
        scale = per_band(self.scale, spec, "--scale", positive=True).ravel()
        level = self.white or spec.saturation_level
        if isinstance(self.curve, BandTable):
            if self.black:
                raise sf.OptionError("linearize: a measured --curve has its black; drop --black")
            curves = tone_curves.measured_curves(self.curve, spec)
        else:
            curves = self._from_black_to_white(spec, level or 1.0)
        convert = _Conversion(spec, curves, scale)
        tops = convert.values(np.full((len(spec.bands), 1), level or 1.0, np.float64))
        top = float(tops[0, 0]) if level and np.ptp(tops) == 0 else None
        output = spec.derive(quantity="linear", white_level=top)
        is_known = self.white or spec.white_level or isinstance(self.curve, BandTable)
        apply = convert if is_known else _with_white_checked(convert, spec)
        scratch = 32 + len(spec.bands)
        return sf.Step(output, apply, scratch=scratch, stored=True, keeps_glints=top is None)

    def _from_black_to_white(self, spec: sf.RasterSpec, white: float) -> list[Curve]:
        blacks = per_band(self.black, spec, "--black").ravel().tolist()
        if max(blacks) >= white:
            raise sf.OptionError(f"linearize: --black must be below the white level, {white:g}")
        curves = self._curves(spec)
        if len(curves) == 1 and len(set(blacks)) == 1:
            return [_between(curves[0], blacks[0], white)]
        return [_between(curves[i % len(curves)], black, white) for i, black in enumerate(blacks)]

    def _curves(self, spec: sf.RasterSpec) -> list[Curve]:
        """One for all bands, or some that repeat along them."""
        if self.gamma is not None:
            gammas = per_band(self.gamma, spec, "--gamma", positive=True).ravel().tolist()
            return list(map(tone_curves.power, gammas if len(set(gammas)) > 1 else gammas[:1]))
        if self.curve == "srgb":
            return [tone_curves.srgb]
        profile = _read_profile(self.curve) if isinstance(self.curve, Path) else spec.icc_profile
        if not profile:
            raise sf.OptionError(
                "linearize: the input has no ICC profile; give --gamma (such as 2.2) or --curve"
            )
        curves = tone_curves.profile_curves(profile)
        if len(spec.bands) % len(curves):
            raise sf.InputError(
                f"linearize: the ICC profile is for RGB, but the input has {len(spec.bands)} "
                "bands; leave out an alpha band with `! bands --select 1-3`"
            )
        return curves


def _read_profile(path: Path) -> bytes:
    if not path.is_file() or path.stat().st_size > _PROFILE_BYTES:
        raise sf.InputError(f"--curve {path} is not an ICC profile of at most 16 MiB")
    return path.read_bytes()


def _between(curve: Curve, black: float, white: float) -> Curve:
    """The curve on the image's own values, mirrored below black so that noise keeps its mean."""

    def convert(values: sf.Array) -> sf.Array:
        fraction = (values - black) / (white - black)
        return np.asarray(np.copysign(curve(np.abs(fraction)), fraction))

    return convert


class _Conversion:
    """The block function. Values of 8 or 16 bits are looked up in a table of every result."""

    def __init__(self, spec: sf.RasterSpec, curves: list[Curve], scale: sf.Array) -> None:
        self.spec, self.curves, self.scale = spec, curves, scale.tolist()
        self.tables: sf.Array | None = None
        are_alike = len(curves) == 1 and np.ptp(scale) == 0 and not spec.is_scaled
        rows, entries = 1 if are_alike else len(spec.bands), 256**spec.dtype.itemsize
        if rows * entries <= _MOST_TABLE_ENTRIES:
            codes = np.arange(entries, dtype=f"u{spec.dtype.itemsize}").view(spec.dtype)
            self.tables = self.values(spec.decode(np.tile(codes, (rows, 1)), np.float64))

    def values(self, decoded: sf.Array) -> sf.Array:
        result = np.empty(decoded.shape, self.spec.float_dtype)
        for index, band in enumerate(decoded):
            result[index] = self.scale[index] * self.curves[index % len(self.curves)](band)
        if self.spec.marks_saturation:
            np.copyto(result, decoded, where=np.isnan(decoded))
        return result

    def __call__(self, block: sf.Array, window: sf.Window) -> sf.Array:
        if self.tables is None:
            return self.values(self.spec.decode(block))
        result = np.empty(block.shape, self.tables.dtype)
        rows = len(self.tables)
        codes = block.view(f"u{block.itemsize}").reshape(rows, -1)
        for table, given, made in zip(self.tables, codes, result.reshape(rows, -1), strict=True):
            # NumPy widens the codes first, which stays in the cache for a short run of them; and
            # with "clip" it writes straight to the output.
            for start in range(0, len(given), _RUN):
                table.take(given[start : start + _RUN], out=made[start:][:_RUN], mode="clip")
        return result


def _with_white_checked(
    convert: _Conversion, spec: sf.RasterSpec
) -> Callable[[sf.Array, sf.Window], sf.Array] | sf.FirstPass[float]:
    """The conversion, made to refuse data whose white is not the one that its type suggests."""

    def brightest(block: sf.Array, window: sf.Window) -> float:
        plain = spec.dtype.kind != "f" and spec.nodata is None and not spec.is_scaled
        return float(np.fmax.reduce(block if plain else spec.decode(block), None, initial=0))

    def convert_fractions(block: sf.Array, window: sf.Window) -> sf.Array:
        if _HIGHEST_FRACTION < (value := brightest(block, window)) < np.inf:
            raise sf.InputError(
                f"linearize takes floats as fractions of white, but these reach {value:g}; give "
                "the value of white with --white, such as 255, 4095 or 65535"
            )
        return convert(block, window)

    def finish(value: float) -> _Conversion:
        if 0 < value <= _FOURTEEN_BITS:
            bits = next(n for n in (8, 10, 12, 14) if value < 2**n)
            raise sf.InputError(
                f"linearize: the 16-bit input reaches only {value:g}, as {bits}-bit data would; "
                f"give --white {2**bits - 1} if it is that, or --white 65535 if it is just dark"
            )
        return convert

    if (top := spec.largest_code) is None:
        return convert_fractions
    # A colour profile describes the whole range of the type.
    if top <= _FOURTEEN_BITS or (top == _SIXTEEN_BITS and spec.icc_profile):
        return convert
    if top != _SIXTEEN_BITS or spec.live:
        raise sf.OptionError(
            f"linearize cannot tell how many bits of this {spec.dtype} input are in use; give "
            "--white, such as 4095 for 12 bits or 65535 for 16"
        )
    return sf.FirstPass(
        brightest, max, finish, enough=lambda value: value > _FOURTEEN_BITS, per_capture=True
    )
