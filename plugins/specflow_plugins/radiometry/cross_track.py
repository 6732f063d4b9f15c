"""The `cross-track` stage."""

from typing import Literal

import numpy as np

import specflow as sf
from specflow_plugins.radiometry.columns import Columns, column_step
from specflow_plugins.radiometry.references import require_detectors


class CrossTrack(sf.Stage):
    """Level the brightness across a strip, to that of its middle column.

    A polynomial is fitted to the mean of each column, so the ground must be alike on average from
    one side to the other. Remove haze first. For orthorectified strips, use `view-angle`.
    """

    name = "cross-track"

    degree: int = sf.option(2, "The polynomial's degree.", ge=1, le=10)
    mode: Literal["gain", "offset"] = sf.option(
        "gain", "Divide by the profile (view angle, vignetting), or subtract it (uneven haze)."
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        from numpy.polynomial import legendre

        require_detectors(spec, self.name, "use `! view-angle` instead, or ")
        across = np.linspace(-1, 1, spec.width)

        def terms(columns: Columns) -> tuple[sf.Array, sf.Array]:
            dark, gain = np.zeros_like(columns.mean), np.ones_like(columns.mean)
            uneven = []
            for band, (cells, mean) in enumerate(zip(columns.cells, columns.mean, strict=True)):
                if not (seen := cells > 0).any():
                    continue
                degree = min(self.degree, int(seen.sum()) - 1)
                fit = legendre.legfit(across[seen], mean[seen], degree, w=np.sqrt(cells[seen]))
                profile = legendre.legval(across[seen], fit)
                middle = legendre.legval(np.clip(0, *across[seen][[0, -1]]), fit)
                if self.mode == "offset":
                    dark[band, seen] = profile - middle
                elif min(profile.min(), middle) > 0:
                    gain[band, seen] = middle / profile
                else:
                    uneven.append(band)
            if uneven:
                sf.notify(
                    f"cross-track left {len(uneven)} of {len(spec.bands)} bands as they were (the "
                    f"first is {spec.band_labels[uneven[0]]}): their profile reaches 0, so it "
                    "cannot be divided by; `--mode offset` subtracts it"
                )
            return dark, gain

        return column_step(spec, self.name, terms)
