"""Land cover from a Landsat 7 scene: the default SVM beside a tuned scikit-learn SVC.

    python -m benchmarks.accuracy.landsat

The scene, polygons and points are from the GRASS North Carolina sample (Neteler and Mitasova).
Both models learn from the same pixels of the polygons; the points only ever test.
"""

import warnings

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import specflow as sf
from benchmarks.harness import data_folder

GRID = {"svc__C": [0.1, 1, 10, 100, 1000], "svc__gamma": [0.01, 0.03, 0.1, 0.3, 1, 3]}


def load_samples():
    """The pixels of the polygons, and those of the independent points."""
    folder = data_folder() / "scenes/landsat7"
    return [
        sf.sample(folder / "landsat_multiband.tif", labels=folder / name, field="label")
        for name in ("landsat96_polygons.shp", "landsat96_points.shp")
    ]


def tuned_svc(samples):
    """Tuned with whole polygons held out, in the folds that specflow makes."""
    pipeline = make_pipeline(StandardScaler(), SVC())
    search = GridSearchCV(pipeline, GRID, cv=sf.make_folds(samples, 5))
    return search.fit(samples.values, samples.labels)


def main():
    polygons, points = load_samples()
    model, peer = sf.train("svm", polygons, folds=5), tuned_svc(polygons)
    pixels = sf.train("svm", polygons.replace(groups=None), folds=5)
    scored = sf.evaluate(model, points)
    points = scored.samples  # without the few that lie on training pixels
    print(f"{model}\nSVC: {peer.best_params_}\n")
    print("| specflow's default, scored on | Accuracy (95% interval) | Kappa |\n|---|---|---|")
    for name, figures in {
        "random pixels of the polygons": pixels.card.held_out,
        "whole polygons": model.card.held_out,
        f"{len(points)} independent points": scored.figures(),
    }.items():
        low, high = 100 * np.array(figures["accuracy_interval"])
        accuracy = f"{figures['accuracy']:.1%} ({low:.1f}-{high:.1f})"
        print(f"| {name} | {accuracy} | {figures['kappa']:.2f} |")
    ours, theirs = (each.predict(points.values) == points.labels for each in (model, peer))
    p_value = sf.mcnemar(ours, theirs)["p_value"]
    print(f"\nThe SVC on the points: {theirs.mean():.1%}; McNemar's test gives p = {p_value:.2g}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", sf.SpecflowWarning)
    main()
