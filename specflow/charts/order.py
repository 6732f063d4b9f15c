"""Which reference spectrum belongs to which patch, and whether the image bears that out."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, product
from typing import Literal, NamedTuple

import numpy as np

from specflow.arrays import Array
from specflow.charts.grid import ChartGrid
from specflow.colour.cie import lab_to_xyz
from specflow.colour.reference import ColourTable, Reference
from specflow.errors import InputError
from specflow.raster.metadata import Signature

Order = Literal["rows", "columns"]

_LETTER_NUMBER = re.compile(r"([A-Z]{1,2})\W?(\d+)|(\d+)\W?([A-Z]{1,2})")
_WIDTHS = 12, 30, 60, 200  # nm: from a narrow filter to a panchromatic band
_DISPLAY = 1 / 2.4
# From XYZ over its white to linear sRGB, blue first, and about where each primary lies in nm.
_PRIMARIES = np.array([[0.053, -0.204, 1.151], [-0.921, 1.876, 0.045], [3.080, -1.537, -0.543]])
_PRIMARY_NM = np.array([450.0, 540, 610])
_FAR_OFF = 0.15, 0.3  # of a band's range, for a close fit and for a loose one
# Misfits: real shots have up to about 0.1 in the right order, and over 0.8 in a wrong one.
_EXACT, _CLOSE, _UNRELATED = 0.04, 0.1, 0.4
_FAR_BETTER = 0.6
_STRAYS = 6  # the worst patches, among which a swapped pair is looked for


def layout(spectra: Reference, grid: ChartGrid, order: Order | None) -> tuple[Array, str]:
    """For each patch, the position of its spectrum in the table; and how that was decided."""
    if order is None and (named := _by_names(spectra.names or (), grid)) is not None:
        return named, "by their names"
    if order == "columns":
        return np.arange(len(grid)).reshape(grid.columns, grid.rows).T.ravel(), "down the columns"
    return np.arange(len(grid)), "along the rows"


def _by_names(names: Sequence[str], grid: ChartGrid) -> Array | None:
    """Names such as B3 tell the place, whether the letter is the column or the row."""
    if names and all(name.isdecimal() for name in names):
        return np.argsort([float(name) for name in names], kind="stable")
    matches = [_LETTER_NUMBER.fullmatch(name.strip().upper()) for name in names]
    cells = [((m[1] or m[4]).rjust(2), float(m[2] or m[3])) for m in matches if m]
    letters, counts = np.unique([letter for letter, _ in cells], return_counts=True)
    if len(cells) != len(grid) or np.ptp(counts):
        return None
    # The sort is stable, so a number that was typed twice keeps its place in the file.
    lines = np.array(sorted(range(len(cells)), key=cells.__getitem__)).reshape(len(letters), -1)
    if lines.shape == (grid.columns, grid.rows):
        return lines.T.ravel()
    return lines.ravel() if lines.shape == (grid.rows, grid.columns) else None


def _standardised(columns: Array) -> Array:
    """(2, patches, columns): linear and display-encoded, with zero mean and unit length."""
    both = np.array([columns, np.maximum(columns, 0) ** _DISPLAY])
    both -= both.mean(axis=1, keepdims=True)
    return np.asarray(both / np.maximum(np.linalg.norm(both, axis=1, keepdims=True), 1e-300))


def plausible_responses(spectra: Reference) -> Array:
    """(spectra, filters): what bands of many centres and widths would see."""
    if isinstance(spectra, ColourTable):
        nm, values = _PRIMARY_NM, spectra.values / spectra.viewing.white @ _PRIMARIES.T
    else:
        nm, values = spectra.wavelengths, spectra.values
    gaps = nm[:, None] - np.linspace(nm.min(), nm.max(), 40)
    filters = np.hstack([np.exp(-0.5 * (gaps / width) ** 2) for width in _WIDTHS])
    return np.asarray(values @ filters)


def as_light(values: Array, signature: Signature) -> Array:
    """Values (..., bands) that some filter could have seen, which a* and b* are not."""
    return lab_to_xyz(values, (1.0, 1.0, 1.0)) if signature.quantity == "lab" else values


def misfit_of(values: Array, responses: Array) -> float:
    """From 0 to 1: the share of a typical band's contrast that no one filter explains.

    Nothing is fitted but a filter and a tone curve for each band, so that a few patches, many bands
    or a chart of greys cannot make a wrong order look right.
    """
    known = np.isfinite(values).all(axis=1) & np.isfinite(responses).all(axis=1)
    if known.sum() < 3:
        return 1.0
    seen, expected = _standardised(values[known]), _standardised(responses[known])
    best = (seen.transpose(0, 2, 1) @ np.hstack(list(expected))).max(axis=(0, 2))
    return float(np.median(np.sqrt(1 - np.clip(best, 0, 1) ** 2)))


def far_off(values: Array, responses: Array, trusted: Array) -> Array:
    """Which patches are far from what a colour transform, fitted to the `trusted`, predicts."""
    levels, expected = (np.maximum(each, 0) ** _DISPLAY for each in (values, responses))
    components = np.linalg.svd(expected - expected.mean(axis=0), full_matrices=False)[0][:, :3]
    design = np.column_stack([components, np.ones(len(values))])
    errors = design @ np.linalg.lstsq(design[trusted], levels[trusted])[0] - levels
    worst = (np.abs(errors) / np.maximum(np.ptp(levels[trusted], axis=0), 1e-9)).max(axis=1)
    return np.asarray(worst > np.clip(3 * np.median(worst[trusted]), *_FAR_OFF))


class _Reading(NamedTuple):
    """One way in which the options might have been meant."""

    grid: ChartGrid
    order: Order | None
    causes: list[str]


def _readings(grid: ChartGrid, order: Order | None) -> Iterator[_Reading]:
    """Every order, turn and flip."""
    sizes = dict.fromkeys([(grid.columns, grid.rows), (grid.rows, grid.columns)])
    orders: dict[Order | None, None] = dict.fromkeys([order, None, "rows", "columns"])
    clockwise = grid.corners if grid.winding > 0 else grid.corners[[0, 3, 2, 1]]
    for mirrored, (columns, rows), other, turn in product((False, True), sizes, orders, range(4)):
        corners = np.roll(clockwise, -turn, axis=0)[[0, 3, 2, 1] if mirrored else slice(None)]
        turned = "turned round" if turn == 2 else "turned on its side"
        causes = {
            "the corners run anticlockwise": grid.winding < 0 and not mirrored,
            "the image is mirrored (flipped)": mirrored,
            f"the chart is {turned}": turn and not mirrored,
            "its columns and rows are swapped": columns != grid.columns,
            f"the spectra are in another order, by {other or 'their names'}": other != order,
        }
        yield _Reading(
            ChartGrid(columns, rows, corners), other, [c for c, holds in causes.items() if holds]
        )


def _unlikeliness(reading: _Reading) -> int:
    """Several readings pair the patches alike. Charts are wider than tall, and seldom mirrored."""
    grid = reading.grid
    return len(reading.causes) + 2 * (grid.winding < 0 and grid.rows > grid.columns)


def check_order(
    spectra: Reference,
    grid: ChartGrid,
    order: Order | None,
    names: Array,
    values: Array,
    measure: Callable[[ChartGrid], Array],
) -> float:
    """The misfit of the patches' `values`, or a refusal that names the likely mistake.

    `values` is NaN for patches that are left out. `measure` gives the means of another grid.
    """
    responses = plausible_responses(spectra)
    expected = responses[layout(spectra, grid, order)[0]]
    misfit, known = misfit_of(values, expected), np.isfinite(values).all(axis=1)
    if known.sum() < 3:
        return misfit
    refusal = (
        f"the patches do not match {spectra.files[0].name if spectra.files else 'the spectra'}"
    )
    if misfit > _CLOSE:
        least, best = _best_reading(spectra, responses, grid, order, values, measure)
        if least < min(_FAR_BETTER * misfit, _UNRELATED):
            remedy = f"--chart {best.grid.size_text} --corners {best.grid.corners_text}"
            if best.order != order:
                remedy += f" --patch-order {best.order}" if best.order else " and no --patch-order"
            raise InputError(
                f"{refusal} in this order (misfit {misfit:.2f}): it seems that "
                f"{' and '.join(best.causes)} (misfit {least:.2f}); use {remedy}"
            )
    if misfit > _EXACT:
        least, pair = _best_swap(values[known], expected[known])
        if least < min(_FAR_BETTER * misfit, _CLOSE):
            raise InputError(
                f"{refusal} (misfit {misfit:.2f}): it seems that the spectra of "
                f"{' and '.join(names[known][pair])} are swapped (misfit {least:.2f}); mend the "
                "file, --exclude both, or pass --trust-chart"
            )
    if misfit > _UNRELATED:
        raise InputError(
            f"{refusal} in any order or turn (misfit {misfit:.2f}); check --corners, that the "
            "light is even and that the spectra are this chart's, or pass --trust-chart"
        )
    return misfit


def _best_swap(values: Array, responses: Array) -> tuple[float, list[int]]:
    """The least misfit that an exchange of two patches gives, and which they are."""
    seen, expected = _standardised(values)[1], _standardised(responses)[1]
    expected = expected[:, (seen.T @ expected).argmax(axis=1)]
    strays = np.argsort(-np.linalg.norm(seen - expected, axis=1))[:_STRAYS].tolist()

    def swapped(one: int, other: int) -> tuple[float, list[int]]:
        index = np.arange(len(values))
        index[[one, other]] = other, one
        return misfit_of(values[index], responses), [one, other]

    return min(swapped(*pair) for pair in combinations(sorted(strays), 2))


def _best_reading(
    spectra: Reference,
    responses: Array,
    grid: ChartGrid,
    order: Order | None,
    values: Array,
    measure: Callable[[ChartGrid], Array],
) -> tuple[float, _Reading]:
    """The least misfit of any reading, and the likeliest one that has about that."""
    from scipy.spatial import KDTree

    across = ChartGrid(grid.rows, grid.columns, grid.corners)
    centres = KDTree(np.vstack([each.to_image(each.places) for each in (grid, across)]))
    means = np.vstack([values, measure(across)])

    def misfit_as(reading: _Reading) -> float:
        nearest = centres.query(reading.grid.to_image(reading.grid.places))[1]
        return misfit_of(means[nearest], responses[layout(spectra, reading.grid, reading.order)[0]])

    scored = [(misfit_as(each), each) for each in _readings(grid, order)]
    if min(grid.columns, grid.rows) > 1:
        wide = _Reading(
            grid.widened(), order, ["the corners are the centres of the corner patches"]
        )
        scored += [
            (misfit_of(measure(wide.grid), responses[layout(spectra, grid, order)[0]]), wide)
        ]
    least = min(score for score, _ in scored)
    return least, min((each for score, each in scored if score < least + 0.01), key=_unlikeliness)
