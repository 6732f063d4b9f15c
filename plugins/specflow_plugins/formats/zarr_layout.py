"""The layout of a Zarr output, with the conventions that its several readers each look for."""

import base64
import json
import math
import struct
import warnings
from itertools import product
from pathlib import Path
from typing import Any, Literal
from xml.etree.ElementTree import Element, SubElement, tostring

import specflow as sf
from specflow.raster import ControlPoint, GroundControl, cf_metadata

CODEC: dict[str, Any] = {"cname": "lz4", "clevel": 5}  # zarr's default takes four times as long
DIMENSIONS = ("band", "y", "x")
BLOSC_HEADER = struct.Struct("<4B3I")  # two versions, flags, and sizes: item, data, block, frame

CHECKSUMS = ".checksums"
"""A file in an image's folder, with a `RECORD` for each chunk, row by row."""
RECORD = struct.Struct("<3I")
"""A position in the chunk's file, and the CRC-32 of the bytes before it and of those after."""

_CONVENTIONS = [
    {"name": "proj:", "uuid": "f17cb550-5864-4468-aeb7-f3180cfb622f"},
    {"name": "spatial:", "uuid": "689b58e2-cf7b-45e0-9fff-9cfc0883d6b4"},
]


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in (".zgroup", ".zarray", "zarr.json"))


def is_array(path: Path) -> bool:
    if (path / "zarr.json").is_file():
        return bool(json.loads((path / "zarr.json").read_bytes())["node_type"] == "array")
    return (path / ".zarray").is_file()


def was_written_here(folder: Path, array: Any) -> bool:
    """Whether specflow wrote the chunks. Its attribute does not tell, since xarray copies that."""
    if (folder / CHECKSUMS).exists():
        return True
    own, metadata = json.loads(array.attrs.get("specflow", "{}")), array.metadata
    if metadata.zarr_format == 2:
        return bool(own) and metadata.dimension_separator == "/"  # xarray's is "."
    return "bands" in own and "version" not in own and not array.shards  # release 0.1


def array_path(level: int) -> str:
    # In groups of their own, since xarray refuses siblings whose dimensions differ in size.
    return f"overviews/{level}/data" if level else "data"


def metadata_files(sink: sf.Sink, version: Literal[2, 3]) -> dict[str, bytes]:
    """Every file of the store but the image's chunks, with coordinates before what lists them."""
    import zarr

    files: dict[str, Any] = {}
    root = zarr.create_group(files, zarr_format=version, attributes=_multiscales(sink, version))
    for level in range(sink.levels):
        group = root.require_group(array_path(level).removesuffix("/data")) if level else root
        _add_image(group, _reduced(sink, level), sink.chunk_shape, version)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")
        zarr.consolidate_metadata(files)
    ordered = sorted(files, key=lambda key: Path(key).name.startswith((".z", "zarr.json")))
    control = _control_points(sink.spec) if version == 2 else None
    sidecar = {"data/.zarray.aux.xml": _gdal_sidecar(control)} if control else {}
    return sidecar | {key: files[key].to_bytes() for key in ordered}


def _is_rotated(spec: sf.RasterSpec) -> bool:
    return bool(spec.transform and (spec.transform.b or spec.transform.d))


def _control_points(spec: sf.RasterSpec) -> GroundControl | None:
    """Before 3.13 GDAL reads no rotated transform from Zarr, but it warps by the corners."""
    if not (spec.transform and _is_rotated(spec)):
        return spec.gcps
    corners = product((0, spec.height), (0, spec.width))
    points = (ControlPoint(y, x, *spec.transform @ (x, y)) for y, x in corners)
    return GroundControl(tuple(points), spec.crs)


def _gdal_sidecar(control: GroundControl) -> bytes:
    root = Element("PAMDataset")
    # This is GDAL's name for the array as it opens it, with x as the columns and y as the rows.
    view = SubElement(root, "DerivedDataset", name="AsClassicDataset(2,1) view of /data")
    listed = SubElement(SubElement(view, "PAMDataset"), "GCPList", Projection=control.crs or "")
    for point in control.points:
        place = {"Line": point.row, "Pixel": point.column, "X": point.x, "Y": point.y, "Z": point.z}
        SubElement(listed, "GCP", {key: str(value) for key, value in place.items()})
    return tostring(root)


def _reduced(sink: sf.Sink, level: int) -> sf.RasterSpec:
    height, width = sink.extent(level).shape
    transform = sink.spec.transform
    if transform is not None:
        a, b, c, d, e, f = tuple(transform)[:6]
        transform = type(transform)(a * 2**level, b * 2**level, c, d * 2**level, e * 2**level, f)
    return sink.spec.replace(height=height, width=width, transform=transform)


def _multiscales(sink: sf.Sink, version: int) -> dict[str, Any]:
    axes = [{"name": name, "type": "channel" if name == "band" else "space"} for name in DIMENSIONS]
    datasets = [
        {
            "path": array_path(level),
            "coordinateTransformations": [{"type": "scale", "scale": [1.0, *[2.0**level] * 2]}],
        }
        for level in range(sink.levels)
    ]
    image = {"name": sink.name, "axes": axes, "datasets": datasets}
    if version == 2:
        return {"multiscales": [image | {"version": "0.4"}]}
    return {"ome": {"version": "0.5", "multiscales": [image]}}


def _add_image(group: Any, spec: sf.RasterSpec, chunk: tuple[int, int], version: int) -> None:
    from zarr.codecs import BloscCodec, ZstdCodec

    def add(name: str, dimensions: tuple[str, ...], attributes: Any, **array: Any) -> None:
        if version == 2:
            attributes = {**attributes, "_ARRAY_DIMENSIONS": dimensions}
            array["chunk_key_encoding"] = {"name": "v2", "separator": "/"}
        else:
            array["dimension_names"] = dimensions
        group.create_array(
            name, attributes=attributes, config={"write_empty_chunks": True}, **array
        )

    coordinates, attributes = cf_metadata(spec)
    # Zstandard is slower than Blosc, but has a checksum of its own.
    checked: dict[str, Any] = {"level": 1, "checksum": True}
    for name, (dimensions, data, hints) in coordinates.items():
        add(
            name,
            dimensions,
            hints,
            data=data,
            chunks=tuple(min(length, 2**16) for length in data.shape),
            compressors={"id": "zstd", **checked} if version == 2 else ZstdCodec(**checked),
            fill_value=None,
        )
    blosc: Any = {"id": "blosc", "shuffle": 1, **CODEC}
    add(
        "data",
        DIMENSIONS,
        attributes | _zarr_attributes(spec, version),
        shape=spec.shape,
        dtype=spec.dtype,
        chunks=(len(spec.bands), *chunk),
        compressors=blosc if version == 2 else BloscCodec(shuffle="shuffle", **CODEC),
        # In version 2 readers take any fill value for nodata, so there is none without nodata.
        fill_value=None if spec.nodata is None else spec.dtype.type(spec.nodata),
    )


def _zarr_attributes(spec: sf.RasterSpec, version: int) -> dict[str, Any]:
    attributes: dict[str, Any] = {"long_name": spec.band_names} if spec.band_names else {}
    if version == 3 and spec.nodata is not None:
        as_text = base64.b64encode(struct.pack("<d", spec.nodata)).decode()  # as xarray wants
        attributes["_FillValue"] = as_text if spec.dtype.kind == "f" else math.trunc(spec.nodata)
    if spec.grid_mapping():
        attributes |= {"grid_mapping": "spatial_ref", "zarr_conventions": _CONVENTIONS}
        attributes["spatial:dimensions"] = DIMENSIONS[1:]
    if spec.crs:
        attributes["proj:wkt2"] = spec.crs
    if spec.crs and not _is_rotated(spec):  # without a transform GDAL would put it at the origin
        attributes["_CRS"] = {"wkt": spec.crs}
    if spec.transform is not None:
        attributes["spatial:transform"] = tuple(spec.transform)[:6]
    return attributes
