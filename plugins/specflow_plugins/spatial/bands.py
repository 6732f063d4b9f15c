"""The `bands` stage."""

import specflow as sf
from specflow.options import Words
from specflow_plugins.spatial.selection import BAND_LIST_HELP, band_indices


class Bands(sf.Stage):
    """Select, reorder or drop bands. Values stay as they are stored."""

    name = "bands"

    select: Words | None = sf.option(
        None, f"The bands to keep, in this order: {BAND_LIST_HELP}.", min_length=1
    )
    drop: Words = sf.option((), "The bands to leave out, listed in the same way.")
    drop_bad: bool = sf.option(False, "Leave out the bands that the file marks as bad.")

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        if not (self.select or self.drop or self.drop_bad):
            raise sf.OptionError("bands: say which, with --select, --drop or --drop-bad")
        every = list(range(len(spec.bands)))
        allowed = set(spec.good_bands if self.drop_bad else every)
        allowed -= set(band_indices(spec, self.drop))
        selected = band_indices(spec, self.select) if self.select else every
        if not (kept := [index for index in selected if index in allowed]):
            raise sf.OptionError("bands: no band is left; drop fewer")
        output = spec.of_bands(kept)
        if spec.classes and spec.quantity != "class":  # a class map with further layers
            labels = [index in spec.label_bands for index in kept]
            quantity = "class" if all(labels) else spec.quantity
            output = output.replace(classes=spec.classes if any(labels) else (), quantity=quantity)
        # A profile describes the first three bands: dropping an alpha band leaves it true.
        if kept != every and kept != [0, 1, 2]:
            output = output.replace(icc_profile=None)
        identifiable = kept == every or bool(output.band_names or output.wavelengths)
        return sf.Step(output, lambda block, window: block[kept], stored=True, neutral=identifiable)
