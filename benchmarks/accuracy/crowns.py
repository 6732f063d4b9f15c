"""Species of real crowns: the default SVM beside LDA with shrinkage.

    python -m benchmarks.accuracy.crowns [--splits 10]

The samples are the mean spectra of NEON crowns (labelled for IDTReeS 2020 by Graves and Marconi),
of the species with 15 or more. Each split has five folds of whole plots.
"""

import argparse
import warnings

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import accuracy_score, f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import specflow as sf
from benchmarks.harness import data_folder

LEAST_CROWNS = 15


def load_samples():
    folder = data_folder() / "crowns"
    truth = {"labels": folder / "crowns.gpkg", "field": "species", "group_by": "plot"}
    crowns = sf.sample(sorted(folder.glob("hsi/*.tif")), each=True, crown_means=True, **truth)
    return crowns.take(np.bincount(crowns.class_indices)[crowns.class_indices] >= LEAST_CROWNS)


def shrinkage_lda(samples):
    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.001)
    return make_pipeline(StandardScaler(), lda).fit(samples.values, samples.labels)


def held_out_scores(fit, samples, seed):
    predicted = np.empty_like(samples.labels)
    for train, test in sf.make_folds(samples, 5, seed):
        predicted[test] = fit(samples.take(train)).predict(samples.values[test])
    truth = samples.labels
    return accuracy_score(truth, predicted), f1_score(truth, predicted, average="macro")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=10)
    seeds, samples = range(parser.parse_args().splits), load_samples()
    print("| Model | Accuracy | Macro-F1 |\n|---|---|---|")
    for name, fit in {"LDA": shrinkage_lda, "svm": lambda each: sf.train("svm", each)}.items():
        accuracy, f1 = np.mean([held_out_scores(fit, samples, seed) for seed in seeds], axis=0)
        print(f"| {name} | {accuracy:.1%} | {f1:.1%} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", sf.SpecflowWarning)
    main()
