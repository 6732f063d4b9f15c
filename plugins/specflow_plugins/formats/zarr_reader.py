"""Zarr stores, version 2 or 3: specflow's own, xarray's, and bare arrays."""

import base64
import json
import struct
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import specflow as sf
from specflow_plugins.formats.zarr_layout import is_zarr


class ZarrReader(sf.Reader):
    """A Zarr array, or a group with one image in it."""

    name = "zarr"

    def accepts(self, path: Path) -> bool:
        return is_zarr(path) or path.suffix.lower() == ".zarr"

    def open(self, path: Path) -> sf.Source:
        if not is_zarr(path):
            raise sf.InputError(f"{path} is not a Zarr store: it has no metadata")
        try:
            return ZarrSource(path)
        except (ValueError, LookupError, TypeError, AttributeError, struct.error) as error:
            if isinstance(error, sf.SpecflowError):
                raise
            raise sf.InputError(f"{path} has damaged metadata: {error!r}") from error


class ZarrSource(sf.Source):
    def __init__(self, path: Path) -> None:
        import zarr

        node = zarr.open(path, mode="r")
        self.path = (
            path if isinstance(node, zarr.Array) else path / _image_in(node, path)
        ).absolute()
        self.files = (path,)
        array = self.array
        self.axes = sf.raster_axes(_dimensions(array) or [""] * array.ndim)
        self.block_shape = array.chunks[self.axes[-2]], array.chunks[self.axes[-1]]
        siblings = {}
        if is_zarr(self.path.parent):
            siblings = dict(zarr.open_group(self.path.parent, mode="r").arrays())
        self.spec = _spec(array, self.axes, siblings)
        # specflow writes every chunk, so in its own stores a missing one is damage, not fill.
        if "specflow" in array.attrs and (lost := array.nchunks - _chunk_files(self.path)) > 0:
            raise sf.InputError(f"{path} is incomplete: {lost} chunks are missing; copy it again")

    @cached_property
    def array(self) -> Any:
        import zarr

        return zarr.open_array(self.path, mode="r")

    def read(self, window: sf.Window) -> sf.Array:
        index = [slice(None)] * len(self.axes)
        index[self.axes[-2]], index[self.axes[-1]] = window.rows, window.columns
        try:
            block = self.array[tuple(index)]
        except (RuntimeError, ValueError, OSError) as error:
            raise sf.InputError(f"{self.files[0]} is damaged in {window}: {error}") from error
        if self.axes != tuple(range(block.ndim)):  # even an idle view would be copied for stages
            block = block.transpose(self.axes)
        return np.ascontiguousarray(block if block.ndim == 3 else block[None], self.spec.dtype)


def _chunk_files(folder: Path) -> int:
    return sum(file.name[-1].isdigit() and file.is_file() for file in folder.rglob("*"))


def _dimensions(array: Any) -> list[str]:
    names = array.attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    return [str(name) for name in names or ()]


def _image_in(group: Any, path: Path) -> str:
    pyramids = group.attrs.get("multiscales") or group.attrs.get("ome", {}).get("multiscales")
    if isinstance(pyramids, list) and (first := pyramids[0]["datasets"][0]["path"]) in group:
        return str(first)
    images = [name for name, array in group.arrays() if array.ndim >= 2]
    if len(images) != 1:
        remedy = f"name one, as in {path / images[0]}" if images else "it needs one"
        raise sf.InputError(f"{path} holds {len(images)} images; {remedy}")
    return str(images[0])


def _spec(array: Any, axes: tuple[int, ...], siblings: Mapping[str, Any]) -> sf.RasterSpec:
    attributes, names = dict(array.attrs), _dimensions(array)
    count, height, width = (1, *(array.shape[axis] for axis in axes))[-3:]
    own = json.loads(attributes.get("specflow", "{}"))
    coordinates = {
        role: siblings[names[axis]][...]
        for role, axis in zip(("x", "y", "band"), axes[::-1], strict=False)
        if names and names[axis] in siblings
    }
    if "wavelength" in siblings:
        coordinates["wavelength"] = siblings["wavelength"][...]
        attributes["wavelength_units"] = siblings["wavelength"].attrs.get("units")
    mapping = siblings.get(attributes.get("grid_mapping", "spatial_ref"))
    attributes = (dict(mapping.attrs) if mapping is not None else {}) | attributes
    spec = sf.labelled_spec((count, height, width), array.dtype, coordinates, attributes)
    if len(own.get("bands", ())) == count:
        profile = own["icc_profile"]
        spec = spec.replace(
            bands=tuple(sf.Band(**band) for band in own["bands"]),
            icc_profile=base64.b64decode(profile) if profile else None,
            orientation=own["orientation"],
        )
    annotations = own.get("annotations", {} if "bands" in own else own)
    return spec.replace(nodata=_nodata(array)).with_annotations(json.dumps(annotations))


def _nodata(array: Any) -> float | None:
    marker = array.attrs.get("_FillValue")
    # xarray and GDAL take a version 2 fill value for nodata; in a bare array it is only a default.
    if array.metadata.zarr_format == 2 and _dimensions(array):
        marker = array.metadata.fill_value
    if isinstance(marker, str):
        marker = struct.unpack("<d", base64.b64decode(marker))[0]
    return None if marker is None else float(marker)
