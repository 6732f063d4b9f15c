"""The simulated campaign: tiled strips that differ in integration time and band order."""

import runpy
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).parents[2] / "examples/campaign.py"
STRIPS = "--scenes strips.csv"
RADIANCE = "! radiance --integration-time {ms}"


def test_a_model_of_one_strip_labels_the_crowns_of_all(cli, gis, tmp_path, monkeypatch):
    monkeypatch.setattr("specflow.vector.scan._BLOCK_PIXELS", 2**16)
    runpy.run_path(EXAMPLE)["main"](tmp_path)
    (tmp_path / "west.csv").write_text("\n".join(Path("strips.csv").read_text().split()[:2]))
    training = "--labels field.gpkg --field species --sunlit 0.5 --crown-means --kernel linear"
    cli(f"train svm --scenes west.csv {training} --C 10 --folds 0 -o m.npz {RADIANCE}")
    refused = cli(f"label m.npz {STRIPS} --objects check.gpkg -o out.gpkg", status=2)
    assert "model: ! radiance --integration-time 1.9\n  input: none" in refused.err
    cli(f"label m.npz {STRIPS} --objects check.gpkg -o out.gpkg {RADIANCE}")
    found = gis.read("out.gpkg")
    is_right = np.equal(found["species"], found["predicted_species"])
    for strip in ("west", "middle", "east"):
        assert is_right[np.equal(found["scene"], strip)].mean() > 0.9
