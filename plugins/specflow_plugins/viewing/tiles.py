"""Static tiles: Deep Zoom, and level 0 of the IIIF Image API 3."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import specflow as sf
from specflow.engine import Chunk, pyramid_levels
from specflow.raster import for_screens
from specflow_plugins.viewing.pyramid import TILE, Pyramid, TileFormat
from specflow_plugins.viewing.upright import upright

_MARK = "Made with specflow"


class _TileWriter(sf.Writer):
    tile_format: TileFormat | None = sf.option(
        None, "Tiles: png is exact, with nodata transparent; by default only for class maps."
    )
    quality: int = sf.option(85, "Tiles: the quality of JPEG.", ge=1, le=100)

    _has_classes: bool = False

    def adapted(self, spec: sf.RasterSpec) -> tuple[Self, list[sf.Stage]]:
        writer = self.model_copy()
        writer._has_classes = bool(spec.classes)
        return writer, [*upright(spec), for_screens(spec)]

    def _layout(self, side: int) -> dict[str, Any]:
        return {
            "chunk_shape": (max(TILE, 1 << side.bit_length()),) * 2,
            "format": self.tile_format or ("png" if self._has_classes else "jpg"),
            "has_classes": self._has_classes,
            "quality": self.quality,
        }


class DeepZoomWriter(_TileWriter):
    """Deep Zoom: NAME.dzi, and its sRGB tiles in the folder NAME_files."""

    name = "Deep Zoom"
    suffixes = (".dzi",)

    def plan(self, spec: sf.RasterSpec, name: str, side: int) -> sf.Sink:
        return _DeepZoom(spec, name, **self._layout(side))

    def recognises(self, path: Path) -> bool:
        if path.is_dir():
            return _holds_only(path, r"\d+(/\d+_\d+\.(jpg|png))?")
        return _is_marked(path)


@dataclass(kw_only=True)
class _DeepZoom(Pyramid):
    @property
    def companions(self) -> tuple[str, ...]:
        return (f"{Path(self.name).stem}_files",)

    @property
    def levels_in_all(self) -> int:
        return pyramid_levels(self.spec, 1)

    def paths(self, tile: Chunk) -> list[str]:
        level = self.levels_in_all - 1 - tile.level
        return [f"{self.companions[0]}/{level}/{tile.column}_{tile.row}.{self.format}"]

    def describe(self, folder: Path) -> None:
        (folder / self.name).write_text(
            '<?xml version="1.0" encoding="UTF-8"?>\n'
            f"<!-- {_MARK} -->\n"
            '<Image xmlns="http://schemas.microsoft.com/deepzoom/2008" '
            f'Format="{self.format}" Overlap="0" TileSize="{TILE}">\n'
            f'  <Size Width="{self.spec.width}" Height="{self.spec.height}"/>\n</Image>\n'
        )


class IiifWriter(_TileWriter):
    """IIIF level 0: the folder NAME.iiif, with info.json and sRGB tiles, which needs no server."""

    name = "IIIF"
    suffixes = (".iiif",)

    url: str | None = sf.option(
        None,
        "IIIF: the address of the directory that will hold NAME.iiif. Without it, the tiles serve "
        "a page that lies beside them.",
    )

    def plan(self, spec: sf.RasterSpec, name: str, side: int) -> sf.Sink:
        parent = (self.url or "").rstrip("/").removesuffix(f"/{quote(name)}")
        url = f"{parent}/{quote(name)}" if self.url else quote(name)
        return _Iiif(spec, name, url=url, **self._layout(side))

    def recognises(self, path: Path) -> bool:
        tiles = r"(full|[\d,]+)(/(max|[\d,]+)(/0(/default\.(jpg|png))?)?)?"
        return _is_marked(path / "info.json") and _holds_only(path, rf"info\.json|{tiles}")


@dataclass(kw_only=True)
class _Iiif(Pyramid):
    url: str

    @property
    def levels_in_all(self) -> int:
        return pyramid_levels(self.spec, TILE)

    def paths(self, tile: Chunk) -> list[str]:
        window = self.tile_window(tile)
        region = sf.Window(*(each << tile.level for each in window)).intersect(self.spec.window)
        size = f"{window.width},{window.height}"
        requests = [f"{region.left},{region.top},{region.width},{region.height}/{size}"]
        if region == self.spec.window:
            requests += [f"full/{size}", "full/max"]
        return [f"{self.name}/{request}/0/default.{self.format}" for request in requests]

    def describe(self, folder: Path) -> None:
        smallest = self.extent(self.levels_in_all - 1)
        factors = [2**level for level in range(self.levels_in_all)]
        information = {
            "@context": "http://iiif.io/api/image/3/context.json",
            "id": self.url,
            "generator": _MARK,
            "type": "ImageService3",
            "protocol": "http://iiif.io/api/image",
            "profile": "level0",
            "width": self.spec.width,
            "height": self.spec.height,
            "maxWidth": TILE,
            "maxHeight": TILE,
            "sizes": [{"width": smallest.width, "height": smallest.height}],
            "tiles": [{"width": TILE, "height": TILE, "scaleFactors": factors}],
            "preferredFormats": [self.format],
            **({"extraFormats": ["png"]} if self.format == "png" else {}),
        }
        (folder / self.name / "info.json").write_text(json.dumps(information, indent=1))


def _is_marked(description: Path) -> bool:
    return description.is_file() and _MARK.encode() in description.read_bytes()


def _holds_only(folder: Path, pattern: str) -> bool:
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*"))
    return all(re.fullmatch(pattern, name) for name in names)
