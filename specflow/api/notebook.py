"""How a raster shows itself in a notebook."""

from __future__ import annotations

import base64
from html import escape
from typing import TYPE_CHECKING

from specflow.raster.preview import preview_bands, preview_png
from specflow.raster.window import Window

if TYPE_CHECKING:
    from specflow.api.raster import Raster

_PREVIEW_BYTES = 2**24
_PREVIEW_SIDE = 384
_MOST_BANDS = 12


def raster_html(raster: Raster) -> str:
    spec = raster.spec
    bands = [
        label + (f" ({band.wavelength:g} nm)" if band.name and band.wavelength else "")
        for label, band in zip(spec.band_labels, spec.bands, strict=True)
    ]
    if len(bands) > _MOST_BANDS:
        bands = [*bands[:3], "...", bands[-1]]
    facts = {
        "bands": ", ".join(bands),
        "quantity": spec.quantity,
        "nodata": spec.nodata,
        "classes": ", ".join(f"{each.value} {each.name or ''}".strip() for each in spec.classes),
    }
    rows = "".join(
        f"<tr><th>{name}</th><td style='text-align:left'>{escape(str(value))}</td></tr>"
        for name, value in facts.items()
        if value not in (None, "")
    )
    return f"<div><code>{escape(repr(raster))}</code><table>{rows}</table>{_preview(raster)}</div>"


def _preview(raster: Raster) -> str:
    """The middle of the image: showing a raster must not start the whole job."""
    spec = raster.spec
    if spec.live or not raster.recipe.is_ready:
        return "<p>There is no preview before the whole input is read.</p>"
    side = min(_PREVIEW_SIDE, int((_PREVIEW_BYTES / raster.recipe.widest_pixel) ** 0.5))
    window = Window((spec.height - side) // 2, (spec.width - side) // 2, side, side)
    window = window.intersect(spec.window)
    picture = base64.b64encode(preview_png(spec, raster.read(window)[preview_bands(spec)])).decode()
    caption = "" if window == spec.window else f"<p>The middle: {window}</p>"
    return f"<img alt='preview' src='data:image/png;base64,{picture}'>{caption}"
