"""ENVI: a raw data file, filled in whole lines, and its header."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

import specflow as sf
from specflow.engine import Chunk, Piece, Placed
from specflow.tables import EnviHeader
from specflow_plugins.formats.envi_metadata import OWN_KEY, header_text
from specflow_plugins.formats.envi_place import place_entries
from specflow_plugins.formats.envi_reader import is_envi_header

_AXES = {"bil": (1, 0, 2), "bip": (1, 2, 0), "bsq": (0, 1, 2)}


class EnviWriter(sf.Writer):
    """NAME.hdr with NAME.img; NAME.bil.hdr with NAME.bil."""

    name = "ENVI"
    suffixes = (".hdr",)

    interleave: Literal["bil", "bip", "bsq"] | None = sf.option(
        None, "ENVI: the order of the values; bil, unless the name ends in .bip.hdr or .bsq.hdr."
    )

    def plan(self, spec: sf.RasterSpec, name: str, side: int) -> sf.Sink:
        if spec.dtype == np.int8:
            raise sf.OptionError("ENVI has no int8; pass --dtype int16")
        place_entries(spec)  # refuses a grid that the header cannot hold, before any work
        by_name = Path(_data_name(name)).suffix[1:].lower()
        interleave = self.interleave or (by_name if by_name in _AXES else "bil")
        lines = min(spec.height, max(1, side * side // spec.width))
        return _Envi(spec, name, (lines, spec.width), interleave=interleave)

    def recognises(self, path: Path) -> bool:
        # A header with a data file of another name would be left describing two.
        data_files = EnviHeader(path, {}).data_files()
        is_ours = is_envi_header(path) and OWN_KEY.encode() in path.read_bytes()
        return is_ours and all(f.name == _data_name(path.name) for f in data_files)


def _data_name(header_name: str) -> str:
    stem = Path(header_name).stem
    return stem if Path(stem).suffix.lower() in EnviHeader.DATA_SUFFIXES[1:] else f"{stem}.img"


@dataclass
class _Envi(sf.Sink):
    interleave: str = "bil"

    @property
    def companions(self) -> tuple[str, ...]:
        # GDAL would let a stale sidecar override the new header.
        return tuple(_data_name(self.name) + suffix for suffix in ("", ".aux.xml", ".ovr"))

    def encode(self, block: sf.Array, chunk: Chunk) -> list[Piece]:
        spec, top, file = self.spec, self.window(chunk).top, _data_name(self.name)
        ordered = block.transpose(_AXES[self.interleave])
        planes = np.ascontiguousarray(ordered, spec.dtype.newbyteorder("<")).reshape(
            len(block) if self.interleave == "bsq" else 1, -1
        )
        line = spec.width * spec.pixel_bytes // len(planes)
        return [
            Piece(file, plane.view(np.uint8).data, (index * spec.height + top) * line)
            for index, plane in enumerate(planes)
        ]

    def finish(self, folder: Path, chunks: Mapping[Chunk, Sequence[Placed]]) -> None:
        (folder / self.name).write_text(header_text(self.spec, self.interleave), encoding="utf-8")
