"""`specflow info`."""

import dataclasses
import functools
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from specflow.api.opening import OpenOptions, expanded
from specflow.api.raster import Raster
from specflow.api.scenes import Inputs
from specflow.commands.command import Command, Message, Outcome
from specflow.errors import InputError, OptionError
from specflow.learning.trained import load_model
from specflow.limits import require_file
from specflow.options import option
from specflow.raster.combined import CombinedSource
from specflow.raster.crs import parse_crs
from specflow.raster.metadata import Signature
from specflow.raster.reading import file_and_variable, variables_in
from specflow.raster.spec import RasterSpec
from specflow.registry.discovery import registry
from specflow.report.sections import show
from specflow.spectra.reading import SpectraOptions, is_spectra_file, read_spectra
from specflow.tables.envi_header import read_envi_header
from specflow.validation import overlap
from specflow.vector.features import VECTOR_SUFFIXES, read_features

_LONGEST_LIST = 16
_MOST_FILES = 64
_HEADLINES = ("method", "samples", "accuracy", "accuracy_interval", "kappa", "rmse", "de2000")


class Info(SpectraOptions, OpenOptions, Command):
    """Describe rasters, models, polygons and spectra files."""

    name = "info"

    paths: Inputs = option(..., "The files.", positional=True, metavar="PATH...", min_length=1)

    def run(self) -> Outcome:
        if self.combination:
            found = [self._raster(self.paths)]
        else:
            found = [self._describe(each) for each in expanded(self.paths)]
        return Message("\n\n".join(map(_as_text, found)), found if len(found) > 1 else found[0])

    def _describe(self, given: Path | Raster) -> dict[str, Any]:
        if isinstance(given, Path) and not file_and_variable(given)[1]:
            require_file(given)
            if given.suffix.lower() == ".npz":
                return _model(given)
            if is_spectra_file(given):
                return _lone_library(given) or self._spectra(given)
            for reader in registry.readers:
                if spec := reader.describe(given):
                    found = {"path": str(given), "kind": "header without its data file"}
                    return found | _pixels(self.describe(spec))
            if variables := variables_in(given, self.reader):
                return self._container(given) | {"variables": variables}
            if given.suffix.lower() in VECTOR_SUFFIXES:
                with suppress(InputError):  # A GeoPackage or an archive may hold a raster.
                    return _layer(given)
        return self._raster([given])

    def _container(self, path: Path) -> dict[str, Any]:
        """Its variables are listed even if one has yet to be chosen."""
        try:
            return self._raster([path])
        except OptionError as error:
            if self.values_for(OpenOptions):
                raise
            return {"path": str(path), "kind": "file of arrays", "to_open": str(error)}

    def _raster(self, inputs: Sequence[Path | Raster]) -> dict[str, Any]:
        raster = self.open_inputs(inputs)
        source = raster.recipe.source
        parts = source.parts if isinstance(source, CombinedSource) else ()
        files = [str(part.files[0]) for part in parts if part.files]
        return {
            "path": str(next(iter(raster.files), "memory")),
            "kind": "raster",
            "files": files if len(set(files)) > 1 else None,
            **_pixels(raster.spec),
        }

    def _spectra(self, path: Path) -> dict[str, Any]:
        read = functools.partial(
            read_spectra,
            path,
            wavelengths=self.spectra_wavelengths or self.wavelengths,
            scale=self.spectra_scale,
        )
        try:
            table, doubt = read(), None
        except InputError as error:  # it may still be a light, or a sensor's responses
            table, doubt = read(reflectance=False), str(error)
        return {
            "path": str(path),
            "kind": "spectra",
            "samples": len(table),
            "names": table.names,
            "wavelengths": table.wavelengths.tolist(),
            "range": [float(table.values.min()), float(table.values.max())],
            "not_as_reflectance": doubt,
        }


def _layer(path: Path) -> dict[str, Any]:
    features = read_features(path, lines=True)
    crs = parse_crs(features.crs).to_string() if features.crs else None
    found = {"layer": features.layer, "features": len(features), "fields": features.fields}
    return {"path": str(path), "kind": "polygons or points", **found, "crs": crs}


def _pixels(spec: RasterSpec) -> dict[str, Any]:
    return {
        "shape": spec.shape,
        "dtype": str(spec.dtype),
        "nodata": "NaN" if spec.nodata != spec.nodata else spec.nodata,
        "crs": parse_crs(spec.crs).to_string() if spec.crs else None,
        "transform": [n + 0.0 for n in tuple(spec.transform)[:6]] if spec.transform else None,
        "gcps": len(spec.gcps.points) if spec.gcps else None,
        "rpcs": True if spec.rpcs else None,
        **_meaning(spec),
        "scale": [band.scale for band in spec.bands] if spec.is_scaled else None,
        "offset": [band.offset for band in spec.bands] if spec.is_scaled else None,
        "bad_bands": [n for n, band in enumerate(spec.bands, start=1) if band.bad],
        "capture": spec.capture,
        "sensor": spec.sensor,
        "white_level": spec.white_level,
        "orientation": spec.orientation if spec.orientation != 1 else None,
        "resolution": spec.resolution,
        "icc_profile": f"{len(spec.icc_profile)} bytes" if spec.icc_profile else None,
        "creator": spec.credits and spec.credits.creator,
        "rights": spec.credits and spec.credits.rights,
    }


def _lone_library(path: Path) -> dict[str, Any] | None:
    if path.suffix.lower() != ".hdr" or (header := read_envi_header(path)).data_files():
        return None
    _, spectra, samples = header.shape
    centres, _ = header.wavelengths(samples)
    return {
        "path": str(path),
        "kind": "spectral library's header without its data file",
        "samples": spectra,
        "names": header.items("spectra names", spectra),
        "wavelengths": centres if all(centres) else None,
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
        "provenance": overlap.readable(model.card.provenance),
        "held_out": model.card.held_out,
    }


def _as_text(found: dict[str, Any]) -> str:
    details = {key: value for key, value in found.items() if key not in ("path", "kind")}
    if scores := details.get("held_out"):  # --json has them all
        details["held_out"] = {
            f"mean {name}" if isinstance(scores[name], dict) else name: _rounded(scores[name])
            for name in _HEADLINES
            if name in scores
        }
    return "\n".join([f"{found['path']}: {found['kind']}", *_lines(details, "  ")])


def _rounded(figure: Any) -> Any:
    if isinstance(figure, dict):
        figure = figure.get("mean")
    if isinstance(figure, list | tuple):
        return " to ".join(str(_rounded(end)) for end in figure)
    return f"{figure:.3g}" if isinstance(figure, float) else figure


def _lines(details: dict[Any, Any], indent: str) -> list[str]:
    shown = {key: value for key, value in details.items() if value not in (None, [], (), {})}
    width = max((len(str(key)) for key in shown), default=0)
    lines = []
    for key, value in shown.items():
        label = f"{indent}{str(key).replace('_', ' '):{width}}  "
        if key == "variables":  # Their names keep their underscores.
            lines.append(label + f"\n{'':{len(label)}}".join(map(": ".join, value.items())))
        elif isinstance(value, dict):
            if inner := _lines(value, indent + "  "):
                lines += [label.rstrip(), *inner]
        elif key in ("files", "history"):
            if len(value) > _MOST_FILES:
                value = [*value[:3], "...", f"{value[-1]} ({len(value):,} in all)"]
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
