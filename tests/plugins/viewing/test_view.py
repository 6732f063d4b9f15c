"""The viewer, in a headless Chromium that opens it as a file."""

import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import specflow as sf
from specflow.raster import Category
from support import CRS, TRANSFORM

NAME = "</script><img src=x onerror=alert(1)>"
RED = 250, 10, 10


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def layers(tmp_path, rng):
    """A cube of 300 x 400 pixels, and a map at half its resolution whose left half is red."""
    place = {"crs": CRS, "transform": TRANSFORM}
    cube = rng.uniform(0.1, 0.2, (12, 300, 400)).astype(np.float32)
    sf.from_array(cube, wavelengths="400:950:50", **place).write(tmp_path / "cube.tif")
    labels = np.repeat(np.array([[1, 0]], np.uint8), 100, axis=1).repeat(150, axis=0)
    place["transform"] @= TRANSFORM.scale(2)
    source = sf.from_array(labels, nodata=0, **place).recipe.source
    source.spec = source.spec.replace(classes=(Category(1, NAME, RED),), quantity="class")
    sf.Raster(source).write(tmp_path / "map.tif")


def opened(browser, folder, **device):
    page = browser.new_page(**{"viewport": {"width": 1120, "height": 600}} | device)
    page.on("pageerror", lambda error: pytest.fail(str(error)))
    page.on("dialog", lambda dialog: pytest.fail("a name ran as code"))
    page.route("http*://**", lambda route: route.abort())
    page.goto((folder / "index.html").as_uri())
    return page


def colour_at(page, x, y):
    page.wait_for_function("!isDrawing && [...tiles.values()].every((tile) => tile.complete)")
    page.wait_for_timeout(100)
    return Image.open(io.BytesIO(page.screenshot())).convert("RGB").getpixel((x, y))


def saved_spectrum(page, folder):
    with page.expect_download() as download:
        page.click("text=Save as CSV")
    download.value.save_as(folder / "saved.csv")
    return sf.read_spectra(folder / "saved.csv").values[0]


def test_zoom_switch_and_click(browser, layers, cli, tmp_path):
    cli("view cube.tif map.tif -o site")
    page = opened(browser, tmp_path / "site")
    assert colour_at(page, 200, 300) == RED != colour_at(page, 600, 300)
    assert page.inner_text("#scale") == "20 m"
    assert page.inner_text("#layers li") == NAME
    page.fill("[aria-label='Opacity of map']", "50")
    assert colour_at(page, 200, 300) != RED
    page.fill("[aria-label='Opacity of map']", "100")
    page.uncheck("text=map")
    assert colour_at(page, 200, 300) != RED

    page.mouse.move(201, 301)
    page.mouse.wheel(0, -600)  # four times as large, about the pixel 100, 150
    page.wait_for_function("view.zoom === 8")
    page.press("canvas", "ArrowDown")
    page.mouse.click(201, 301)
    spectrum = saved_spectrum(page, tmp_path)
    assert "x 100, y 160; at full resolution" in page.inner_text("#readings")
    assert NAME in page.inner_text("#readings")
    assert "350050.25, 6859919.75 EPSG:32635" in page.inner_text("#position")
    picked = json.loads(cli("pick cube.tif --at 100,160 --json").out)["spectra"][0]["values"]
    np.testing.assert_array_equal(spectrum, picked)


def test_a_phone_pinches_and_taps_a_reduced_cube(browser, layers, cli, tmp_path):
    cli("view cube.tif -o site --values 1MB")
    phone = {"viewport": {"width": 400, "height": 500}, "has_touch": True}
    page = opened(browser, tmp_path / "site", **phone)
    page.touchscreen.tap(200, 151)
    spectrum = saved_spectrum(page, tmp_path)
    assert "x 198, y 150; one pixel in each 3 × 3 is kept" in page.inner_text("#readings")
    np.testing.assert_allclose(spectrum, sf.open("cube.tif").read()[:, 150, 198], rtol=1e-7)
    touches = page.context.new_cdp_session(page)
    for kind, gap in (("touchStart", 40), ("touchMove", 120)):
        fingers = [{"x": 200 + side * gap, "y": 150} for side in (-1, 1)]
        touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    page.wait_for_function("Math.abs(view.zoom - 3) < 0.01")


def test_only_an_earlier_view_is_replaced(layers, cli, tmp_path):
    cli("view map.tif -o site")
    assert "--overwrite" in cli("view cube.tif -o site", status=2).err
    cli("view cube.tif -o site --overwrite")
    (tmp_path / "site/notes.txt").write_text("mine")
    cli("view cube.tif -o site --overwrite", status=2)
    assert (tmp_path / "site/notes.txt").exists()


def test_a_master_shows_through_the_gaps_of_a_scan(cli, tmp_path):
    scan = np.arange(400, dtype=np.float32).reshape(20, 20)
    sf.from_array(scan).write("master.tif")
    sf.from_array(np.where(scan < 200, np.nan, scan)).write("scan.tif")
    cli("view master.tif scan.tif -o site")
    with Image.open(tmp_path / "site/layer1_files/5/0_0.png") as tile:
        np.testing.assert_array_equal(np.asarray(tile.convert("RGBA"))[..., 3] > 0, scan >= 200)
