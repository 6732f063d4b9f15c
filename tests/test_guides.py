"""Runs each guide's `sh` and `python` blocks in order, in a folder that holds only examples/."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("guide", sorted(ROOT.glob("docs/guides/*.md")), ids=lambda path: path.stem)
@pytest.mark.slow
def test_the_guide_works_as_written(guide, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    # What a guide installs goes into its own folder, not into the environment under test.
    places = filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PATH": path, "PYTHONPATH": os.pathsep.join(places)}
    environment |= {"PIP_TARGET": str(tmp_path / "site"), "PIP_NO_DEPS": "1"}
    environment["PIP_NO_BUILD_ISOLATION"] = "false"  # pip reads this one the wrong way round
    blocks = BLOCK.findall(guide.read_text(encoding="utf-8"))
    assert blocks
    for language, code in blocks:
        command = ["bash", "-e", "-c"] if language == "sh" else [sys.executable, "-c"]
        done = subprocess.run([*command, code], cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, f"{code}\n{done.stderr.decode()}"
