"""The `pca` and `mnf` estimators."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import specflow as sf
from specflow.commands import ImageEstimator, Images
from specflow.raster import bands_named
from specflow.report import DataTable, Plot, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DEFAULT_COMPONENTS = 10
_PLOTTED = 6
_RANK_TOLERANCE = 1e-9


class Scatter(NamedTuple):
    """The number of pixels, their mean, and the sums of products of their deviations from it."""

    pixels: int
    mean: sf.Array
    products: sf.Array

    @classmethod
    def of(cls, block: sf.Array) -> Scatter:
        values = block.reshape(len(block), -1)
        if not np.isfinite(totals := values.sum(axis=1)).all():
            values = values[:, np.isfinite(values).all(axis=0)]
            totals = values.sum(axis=1)
        # Deviations from the block's own mean are small enough for float32.
        mean = totals / max(values.shape[1], 1)
        deviations = values - mean[:, None]
        return cls(values.shape[1], mean.astype(float), (deviations @ deviations.T).astype(float))

    def joined(self, other: Scatter) -> Scatter:
        pixels, step = self.pixels + other.pixels, other.mean - self.mean
        share = other.pixels / max(pixels, 1)
        between = np.outer(step, step * self.pixels * share)
        return Scatter(pixels, self.mean + share * step, self.products + other.products + between)

    @property
    def covariance(self) -> sf.Array:
        if self.pixels < 2:
            raise sf.InputError("too few pixels have a value in every band; check --nodata")
        return self.products / (self.pixels - 1)


class Components(sf.Model):
    """Features that are `loadings` times a pixel less the mean."""

    prefix: str
    mean: sf.FloatArray
    loadings: sf.FloatArray
    """(components, bands)."""
    variances: sf.FloatArray
    """Of every component, kept or not. Those of an MNF are in units of the noise's."""
    wavelengths: tuple[float, ...] | None
    pixels: int

    def predict(self, pixels: sf.Array) -> sf.Array:
        precision = np.result_type(pixels.dtype, np.float32)
        return sf.mix(self.loadings, pixels - self.mean.astype(precision)[:, None])

    def output(self, truth: sf.Signature) -> sf.Signature:
        return sf.Signature(bands_named(self._names), "features")

    @property
    def _names(self) -> list[str]:
        return [f"{self.prefix}{number + 1}" for number in range(len(self.loadings))]

    def details(self) -> dict[str, Any]:
        kept = self.variances[: len(self.loadings)]
        share = float(kept.sum() / self.variances.sum())
        return {"pixels": self.pixels, "variances": kept.tolist(), "share of the variance": share}

    def sections(self) -> list[Section]:
        shares = 100 * self.variances / self.variances.sum()
        rows = list(zip(self._names, self.variances.tolist(), shares.tolist(), strict=False))
        plot = Plot(self._draw, "The weight of each band in the first components.", (9, 5))
        return [Section("Loadings", [plot, DataTable(["component", "variance", "%"], rows)])]

    def _draw(self, figure: Figure) -> None:
        places = np.array(self.wavelengths or range(1, len(self.mean) + 1))
        order, count = np.argsort(places), min(len(self.loadings), _PLOTTED)
        for number in range(count):
            axes = figure.add_subplot(-(-count // 3), min(count, 3), number + 1)
            axes.axhline(0, color="0.8")
            axes.plot(places[order], self.loadings[number, order], marker="." * (len(order) < 20))
            axes.set_title(self._names[number])
        figure.supxlabel("wavelength (nm)" if self.wavelengths else "band")


class Pca(ImageEstimator):
    """Principal components, from every pixel of the image in one pass. `predict` applies them."""

    name = "pca"
    learns = "features"
    produces = Components
    uses_labels = False

    components: int | None = sf.option(
        None, f"How many to keep; by default up to {_DEFAULT_COMPONENTS}.", ge=1
    )

    def fit(self, samples: sf.Samples) -> Components:
        return self._solve(Scatter.of(samples.values.T.astype(float)), samples.signature)

    def fit_images(self, images: Images) -> Components:
        return self._solve(images.statistic(Scatter.of, Scatter.joined), images.signature)

    def _solve(
        self, signal: Scatter, signature: sf.Signature, whitening: sf.Array | None = None
    ) -> Components:
        signature.require_values(self.name)
        basis = np.eye(len(signal.mean)) if whitening is None else whitening
        variances, vectors = np.linalg.eigh(basis @ signal.covariance @ basis.T)
        if (count := self.components or min(_DEFAULT_COMPONENTS, len(basis))) > len(basis):
            raise sf.OptionError(f"{self.name}: --components cannot be over {len(basis)}")
        if not variances[-1] > 0:
            raise sf.InputError(f"{self.name}: every pixel is the same, so there are no components")
        loadings = vectors.T[::-1][:count] @ basis
        # An eigenvector's sign is arbitrary, so its largest weight is made positive.
        largest = np.take_along_axis(loadings, np.abs(loadings).argmax(axis=1)[:, None], axis=1)
        return Components(
            prefix="pc" if whitening is None else "mnf",
            mean=signal.mean,
            loadings=loadings * np.sign(largest),
            variances=variances[::-1].clip(min=0),
            wavelengths=signature.wavelengths,
            pixels=signal.pixels,
        )


class Mnf(Pca):
    """Minimum noise fraction: components in order of signal to noise (Green et al. 1988).

    The noise is measured in the same pass, between each pixel and its neighbour to the lower right.
    """

    name = "mnf"

    def fit(self, samples: sf.Samples) -> Components:
        raise sf.InputError("mnf measures noise between neighbours; give an image, and no truth")

    def fit_images(self, images: Images) -> Components:
        signal, differences = images.statistic(
            lambda block: list(map(Scatter.of, np.split(block, 2))),
            lambda one, other: list(map(Scatter.joined, one, other)),
            lambda raster: raster.pipe(_WithDifferences()),
        )
        noise, vectors = np.linalg.eigh(differences.covariance / 2)
        # A constant band, or one that is a sum of others, has no noise of its own to divide by.
        if not (is_noisy := noise > _RANK_TOLERANCE * noise[-1]).any():
            raise sf.InputError("mnf: neighbouring pixels never differ, so there is no noise")
        whitening = vectors[:, is_noisy].T / np.sqrt(noise[is_noisy, None])
        return self._solve(signal, images.signature, whitening)


class _WithDifferences(sf.Stage):
    """The bands, and then each one's difference from the pixel to the lower right."""

    name = "differences"

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        def apply(block: sf.Array, window: sf.Window) -> sf.Array:
            result = np.empty((2 * len(block), *window.shape), block.dtype)
            values, differences = np.split(result, 2)
            values[:] = block
            np.subtract(block[:, :-1, :-1], block[:, 1:, 1:], out=differences[:, :-1, :-1])
            differences[:, -1] = differences[:, :, -1] = np.nan
            return result

        return sf.Step(spec.derive(bands=(sf.Band(),) * 2 * len(spec.bands)), apply, halo=1)
