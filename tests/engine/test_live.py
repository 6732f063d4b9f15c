"""Live streams: the same pixels as from a file, and nothing lost when they fail."""

import io
import signal
import time
import tracemalloc

import numpy as np
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st

import specflow as sf
from specflow.api.streams import RawLineOptions
from specflow.errors import OutputExistsError, PluginError
from support import Centre, Dilate


@pytest.fixture
def image(rng):
    return rng.integers(1000, size=(3, 100, 37), dtype=np.uint16)


def lines_of(image):
    """Lines in one reused buffer, as a driver gives them."""
    buffer = np.empty_like(image[:, 0])
    for row in range(image.shape[1]):
        buffer[:] = image[:, row]
        yield buffer


@settings(max_examples=15)
@given(st.integers(1, 70), st.integers(4, 40), st.integers(0, 9), st.sampled_from(["zarr", "tif"]))
def test_lines_give_the_pixels_of_the_whole_image(tmp_path, image, height, chunk, radius, suffix):
    def piped(raster):
        return raster.pipe(Dilate(radius=radius)).pipe(Dilate())

    path = tmp_path / f"live.{suffix}"
    result = piped(sf.from_lines(lines_of(image[:, :height]))).write(
        path, chunk=chunk, overwrite=True
    )
    np.testing.assert_array_equal(
        sf.open(path).read(), piped(sf.from_array(image[:, :height])).read()
    )
    assert result.spec.height == height
    assert not list(tmp_path.glob("*partial*"))


def test_each_frame_is_an_image_of_its_own(tmp_path, image):
    frames = np.split(image, 4, axis=1)
    sf.from_frames(frames).pipe(Dilate(radius=2)).write(tmp_path / "live.zarr", chunk=16)
    expected = [sf.from_array(frame).pipe(Dilate(radius=2)).read() for frame in frames]
    np.testing.assert_array_equal(sf.open(tmp_path / "live.zarr").read(), np.hstack(expected))


@pytest.mark.parametrize("failure", [OSError("cable pulled"), KeyboardInterrupt()])
def test_every_line_survives_a_failing_source(tmp_path, image, failure):
    def failing():
        yield from lines_of(image[:, :53])
        raise failure

    with pytest.raises(type(failure)) as raised:
        sf.from_lines(failing()).write(tmp_path / "live.tif", chunk=16)
    assert "live.partial.zarr" in raised.value.__notes__[0]
    assert [path.name for path in tmp_path.iterdir()] == ["live.partial.zarr"]
    np.testing.assert_array_equal(sf.open(tmp_path / "live.partial.zarr").read(), image[:, :53])
    with pytest.raises(OutputExistsError, match="another stream"):
        sf.from_lines(lines_of(image)).write(tmp_path / "live.tif", overwrite=True)


def test_finished_lines_are_readable_while_the_source_waits(tmp_path, image):
    seen = []

    def waiting():
        yield from lines_of(image[:, :40])
        for _ in range(600):
            time.sleep(0.05)
            if (tmp_path / "live.partial.zarr/.zmetadata").exists():
                seen[:] = [xarray.open_zarr(tmp_path / "live.partial.zarr")["data"].values]
                if seen[0].shape[1] == 32:
                    break
        assert not (tmp_path / "live.zarr").exists()

    sf.from_lines(waiting()).write(tmp_path / "live.zarr", chunk=16)
    np.testing.assert_array_equal(seen[0], image[:, :32])


def test_a_slow_stage_holds_the_source_back_and_a_failing_one_stops_it(tmp_path):
    made, leads = [0], []

    class Slow(sf.Stage):
        name = "slow"

        def plan(self, spec):
            def apply(block, window):
                time.sleep(0.01)
                leads.append(made[0] - window.bottom)
                if window.top >= 320:
                    raise ZeroDivisionError
                return block

            return sf.Step(spec.derive(), apply)

    def endless():
        while True:
            made[0] += 1
            yield np.ones((1, 8))

    with pytest.raises(PluginError, match="slow failed"):
        sf.from_lines(endless()).pipe(Slow()).write(tmp_path / "live.zarr", chunk=16, workers=2)
    assert max(leads) <= 7 * 16
    assert 256 <= sf.open(tmp_path / "live.partial.zarr").spec.height <= 320


@pytest.mark.slow
def test_a_million_lines_stream_in_flat_memory(tmp_path):
    def peak(count):
        tracemalloc.start()
        lines = (np.full((4, 64), row % 999, np.uint16) for row in range(count))
        sf.from_lines(lines).pipe(Dilate()).write(tmp_path / f"{count}.zarr")
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    peak(2000)
    assert peak(1_000_000)[0] < 1.25 * peak(100_000)[0]


def test_what_a_stream_cannot_do_is_refused(tmp_path, image):
    stream = sf.from_lines(lines_of(image))
    with pytest.raises(sf.UsageError, match="cannot be replayed"):
        stream.pipe(Centre())
    stream.write(tmp_path / "once.zarr")
    with pytest.raises(sf.UsageError, match="cannot be replayed"):
        stream.write(tmp_path / "twice.zarr")
    with pytest.raises(sf.InputError, match="item 1 of the stream"):
        sf.from_lines([np.ones((2, 5)), np.ones((2, 6))]).write(tmp_path / "ragged.zarr")


@pytest.mark.parametrize(("interleave", "axes"), [("bil", (1, 0, 2)), ("bip", (1, 2, 0))])
def test_raw_lines(image, interleave, axes):
    layout = RawLineOptions(line_width=37, line_bands=3, line_interleave=interleave)
    raw = image.transpose(axes).tobytes()
    np.testing.assert_array_equal(np.stack(list(layout.lines(io.BytesIO(raw))), 1), image)
    with pytest.raises(sf.InputError, match="ended 220 bytes into a line"):
        list(layout.lines(io.BytesIO(raw[:-2])))


def test_raw_lines_on_standard_input(cli, image, monkeypatch):
    monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BytesIO(image.transpose(1, 0, 2).tobytes()))
    )
    cli("run - --line-width 37 --line-bands 3 --bands a,b,c -o out.hdr ! bands --select c")
    np.testing.assert_array_equal(sf.open("out.hdr").read(), image[2:])


def test_a_crop_of_a_stream(tmp_path, image):
    def piped(raster):
        return (
            raster.pipe(Dilate(radius=2)).pipe("crop", columns="3:33", rows="21:71").pipe(Dilate())
        )

    piped(sf.from_lines(lines_of(image))).write(tmp_path / "live.zarr", chunk=16)
    found = sf.open(tmp_path / "live.zarr").read()
    np.testing.assert_array_equal(found, piped(sf.from_array(image)).read())


def test_masked_cells_are_nodata_and_a_poll_may_bring_no_line(image, tmp_path):
    masked = np.ma.masked_less(image, 100)
    sf.from_lines([masked[:, :40], masked[:, 40:]]).write(tmp_path / "masked.zarr")
    found = sf.open(tmp_path / "masked.zarr").read()
    np.testing.assert_array_equal(found, np.where(image < 100, np.nan, image))
    sf.from_lines([image[:, :0], image, image[:, :0]]).write(tmp_path / "polled.zarr")
    np.testing.assert_array_equal(sf.open(tmp_path / "polled.zarr").read(), image)


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="needs signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_keeps_every_line_as_ctrl_c_does(tmp_path, name):
    def lines():
        yield from np.ones((300, 2, 8), np.uint16)
        signal.raise_signal(number)

    usual = signal.signal(number := signal.Signals[name], signal.SIG_DFL)
    try:
        with pytest.raises(KeyboardInterrupt):
            sf.from_lines(lines()).write(tmp_path / "out.tif")
        assert signal.getsignal(number) == signal.SIG_DFL
    finally:
        signal.signal(number, usual)
    assert [path.name for path in tmp_path.iterdir()] == ["out.partial.zarr"]
    assert sf.open(tmp_path / "out.partial.zarr").spec.height == 300
