"""Compiled code is reused between runs, and never once its source has changed."""

import os
import subprocess
import sys

import pytest

PLUGIN = """
import numpy as np
import specflow as sf
from helpers import height

def bump(distance):
    return height() * sf.exp(-WIDTH * distance)

WIDTH = {width}

@sf.hookimpl
def specflow_kernels():
    return [sf.Kernel("bump", bump)]
"""

RUN = """
import numpy as np, specflow as sf, bump
from numba.core import event
sf.installed.register(bump)
with event.install_recorder("numba:run_pass") as passes:
    expansion = sf.Expansion.of(sf.Mixture.of("bump"), np.zeros((1, 1)), np.ones((1, 1)))
    print(np.log(expansion.evaluate(np.ones((1, 1)))[0, 0]), len(passes.buffer))
"""


def test_a_second_run_compiles_nothing_and_an_edit_is_never_missed(tmp_path):
    def run():
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(
            [sys.executable, "-c", RUN], cwd=tmp_path, env=environment, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        return tuple(map(float, done.stdout.split()))

    (tmp_path / "bump.py").write_text(PLUGIN.format(width=1))
    (tmp_path / "helpers.py").write_text("def height():\n    return 1.0\n")
    assert run()[0] == pytest.approx(-1)
    assert run() == (pytest.approx(-1), 0)
    (tmp_path / "bump.py").write_text(PLUGIN.format(width=2))
    assert run()[0] == pytest.approx(-2)
    (tmp_path / "helpers.py").write_text("def height():\n    return 2.718281828459045\n")
    assert run()[0] == pytest.approx(-1)


LOOP = """
import specflow as sf
from helpers import GAIN

@sf.compiled
def amplify(value):
    return GAIN * value
"""


def test_a_compiled_function_follows_a_constant_from_another_module(tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)
    for gain in (2, 3):
        (tmp_path / "helpers.py").write_text(f"GAIN = {gain}")
        command = [sys.executable, "-B", "-c", "import loop; print(loop.amplify(1))"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == gain
