"""Zarr stores, version 2 or 3: specflow's own, xarray's, and bare arrays."""

import base64
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import specflow as sf
from specflow.options import suggest
from specflow.raster import LabelledSource, Variable
from specflow.remote import RemotePath
from specflow_plugins.formats.named_arrays import (
    ArrayOptions,
    as_bands,
    by_role,
    input_errors,
    several_images,
    shown,
    stated_roles,
)
from specflow_plugins.formats.zarr_layout import is_array, is_zarr, was_written_here


class ZarrReader(sf.Reader):
    """A Zarr array, or a group with one image in it."""

    name = "zarr"
    reads_urls = True
    options = ArrayOptions

    def accepts(self, path: Path) -> bool:
        return is_zarr(path) or path.suffix.lower() == ".zarr"

    def variables(self, path: Path) -> dict[str, str]:
        with input_errors(f"{path} has damaged metadata"):
            images = _images_in(path) if _is_group(path) and not _first_level(path) else {}
        return {name: shown(each.data.shape, each.dimensions) for name, each in images.items()}

    def open(
        self, path: Path, variable: Sequence[str] | None = None, axes: Sequence[str] | None = None
    ) -> sf.Source:
        if not is_zarr(path):
            raise sf.InputError(f"{path} is not a Zarr store: it has no metadata")
        with input_errors(f"{path} has damaged metadata"):
            for name in variable or ():
                if not is_array(path / name):
                    hint = suggest(name, _images_in(path) if _is_group(path) else ())
                    raise sf.OptionError(f"--variable {name} is not an image in {path}; {hint}")
            names = variable or ["" if is_array(path) else _first_level(path) or _main_image(path)]
            return as_bands([ZarrSource(path, name, axes) for name in names], names)


class ZarrSource(LabelledSource):
    def __init__(self, path: Path, name: str, axes: Sequence[str] | None) -> None:
        self.files = (path,)
        self.path = (path / name if name else path).absolute()
        image, parent = _variable(self.path), self.path.parent
        is_ours = was_written_here(self.path, image.data)
        folders = filter(is_array, sorted(parent.iterdir())) if _is_group(parent) else ()
        siblings = {folder.name: _variable(folder) for folder in folders if folder != self.path}
        coordinates = {name: each for name, each in siblings.items() if each.data.ndim < 2}
        if is_ours:
            _check_complete(self.path, image, coordinates)
        image = _in_group(image, parent)
        if axes:
            roles = stated_roles(axes, image.data.shape)
            coordinates = by_role(coordinates, image.dimensions, roles)
            image = image._replace(dimensions=tuple(roles))
        super().__init__(image, coordinates, as_stored=is_ours)
        if "specflow" not in image.attributes:
            self.spec = self.spec.replace(history=())
        self.block_shape = self.array.chunks[self.axes[-2]], self.array.chunks[self.axes[-1]]

    def read(self, window: sf.Window) -> sf.Array:
        with input_errors(f"{self.files[0]} is damaged in {window}"):
            return super().read(window)


def _is_group(path: Path) -> bool:
    return is_zarr(path) and not is_array(path)


def _group_attributes(path: Path) -> dict[str, Any]:
    import zarr

    return dict(zarr.open_group(path, mode="r", use_consolidated=False).attrs)


def _pyramid(group_attributes: dict[str, Any]) -> dict[str, Any]:
    """What OME-Zarr says of a group's first image."""
    pyramids = group_attributes.get("ome", group_attributes).get("multiscales")
    return pyramids[0] if isinstance(pyramids, list) and pyramids else {}


def _first_level(group: Path) -> str | None:
    levels = _pyramid(_group_attributes(group)).get("datasets")
    return str(levels[0]["path"]) if levels and is_array(group / levels[0]["path"]) else None


def _images_in(group: Path) -> dict[str, Variable]:
    arrays = {each.name: _variable(each) for each in sorted(group.iterdir()) if is_array(each)}
    # Longitudes and latitudes may be as large as the image that they belong to.
    auxiliary = {name for each in arrays.values() for name in _coordinate_names(each)}
    return {
        name: each for name, each in arrays.items() if each.data.ndim > 1 and name not in auxiliary
    }


def _main_image(group: Path) -> str:
    """A cube goes before the planes that come with it."""
    images = _images_in(group)
    cubes = [name for name, each in images.items() if sum(n > 1 for n in each.data.shape) > 2]
    if len(best := cubes or list(images)) == 1:
        return best[0]
    if best:
        raise several_images(group, best)
    members = [each.name for each in sorted(group.iterdir()) if _is_group(each)]
    if not members:
        raise sf.InputError(f"{group} holds no image")
    raise sf.InputError(
        f"{group} holds {', '.join(members):.200}; name one, as in {group / members[0]}"
    )


def _coordinate_names(variable: Variable) -> list[str]:
    return str(variable.attributes.get("coordinates", "")).split()


def _variable(folder: Path) -> Variable:
    from specflow_plugins.formats.zarr_checks import open_checked

    array = open_checked(folder)
    attributes = dict(array.attrs)
    names = attributes.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    # xarray and GDAL take a version 2 fill value for nodata; in a bare array it is only a default.
    if array.metadata.zarr_format == 2 and names and array.metadata.fill_value is not None:
        attributes["_FillValue"] = array.metadata.fill_value
    elif array.dtype.kind == "f" and str(marker := attributes.get("_FillValue")).endswith("="):
        attributes["_FillValue"] = struct.unpack("<d", base64.b64decode(str(marker)))[0]
    return Variable(tuple(name or "" for name in names or [""] * array.ndim), array, attributes)


def _in_group(image: Variable, parent: Path) -> Variable:
    """The image with what its group says of it: GeoZarr's place, and OME-Zarr's axes."""
    stated = _group_attributes(parent) if _is_group(parent) else {}
    place = {key: value for key, value in stated.items() if key.startswith(("proj:", "spatial:"))}
    axes = [a["name"] if isinstance(a, dict) else a for a in _pyramid(stated).get("axes", ())]
    use_axes = len(axes) == image.data.ndim and not any(image.dimensions)
    dimensions = tuple(axes) if use_axes else image.dimensions
    attributes = {**place, **image.attributes}
    # OME-Zarr has no nodata, though some of its writers name dimensions as xarray does.
    if axes and "specflow" not in attributes and attributes.get("_FillValue") == 0:
        del attributes["_FillValue"]
    return Variable(dimensions, image.data, attributes)


def _check_complete(folder: Path, image: Variable, coordinates: dict[str, Variable]) -> None:
    """specflow writes every chunk, so in its own stores a missing one is damage, and not fill."""
    store = folder.parent
    if "specflow" not in image.attributes:
        raise sf.InputError(f"{store} is incomplete: its attributes are missing; copy it again")
    lost = _lost_chunks(folder, image)
    if _is_group(store):
        for name in {"band", *_coordinate_names(image), *({"x", "y"} & set(coordinates))}:
            if name not in coordinates or "" in coordinates[name].dimensions:
                raise sf.InputError(f"{store} is incomplete: `{name}` is missing; copy it again")
            if coordinates[name].data.ndim:
                lost += _lost_chunks(store / name, coordinates[name])
    if lost > 0:
        raise sf.InputError(
            f"{store} is incomplete: {lost} chunks are missing. Copy it again; or, if xarray left "
            "them out, save it from there under a new name, with write_empty_chunks=True"
        )


def _lost_chunks(folder: Path, variable: Variable) -> int:
    if not isinstance(folder, RemotePath):
        names = [file.name for file in folder.rglob("*") if file.is_file()]
    elif folder.stored.is_on_web:  # It lists nothing; the checksums tell as chunks are read.
        return 0
    else:
        names = list(folder.stored.listing())
    return max(0, int(variable.data.nchunks) - sum(name[-1].isdigit() for name in names))
