"""The `radiance` stage."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np

import specflow as sf
from specflow.options import Integers
from specflow_plugins.radiometry.coefficients import (
    BY_BAND_HELP,
    ByBand,
    ByDetector,
    images_in,
    per_band,
    per_detector,
)
from specflow_plugins.radiometry.correction import REPAIR_HELP, Correction, require_uncorrected
from specflow_plugins.radiometry.references import ORIGIN_HELP, is_line_scan

_NUMBERS = "NUMBERS|FILE"


class Radiance(sf.Stage):
    """Turn counts into radiance: (counts - dark) * gain / integration time + offset.

    With an integration time alone, the result is in counts per unit of time, which is enough to
    make the strips of one camera comparable.
    """

    name = "radiance"

    gain: ByDetector | None = sf.option(
        None,
        f"Radiance for one count in one unit of time: {BY_BAND_HELP}; a CSV file with a column "
        "for each band and a row for each detector; or a gain image. 0 marks a dead detector.",
        per_capture=True,
        metavar=_NUMBERS,
    )
    dark: ByDetector | None = sf.option(
        None, "The counts without light, given like --gain.", per_capture=True, metavar=_NUMBERS
    )
    offset: ByDetector | None = sf.option(
        None, "Radiance added at the end, given like --gain.", per_capture=True, metavar=_NUMBERS
    )
    integration_time: ByBand | None = sf.option(
        None,
        "The exposure, for all bands or for each, in the unit that the gains are for.",
        per_capture=True,
        metavar="TIME",
    )
    saturation: float | None = sf.option(
        None,
        "Cells of this value or more become nodata. By default, the file's white level, or else "
        "the top of its integer type.",
        per_capture=True,
        gt=0,
    )
    repair: bool = sf.option(False, REPAIR_HELP, per_capture=True)
    origin: Integers | None = sf.option(
        None, ORIGIN_HELP, per_capture=True, metavar="X[,Y]", min_length=1, max_length=2
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        require_uncorrected(spec, self.name, "radiance", "reflectance")
        if {self.gain, self.dark, self.offset, self.integration_time} == {None}:
            raise sf.OptionError("radiance: give --gain, --integration-time, --dark or --offset")
        exposure = 1.0 if self.integration_time is None else self.integration_time
        time = per_band(exposure, spec, "--integration-time", positive=True)
        lines = is_line_scan(spec, images_in(self.gain, self.dark, self.offset), self.name)
        field = partial(per_detector, spec=spec, lines=lines, origin=self.origin)
        gain = field(1.0 if self.gain is None else self.gain, flag="--gain", saturation=np.inf)
        if not callable(gain) and not (gain > 0).any(axis=(1, 2)).all():
            raise sf.OptionError("--gain must be above 0")
        dark = field(self.dark or 0.0, flag="--dark")
        offset = field(self.offset or 0.0, flag="--offset", saturation=np.inf)
        level = self.saturation or spec.saturation_level
        correction = Correction(
            spec, gain, dark, offset, time, formula=_terms, saturation=level, repair=self.repair
        )
        return correction.step(spec.derive(quantity="radiance"))

    def record(self, *, neutral: bool = False) -> Any:
        # The numbers may differ between captures, but leaving either out changes the unit.
        record = super().record(neutral=neutral)
        unit = "+gain" * bool(self.gain) + "+time" * bool(self.integration_time)
        return dataclasses.replace(record, key=f"{record.key}{unit}")


def _terms(gain: sf.Array, dark: sf.Array, offset: sf.Array, time: sf.Array) -> list[sf.Array]:
    factor = np.where((gain > 0) & np.isfinite(gain + dark + offset), gain / time, np.nan)
    return [dark - offset / factor, factor]
