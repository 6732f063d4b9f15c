"""`specflow info`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from specflow.api.opening import OpenOptions, open_raster
from specflow.commands.command import Command, Message, Outcome
from specflow.learning.trained import load_model
from specflow.options import option
from specflow.raster.meaning import Signature
from specflow.report.sections import show
from specflow.spectra.reading import read_spectra
from specflow.tables.delimited import TABLE_SUFFIXES

_LONGEST_LIST = 16


class Info(OpenOptions, Command):
    """Describe rasters, models and spectra files."""

    name = "info"

    paths: Annotated[
        tuple[Path, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
    ] = option(..., "The files.", positional=True, metavar="PATH...", min_length=1)

    def run(self) -> Outcome:
        if self.stack:
            found = [self._raster(self.paths)]
        else:
            found = [self._describe(path) for path in self.paths]
        return Message("\n\n".join(map(_as_text, found)), found if len(found) > 1 else found[0])

    def _describe(self, path: Path) -> dict[str, Any]:
        if path.suffix.lower() == ".npz":
            return _model(path)
        return _spectra(path) if path.suffix.lower() in TABLE_SUFFIXES else self._raster([path])

    def _raster(self, paths: Sequence[Path]) -> dict[str, Any]:
        raster = open_raster(paths, **self.values_for(OpenOptions))
        spec = raster.spec
        crs = None
        if spec.crs:
            from rasterio.crs import CRS

            crs = CRS.from_wkt(spec.crs).to_string()
        return {
            "path": str(raster.files[0]),
            "kind": "raster",
            "files": [str(file) for file in raster.files] if len(paths) > 1 else None,
            "shape": spec.shape,
            "dtype": str(spec.dtype),
            "nodata": "NaN" if spec.nodata != spec.nodata else spec.nodata,
            "crs": crs,
            "transform": tuple(spec.transform)[:6] if spec.transform else None,
            **_meaning(spec),
            "scale": [band.scale for band in spec.bands] if spec.is_scaled else None,
            "offset": [band.offset for band in spec.bands] if spec.is_scaled else None,
            "bad_bands": [n for n, band in enumerate(spec.bands, start=1) if band.bad],
            "capture": spec.capture,
            "sensor": spec.sensor,
            "white_level": spec.white_level,
            "resolution": spec.resolution,
            "icc_profile": f"{len(spec.icc_profile)} bytes" if spec.icc_profile else None,
        }


def _meaning(signature: Signature) -> dict[str, Any]:
    return {
        "quantity": signature.quantity,
        "bands": signature.band_labels,
        "wavelengths": signature.wavelengths,
        "classes": {each.value: each.label for each in signature.classes},
        "viewing": dataclasses.asdict(signature.viewing) if signature.viewing else None,
        "history": [str(record) for record in signature.history or ()],
    }


def _model(path: Path) -> dict[str, Any]:
    model = load_model(path)
    return {
        "path": str(path),
        "kind": "model",
        "estimator": model.name,
        "requires": model.card.requires,
        "samples": model.card.samples,
        "parameters": model.model.details(),
        "inputs": _meaning(model.inputs),
        "output": _meaning(model.output),
        "layers": list(model.layers),
        "provenance": model.card.provenance,
        "held_out": model.card.held_out,
    }


def _spectra(path: Path) -> dict[str, Any]:
    table = read_spectra(path)
    return {
        "path": str(path),
        "kind": "spectra",
        "samples": len(table),
        "names": table.names,
        "wavelengths": table.wavelengths.tolist(),
        "range": [float(table.values.min()), float(table.values.max())],
    }


def _as_text(found: dict[str, Any]) -> str:
    details = {key: value for key, value in found.items() if key not in ("path", "kind")}
    return "\n".join([f"{found['path']}: {found['kind']}", *_lines(details, "  ")])


def _lines(details: dict[Any, Any], indent: str) -> list[str]:
    shown = {key: value for key, value in details.items() if value not in (None, [], (), {})}
    width = max((len(str(key)) for key in shown), default=0)
    lines = []
    for key, value in shown.items():
        label = f"{indent}{str(key).replace('_', ' '):{width}}  "
        if isinstance(value, dict):
            lines += [label.rstrip(), *_lines(value, indent + "  ")]
        elif key in ("files", "history"):
            lines.append(label + f"\n{'':{len(label)}}".join(value))
        elif not (isinstance(value, list | tuple) and isinstance(value[0], list | dict)):
            lines.append(label + _brief(value))
    return lines


def _brief(value: Any) -> str:
    if not isinstance(value, list | tuple):
        return f"{value:.10g}" if isinstance(value, float) else show(value)
    if len(value) > _LONGEST_LIST:
        return f"{_brief(value[:3])} ... {_brief(value[-1])} ({len(value)} in all)"
    return ", ".join(map(_brief, value))
