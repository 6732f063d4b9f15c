"""The `warp` stage."""

import math
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

import specflow as sf
from specflow.options import locate
from specflow.raster import Placement, Resampling, as_wkt, parse_crs
from specflow_plugins.spatial.ground import Ground, cell_area
from specflow_plugins.spatial.resampled import method_for, resampled
from specflow_plugins.spatial.swath import Swath, SwathPlacement

_PROBES = 21  # points a side by which, as in GDAL, the image's outline is found
_FAR_FROM_SEA_LEVEL = 50  # metres
_COORDINATES = 3  # longitude, latitude and height; a store with more bands is a cube
_PRODUCTS = (".nc", ".nc4", ".cdf", ".h5", ".hdf5", ".he5", ".mat")

Bounds = tuple[float, float, float, float]


def _as_text(crs: Any) -> str:
    return f"EPSG:{crs}" if str(crs).isdecimal() else str(crs)


def _coordinates_in(value: Any) -> Any:
    """A product such as EMIT's keeps its longitudes and latitudes in the file of its cube."""
    suffix = Path(value).suffix.lower() if isinstance(value, str | Path) else ""
    if suffix not in (*_PRODUCTS, ".zarr"):
        return value
    for names in ("lon,lat", "longitude,latitude"):
        with suppress(sf.OptionError):
            return sf.open(locate(value), variable=names)
    if suffix == ".zarr" and len(sf.open(locate(value)).spec.bands) <= _COORDINATES:
        return value
    raise sf.InputError(
        f"warp: {value} has no single pair of images called lon and lat; save those that it "
        f"has with `specflow run {value} --variable X,Y -o places.tif`, and give that"
    )


class Warp(sf.Stage):
    """Bring the image to another CRS, pixel size or grid, or onto the map in the first place.

    It is placed by --geolocation, or else by its own transform, GCPs or RPCs, in that order.
    """

    name = "warp"

    like: sf.RasterInput | None = sf.option(
        None, "A raster whose grid the result gets, pixel for pixel.", per_capture=True
    )
    crs: Annotated[str, BeforeValidator(_as_text)] | None = sf.option(
        None,
        "The new CRS. By default the image's own, and with --geolocation its UTM zone.",
        per_capture=True,
        metavar="EPSG:N",
    )
    resolution: float | None = sf.option(
        None, "The new pixel size in that CRS's units. By default, about as before.", ge=1e-12
    )
    geolocation: Annotated[sf.RasterInput, BeforeValidator(_coordinates_in)] | None = sf.option(
        None,
        "A raster of each pixel's longitude and latitude, or a NetCDF file that holds them.",
        per_capture=True,
    )
    elevation: float | None = sf.option(
        None, "For RPCs, the ground's height in metres; by default 0.", per_capture=True
    )
    resampling: Resampling | None = sf.option(
        None, "By default nearest, which keeps every spectrum and label as it is."
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        method = method_for(spec, self.resampling, "nearest")
        if self.like and (self.crs or self.resolution):
            raise sf.OptionError(
                "warp: --like sets the whole grid; leave out --crs and --resolution"
            )
        if self.like and not self.like.spec.transform:
            raise sf.InputError("warp: --like is not on a map; for its size alone, use `resize`")
        crs = self.like.spec.crs if self.like else as_wkt(self.crs) if self.crs else None
        placement: Any
        if self.geolocation:
            swath = Swath(self.geolocation, spec, crs)
            output = self._output(spec, swath.crs, swath.bounds, swath.resolution)
            placement = SwathPlacement(swath, output.transform)
            overlaps = bool(placement.behind(output.window).pixels)
        else:
            ground = self._ground(spec)
            crs = crs or ground.crs
            output = self._output(spec, crs, *_outline(ground, crs))
            by_model = Placement(partial(ground.pixels, output))
            placement = Placement.between(output, spec) if spec.transform else by_model
            overlaps = placement.meets(output.window, spec.window)
        if not overlaps:
            raise sf.InputError("warp: --like does not overlap the image; check its place and CRS")
        return resampled(spec, output, placement, method)

    def _ground(self, spec: sf.RasterSpec) -> Ground:
        ground = Ground(spec, self.elevation or 0)
        if not (spec.transform or spec.rpcs or (spec.gcps and len(spec.gcps.points) > 2)):
            raise sf.InputError(
                "warp: the image has no transform, RPCs or three GCPs; give --geolocation, or "
                "change its size with `resize`"
            )
        is_upright = spec.transform and not (spec.transform.b or spec.transform.d)
        if is_upright and not (self.like or self.crs or self.resolution):
            raise sf.OptionError("warp: give --like, --crs or --resolution")
        if self.crs and not ground.crs:
            raise sf.InputError(
                "warp: the image has no CRS; give --crs for it before the first `!`"
            )
        rpcs = None if spec.transform or spec.gcps else spec.rpcs
        if rpcs and self.elevation is None and abs(rpcs.height_off) > _FAR_FROM_SEA_LEVEL:
            sf.notify(
                f"warp: the ground is taken to be at 0 m, but the RPCs are centred on "
                f"{rpcs.height_off:g} m; give --elevation, or the image may lie aside"
            )
        return ground

    def _output(
        self, spec: sf.RasterSpec, crs: str | None, bounds: Bounds, size: float
    ) -> sf.RasterSpec:
        """The grid of --like, or else the north-up grid that gdalwarp would choose."""
        from affine import Affine

        if self.like:
            transform, (height, width) = self.like.spec.transform, self.like.spec.window.shape
        else:
            west, south, east, north = bounds
            spans = [round(span / size) * size for span in (north - south, east - west)]
            size = self.resolution or size
            transform = Affine(size, 0, west, 0, -size, north)
            height, width = (int(span / size + 0.5) for span in spans)
            if self.resolution and not (
                min(height, width) and height * width < 1e4 * spec.window.pixels
            ):
                raise sf.OptionError(
                    f"warp: --resolution {size:g} gives {width} x {height} pixels; it is in the "
                    "units of the new CRS, which may be degrees"
                )
        grid = {"height": height, "width": width, "crs": crs, "transform": transform}
        return spec.replace(**grid, gcps=None, rpcs=None, resolution=None)


def _outline(ground: Ground, crs: str | None) -> tuple[Bounds, float]:
    """The image's bounds in `crs`, and the pixel size that keeps the length of its diagonal."""
    height, width = ground.spec.window.shape
    probes = np.meshgrid(np.linspace(0, width, _PROBES), np.linspace(0, height, _PROBES))
    x, y = ground.coordinates(*probes, crs)
    if crs and np.ptp(x) > 180 > np.ptp(x % 360) and parse_crs(crs).is_geographic:
        # The image lies across the date line.
        x %= 360
    size = math.hypot(x[-1, -1] - x[0, 0], y[-1, -1] - y[0, 0]) / math.hypot(width, height)
    # The corners tell nothing where they have no place, or where a pole lies between them.
    usual = math.sqrt(cell_area(np.array([x, y])) / (width * height)) * (_PROBES - 1)
    size = size if usual / 2 < size < 2 * usual else usual
    if not size > 0:
        raise sf.InputError("warp: the image has no place in the new CRS; check both CRSs")
    return (np.nanmin(x), np.nanmin(y), np.nanmax(x), np.nanmax(y)), size
