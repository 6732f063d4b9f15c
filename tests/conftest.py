import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from specflow.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")
# Hypothesis also draws constants from whichever of our modules are imported at the time. Its
# examples would then depend on the tests that ran before, and no setting turns that off.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(scope="session")
def data():
    """The folder of real files, which are not ours to distribute."""
    folder = os.environ.get("SPECFLOW_TEST_DATA")
    if not folder:
        pytest.skip("needs real files: set SPECFLOW_TEST_DATA to their folder")
    return Path(folder).absolute()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def indian_pines():
    """The cube (band, y, x), its labels (0 is unlabelled) and its wavelengths."""
    from tensorly.datasets import load_indian_pines

    scene = load_indian_pines()
    cube = np.moveaxis(scene.tensor, -1, 0).astype(np.uint16, order="C")
    return cube, np.asarray(scene.ticks[0]), np.asarray(scene.ticks[1])


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in `tmp_path`. Text is split at spaces; paths not."""
    monkeypatch.chdir(tmp_path)

    def run(*parts, status=0):
        words = [w for part in parts for w in (part.split() if isinstance(part, str) else [part])]
        finished = Finished(main(list(map(str, words))), *capsys.readouterr())
        assert finished.status == status, finished.err
        return finished

    return run
