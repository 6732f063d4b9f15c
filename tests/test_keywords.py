"""Python's errors name keywords, and the command line's name flags."""

import numpy as np
import pytest

import specflow as sf
from specflow.keywords import for_caller


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("--block-size is required", "`block_size` is required"),
        ("give --max-per-class 0, or -o FILE.", "give `max_per_class=0`, or `output=FILE`."),
        (
            "--bands nir,red (or --crs EPSG:3067)",
            "`bands='nir,red'` (or `crs='EPSG:3067'`)",
        ),
        ("--no-clear lets it overlap", "`clear=False` lets it overlap"),
        (
            "put `! render --depth 8` last",
            "put `.pipe('render', depth=8)` last",
        ),
        ("put `--nodata 0` before the first `!`", "put `nodata=0` in `sf.open`"),
        (
            "see `specflow run --help`; a--b.tif",
            "see `specflow run --help`; a--b.tif",
        ),
    ],
)
def test_spelling(written, shown):
    assert for_caller(written) == shown
    assert for_caller(shown) == shown


def test_each_caller_gets_its_own_spelling(cli):
    raster = sf.from_array(np.ones((1, 4, 4), np.uint16))
    with pytest.raises(sf.OptionError, match="`integration_time` cannot be"):
        raster.pipe("radiance", integration_time="long")
    raster.write("a.tif")
    failed = cli("run a.tif -o b.tif ! radiance --integration-time long", status=2)
    assert "--integration-time cannot be" in failed.err
