"""The `color-matrix` estimator."""

from typing import Literal, NamedTuple

import numpy as np

import specflow as sf
from specflow.colour import LightInput, Observer, lab_to_xyz, xyz_to_lab, xyz_weights
from specflow.raster import Viewing
from specflow_plugins.artwork.colour_fit import Colours
from specflow_plugins.artwork.colour_model import ColourModel, term_count, terms_of

Terms = Literal["linear", "affine", "root-polynomial", "affine-root-polynomial"]

_PENALTIES = 30.0, 3.0, 0.3, 0.03
_FOLDS = 8
_MOST_TERMS = 160
_OFFSET_GAIN = 0.95  # an offset ties a model to one exposure, so a slight gain is not worth it
_PIXELS_AVERAGED = 256  # noise counts as if seen over 16 x 16 pixels; in full it would dull colours
_UNSEEN = 0.01  # CIEDE2000: between two exact fits, the ratio of the errors means nothing
_LEAST_CHROMA = 1.5
_GAMMA = 2.2


class _Form(NamedTuple):
    degree: int
    offset: bool
    penalty: float

    @property
    def name(self) -> str:
        if self.degree == 1:
            return "affine" if self.offset else "linear"
        return "affine-" * self.offset + "root-polynomial"


class ColorMatrix(sf.Estimator):
    """A transform from a camera's linear values to XYZ, fitted to CIEDE2000.

    It gives better colour than estimated spectra do, for one light. `! render` follows `! predict`.
    """

    name = "color-matrix"
    learns = "values"
    produces = ColourModel

    terms: Terms | None = sf.option(
        None,
        "The form of the transform. Linear and root-polynomial ones hold at any exposure; the "
        "affine ones add an offset, for flare. By default it is chosen by cross-validation.",
    )
    degree: int = sf.option(2, "The degree of a root-polynomial.", ge=2, le=3)
    penalty: float | None = sf.option(
        None, "How hard root terms are held to zero; by default cross-validated.", ge=0
    )
    viewing_illuminant: LightInput = sf.option(
        "D50",
        "The light that the colours are for: a CIE name or a measured spectrum's file.",
        metavar="NAME|FILE",
        validate_default=True,
    )
    viewing_observer: Observer = sf.option("2", "The CIE observer, in degrees.")

    def fit(self, samples: sf.Samples) -> ColourModel:
        xyz, viewing = self._colours(samples)
        _check_samples(samples, xyz, viewing)
        problem = _Problem(samples, Colours.of(xyz, viewing.white))
        form = problem.choose(self._forms(samples))
        if form.offset and self.terms is None:
            sf.notify(
                "an offset fits these samples better, as with flare or a black level, so the "
                "model holds only at their exposure; --terms root-polynomial holds at any"
            )
        roots = {"degree": form.degree, "penalty": form.penalty} if form.degree > 1 else {}
        light = self.viewing_illuminant
        is_used = samples.target is not None and samples.target.wavelengths
        return ColourModel(
            matrix=problem.matrix(form),
            bands=samples.values.shape[1],
            degree=form.degree,
            light=np.vstack([light.wavelengths, light.values]) if is_used else None,
            chosen={"terms": form.name, **roots},
            **vars(viewing),
        )

    def _colours(self, samples: sf.Samples) -> tuple[sf.Array, Viewing]:
        target, values = samples.target, samples.targets
        assert target is not None
        assert values is not None
        lighting = self.viewing_illuminant, self.viewing_observer
        if target.wavelengths:
            if np.median(values) > 2:
                raise sf.InputError("color-matrix takes spectra as fractions; divide these by 100")
            weights, viewing = xyz_weights(target.wavelengths, *lighting)
            return values @ weights.T, viewing
        viewing = target.viewing or xyz_weights((360, 780), *lighting)[1]
        if {"viewing_illuminant", "viewing_observer"} & self.model_fields_set:
            wanted = xyz_weights((360, 780), *lighting)[1]
            if not np.allclose(wanted.white, viewing.white, rtol=0, atol=1e-3):
                raise sf.OptionError(
                    f"the reference holds colours under {viewing.illuminant} for the "
                    f"{viewing.observer}° observer, and only spectra tell others; give spectra, or "
                    "leave out --viewing-illuminant and --viewing-observer"
                )
        if target.quantity == "lab":
            values = lab_to_xyz(values, viewing.white)
        if values.shape[1] != 3 or np.median(values[:, 1]) > 2 or values.min() < -0.1:
            raise sf.InputError(
                "color-matrix learns from spectra with their wavelengths, or from XYZ with Y = 1 "
                "for white; give --spectra"
            )
        return values, viewing

    def _forms(self, samples: sf.Samples) -> list[_Form]:
        """Those that the options leave open, the simplest first."""
        count = term_count(samples.values.shape[1], self.degree)
        wants_roots = "degree" in self.model_fields_set or self.penalty is not None
        if wants_roots and self.terms in ("linear", "affine"):
            raise sf.OptionError(f"color-matrix: --terms {self.terms} has no --degree or --penalty")
        wants_roots |= "root" in (self.terms or "")
        if wants_roots and count > _MOST_TERMS:
            raise sf.OptionError(
                f"color-matrix: these bands make {count} root-polynomial terms, and the limit is "
                f"{_MOST_TERMS}; use --terms linear"
            )
        shapes = [] if wants_roots else [(1, 0.0)]
        if wants_roots or count <= min(2 * len(samples), _MOST_TERMS):
            penalties = _PENALTIES if self.penalty is None else (self.penalty,)
            shapes += [(self.degree, penalty) for penalty in penalties]
        forms = [_Form(degree, offset, p) for offset in (False, True) for degree, p in shapes]
        return [form for form in forms if self.terms in (None, form.name)]


def _check_samples(samples: sf.Samples, xyz: sf.Array, viewing: Viewing) -> None:
    bands, lab = samples.values.shape[1], xyz_to_lab(xyz, viewing.white)
    if samples.signature.quantity in ("rgb", "lab"):
        raise sf.InputError(
            "color-matrix needs values that are linear in light; put `! linearize` first"
        )
    if len(samples) <= max(bands, 3) or bands >= _MOST_TERMS:
        raise sf.InputError(
            f"color-matrix needs more samples than bands, at least 4, and under {_MOST_TERMS} "
            f"bands; there are {len(samples)} samples of {bands} bands"
        )
    if np.linalg.eigvalsh(np.cov(lab[:, 1:].T))[0] < _LEAST_CHROMA**2:
        raise sf.InputError(
            "the samples are greys or of one hue, which say nothing of other colours; "
            "color-matrix needs a chart with colours"
        )
    _check_linear(samples.values, xyz)


def _check_linear(values: sf.Array, xyz: sf.Array) -> None:
    """No matrix undoes a tone curve. The constant keeps a black level from passing for one."""
    if len(values) < 3 * (values.shape[1] + 1):  # too few to tell a curve from chance
        return
    scaled = np.maximum(values, 0) / np.maximum(values.max(axis=0), 1e-300)

    def misfit(terms: sf.Array) -> float:
        design = np.column_stack([terms, np.ones(len(terms))])
        return float(np.linalg.norm(design @ np.linalg.lstsq(design, xyz)[0] - xyz))

    far_better = misfit(values) / 2
    if misfit(scaled**_GAMMA) < far_better:
        raise sf.InputError(
            "color-matrix needs values that are linear in light, and these are gamma-encoded; "
            "put `! linearize` first"
        )
    if misfit(scaled ** (1 / _GAMMA)) < far_better:
        raise sf.InputError(
            "color-matrix needs values that are linear in light, and these were linearized once "
            "too often; leave out `! linearize`, as for a camera raw file"
        )


class _Problem:
    """Samples whose bands are scaled to the level of Y, so that one penalty suits any units."""

    def __init__(self, samples: sf.Samples, colours: Colours) -> None:
        self.samples, self.colours = samples, colours
        levels = np.abs(samples.values).mean(axis=0)
        self.gains = colours.xyz[:, 1].mean() / np.where(levels > 0, levels, 1)

    def _design(self, form: _Form) -> tuple[sf.Array, sf.Array]:
        """The terms as `Colours.fit` takes them, and the penalty on each."""
        values = (self.samples.values * self.gains).T
        layers = [terms_of(values, form.degree)]
        if self.samples.variance is not None:
            noise = (np.sqrt(self.samples.variance / _PIXELS_AVERAGED) * self.gains).T
            nudged = (values + noise * band[:, None] for band in np.eye(len(values)))
            layers += [terms_of(each, form.degree) - layers[0] for each in nudged]
        terms = np.transpose(layers, (0, 2, 1))
        terms[..., -1] *= form.offset
        penalties = np.zeros(terms.shape[2])
        penalties[len(values) : -1] = form.penalty
        return terms, penalties

    def matrix(self, form: _Form) -> sf.Array:
        """The fit on all samples, for values in their own units."""
        scales = terms_of(self.gains[:, None], form.degree)[:, 0]
        return np.asarray(self.colours.fit(*self._design(form)) * scales)

    def choose(self, forms: list[_Form]) -> _Form:
        """The best of the forms that have no offset, or of the others if an offset is needed."""
        plain, affine = ([form for form in forms if form.offset == has] for has in (False, True))
        best = self._cross_validated(plain or affine)
        return (
            self._cross_validated(affine) if plain and affine and self._needs_offset(best) else best
        )

    def _needs_offset(self, form: _Form) -> bool:
        """Akaike's criterion for three more numbers, with a likelihood to suit a mean difference.

        Held-out errors cannot tell: flare shows in a few dark patches, and a fold that holds
        those out has little else to learn it from.
        """
        designs = (self._design(form._replace(offset=has)) for has in (False, True))
        without, with_offset = (
            self.colours.errors(terms[0] @ self.colours.fit(terms, penalties).T).mean()
            for terms, penalties in designs
        )
        spare = max(len(self.samples) - self.samples.values.shape[1], 1)
        needed = min(np.exp(-1 / spare), _OFFSET_GAIN)
        return bool(spare > 2 and with_offset < needed * without - _UNSEEN)

    def _cross_validated(self, forms: list[_Form]) -> _Form:
        """The form with the least held-out CIEDE2000."""
        folds = sf.make_folds(self.samples, _FOLDS)

        def error(form: _Form) -> float:
            terms, penalties = self._design(form)
            predicted = np.empty_like(self.colours.xyz)
            for kept, held in folds:
                matrix = self.colours.take(kept).fit(terms[:, kept], penalties)
                predicted[held] = terms[0, held] @ matrix.T
            return float(self.colours.errors(predicted).mean())

        return min(forms, key=error) if folds and len(forms) > 1 else forms[0]
