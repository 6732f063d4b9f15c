import re
import subprocess
import sys
from pathlib import Path

import pytest

import specflow as sf
from benchmarks.speed.artwork import peak_memory, train_models

EXAMPLE = Path(__file__).parents[3] / "examples/artwork.py"


@pytest.mark.slow
def test_the_example_makes_an_accurate_master(tmp_path):
    done = subprocess.run([sys.executable, EXAMPLE], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"median CIEDE2000 (\S+)", done.stdout)[1]) < 1.5
    assert sf.open(tmp_path / "master.tif").spec.resolution == (300, 300)
    assert sf.open(tmp_path / "cube.zarr").spec.shape == (31, 480, 840)


@pytest.mark.slow
def test_huge_scans_need_little_memory(tmp_path):
    jobs = list(peak_memory(tmp_path, train_models(tmp_path), 20000, 5000))
    assert len(jobs) == 2
    assert all(peak < 1.5e9 for _, _, peak in jobs)
