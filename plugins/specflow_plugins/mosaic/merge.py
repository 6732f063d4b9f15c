"""The stage `merge`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, Self

import numpy as np

import specflow as sf
from specflow.commands import Join
from specflow.raster import Placement, Resampler, Resampling, common_spec, extent_in
from specflow_plugins.mosaic.blending import Blender, Method, PlacedScene
from specflow_plugins.mosaic.common_grid import common_grid
from specflow_plugins.mosaic.footprints import Footprint, find_footprint

_BLOCK_BYTES = 2**28
_LARGEST_BLOCK = 2048  # the scenes' own tiles along a block's edges are decoded twice
_MOST_EMPTY = 10_000  # an image this many times the area of its scenes comes from a wrong CRS


class Merge(sf.SceneStage):
    """Join the scenes into one image, whatever their grids, CRSs and band orders.

    The stages before it run on each scene, and those after it on the joined image. A pixel that
    is saturated or lacks a band in one scene is taken from another. Classes are never blended.
    """

    name = "merge"
    joins = True

    method: Literal["feather", "central", "first"] | None = sf.option(
        None,
        "Where scenes overlap: feather weights each by the distance from its edge, central takes "
        "the one whose edge is furthest, and first the first. By default feather, or for class "
        "maps central.",
    )
    resampling: Resampling | None = sf.option(
        None,
        "For scenes that are not on the image's grid. By default cubic on a map, lanczos for "
        "frames without a CRS, and nearest for classes.",
    )
    resolution: float | None = sf.option(
        None, "The side of a pixel, in map units; by default the finest scene's.", gt=0
    )
    like: sf.RasterInput | None = sf.option(None, "Take this raster's grid, CRS and extent.")
    scene_band: bool = sf.option(
        False, "Add a band, `scene`: the number, from 1, of the scene that weighs most."
    )

    def plan_scenes(self, scenes: sf.Scenes, own: Sequence[Self]) -> Join[list[Footprint | None]]:
        if self.pass_files.save or self.pass_files.load:
            raise sf.OptionError("merge fits nothing; leave out --save and --load")
        specs = _placed_specs(scenes)
        values, orders = common_spec("merge", specs, scenes.names)
        method, resampling = self._methods(values, any(spec.crs for spec in specs))
        grid = self._grid(specs)
        stored = _with_scene_band(values) if self.scene_band else _stored(values, specs, orders)
        output = stored.replace(
            height=grid.height,
            width=grid.width,
            crs=grid.crs,
            transform=grid.transform if len(specs) > 1 or scenes[0].spec.transform else None,
            resolution=_pixels_an_inch(grid, specs[0]) if values.resolution else None,
            orientation=(self.like.spec if self.like else values).orientation,
            capture="ortho",
            gcps=None,
            rpcs=None,
        )
        extents = [extent_in(grid, spec).grow(1).intersect(grid.window) for spec in specs]
        if not any(extent.pixels for extent in extents):
            raise sf.InputError("--like overlaps none of the scenes; check its place and its CRS")
        resamplers = [
            Resampler.of(Placement.between(grid, spec), spec.window, resampling, extent)
            for spec, extent in zip(specs, extents, strict=True)
        ]

        def finish(footprints: list[Footprint | None], ready: sf.Scenes) -> Blender:
            recipes = [scene.recipe for scene in ready]
            placed = list(map(PlacedScene, recipes, orders, extents, resamplers, footprints))
            return Blender(placed, output, method, self.scene_band)

        read_bytes = max(scene.recipe.source.spec.pixel_bytes for scene in scenes)
        behind = max(map(partial(_pixels_behind, _LARGEST_BLOCK), resamplers))
        scratch = values.pixel_bytes + Blender.SCRATCH + math.ceil(2 * read_bytes * behind)
        return Join(output, _footprints, finish, _block_shape(scenes, scratch), scratch)

    def _methods(self, values: sf.RasterSpec, is_map: bool) -> tuple[Method, Resampling]:
        if not values.classes:
            return self.method or "feather", self.resampling or ("cubic" if is_map else "lanczos")
        if self.method == "feather" or self.resampling not in (None, "nearest"):
            raise sf.OptionError(
                "merge would blend the labels of class maps; leave out --method and --resampling"
            )
        return self.method or "central", "nearest"

    def _grid(self, specs: Sequence[sf.RasterSpec]) -> sf.RasterSpec:
        if self.like:
            if self.resolution:
                raise sf.OptionError("--like and --resolution exclude each other; give one")
            if not self.like.spec.transform:
                raise sf.InputError("--like is not georeferenced, so it has no grid to take")
            crs = self.like.spec.crs or next((spec.crs for spec in specs if spec.crs), None)
            return self.like.spec.replace(crs=crs)
        grid = common_grid(specs, self.resolution)
        if grid.window.pixels > _MOST_EMPTY * sum(extent_in(grid, s).pixels for s in specs):
            raise sf.InputError(
                f"the scenes lie so far apart that the image would be {grid.width} x {grid.height} "
                "pixels, nearly all empty; check their CRSs with `specflow info`"
            )
        return grid


def _placed_specs(scenes: sf.Scenes) -> list[sf.RasterSpec]:
    from affine import Affine

    specs = [scene.spec for scene in scenes]
    if len(specs) == 1 and not specs[0].transform:
        return [specs[0].replace(transform=Affine.identity())]
    for name, spec in zip(scenes.names, specs, strict=True):
        if not spec.transform or spec.transform.is_degenerate:
            raise sf.InputError(
                f"{name} is not georeferenced, so merge does not know where it lies; put its world "
                "file (.tfw) beside it, or put `! stitch` first to find the places of all scenes"
            )
    return specs


def _stored(
    values: sf.RasterSpec, specs: Sequence[sf.RasterSpec], orders: Sequence[list[int]]
) -> sf.RasterSpec:
    """The scenes' integers, if they share them and one can mark the gaps; otherwise floats."""
    encodings = {
        (spec.dtype, spec.nodata, spec.saturation_code, tuple(_scales(spec, order)))
        for spec, order in zip(specs, orders, strict=True)
    }
    if any(spec.dtype.kind == "f" for spec in specs):
        return values
    dtype, nodata, _, scales = next(iter(encodings))
    if values.quantity == "class" and (len(encodings) > 1 or nodata is None):
        highest = max((category.value for category in values.classes), default=0)
        dtype = np.result_type(np.min_scalar_type(highest + 1), *(spec.dtype for spec in specs))
        return values.replace(dtype=dtype, nodata=np.iinfo(dtype).max, full_scale=None)
    is_picture = values.icc_profile or values.tone == "encoded"
    if nodata is None and (is_picture or (dtype == np.uint16 and not specs[0].crs)):
        nodata = 0  # viewers need a picture's codes, so black gives way to the gaps by one step
    if len(encodings) > 1 or nodata is None:
        return values
    bands = (
        replace(band, scale=scale, offset=offset)
        for band, (scale, offset) in zip(values.bands, scales, strict=True)
    )
    full_scale = specs[0].full_scale
    return values.replace(bands=tuple(bands), dtype=dtype, nodata=nodata, full_scale=full_scale)


def _scales(spec: sf.RasterSpec, order: Sequence[int]) -> list[tuple[float, float]]:
    return [(spec.bands[index].scale, spec.bands[index].offset) for index in order]


def _with_scene_band(values: sf.RasterSpec) -> sf.RasterSpec:
    bands = values.bands
    if values.quantity == "class" and len(bands) == 1:  # among other bands, labels go by this name
        bands, values = (replace(bands[0], name="class"),), values.replace(quantity=None)
    return values.replace(bands=(*bands, sf.Band(name="scene")), icc_profile=None)


def _pixels_an_inch(grid: sf.RasterSpec, spec: sf.RasterSpec) -> tuple[float, float] | None:
    """The scene's ppi, changed only where the image's pixels are plainly of another size."""
    assert spec.resolution is not None
    sizes = Placement.between(grid, spec).pixel_size(grid.window)
    across, down = (
        ppi if abs(size - 1) < 0.02 else ppi / size
        for ppi, size in zip(spec.resolution, sizes, strict=True)
    )
    return across, down


def _pixels_behind(side: int, resampler: Resampler) -> float:
    """The pixels of a scene that are read for each of the image."""
    return max(resampler.placement.behind(sf.Window(0, 0, side, side)).pixels / side**2, 1)


def _block_shape(scenes: sf.Scenes, scratch: int) -> tuple[int, int]:
    """Square for tiled scenes, and as wide as a scene where its rows are decoded whole."""
    pixels = min(_BLOCK_BYTES // scratch, _LARGEST_BLOCK**2)
    widest = max(scene.recipe.source.block_shape[1] for scene in scenes)
    width = max(2 ** int(math.log2(pixels) / 2), widest)
    return max(pixels // width, 1), width


def _footprints(scenes: sf.Scenes) -> list[Footprint | None]:
    return scenes.map(find_footprint, scenes, "merge (footprints)")
