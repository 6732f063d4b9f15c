"""Stacks, averages and mosaics."""

import json
import pickle
import socket

import numpy as np
import pytest
import rasterio
import tifffile
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import specflow as sf
from specflow.errors import OutputExistsError
from support import TRANSFORM, Dilate, write_tiff


def at(top, left, size=0.5):
    return Affine(size, 0, TRANSFORM.c + left / 2, 0, -size, TRANSFORM.f - top / 2)


def numbered(folder, numbers):
    for number in numbers:
        tifffile.imwrite(folder / f"b{number}.tif", np.full((2, 2), number, np.uint16))
    return [folder / f"b{number}.tif" for number in numbers]


def order(inputs, **options):
    return sf.open(inputs, stack=True, **options).read(sf.Window(0, 0, 1, 1)).ravel().tolist()


def test_a_shells_order_becomes_natural_and_info_shows_it(cli, tmp_path):
    files = numbered(tmp_path, range(1, 15))
    finished = cli("info --stack --json", *sorted(files))
    assert json.loads(finished.out)["files"] == list(map(str, files))
    assert "--keep-order" in finished.err
    assert order(tmp_path / "b*.tif") == list(range(1, 15))
    assert order(sorted(files), keep_order=True)[:3] == [1, 10, 11]
    with pytest.raises(sf.OptionError, match="no clear order"):
        order(files[5:] + files[:5])


@pytest.mark.filterwarnings("ignore::specflow.SpecflowWarning")
@pytest.mark.parametrize(
    ("present", "typed"),
    [((2, 3, 4), [4, 3, 2]), ((100, 25), [100, 25]), ((2, 4, 8, 11), [11, 4, 8])],
)
def test_a_typed_order_is_kept(tmp_path, present, typed):
    numbered(tmp_path, present)
    assert order([tmp_path / f"b{number}.tif" for number in typed]) == typed


def test_an_image_and_heights_keep_their_own_nodata(tmp_path):
    image = write_tiff(tmp_path / "image.tif", np.array([[[5, 0]]], np.uint16), nodata=0)
    heights = write_tiff(tmp_path / "chm.tif", np.array([[[-9999, 0]]], np.float32))
    found = sf.open([image, heights], stack=True, nodata=-9999).read()
    np.testing.assert_array_equal(found, [[[5, np.nan]], [[np.nan, 0]]])


def test_rasters_with_stages_stack_and_names_stay_distinct(rng):
    image = rng.integers(99, size=(1, 20, 20), dtype=np.uint8)
    plain = sf.from_array(image, bands="red")
    both = sf.open([plain, plain.pipe(Dilate())], stack=True)
    assert both.spec.band_names == ("red_1", "red_2")
    np.testing.assert_array_equal(both.read(chunk=7), [*image, ndimage.maximum_filter(image[0], 3)])


def test_an_average_keeps_missing_and_saturated_cells(tmp_path, rng):
    frames = rng.integers(1, 4000, size=(5, 6, 7), dtype=np.uint16)
    frames[1, 0, 0], frames[2, 1, 1] = 0, 4095
    expected = frames.mean(axis=0, keepdims=True).astype(np.float32)
    expected[0, 0, 0], expected[0, 1, 1] = np.nan, 4095
    tifffile.imwrite(tmp_path / "pages.tif", frames)
    for number, frame in enumerate(frames):
        tifffile.imwrite(tmp_path / f"frame{number}.tif", frame)
    for name in ("pages.tif", "frame*.tif"):
        raster = sf.open(tmp_path / name, average=True, nodata=0, white_level=4095)
        np.testing.assert_array_equal(raster.read(), expected)


places = st.tuples(*[st.integers(0, 9)] * 2, *[st.integers(1, 12)] * 2).map(lambda p: sf.Window(*p))


@given(st.lists(places, min_size=2, max_size=6, unique=True), st.sampled_from([None, 0]))
def test_tiles_are_painted_in_order_and_gaps_are_nodata(places, nodata):
    rng, canvas, tiles = np.random.default_rng(0), np.full((2, 21, 21), np.nan), []
    for place in places:
        pixels = rng.integers(4, size=(2, *place.shape), dtype=np.uint16)
        np.copyto(canvas[:, place.rows, place.columns], pixels, where=pixels != nodata)
        tiles.append(sf.from_array(pixels, transform=at(*place[:2])))
    mosaic = pickle.loads(pickle.dumps(sf.open(tiles, mosaic=True, nodata=nodata)))
    top, left = np.min(places, axis=0)[:2]
    expected = canvas[:, top : max(p.bottom for p in places), left : max(p.right for p in places)]
    assert mosaic.spec.transform == at(top, left)
    assert (mosaic.spec.dtype == np.uint16) == (nodata == 0 or not np.isnan(expected).any())
    np.testing.assert_array_equal(mosaic.read(decode=True, chunk=8, workers=1), expected)


@pytest.fixture
def tiled(tmp_path, rng):
    """An image, cut into plain TIFFs with world files."""
    image = rng.integers(1000, size=(2, 50, 45), dtype=np.uint16)
    for tile in sf.Window(0, 0, 50, 45).split((20, 16)):
        path, corner = tmp_path / f"t_{tile.top}_{tile.left}.tif", at(*tile[:2])
        tifffile.imwrite(path, image[:, tile.rows, tile.columns], planarconfig="separate")
        world = f"0.5\r\n0\r\n0\r\n-0.5\r\n{corner.c + 0.25}\r\n{corner.f - 0.25}\r\n"
        path.with_suffix(".TFW" if tile.top else ".tfw").write_text(world)
    return image


def test_halos_cross_the_edges_of_tiles_with_world_files(tiled, tmp_path):
    mosaic = sf.open(tmp_path / "t_*.tif", mosaic=True, crs="EPSG:32635")
    mosaic.pipe(Dilate(radius=2)).write(tmp_path / "out.tif", chunk=16, workers=2)
    with rasterio.open(tmp_path / "out.tif") as dataset:
        assert (dataset.transform, dataset.crs.to_epsg()) == (TRANSFORM, 32635)
        np.testing.assert_array_equal(dataset.read(), ndimage.maximum_filter(tiled, (1, 5, 5)))


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"transform": at(0, 4.5)}, "0.5 of a pixel"),
        ({"transform": at(0, 4, size=0.6)}, "size"),
        ({"transform": at(0, 0)}, "`stack`"),
        ({"transform": None}, "not georeferenced"),
        ({"crs": "EPSG:32634"}, "CRS"),
        ({"count": 2}, "band counts"),
        ({"kind": "uint8"}, "types"),
    ],
)
def test_tiles_that_do_not_fit_are_refused(tmp_path, other, cause):
    profile = {"transform": at(0, 4)} | other
    pixels = np.ones((profile.pop("count", 1), 4, 4), profile.pop("kind", "uint16"))
    write_tiff(tmp_path / "a.tif", np.ones((1, 4, 4), np.uint16))
    write_tiff(tmp_path / "b.tif", pixels, **profile)
    with pytest.raises(sf.InputError, match=cause):
        sf.open(tmp_path / "?.tif", mosaic=True)


def vrt(folder, *names):
    sources = "".join(
        f'<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename>'
        '<SrcRect xOff="0" yOff="0" xSize="16" ySize="20"/>'
        f'<DstRect xOff="{16 * index}" yOff="0" xSize="16" ySize="20"/></SimpleSource>'
        for index, name in enumerate(names)
    )
    (path := folder / "row.vrt").write_text(
        f'<VRTDataset rasterXSize="32" rasterYSize="20">'
        f'<VRTRasterBand dataType="UInt16" band="1">{sources}</VRTRasterBand></VRTDataset>'
    )
    return path


def test_a_vrt_is_read_and_its_tiles_are_protected(tiled, tmp_path):
    raster = sf.open(vrt(tmp_path, "t_0_0.tif", "t_0_16.tif"))
    np.testing.assert_array_equal(raster.read(chunk=5, workers=2), tiled[:1, :20, :32])
    with pytest.raises(OutputExistsError, match="input"):
        raster.write(tmp_path / "t_0_16.tif", overwrite=True)


def test_a_vrt_over_a_truncated_cube_or_itself_is_refused(tmp_path):
    sf.from_array(np.ones((20, 16), np.uint16)).write(tmp_path / "a.hdr")
    (tmp_path / "a.img").write_bytes(bytes(600))
    with pytest.raises(sf.InputError, match="truncated"):
        sf.open(vrt(tmp_path, "a.img"))
    with pytest.raises(sf.InputError, match="damaged"):
        sf.open(vrt(tmp_path, "row.vrt")).read()


def test_a_vrt_does_not_reach_the_network(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"/vsicurl/http://127.0.0.1:{server.getsockname()[1]}/a.tif"
        with pytest.raises(sf.InputError, match="not a file on this machine"):
            sf.open(vrt(tmp_path, url))
        with pytest.raises(BlockingIOError):
            server.accept()
