"""Labels and legends in the files that people have."""

import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import rasterio.warp
import shapely

import specflow as sf
from specflow.sampling import read_legend
from support import CRS, TRANSFORM, write_tiff

PLACES = np.column_stack(TRANSFORM @ (np.array([1.5, 4.5, 7.5]), np.array([2.5, 2.5, 8.5])))
DEGREES = np.transpose(rasterio.warp.transform(CRS, "EPSG:4326", *PLACES.T))
SPECIES = ["pine", "birch", "pine"]


@pytest.fixture(autouse=True)
def image(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tiff("image.tif", np.arange(100, dtype="f4").reshape(1, 10, 10))


def check(labels, field="species", **options):
    samples = sf.sample("image.tif", labels=labels, field=field, **options)
    assert (samples.values.ravel().tolist(), samples.labels.tolist()) == ([21, 24, 87], SPECIES)


def rows(places):
    return [[*place, name] for place, name in zip(places.tolist(), SPECIES, strict=True)]


@pytest.mark.parametrize("header", ["x,y", "Easting (m),Northing (m)", "POINT_X,POINT_Y"])
def test_a_table_of_map_coordinates_needs_its_crs(header):
    lines = [",".join(map(str, row)) for row in rows(PLACES)]
    Path("stems.csv").write_text("\n".join([f"{header},Species", *lines]))
    with pytest.raises(sf.InputError, match="layer_crs"):
        check("stems.csv")
    check("stems.csv", layer_crs=CRS)


def test_latitude_may_come_first_with_decimal_commas_and_a_gap():
    lines = [f"{y};{x};{name}".replace(".", ",") for x, y, name in rows(DEGREES)]
    Path("stems.csv").write_text("\n".join(["Plot 4", "", "Lat;Lon;species", *lines, ";;pine"]))
    with pytest.warns(sf.SpecflowWarning, match=r"1 of 4 features in stems.csv \(id 7\)"):
        check("stems.csv")


def test_a_table_without_coordinates_says_what_to_call_them():
    Path("stems.csv").write_text("a,b,species\n1,2,pine\n")
    with pytest.raises(sf.InputError, match="head them x and y"):
        check("stems.csv")


def test_a_workbook_and_the_extra_that_it_needs(monkeypatch):
    book = openpyxl.Workbook()
    book.active.append(["Measured in June"])
    sheet = book.create_sheet("stems")
    for row in [["Plot 4"], [], ["longitude", "latitude", "species"], *rows(DEGREES)]:
        sheet.append(row)
    book.save("stems.xlsx")
    check("stems.xlsx", layer="stems")
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(sf.InputError, match=r"specflow-imaging\[excel\]"):
        check("stems.xlsx")


def test_a_kmz_and_a_zipped_folder(gis):
    mark = "<Placemark><name>{}</name><Point><coordinates>{},{}</coordinates></Point></Placemark>"
    marks = "".join(mark.format(name, x, y) for x, y, name in rows(DEGREES))
    with zipfile.ZipFile("stems.kmz", "w") as archive:
        archive.writestr("doc.kml", f"<kml><Document>{marks}</Document></kml>")
    check("stems.kmz", "Name")
    gis.write("stems.shp", shapely.points(PLACES), species=SPECIES)
    for folders in (["2024"], ["2024", "2025"]):
        with zipfile.ZipFile("stems.zip", "w") as archive:
            archive.writestr("__MACOSX/2024/._stems.shp", b"")
            for part in Path().glob("stems.[sdp]*"):
                for folder in folders:
                    archive.write(part, f"{folder}/{part}")
        check("stems.zip", layer="2025/stems.shp" if folders[1:] else None)


@pytest.mark.parametrize(
    "style",
    [
        '<paletteEntry value="1" label="pine" color="#267300"/>',
        '<category value="pine" symbol="0"/><category value="" symbol="1"/><symbols>'
        '<symbol name="0"><Option name="color" value="38,115,0,255"/></symbol></symbols>',
        '<category value="1" label="pine" symbol="0"/><symbols><symbol name="0">'
        '<prop k="color" v="38,115,0,255"/></symbol></symbols>',
    ],
)
def test_a_qgis_style_is_a_legend(style):
    Path("style.qml").write_text(f"<!DOCTYPE qgis PUBLIC 'qgis.dtd' 'SYSTEM'><qgis>{style}</qgis>")
    (found,) = read_legend(Path("style.qml"))
    assert (found.value, found.name, found.colour) == (1, "pine", (38, 115, 0))


def test_a_zipped_table_is_to_be_unpacked():
    with zipfile.ZipFile("stems.zip", "w") as archive:
        lines = "".join(f"{x},{y},{name}\n" for x, y, name in rows(DEGREES))
        archive.writestr("stems.csv", f"lon,lat,species\n{lines}")
    with pytest.raises(sf.InputError, match="unpack it"):
        check("stems.zip")
    with zipfile.ZipFile("stems.zip") as archive:
        check(archive.extract("stems.csv"))
