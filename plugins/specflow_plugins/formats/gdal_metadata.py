"""A spec as GDAL's metadata. What has a standard place goes there, and wins when it is read."""

import base64
import dataclasses
import functools
import html
from pathlib import Path
from typing import Any

import numpy as np

import specflow as sf
from specflow.raster import Category, ControlPoint, GroundControl, RationalPolynomials
from specflow_plugins.formats.gdal import open_dataset
from specflow_plugins.formats.gdal_bands import read_bands

# Our own items lie in the default domain, the only one that GDAL's tools carry into a copy.
_ANNOTATIONS, _STORAGE, _GRID, _CRS = (
    f"SPECFLOW_{name}" for name in ("METADATA", "STORAGE", "GRID", "CRS")
)
_MOST_GCPS = 10922  # in a GeoTIFF's tag


def read_spec(dataset: Any, path: Path) -> sf.RasterSpec:
    """Everything that a dataset says of itself. A band tagged as alpha is data like any other."""
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise sf.InputError("complex pixels are not supported")
    profile = dataset.tags(ns="COLOR_PROFILE").get("SOURCE_ICC_PROFILE")
    dtype, largest_code = np.result_type(*dataset.dtypes), _largest_code(dataset)
    spec = sf.RasterSpec(
        bands=read_bands(dataset),
        height=dataset.height,
        width=dataset.width,
        dtype=np.dtype(np.float32) if dtype == np.float16 else dtype,
        nodata=dataset.nodata,
        crs=dataset.crs.to_wkt() if dataset.crs else dataset.get_tag_item(_CRS),
        transform=None if dataset.transform.is_identity else dataset.transform,
        icc_profile=base64.b64decode(profile) if profile else None,
        white_level=largest_code,
        full_scale=largest_code,
    )
    spec = _with_own_metadata(spec, dataset)
    if not (spec.classes or spec.quantity) and (classes := _palette_classes(spec, dataset)):
        spec = spec.replace(quantity="class", classes=classes, white_level=None, full_scale=None)
    return spec.replace(
        gcps=_read_gcps(dataset) or spec.gcps,
        rpcs=_read_rpcs(dataset),
        classes=spec.classes and _with_standard_legend(spec.classes, dataset, path),
    )


def own_metadata(dataset: Any) -> str | None:
    """The annotations of a file that specflow wrote. Version 0.1 gave them a domain."""
    text: str | None = dataset.get_tag_item(_ANNOTATIONS)
    return text or dataset.get_tag_item("metadata", "SPECFLOW")


def _with_own_metadata(spec: sf.RasterSpec, dataset: Any) -> sf.RasterSpec:
    """Another program may have carried our items over to other values, or to another grid."""
    placed = spec.replace(transform=dataset.transform)
    if dataset.get_tag_item(_GRID) == _grid(placed):  # GDAL gives the identity for none, too
        spec = placed
    # GDAL's tools leave an item with its band. rioxarray, which edits values, moves it to the file.
    items = [dataset.get_tag_item(_STORAGE, bidx=n) for n in range(dataset.count + 1)]
    if dataset.get_tag_item(_ANNOTATIONS) and _storage(spec) not in items:
        return spec.replace(history=())
    spec = spec.with_annotations(own_metadata(dataset))
    spec = spec.edited_elsewhere() if items[0] else spec
    if dataset.get_tag_item(_GRID) in (None, _grid(spec)):
        return spec
    is_resampled = spec.transform is not None and spec.capture != "ortho"
    return spec.replace(gcps=None, capture=None if is_resampled else spec.capture)


def _storage(spec: sf.RasterSpec) -> str:
    scales, offsets = np.sum([(band.scale, band.offset) for band in spec.bands], axis=0) + 0.0
    return f"{len(spec.bands)} {spec.dtype} {scales:.6g} {offsets:.6g}"


def _grid(spec: sf.RasterSpec) -> str:
    terms = () if spec.transform is None else spec.transform[:6]
    return " ".join(f"{number + 0.0:.12g}" for number in (spec.width, spec.height, *terms))


def _largest_code(dataset: Any) -> float | None:
    """That of counts with fewer bits than their type, as in a 12-bit TIFF."""
    bits = dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", "")
    is_counts = dataset.dtypes[0].startswith("uint") and dataset.scales[0] == 1
    return 2.0 ** int(bits) - 1 if bits.isdecimal() and 0 < int(bits) <= 32 and is_counts else None


def _read_gcps(dataset: Any) -> GroundControl | None:
    given, crs = dataset.gcps
    points = tuple(ControlPoint(p.row, p.col, p.x, p.y, p.z or 0.0) for p in given)
    wkt = crs.to_wkt() if crs else None
    return GroundControl(points, wkt) if points else None


def _read_rpcs(dataset: Any) -> RationalPolynomials | None:
    try:
        terms = dataset.rpcs.to_dict() if dataset.rpcs else None
    except (LookupError, ValueError) as error:
        raise sf.InputError(f"its RPCs are incomplete ({error}); export it again") from error
    if terms is None:
        return None
    for name, value in terms.items():
        if isinstance(value, list):
            terms[name] = tuple(value)
        elif name.startswith("err_") and value == -1:  # not known
            terms[name] = None
    return RationalPolynomials(**terms)


def _palette_classes(spec: sf.RasterSpec, dataset: Any) -> tuple[Category, ...]:
    """A palette's indices are labels, unless it is a ramp of greys or colours a measurement."""
    if dataset.colorinterp[0].name != "palette" or len(spec.bands) > 1 or spec.is_scaled:
        return ()
    colours = [colour[:3] for colour in dataset.colormap(1).values()]
    while colours[-2:] == colours[-1:] * 2 and len(colours) > 2:  # padding, up to the type's size
        colours.pop()
    if all(red == green == blue for red, green, blue in colours):
        return ()
    listed = enumerate(colours)
    return tuple(Category(value, None, colour) for value, colour in listed if value != spec.nodata)


def _with_standard_legend(
    classes: tuple[Category, ...], dataset: Any, path: Path
) -> tuple[Category, ...]:
    """The classes with the colours and names that a GIS shows, which it may have edited."""
    colours = dataset.colormap(1) if dataset.colorinterp[0].name == "palette" else {}
    names = _sidecar_names(path.with_name(f"{path.name}.aux.xml"))
    edited = []
    for category in classes:
        name = names.get(category.value)
        is_renamed = name and name != _printable(category.name).strip()
        colour = colours.get(category.value, category.colour)[:3]
        edited.append(Category(category.value, name if is_renamed else category.name, colour))
    return tuple(edited)


def _sidecar_names(path: Path) -> dict[int, str]:
    categories = _sidecar_elements(path, "PAMRasterBand[@band='1']/CategoryNames/*")
    return {value: (each.text or "").strip() for value, each in enumerate(categories)}


def sidecar_nodata(path: Path) -> dict[int, float]:
    """The nodata values in an `.aux.xml`, by the band's number."""
    bands = _sidecar_elements(path, "PAMRasterBand[@band][NoDataValue]")
    try:
        return {int(band.get("band")): float(band.findtext("NoDataValue")) for band in bands}
    except ValueError as error:
        raise sf.InputError(f"{path} is damaged ({error}); mend or remove it") from error


def _sidecar_elements(path: Path, pattern: str) -> list[Any]:
    """As for GDAL, an `.aux.xml` that cannot be read says nothing."""
    from defusedxml import ElementTree

    try:
        return list(ElementTree.parse(path).iterfind(pattern))
    except (OSError, ElementTree.ParseError, ValueError):
        return []


def _printable(name: str | None) -> str:
    return "".join(filter(str.isprintable, name or ""))


def geotiff_of_one_pixel(spec: sf.RasterSpec) -> bytes:
    """A file whose tags hold all of the spec that GDAL has a place for."""
    from rasterio.io import MemoryFile

    size = {"width": 1, "height": 1, "count": len(spec.bands), "dtype": spec.dtype}
    with MemoryFile() as memory:
        with open_dataset(
            memory.name, "w", driver="GTiff", photometric="minisblack", nodata=spec.nodata, **size
        ) as dataset:
            _write_place(dataset, spec)
            _write_bands(dataset, spec)
            _write_own_metadata(dataset, spec)
        return bytes(memory.getbuffer())


def _write_place(dataset: Any, spec: sf.RasterSpec) -> None:
    from rasterio.control import GroundControlPoint
    from rasterio.crs import CRS
    from rasterio.rpc import RPC

    if spec.gcps and _has_tag_for_gcps(spec):
        points = [GroundControlPoint(*dataclasses.astuple(each)) for each in spec.gcps.points]
        dataset.gcps = points, CRS.from_wkt(spec.gcps.crs) if spec.gcps.crs else CRS()
    elif spec.crs:
        dataset.crs = spec.crs
    if spec.transform is not None:
        dataset.transform = spec.transform
    if spec.rpcs:
        dataset.rpcs = RPC(**dataclasses.asdict(spec.rpcs))


def _has_tag_for_gcps(spec: sf.RasterSpec) -> bool:
    """A GeoTIFF holds either a transform or GCPs, and one CRS."""
    if not spec.gcps or spec.transform is not None or len(spec.gcps.points) > _MOST_GCPS:
        return False
    return not spec.gcps.crs or _fits_geokeys(spec.gcps.crs)


def _write_bands(dataset: Any, spec: sf.RasterSpec) -> None:
    if spec.is_scaled:
        dataset.scales = [band.scale for band in spec.bands]
        dataset.offsets = [band.offset for band in spec.bands]
    for index, band in enumerate(spec.bands, start=1):
        if band.name or band.wavelength:
            dataset.set_band_description(index, band.label(index - 1))
        if band.wavelength:
            dataset.update_tags(
                index, wavelength=repr(band.wavelength), wavelength_units="Nanometers"
            )
            dataset.update_tags(
                index, ns="IMAGERY", CENTRAL_WAVELENGTH_UM=f"{band.wavelength / 1e3:.12g}"
            )
        if band.fwhm:
            dataset.update_tags(index, ns="IMAGERY", FWHM_UM=f"{band.fwhm / 1e3:.12g}")
        if band.unit:
            dataset.set_band_unit(index, band.unit)
        if band.bad:
            dataset.update_tags(index, bbl="0")
    dataset.update_tags(1, **{f"CLASS_{c.value}": c.name for c in spec.classes if c.name})


def _write_own_metadata(dataset: Any, spec: sf.RasterSpec) -> None:
    """What has a tag of its own is left out, so that an edit of that tag leaves nothing stale."""
    gcps = None if _has_tag_for_gcps(spec) else spec.gcps
    untagged = spec.replace(gcps=gcps, rpcs=None, credits=None, resolution=None)
    items = {_ANNOTATIONS: untagged.annotations(), _GRID: _grid(spec)}
    if spec.crs and (_has_tag_for_gcps(spec) or not _fits_geokeys(spec.crs)):
        items[_CRS] = spec.crs
    dataset.update_tags(**items)
    dataset.update_tags(1, **{_STORAGE: _storage(spec)})


@functools.lru_cache(16)
def _fits_geokeys(crs: str) -> bool:
    """GeoTIFF's keys cannot state every CRS, such as an Equal Earth projection."""
    from rasterio import Affine, Env
    from rasterio.io import MemoryFile

    profile = {"width": 1, "height": 1, "count": 1, "dtype": "uint8", "transform": Affine.scale(2)}
    with Env(GDAL_PAM_ENABLED=False), MemoryFile() as memory:
        open_dataset(memory.name, "w", driver="GTiff", crs=crs, **profile).close()
        with memory.open() as dataset:
            return bool(dataset.crs == crs)


def palette(spec: sf.RasterSpec) -> sf.Array | None:
    """A class map's colours as a TIFF holds them."""
    if not spec.classes or len(spec.bands) > 1 or spec.dtype not in (np.uint8, np.uint16):
        return None
    colours = np.zeros((3, np.iinfo(spec.dtype).max + 1), np.uint16)
    for category in spec.classes:
        colours[:, category.value] = np.multiply(category.colour, 257)
    return colours


def sidecar_text(spec: sf.RasterSpec) -> str | None:
    """The `.aux.xml` from which GDAL and QGIS take class names, and a CRS that has no GeoKeys."""
    text = (
        f"<SRS>{html.escape(spec.crs)}</SRS>\n" if spec.crs and not _fits_geokeys(spec.crs) else ""
    )
    names = {category.value: category.name for category in spec.classes if category.name}
    if names and 0 <= min(names) <= max(names) < 2**16:
        shown = (html.escape(_printable(names.get(value))) for value in range(max(names) + 1))
        listed = "".join(f"<Category>{name}</Category>\n" for name in shown)
        text += f'<PAMRasterBand band="1"><CategoryNames>\n{listed}</CategoryNames></PAMRasterBand>'
    return f"<PAMDataset>{text}</PAMDataset>\n" if text else None
