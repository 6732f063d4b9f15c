"""`specflow select-bands`."""

from __future__ import annotations

import functools
import itertools
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

import specflow as sf
from specflow.colour import LightInput
from specflow.commands import SceneOptions
from specflow.engine import parallel_map
from specflow.raster import bands_at
from specflow.sampling import SampleOptions
from specflow.spectra import SensorInput, SpectraOptions, interpolation_matrix
from specflow.validation import Fold
from specflow.vector import LabelOptions
from specflow_plugins.sensors.inputs import Sources, as_spectra, is_in_memory, options_for
from specflow_plugins.sensors.selection import Candidate, Selection
from specflow_plugins.sensors.separability import (
    Bands,
    ForwardSelection,
    Round,
    is_lognormal,
    jeffries_matusita,
    overlaps,
)

_MOST_CANDIDATES = 1000
_MOST_CLASSES = 100
_MOST_TRAINED_ON = 2000
_COST = 10.0
_TIE_FOLDS = 3

Accuracy = Callable[..., float | None]
"""The cross-validated accuracy with some added bands: one set for all folds, or one for each."""


def _as_range(value: Any) -> Any:
    ends = re.split(r"[-:,]", value) if isinstance(value, str) else value
    if np.shape(ends) != (2,) or not float(ends[0]) < float(ends[1]):
        raise ValueError("write LOW:HIGH in nanometres, such as 662:833")
    return ends


class SelectBands(sf.Plotting, LabelOptions, SpectraOptions, SceneOptions):
    """Find the bands that would best help a sensor to tell classes apart.

    Bands are added one at a time, by the mean Jeffries-Matusita distance between the classes.
    Their worth is the cross-validated accuracy of a support vector classifier, which also decides
    between parts of the spectrum whose distances are within a standard error.
    """

    name = "select-bands"

    inputs: Sources = sf.option(
        (),
        "Tables of spectra with --field, or a cube with --labels.",
        positional=True,
        metavar="INPUT...",
    )
    labels: Any = sf.option(None, "Polygons, points or a label raster for a cube.", metavar="FILE")
    sensor: SensorInput | None = sf.option(
        None,
        "The existing bands: a sensor's name or a file of curves. Without it, start from none.",
        metavar="NAME|FILE",
    )
    illuminant: LightInput | None = sf.option(
        None, "The light: a CIE name or a file; by default a flat one.", metavar="NAME|FILE"
    )
    width: float = sf.option(15.0, "The width of a new band.", metavar="NM", ge=0.1)
    count: int = sf.option(1, "How many bands to add.", ge=1, le=32)
    range: Annotated[tuple[float, float], BeforeValidator(_as_range)] | None = sf.option(
        None, "Keep the new bands within these wavelengths.", metavar="LOW:HIGH"
    )
    clear: bool | None = sf.option(
        None, "Keep the new bands clear of the existing ones. By default, unless --range is given."
    )
    step: float = sf.option(
        5.0, "The lower edges tried are multiples of this.", metavar="NM", ge=0.01
    )
    snr: float | None = sf.option(
        None, "Judge the bands with proportional noise at this ratio in dB.", metavar="DB", ge=0
    )
    log: bool | None = sf.option(
        None,
        "Judge the logarithms of the responses. By default, if they are nearer to normal, which "
        "the distance assumes.",
    )
    candidates: int = sf.option(5, "How many of the best to cross-validate for each band.", ge=1)
    folds: int = sf.option(5, "Folds for the accuracy; 0 for none.", ge=0, le=100)
    output: Path | None = sf.option(
        None, "Write the curves of the sensor with its new bands.", short="-o", metavar="CURVES.csv"
    )

    def run(self) -> Selection:
        if self.folds == 1:
            raise sf.OptionError("--folds cannot be 1: give 2 or more, or 0 for no accuracy")
        samples = self._samples()
        self.check_outputs(samples.files)
        spectra, good = as_spectra(samples, None), samples.signature.good_bands
        nm, values = spectra.wavelengths[good], spectra.values[:, good]
        search = self._search(nm, values, samples)
        rounds = self._rounds(search, samples, np.arange(len(samples)))
        chosen, folds = _best_of(rounds), sf.make_folds(samples, self.folds)
        if self.folds and not folds:
            sf.notify("there are too few groups to hold any out, so there is no accuracy")
        if folds and (lone := np.sum(samples.groups_per_class == 1)):
            sf.notify(f"{lone} of the classes have one polygon or group, and so count as errors")
        fold_choices = [_best_of(self._rounds(search, samples, training)) for training, _ in folds]
        accuracy = _cross_validation(search, folds)
        means = [values[search.labels == label].mean(axis=0) for label in samples.class_labels]
        class_names = tuple(each.label for each in samples.classes)
        selection = Selection(
            bands=search.edges_of(chosen),
            sensor=self._extended(search.edges_of(chosen)),
            candidates=tuple(self._candidates(search, rounds, accuracy)),
            rivals=tuple(search.edges_of(each.best[1:]) for each in rounds),
            distance_before=search.distance_before(),
            log=search.is_log,
            accuracy_before=accuracy(()),
            accuracy=accuracy(*fold_choices),
            fold_bands=tuple(map(search.edges_of, fold_choices)),
            edges=search.edges,
            distances=jeffries_matusita(np.array([each.scores for each in rounds])),
            class_means=sf.SpectralTable(nm, np.array(means), class_names),
            output=self.output,
        )
        if self.output:
            sf.write_spectra(self.output, selection.sensor.responses, overwrite=self.overwrite)
        self.save_plot(selection.plot)
        return selection

    def _candidates(
        self, search: ForwardSelection, rounds: list[Round], accuracy: Accuracy
    ) -> Iterator[Candidate]:
        """The best few bands of each round, with the accuracy that each adds."""
        for number, each in enumerate(rounds):
            earlier = _best_of(rounds[:number])
            before = accuracy(earlier)
            ranked = np.argsort(each.scores)[: np.isfinite(each.scores).sum()].tolist()
            for index in list(dict.fromkeys([*each.best, *ranked]))[: self.candidates]:
                after = accuracy((*earlier, index))
                gain = None if after is None or before is None else after - before
                distance = float(jeffries_matusita(each.scores[index]))
                low, high = search.edges[index].tolist()
                yield Candidate(number + 1, low, high, distance, after, gain)

    def _rounds(self, search: ForwardSelection, samples: sf.Samples, rows: sf.Array) -> list[Round]:
        """The choice by `rows` alone, with ties settled by cross-validation within them."""
        within = sf.make_folds(samples.take(rows), _TIE_FOLDS)
        accuracy = _cross_validation(
            search, [(rows[training], rows[held]) for training, held in within]
        )
        return search.rounds(self.count, rows, lambda bands: accuracy(bands) or 0)

    def _samples(self) -> sf.Samples:
        if not (self.inputs and is_in_memory(first := self.inputs[0])):
            if self.labels is None and self.field is None:
                raise sf.OptionError("give the classes: --field for a table, --labels for a cube")
            options = options_for(SampleOptions, self, ("sensor", "illuminant", "snr"))
            return SampleOptions(**options).gather()
        if len(self.inputs) > 1 or self.stages or self.pipeline:
            raise sf.OptionError("give spectra in memory as one array or table, without stages")
        spectra = as_spectra(first, self.wavelengths)
        signature = sf.Signature(bands_at(spectra.wavelengths))
        if not isinstance(first, sf.Samples):
            return sf.Samples(values=spectra.values, signature=signature, labels=self.labels)
        if self.labels is None:
            return first if first.signature.wavelengths else first.replace(signature=signature)
        return sf.Samples(
            values=first.values, signature=signature, labels=self.labels, groups=first.groups
        )

    def _search(self, nm: sf.Array, values: sf.Array, samples: sf.Samples) -> ForwardSelection:
        sizes = np.bincount(samples.class_indices)
        if not 2 <= len(sizes) <= _MOST_CLASSES:
            raise sf.InputError(
                f"select-bands needs 2 to {_MOST_CLASSES} classes, and the labels have {len(sizes)}"
            )
        base = self.sensor.weights(nm, self.illuminant) if self.sensor else np.empty((0, len(nm)))
        if sizes.min() < (needed := len(base) + self.count + 2):
            raise sf.InputError(
                f"the class {samples.classes[sizes.argmin()].label} has {sizes.min()} samples, too "
                f"few to know its spread in {needed - 2} bands; give at least {needed}, or drop it"
            )
        edges = self._edges(nm)
        weights = _flat_bands(edges.tolist()).weights(nm, self.illuminant)
        noise = 0.0 if self.snr is None else 10 ** (-self.snr / 20)
        responses = values @ np.vstack([base, weights]).T
        if self.log and responses.min() <= 0:
            raise sf.OptionError("--log needs responses above 0, and some are not; leave it out")
        is_log = is_lognormal(responses) if self.log is None else self.log
        own, new = np.hsplit(np.log(responses) if is_log else responses, [len(base)])
        return ForwardSelection(own, new, np.asarray(samples.labels), edges, noise, is_log)

    def _edges(self, nm: sf.Array) -> sf.Array:
        """The candidates: within the range, the spectra and the light, and not in a gap."""
        spans = [nm, *([self.illuminant.wavelengths] if self.illuminant else []), self.range or nm]
        low, high = max(map(min, spans)), min(map(max, spans))
        first, last = np.ceil(low / self.step - 1e-9), (high - self.width) / self.step + 1e-9
        if last - first >= _MOST_CANDIDATES:
            raise sf.OptionError(
                f"there would be over {_MOST_CANDIDATES} candidates; raise --step or give a --range"
            )
        lows = self.step * np.arange(first, np.floor(last) + 1)
        edges = np.column_stack([lows, lows + self.width]).round(6)
        nearest = np.abs(edges.mean(axis=1, keepdims=True) - nm).min(axis=1)
        spacing = np.median(np.diff(np.sort(nm))) if len(nm) > 1 else 0
        usable = nearest <= max(self.width / 2, spacing)
        is_clear = bool(self.sensor and (self.range is None if self.clear is None else self.clear))
        for band in self.sensor.bands if self.sensor and is_clear else ():
            centre, half = band.wavelength or 0, (band.fwhm or 0) / 2
            usable &= ~overlaps(edges, centre - half, centre + half)
        if not usable.any():
            within = f" within --range {self.range[0]:g}:{self.range[1]:g}" if self.range else ""
            raise sf.OptionError(
                f"the spectra cover {nm.min():g}-{nm.max():g} nm, and no band of --width "
                f"{self.width:g} fits{within}"
                + (" clear of the existing ones; --no-clear lets it overlap" if is_clear else "")
            )
        return np.asarray(edges[usable])

    def _extended(self, edges: tuple[tuple[float, float], ...]) -> sf.Sensor:
        added = _flat_bands(edges)
        if not self.sensor:
            return added
        old, new = self.sensor.responses, added.responses
        ends = old.wavelengths.min() - 1e-3, old.wavelengths.max() + 1e-3
        grid = np.unique(np.concatenate([old.wavelengths, new.wavelengths, ends]).round(6))
        old_curves, new_curves = _zero_padded(old, grid), _zero_padded(new, grid)
        own = (band.label(index) for index, band in enumerate(self.sensor.bands))
        names = (*own, *(new.names or ()))
        values = np.vstack([old_curves / old_curves.max(), new_curves]).round(6)
        return sf.Sensor(f"{self.sensor.name} extended", sf.SpectralTable(grid, values, names))


def _zero_padded(curves: sf.SpectralTable, grid: sf.Array) -> sf.Array:
    """The curves on a wider grid, as zero beyond their own wavelengths."""
    nm = curves.wavelengths
    is_within = (grid >= nm.min()) & (grid <= nm.max())
    return np.asarray(curves.values @ interpolation_matrix(nm, grid).T * is_within)


def _flat_bands(edges: Any) -> sf.Sensor:
    return sf.Sensor.from_edges("new bands", {f"new_{a:g}_{b:g}": (a, b) for a, b in edges})


def _best_of(rounds: list[Round]) -> Bands:
    return tuple(each.best[0] for each in rounds)


def _cross_validation(search: ForwardSelection, folds: list[Fold]) -> Accuracy:
    rng, labels = np.random.default_rng(0), search.labels
    trained_on = [np.sort(rng.permutation(training)[:_MOST_TRAINED_ON]) for training, _ in folds]

    @functools.cache
    def count_correct(fold: int, bands: Bands) -> int:
        training, held_out, values = trained_on[fold], folds[fold][1], search.values(bands)
        if search.noise:
            normal = np.random.default_rng(1).standard_normal(values.shape[::-1]).T
            values = values + search.noise * normal * (1 if search.is_log else values)
        kinds, sizes = np.unique(labels[training], return_counts=True)
        if not values.size or len(kinds) == 1:
            return int(np.sum(labels[held_out] == kinds[sizes.argmax()]))
        # Fixed settings: tuning them for each candidate would take a hundred times as long.
        settings = {"kernel": "mahalanobis", "C": _COST, "gamma": 0.5 / values.shape[1]}
        model = sf.train("svm", values[training], labels[training], calibrate=False, **settings)
        return int(np.sum(model.predict(values[held_out]) == labels[held_out]))

    def accuracy(*choices: Bands) -> float | None:
        tasks = zip(range(len(folds)), itertools.cycle(choices))
        # Notes about the training of a single fold are of no use to the user.
        with warnings.catch_warnings(action="ignore", category=sf.SpecflowWarning):
            counts = parallel_map(lambda task: count_correct(*task), tasks)
        return sum(counts) / sum(len(held_out) for _, held_out in folds) if folds else None

    return accuracy
