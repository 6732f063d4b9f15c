"""The `tag` stage."""

import dataclasses
import re

import specflow as sf
from specflow.raster import Credits


class Tag(sf.Stage):
    """Set a picture's creator, rights, description and resolution. The pixels stay as they are."""

    name = "tag"

    creator: str | None = sf.option(None, "Who made the image.")
    rights: str | None = sf.option(None, "Its copyright or licence.")
    description: str | None = sf.option(None, "What it shows.")
    ppi: float | None = sf.option(None, "Pixels to an inch of the object.", gt=0, le=1e6)

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        texts = self.model_dump(include={"creator", "rights", "description"}, exclude_none=True)
        if not (texts or self.ppi):
            raise sf.OptionError("tag: give --creator, --rights, --description or --ppi")
        stated = spec.credits or Credits()
        # Viewers put XMP before the TIFF tags, so what it says of these must go.
        stale = [f"dc:{name}" for name in texts] + [r"tiff:[XY]Resolution"] * bool(self.ppi)
        pattern = r'<({0})\b[^>]*(?<!/)>.*?</\1>|\s(?:{0})="[^"]*"'.format("|".join(stale))
        xmp = stated.xmp and re.sub(pattern, "", stated.xmp, flags=re.DOTALL)
        output = spec.replace(
            credits=dataclasses.replace(stated, xmp=xmp, **texts) if texts or xmp else spec.credits,
            resolution=(self.ppi, self.ppi) if self.ppi else spec.resolution,
        )
        return sf.Step(output, lambda block, window: block, stored=True, neutral=True)
