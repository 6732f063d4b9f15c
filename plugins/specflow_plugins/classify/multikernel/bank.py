"""The bank: which kernels are on offer, on which bands, at which widths."""

import re
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, PositiveFloat

import specflow as sf
from specflow.options import Options, Words, as_items
from specflow_plugins.classify.multikernel.views import View, Views, on_columns

WIDTHS = tuple(3.0**power for power in range(-4, 5))
"""Gamma times the number of features. A search starts in the middle."""

_USUAL_KERNELS = "gaussian+polynomial+linear"
_FEW_BANDS = 16  # With up to this many, whitening brings out more signal than noise.
_MOST_KERNELS = 64
_LEAST_SIGNAL_BANDS = 3
_LOCAL_FEATURE = re.compile(r"_(mean|std)_(\d+x\d+)$")  # as `local-mean` and `local-std` name them
_RANGE = re.compile(r"(\d{1,9})(?:\s*-\s*(\d{1,9}))?")


def _as_sum(value: Any) -> Any:
    text = "+".join(map(str, value)) if isinstance(value, list | tuple) else value
    return re.sub(r",(?![^(]*\))", "+", text) if isinstance(text, str) else text


@dataclass(frozen=True)
class Family:
    """One kernel on one view of one group of bands, from the widest to the narrowest."""

    place: str
    kernels: tuple[sf.Mixture, ...]


class BankOptions(Options):
    """What a combination may be made of."""

    kernel: Annotated[str, BeforeValidator(_as_sum)] | None = sf.option(
        None,
        "The bank: registered kernels, such as 'gaussian,polynomial(degree=2)'. Each is offered "
        "every group of bands. By default gaussian is, and all bands also get polynomial, linear "
        f"and, with up to {_FEW_BANDS} bands, mahalanobis.",
        metavar="KERNELS",
    )
    gamma: Annotated[tuple[PositiveFloat, ...], BeforeValidator(as_items)] | None = sf.option(
        None,
        "Inverse widths on standardised inputs; each gives a kernel of its own. By default each "
        "kernel's is searched for.",
        min_length=1,
    )
    band_groups: Words | None = sf.option(
        None,
        "Groups of bands that get kernels of their own, as ranges counted from 1 (1-35,36-100), or "
        "as one number of equal groups. The bands from local-mean and local-std always do.",
        min_length=1,
    )
    views: Annotated[tuple[Literal["bands", "signal"], ...], BeforeValidator(as_items)] | None = (
        sf.option(
            None,
            "What kernels see of each group: its standardised bands, or the signal, which is its "
            "components weighted by how far they rise above the noise. By default both, or with "
            "--kernel the bands.",
            min_length=1,
        )
    )

    def bank(self, samples: sf.Samples) -> tuple[Views, list[Family]]:
        """The kernels on offer, and the features that they index."""
        groups = self._groups(samples.signature)
        has_few = len(samples.signature.bands) <= _FEW_BANDS
        text = self.kernel or _USUAL_KERNELS + ("+mahalanobis" if has_few else "")
        terms = sf.parse_kernel(text).terms
        needs = [_needed_view(sf.Mixture(terms=(term,))) for term in terms]
        wanted = self._offers(needs, groups)
        if (count := len(wanted) * len(self.gamma or [None])) > _MOST_KERNELS:
            raise sf.OptionError(
                f"the bank would hold {count} kernels, and the limit is {_MOST_KERNELS}; "
                f"give fewer in --kernel, --gamma, --band-groups or --views"
            )
        views = Views(samples.values, from_zero="unit" in needs)
        families = {}
        for (index, group, seen), gamma in product(wanted, self.gamma or [None]):
            columns = views.columns(seen, groups[group])
            gammas = [gamma] if gamma else [width / len(columns) for width in WIDTHS]
            # Kernels without a width, or with their own in the text, come out the same each time.
            kernels = {str(each): each for each in (_term(text, index, g) for g in gammas)}
            place = f"the signal in {group}" if seen == "signal" else group
            placed = tuple(on_columns(each, columns) for each in kernels.values())
            families[place, *kernels] = Family(place, placed)
        return views, list(families.values())

    def _offers(
        self, needs: list[View | None], groups: dict[str, tuple[int, ...]]
    ) -> list[tuple[int, str, View]]:
        """Which kernel (by its position in `needs`) gets which view of which group."""
        views = self.views or (("bands",) if self.kernel else ("bands", "signal"))
        offers = []
        for (index, need), (group, bands), view in product(enumerate(needs), groups.items(), views):
            seen = need or ("bands" if len(bands) < _LEAST_SIGNAL_BANDS else view)
            # In the default bank, only the first kernel is offered every group and view.
            if self.kernel or index == 0 or (group, view) == ("all bands", views[0]):
                offers.append((index, group, seen))
        return list(dict.fromkeys(offers))

    def _groups(self, signature: sf.Signature) -> dict[str, tuple[int, ...]]:
        kinds: dict[str, list[int]] = {}
        for index, label in enumerate(signature.band_labels):
            local = _LOCAL_FEATURE.search(label)
            kind = f"the {local[2]} local {local[1]}" if local else "the spectrum"
            kinds.setdefault(kind, []).append(index)
        count = len(signature.bands)
        names = {tuple(range(count)): "all bands"}
        for kind, bands in kinds.items():
            names.setdefault(tuple(bands), kind)
        for bands in self._given_groups(kinds.get("the spectrum", list(range(count))), count):
            name = f"bands {bands[0] + 1}-{bands[-1] + 1}" if bands[1:] else f"band {bands[0] + 1}"
            names.setdefault(tuple(bands), name)
        return {name: bands for bands, name in names.items()}

    def _given_groups(self, spectrum: list[int], count: int) -> list[list[int]]:
        ranges = []
        for text in self.band_groups or ():
            found = _RANGE.fullmatch(text)
            if not found or not 1 <= int(found[1]) <= int(found[2] or found[1]) <= count:
                raise sf.OptionError(
                    f"--band-groups cannot hold {text!r:.40}; give ranges such as 1-{count} "
                    f"within the {count} bands, or a number of groups up to {count}"
                )
            if self.band_groups == (found[1],):
                parts = np.array_split(spectrum, min(int(text), len(spectrum)))
                return [part.tolist() for part in parts]
            ranges.append(list(range(int(found[1]) - 1, int(found[2] or found[1]))))
        return ranges


def require_order(mixture: sf.Mixture, features: int, highest: float, estimator: str) -> None:
    """Refuse kernels that are only definite beside more monomials than an estimator has."""
    for factor in mixture.factors:
        if factor.order(features) > highest:
            raise sf.OptionError(
                f"{estimator} cannot use the kernel {factor.kernel}, which is positive definite "
                f"only beside a polynomial; give another --kernel, such as "
                f"{'radial' if highest else 'gaussian'}"
            )


def _term(text: str, index: int, gamma: float) -> sf.Mixture:
    term = sf.parse_kernel(text, gamma=gamma).terms[index]
    return sf.Mixture(terms=(term.model_copy(update={"weight": 1.0}),))


def _needed_view(kernel: sf.Mixture) -> View | None:
    """The view that a product of kernels must have, if their definitions say."""
    if kernel.uses("raw") or kernel.uses("direction"):
        raise sf.OptionError(
            f"the kernel {kernel} needs raw bands, and those of a bank are standardised; "
            f"leave it out of --kernel, or use it with svm"
        )
    if kernel.uses("unit"):
        return "unit"
    return "whitened" if kernel.uses("covariance") else None
