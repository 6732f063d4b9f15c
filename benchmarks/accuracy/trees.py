"""Section 5.4 of Heikkinen 2011: birch, pine and spruce by three kernels and 4, 5 or 93 bands.

    python -m benchmarks.accuracy.trees [--seed 0]

The spectra were measured by Jaaskelainen, Silvennoinen, Hiltunen and Parkkinen; the sensor's bands
are simulated from them. Every parameter is chosen within the training part of each of five folds.
"""

import argparse
import warnings

import numpy as np

import specflow as sf
from benchmarks.scenes import through_ads40, tree_crowns

KERNELS = ("linear", "gaussian", "mahalanobis")
MODELS = {kernel: {"kernel": kernel, "log": False} for kernel in KERNELS} | {"default": {}}
FOUR, FIVE, ALL = "ADS40", "ADS40 and 710-725 nm", "93 bands"


def band_sets():
    spectra, species, wavelengths = tree_crowns()
    four = through_ads40(spectra, wavelengths)
    red_edge = sf.Sensor.from_edges("red edge", {"edge": (710, 725)}).weights(wavelengths)
    return {FOUR: four, FIVE: np.hstack([four, spectra @ red_edge.T]), ALL: spectra}, species


def held_out_hits(values, species, seed=0, **options):
    """Whether each crown is classified rightly by a model that was tuned and fitted without it."""
    signature = sf.Signature((sf.Band(),) * values.shape[1])
    samples = sf.Samples(values=values, labels=species, signature=signature)
    hits = np.empty(len(species), bool)
    for train, test in sf.make_folds(samples, 5, seed):
        model = sf.train("svm", samples.take(train), **options)
        hits[test] = model.predict(values[test]) == species[test]
    return hits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="another split into folds")
    seed = parser.parse_args().seed
    sets, species = band_sets()
    hits = {}
    print(f"Misclassified, of {len(species)} crowns\n\n| Bands | {' | '.join(MODELS)} |")
    print("|---" * (1 + len(MODELS)) + "|")
    for bands, values in sets.items():
        for name, options in MODELS.items():
            hits[bands, name] = held_out_hits(values, species, seed, **options)
        cells = (f"{1 - hits[bands, name].mean():.1%}" for name in MODELS)
        print(f"| {bands} | {' | '.join(cells)} |", flush=True)

    rivals = [("gaussian", "linear"), ("mahalanobis", "linear"), ("mahalanobis", "gaussian")]
    pairs = [((bands, one), (bands, other)) for bands in sets for one, other in rivals]
    pairs += [((FIVE, "default"), (FOUR, "default")), ((ALL, "default"), (FIVE, "default"))]
    print("\nMcNemar's test\n\n| First | Second | Only the first right | Only the second | p |")
    print("|---" * 5 + "|")
    for first, second in pairs:
        test = sf.mcnemar(hits[first], hits[second])
        print(
            f"| {', '.join(first)} | {', '.join(second)} | {test['only_first']} "
            f"| {test['only_second']} | {test['p_value']:.2g} |"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", sf.SpecflowWarning)
    main()
