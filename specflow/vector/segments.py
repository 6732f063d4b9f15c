"""Objects from a vector file, or from a raster in which each has a number."""

from pathlib import Path

import numpy as np

from specflow.api.opening import open_raster
from specflow.arrays import Array
from specflow.errors import InputError, OptionError
from specflow.learning.samples import as_labels
from specflow.raster.window import Window
from specflow.threads import parallel_map
from specflow.vector.coverage import to_map
from specflow.vector.features import VECTOR_SUFFIXES, Features, read_features

_SIDE = 1024


def read_objects(path: Path, layer: str | None = None) -> Features:
    """The features of a vector file, or the outline of each number but 0 in a raster."""
    import rasterio.features
    import shapely

    if path.suffix.lower() in VECTOR_SUFFIXES or layer is not None:
        return read_features(path, layer=layer)
    recipe = open_raster(path).prepare()
    if len((spec := recipe.spec).bands) > 1:
        raise OptionError(f"{path} has {len(spec.bands)} bands; a raster of segments has one")

    def outline(window: Window) -> list[tuple[int, object]]:
        values = np.nan_to_num(spec.decode(recipe.compute(window))[0])
        distinct, codes = np.unique(values, return_inverse=True)
        try:
            numbers = as_labels(distinct)
        except InputError as error:
            raise InputError(f"{path} is not a raster of segments: {error}") from error
        corner = rasterio.Affine.translation(window.left, window.top)
        shapes = rasterio.features.shapes(codes.astype(np.int32), values != 0, transform=corner)
        return [(numbers[int(code)], shapely.geometry.shape(shape)) for shape, code in shapes]

    parts: dict[int, list[object]] = {}
    for found in parallel_map(outline, spec.window.split((_SIDE, _SIDE))):
        for number, part in found:
            parts.setdefault(number, []).append(part)
    if not parts:
        raise InputError(f"{path} holds no segments, only 0 and nodata")
    ids: Array = np.array(sorted(parts))
    whole = [shapely.union_all(own) if own[1:] else own[0] for own in map(parts.__getitem__, ids)]
    geometries = shapely.transform(whole, lambda pixels: to_map(pixels, spec))
    return Features(path, path.stem, ids, geometries, spec.crs, {}, ("segment",), {"segment": ids})
