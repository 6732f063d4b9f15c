"""The readers, and the radiometric and spatial stages, pass the checks for plugins."""

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

import specflow as sf
from specflow.testing import check_reader, check_stage, check_writer, example_raster
from specflow_plugins import formats, radiometry, spatial

IMAGE = example_raster()
SCAN = sf.from_array(IMAGE.read(), nodata=0, capture="line")
STAGES = {
    "linearize": (IMAGE, {"gamma": 2.2, "white": 4095}),
    "flat-field": (SCAN, {"dark": 90, "white": 4000}),
    "radiance": (IMAGE, {"gain": 2, "offset": 1}),
    "dark-object": (IMAGE, {}),
    "empirical-line": (SCAN, {"at": "5,5", "reflectance": 0.4}),
    "cross-track": (SCAN, {}),
    "destripe": (SCAN, {}),
    "bands": (IMAGE, {"select": "3,1"}),
    "resample-spectra": (IMAGE, {"wavelengths": "500,600"}),
    "normalized-difference": (IMAGE, {"bands": "nir,red"}),
    "stack": (IMAGE, {"layer": IMAGE.pipe("normalized-difference", bands="nir,red")}),
    "crop": (IMAGE, {"columns": "3:50"}),
    "calc": (IMAGE, {"expression": "nir / red; log(red) > 7"}),
    "warp": (IMAGE, {"crs": "EPSG:3067", "resampling": "bilinear"}),
    "resize": (IMAGE, {"width": 25}),
    "rotate": (IMAGE, {"degrees": -70}),
    "mask": (IMAGE, {"above": 3900}),
    "smooth": (IMAGE, {"sigma": 0.7}),
    "local-mean": (IMAGE, {"radius": 2}),
    "local-std": (IMAGE, {"radius": 2}),
    "majority": (sf.from_array((IMAGE.read()[:1] % 5).astype(np.uint8), nodata=0), {"radius": 2}),
}
FILES = {
    formats.ContainerReader: ["a.nc"],
    formats.EnviReader: ["a.hdr", "a.bip.hdr", "a.bsq.hdr"],
    formats.GdalReader: ["a.tif", "pages.tif", "a.png", "a.jpg"],
    formats.RawReader: ["a.dng"],
    formats.ZarrReader: ["a.zarr"],
}


def saved(path):
    """Write a small file, and give the values that it holds if they are known."""
    values = IMAGE.read()
    if path.suffix == ".dng":
        cfa = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
        tags = [(50706, "B", 4, (1, 4, 0, 0)), *cfa]
        tifffile.imwrite(path, values[0, :44, :60], photometric="cfa", extratags=tags)
        return None
    if path.suffix in (".png", ".jpg"):
        Image.fromarray(values[0].astype(np.uint8)).save(path)
        return values[:1].astype(np.uint8) if path.suffix == ".png" else None
    if path.suffix == ".nc":
        with h5py.File(path, "w") as file:
            file["cube"] = values
            for axis, name in zip(file["cube"].dims, ("band", "y", "x"), strict=True):
                axis.label = name
    elif path.stem == "pages":
        tifffile.imwrite(path, values, photometric="minisblack")
    else:
        IMAGE.write(path)
    return values


@pytest.mark.parametrize(
    "stage", radiometry.specflow_stages() + spatial.specflow_stages(), ids=lambda stage: stage.name
)
def test_every_stage(stage):
    raster, options = STAGES[stage.name]
    check_stage(stage(**options), raster)


@pytest.mark.parametrize("reader", formats.specflow_readers(), ids=lambda reader: reader.name)
def test_every_reader(tmp_path, reader):
    for number, name in enumerate(FILES[type(reader)]):
        (folder := tmp_path / str(number)).mkdir()
        check_reader(reader, folder / name, saved(folder / name))


@pytest.mark.parametrize("interleave", ["bil", "bip", "bsq"])
def test_the_envi_writer(interleave):
    check_writer(formats.EnviWriter(interleave=interleave))
