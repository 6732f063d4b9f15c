"""Readers and writers of raster files."""

import specflow as sf
from specflow.sampling import Rows
from specflow.spectra import SpectraReader
from specflow_plugins.formats.asd import AsdReader
from specflow_plugins.formats.containers import ContainerReader
from specflow_plugins.formats.envi_reader import EnviReader
from specflow_plugins.formats.envi_writer import EnviWriter
from specflow_plugins.formats.gdal_reader import GdalReader
from specflow_plugins.formats.geotiff_writer import GeoTiffWriter
from specflow_plugins.formats.png_writer import PngWriter
from specflow_plugins.formats.raw_reader import RawReader
from specflow_plugins.formats.zarr_reader import ZarrReader
from specflow_plugins.formats.zarr_writer import ZarrWriter


@sf.hookimpl
def specflow_readers() -> list[sf.Reader]:
    return [ContainerReader(), EnviReader(), GdalReader(), RawReader(), ZarrReader()]


@sf.hookimpl
def specflow_spectra_readers() -> list[SpectraReader]:
    return [AsdReader()]


@sf.hookimpl
def specflow_writers() -> list[type[sf.Writer]]:
    return [EnviWriter, GeoTiffWriter, PngWriter, ZarrWriter]


@sf.hookimpl
def specflow_truths() -> list[type[sf.Truth]]:
    return [Rows]
