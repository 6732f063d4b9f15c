"""The `match` estimator."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

import specflow as sf
from specflow.commands import ImageEstimator, Images
from specflow.raster import Category, class_colour
from specflow.spectra import LibraryInput, Measure, library_in_bands, match_score, unit_shapes

_UNKNOWN = Category(0, "unknown", (128, 128, 128))
_THRESHOLDS = {"angle": 0.05, "correlation": 0.98}
_BANDS_TO_TELL_NOISE = 24


class Library(sf.Model):
    """The class of the nearest spectrum, or else the last class, which is "unknown"."""

    spectra: sf.FloatArray
    """(n, used bands)."""
    owners: sf.IntegerArray
    """The class of each spectrum."""
    classes: tuple[Category, ...]
    used: tuple[int, ...]
    measure: Measure
    threshold: float

    @cached_property
    def _shapes(self) -> sf.Array:
        return unit_shapes(self.spectra, self.measure)

    @property
    def scratch(self) -> int:
        return 8 * (len(self.spectra) + 4 * len(self.used))

    def _nearest(self, pixels: sf.Array) -> tuple[sf.Array, sf.Array, sf.Array]:
        """The pixels' shapes (n, bands), their nearest spectra's numbers, and the cosines."""
        own = unit_shapes(np.ascontiguousarray(pixels[list(self.used)].T, np.float64), self.measure)
        nearest = (own @ self._shapes.T).argmax(axis=1)
        # The last bits of a matrix product depend on its size, so each cosine is summed again.
        return own, nearest, np.einsum("ij,ij->i", own, self._shapes[nearest])

    def predict(self, pixels: sf.Array) -> sf.Array:
        own, nearest, cosines = self._nearest(pixels)
        misfit = 1 - cosines**2
        if len(self.used) >= _BANDS_TO_TELL_NOISE:
            # Noise differs from each band to the next, and so cancels in these products; a
            # difference between two materials does not. Dark pixels would else be unknown.
            residuals = own - cosines[:, None] * self._shapes[nearest]
            misfit = np.einsum("ij,ij->i", residuals[:, 1:], residuals[:, :-1])
        least = np.cos(self.threshold) if self.measure == "angle" else self.threshold
        is_known = (cosines > 0) & (misfit * least**2 <= (1 - least**2) * cosines**2)
        return np.where(is_known, self.owners[nearest], len(self.classes) - 1)

    @property
    def layers(self) -> dict[str, tuple[sf.Band, ...]]:
        return {"score": (sf.Band(self.measure),)}

    def layer(self, name: str, pixels: sf.Array) -> sf.Array:
        return match_score(self._nearest(pixels)[2], self.measure)[None]

    def output(self, truth: sf.Signature) -> sf.Signature:
        return sf.Signature((sf.Band("class"),), "class", self.classes)

    def details(self) -> dict[str, Any]:
        sizes = {"spectra": len(self.spectra), "names": len(self.classes) - 1}
        return sizes | {"bands": len(self.used), self.measure: self.threshold}


class Match(ImageEstimator):
    """Name each pixel after the most similar spectrum of a library, or else "unknown".

    With --library the input only tells its bands, to which the library is resampled. Labelled
    samples can be the library too. Spectra may share a name. The layer `score` has each pixel's
    angle or correlation.
    """

    name = "match"
    learns = "classes"
    produces = Library

    library: LibraryInput | None = sf.option(None, "Named reference spectra.", metavar="FILE")
    measure: Measure = sf.option(
        "angle",
        "Neither depends on brightness; correlation also ignores a constant, such as gloss.",
    )
    threshold: float | None = sf.option(
        None,
        "The largest angle in radians (by default 0.05), or least correlation (0.98), of a match. "
        f"With {_BANDS_TO_TELL_NOISE} bands or more, a pixel's noise does not count against it.",
        gt=0,
        lt=np.pi / 2,
    )

    def fit(self, samples: sf.Samples) -> Library:
        if self.library is not None:
            raise sf.OptionError("match: --library and labels are two libraries; give one")
        every = list(range(samples.values.shape[1]))
        return self._model(samples.values, samples.class_indices, samples.classes, every)

    def fit_images(self, images: Images) -> Library:
        if self.library is None:
            raise sf.OptionError("match needs reference spectra; give --library, or --labels")
        images.signature.require_linear(self.name)
        used, spectra = library_in_bands(self.library, images.signature.bands)
        names = self.library.shown_names
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        classes = tuple(Category(n + 1, name, class_colour(n)) for name, n in numbers.items())
        return self._model(spectra, np.array([numbers[name] for name in names]), classes, used)

    def _model(
        self, spectra: sf.Array, owners: sf.Array, classes: tuple[Category, ...], used: list[int]
    ) -> Library:
        threshold = self.threshold or _THRESHOLDS[self.measure]
        if self.measure == "correlation" and threshold > 1:
            raise sf.OptionError("match: the --threshold of a correlation is at most 1")
        unknown = dataclasses.replace(_UNKNOWN, value=max(each.value for each in classes) + 1)
        if unknown.name in (each.name for each in classes):
            unknown = dataclasses.replace(unknown, name="no match")
        return Library(
            spectra=spectra,
            owners=owners,
            classes=(*classes, unknown),
            used=tuple(used),
            measure=self.measure,
            threshold=threshold,
        )
