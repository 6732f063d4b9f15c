"""What `train` says on stderr while it works."""

import re
import threading

import numpy as np
import pytest

import specflow as sf
from specflow.engine import parallel_map, progress, progress_share
from specflow.testing import example_samples
from specflow.testing.shared import registered
from specflow.work_shares import counting


def shares_of(work):
    reported = []
    with counting(1, reported.append):
        work()
    return [share for share in reported if share]


@pytest.mark.parametrize("workers", [1, 3])
def test_nested_shares_are_of_what_is_left(workers):
    def item(_):
        with progress_share(0.25):
            parallel_map(lambda _: parallel_map(abs, [1], share=1), [1, 2])

    def work():
        with progress_share(0.2):
            pass
        parallel_map(item, range(2), workers, share=0.5)

    assert sorted(shares_of(work)) == pytest.approx([0.05, 0.05, 0.15, 0.15, 0.2, 0.4])


@pytest.mark.parametrize("estimator", ["svm", "mkl", "ksrc", "kda", "kernel-ridge"])
@pytest.mark.filterwarnings("ignore::specflow.SpecflowWarning")
def test_a_search_reports_in_small_steps(estimator):
    shares = shares_of(lambda: sf.train(estimator, example_samples()))
    assert sum(shares) == pytest.approx(1)
    assert max(shares) <= 0.15


class Constant(sf.Model):
    def predict(self, pixels):
        return np.zeros(pixels.shape[1], int)


def test_an_estimator_that_reports_nothing_shows_the_clock_and_its_folds(cli, rng, monkeypatch):
    ticked = threading.Event()

    def seconds(value, original=progress.format_seconds):
        ticked.set()
        return original(value)

    class Silent(sf.Estimator):
        """Waits until the meter has shown the time."""

        name, learns, produces = "silent", "classes", Constant

        def fit(self, samples):
            assert ticked.wait(30)
            return Constant()

    monkeypatch.setattr(progress, "_LOG_INTERVAL", -1)
    monkeypatch.setattr(progress, "format_seconds", seconds)
    table = np.column_stack([rng.random((40, 2)), np.arange(40) % 2])
    np.savetxt("rows.csv", table, "%g", ",", header="a,b,kind", comments="")
    with registered("estimator", Silent):
        _, out, err = cli("train silent rows.csv --field kind --folds 3 -o m.npz")
    assert re.search(r"train silent: 0%, [\d.]+ s so far\n", err)
    with_time_left = re.findall(r"train silent: (\d+)%, [\d.]+ s so far, [\d.]+ s left", err)
    assert list(dict.fromkeys(with_time_left)) == ["25", "50", "75", "100"]
    assert "so far" not in out
    err = cli(
        "train svm rows.csv --field kind --kernel linear --folds 0 -o s.npz --report r.html"
    ).err
    assert "train svm: 50%" in err  # the report is the other half


@pytest.mark.parametrize("options", [{}, {"progress": False}])
def test_python_shows_a_long_fit_too(capsys, monkeypatch, options):
    monkeypatch.setattr(progress, "_LOG_INTERVAL", -1)
    sf.train("svm", example_samples(), C=1, gamma=1, **options)
    assert ("train svm: 100%" in capsys.readouterr().err) == (not options)
