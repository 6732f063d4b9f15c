"""Where the sun stood, and which way north lies in an image."""

from typing import Self

import numpy as np
from pydantic import AwareDatetime, model_validator

import specflow as sf
from specflow.raster import parse_crs, reprojected

_WGS84 = "EPSG:4326"


class SunStage(sf.Stage):
    """A stage that may be told the sun's position."""

    sun_azimuth: float | None = sf.option(
        None, "Clockwise from true north.", per_capture=True, metavar="DEGREES", ge=-180, le=360
    )
    sun_elevation: float | None = sf.option(
        None, "Above the horizon.", per_capture=True, metavar="DEGREES", gt=0, le=90
    )
    time: AwareDatetime | None = sf.option(
        None,
        "In place of the sun's angles: when the image was taken, with the time zone, such as "
        "2024-07-15T10:30Z or 2024-07-15T12:30+02:00.",
        per_capture=True,
        metavar="TIME",
    )

    @model_validator(mode="after")
    def _one_sun(self) -> Self:
        angles = (self.sun_azimuth is not None) + (self.sun_elevation is not None)
        if angles == 1 or (angles and self.time):
            raise ValueError("give both --sun-azimuth and --sun-elevation, or else --time")
        return self

    def sun(self, spec: sf.RasterSpec) -> tuple[float, float] | None:
        """The sun's zenith angle and azimuth in radians, at the middle of the image."""
        if self.sun_azimuth is not None and self.sun_elevation is not None:
            return np.radians(90 - self.sun_elevation), np.radians(self.sun_azimuth)
        if self.time is None:
            return None
        if not _is_on_earth(spec):
            raise sf.InputError(
                f"{self.name}: --time needs an image with a CRS; give --sun-azimuth and "
                "--sun-elevation instead"
            )
        try:
            from astral import Observer
            from astral.sun import zenith_and_azimuth
        except ImportError:
            raise sf.OptionError(
                f"{self.name}: --time needs pip install 'specflow-imaging[sun]'; or give "
                "--sun-azimuth and --sun-elevation"
            ) from None

        longitude, latitude = _near_middle(spec, _WGS84)[:, 0]
        zenith, azimuth = zenith_and_azimuth(Observer(latitude, longitude), self.time)
        if zenith >= 90:
            raise sf.OptionError(
                f"{self.name}: the sun was below the horizon there at {self.time}; check the "
                "time zone of --time"
            )
        return np.radians(zenith), np.radians(azimuth)


def ground_steps(spec: sf.RasterSpec) -> sf.Array:
    """Metres to true east and north (the rows) for a step of one column and of one row.

    It holds for a CRS in degrees or feet too. Without a CRS, map units are taken as metres.
    """
    if not _is_on_earth(spec):
        grid = spec.transform
        return np.array([[grid.a, grid.b], [grid.d, grid.e]] if grid else [[1, 0], [0, -1]], float)
    longitude, latitude = _near_middle(spec, _WGS84)[:, 0]
    places = _near_middle(spec, f"+proj=aeqd +datum=WGS84 +lon_0={longitude} +lat_0={latitude}")
    return np.asarray(places[:, 1:] - places[:, :1])


def _is_on_earth(spec: sf.RasterSpec) -> bool:
    crs = parse_crs(spec.crs) if spec.crs and spec.transform else None
    return bool(crs and (crs.is_projected or crs.is_geographic))


def _near_middle(spec: sf.RasterSpec, crs: str) -> sf.Array:
    """The x and y of the image's middle, of one column further and of one row further."""
    assert spec.transform
    pixels = spec.width / 2 + np.array([0, 1, 0]), spec.height / 2 + np.array([0, 0, 1])
    return reprojected(np.array(spec.transform @ pixels), spec.crs, crs)
