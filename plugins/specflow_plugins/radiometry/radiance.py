"""The `radiance` stage."""

import dataclasses
from typing import Any

import numpy as np

import specflow as sf
from specflow_plugins.radiometry.coefficients import BY_BAND_HELP, BandTable, ByBand, ByDetector
from specflow_plugins.radiometry.correction import (
    REPAIR_HELP,
    SATURATION_HELP,
    Correction,
    Field,
    by_band,
    require_values,
)
from specflow_plugins.radiometry.references import (
    ORIGIN_HELP,
    is_line_scan,
    matched,
    require_detectors,
)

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
    saturation: float | None = sf.option(None, SATURATION_HELP, per_capture=True, gt=0)
    repair: bool = sf.option(False, REPAIR_HELP, per_capture=True)
    origin: sf.Integers | None = sf.option(
        None, ORIGIN_HELP, per_capture=True, metavar="X[,Y]", min_length=1, max_length=2
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        require_values(spec, self.name)
        if not (self.gain or self.dark or self.offset or self.integration_time):
            raise sf.OptionError("radiance: give --gain, --integration-time, --dark or --offset")
        time = by_band(1)
        if self.integration_time:
            time = self.integration_time.by_band(spec, "--integration-time")
            if time.min() <= 0:
                raise sf.OptionError("radiance: --integration-time must be above 0")
        gain = self._field(self.gain, spec, "--gain", 1)
        if not callable(gain) and not (gain > 0).any(axis=(1, 2)).all():
            raise sf.OptionError("radiance: --gain must be above 0")
        dark = self._field(self.dark, spec, "--dark", 0)
        offset = self._field(self.offset, spec, "--offset", 0)

        def terms(gain: sf.Array, dark: sf.Array, offset: sf.Array) -> tuple[sf.Array, sf.Array]:
            factor = np.where((gain > 0) & np.isfinite(gain + dark + offset), gain / time, np.nan)
            return dark - offset / factor, factor

        level = self.saturation or spec.white_level
        fields = gain, dark, offset
        correction = Correction.of(spec, terms, *fields, saturation=level, repair=self.repair)
        return correction.step(spec.derive(quantity="radiance"), sum(map(callable, fields)))

    def _field(
        self, given: BandTable | sf.Raster | None, spec: sf.RasterSpec, flag: str, default: float
    ) -> Field:
        if given is None:
            return by_band(default)
        if isinstance(given, BandTable):
            if len(rows := given.rows(spec, flag)) == 1:
                return rows.T[:, None]
            given = sf.from_array(rows.T[:, None])
        require_detectors(spec, f"radiance {flag} by detector")
        lines = given.spec.height == 1 or is_line_scan(spec, [given], self.name)
        return matched([given], spec, flag, lines=lines, origin=self.origin)

    def record(self, *, neutral: bool = False) -> Any:
        # The numbers may differ between captures, but leaving either out changes the unit.
        record = super().record(neutral=neutral)
        unit = "+gain" * bool(self.gain) + "+time" * bool(self.integration_time)
        return dataclasses.replace(record, key=f"{record.key}{unit}")
