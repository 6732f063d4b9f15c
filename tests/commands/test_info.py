"""What `info` says of a model."""

import specflow as sf
from specflow.testing import example_samples


def test_the_text_has_the_headline_scores_and_json_has_all(cli, tmp_path):
    samples = example_samples()
    model = sf.train("svm", samples.values, samples.labels, kernel="linear", folds=3)
    model.save(tmp_path / "m.npz")
    scores = cli("info m.npz").out.split("held out")[1]
    assert f"{model.card.held_out['accuracy']:.3g}" in scores
    assert len(scores.splitlines()) < 8
    assert "per_class" in cli("info m.npz --json").out
