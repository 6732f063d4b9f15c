"""The `resample-spectra` stage."""

import numpy as np

import specflow as sf
from specflow.options import Numbers, Wavelengths
from specflow.raster import bands_at
from specflow.spectra import SensorInput, interpolation_matrix

_SIGMAS_A_FWHM = 2 * np.sqrt(2 * np.log(2))
_GAUSSIAN_STEPS = np.linspace(-4, 4, 161)  # in standard deviations


class ResampleSpectra(sf.Stage):
    """Bring each pixel's spectrum to other wavelengths, or to the bands of a sensor.

    The spectrum is taken as straight between the bands' centres. Bad bands are passed over, and a
    new band is nodata only where one that it draws on is.
    """

    name = "resample-spectra"

    wavelengths: Wavelengths | None = sf.option(
        None, "The new centres in nm: a list, or START:STOP:STEP.", metavar="NM", min_length=1
    )
    fwhm: Numbers | None = sf.option(
        None,
        "Average under Gaussians of this width in nm, one for all bands or one for each, instead "
        "of interpolating.",
        metavar="NM",
    )
    sensor: SensorInput | None = sf.option(
        None,
        "Or average under a sensor's responses: its name, or a file of curves.",
        metavar="NAME|FILE",
    )

    def plan(self, spec: sf.RasterSpec) -> sf.Step:
        if bool(self.wavelengths) == bool(self.sensor) or (self.sensor and self.fwhm):
            raise sf.OptionError(f"{self.name}: give --wavelengths (and --fwhm), or else --sensor")
        spec.require_values(self.name)
        if spec.quantity == "features":
            raise sf.InputError(f"{self.name} needs a spectrum; run it before adding features")
        good = spec.good_bands
        if not spec.wavelengths or not good:
            raise sf.InputError(
                f"{self.name} needs good bands with wavelengths; put --wavelengths before the "
                "first `!`"
            )
        given = np.array(spec.wavelengths)[good]
        if self.sensor:
            bands, weights = self.sensor.bands, self.sensor.weights(given)
        else:
            bands, weights = self._on_grid(given)
        output = spec.decoded().replace(
            bands=bands, sensor=self.sensor.name if self.sensor else None, icc_profile=None
        )
        used = np.flatnonzero(weights.any(axis=0))
        needed = np.array(good)[used]
        narrowed, taken = spec.of_bands(needed), _as_slice(needed)
        # A dense matrix product would spread one band's nodata to all, as 0 * NaN is NaN.
        rows = weights[:, used].astype(output.dtype)
        terms = [(row[row != 0], _as_slice(np.flatnonzero(row))) for row in rows]

        def apply(block: sf.Array, window: sf.Window) -> sf.Array:
            values = narrowed.decode(block[taken]).reshape(len(needed), -1)
            if window.pixels == 1:  # NumPy would sum a lone pixel in another order.
                values = values.repeat(2, axis=1)
            result = np.empty((len(bands), values.shape[1]), output.dtype)
            for (factors, drawn_on), plane in zip(terms, result, strict=True):
                np.einsum("b,bp->p", factors, values[drawn_on], out=plane)
            return result[:, : window.pixels].reshape(-1, *window.shape)

        scratch = len(needed) * (spec.dtype.itemsize + 2 * output.dtype.itemsize)
        return sf.Step(output, apply, scratch=scratch, stored=True)

    def _on_grid(self, given: sf.Array) -> tuple[tuple[sf.Band, ...], sf.Array]:
        wanted = np.array(self.wavelengths)
        if wanted.min() < given.min() - 1e-6 or wanted.max() > given.max() + 1e-6:
            raise sf.OptionError(
                f"{self.name}: the input covers {given.min():g}-{given.max():g} nm, but "
                f"--wavelengths asks for {wanted.min():g}-{wanted.max():g} nm"
            )
        if self.fwhm is None:
            return bands_at(wanted), interpolation_matrix(given, wanted)
        if len(self.fwhm) not in (1, len(wanted)) or min(self.fwhm) <= 0:
            raise sf.OptionError(f"{self.name}: --fwhm is one width above 0, or {len(wanted)}")
        widths = np.broadcast_to(self.fwhm, len(wanted)).tolist()
        bands = [(nm, width) for nm, width in zip(wanted.tolist(), widths, strict=True)]
        weights = np.array([_gaussian_weights(given, *band) for band in bands])
        return tuple(sf.Band(None, *band) for band in bands), weights


def _gaussian_weights(given: sf.Array, centre: float, fwhm: float) -> sf.Array:
    """The integral of a Gaussian times the interpolated spectrum, over the part that both cover."""
    sigma = fwhm / _SIGMAS_A_FWHM
    steps = np.clip(centre + sigma * _GAUSSIAN_STEPS, given.min(), given.max())
    near = np.flatnonzero(
        (given >= given[given <= steps[0]].max()) & (given <= given[given >= steps[-1]].min())
    )
    edges = np.union1d(steps, np.clip(given[near], steps[0], steps[-1]))
    middles = (edges[1:] + edges[:-1]) / 2
    areas = np.diff(edges) * np.exp(-(((middles - centre) / sigma) ** 2) / 2)
    weights = np.zeros(len(given))
    weights[near] = (
        areas @ interpolation_matrix(given[near], middles) / areas.sum() if len(near) > 1 else 1
    )
    return weights


def _as_slice(positions: sf.Array) -> slice | sf.Array:
    """Ascending positions as a slice, which copies nothing, if they have no gap."""
    is_run = len(positions) and positions[-1] - positions[0] + 1 == len(positions)
    return slice(positions[0], positions[-1] + 1) if is_run else positions
