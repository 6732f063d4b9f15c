"""Finding a chart in photographs, beside OpenCV's mcc if that is installed; and in a large scan."""

import numpy as np
import tifffile

import specflow as sf
from benchmarks.accuracy import chart_finding as charts
from benchmarks.harness import Timing, data_folder, specflow, timed
from specflow.colour import read_reference

SIDES = {"smoke": 1024, "small": 8192, "large": 32768}
TILE = 1024


def with_opencv(path):
    import cv2

    detector = cv2.mcc.CCheckerDetector_create()
    image = cv2.imread(str(path))
    return (
        detector.process(image, cv2.mcc.MCC24) if cv2.__version__ < "5" else detector.process(image)
    )


def write_scan(path, side, spectra):
    """A scan of repeated tiles, with a simulated chart 480 pixels wide in one of them."""
    plain = charts.background("coffee", (TILE, TILE), None)
    corners = np.array([[200.0, 300], [680, 310], [675, 630], [195, 620]])
    marked = charts.with_chart(plain, charts.responses(spectra), (6, 4), corners)
    plain, marked = (np.moveaxis(255 * t ** (1 / 2.2), 0, -1).astype("u1") for t in (plain, marked))
    count = (side // TILE) ** 2
    tiles = (marked if index == count * 2 // 3 else plain for index in range(count))
    tifffile.imwrite(path, tiles, shape=(side, side, 3), dtype="u1", tile=(TILE, TILE))


def compare(folder, size):
    spectra = read_reference("colorchecker")
    sf.write_spectra(folder / "chart.csv", spectra)
    write_scan(folder / "scan.tif", SIDES[size], spectra)
    seconds, peak = specflow("find-chart scan.tif --chart 6x4 --spectra chart.csv", folder)
    yield Timing(f"find-chart, {SIDES[size]} pixels square", seconds, note=f"{peak >> 20} MB")
    yield photographs(spectra)


def photographs(spectra):
    paths = list(charts.photographs(data_folder()))
    ours = [timed(lambda p=p: sf.find_chart(p, chart="6x4", spectra=spectra), 2)[0] for p in paths]
    try:
        peers = {"OpenCV mcc": np.mean([timed(lambda p=p: with_opencv(p), 2)[0] for p in paths])}
    except (ImportError, AttributeError):
        peers = {}
    return Timing("find-chart, a photograph", np.mean(ours), peers, f"at most {max(ours):.2f} s")
