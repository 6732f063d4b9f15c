"""A classifier's figures as text, and as the sections of a report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from specflow.arrays import Array
from specflow.learning.samples import Samples
from specflow.raster.metadata import Category
from specflow.report.sections import DataTable, Facts, Plot, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Figures = Mapping[str, Any]

_NAMED_COLUMNS = 8
_NAMED_BANDS = 16
_MOST_IN_LEGEND = 20
_SIGNIFICANCE = 0.05


def _share(figures: Figures, name: str) -> str:
    """A share with its interval, or with its margin."""
    if figures[name] is None:
        return "-"
    if (margin := figures.get(f"{name}_margin")) is not None:
        return f"{figures[name]:.1%} ± {100 * margin:.1f}"
    ends = figures.get(f"{name}_interval")
    return f"{figures[name]:.1%}" + (f" ({100 * ends[0]:.1f}-{100 * ends[1]:.1f})" if ends else "")


def _overall(figures: Figures) -> dict[str, str]:
    facts = {"accuracy (95% interval)": _share(figures, "accuracy")}
    if labelled := figures.get("weighted_to"):
        facts["weighted to"] = f"all {labelled:,} labelled pixels or rows"
    if untested := figures.get("untested"):
        count = len(figures["classes"])
        facts["classes tested"] = f"{count - len(untested['samples'])} of {count}"
        facts["if the rest were all wrong"] = _share(untested, "accuracy_if_wrong")
    facts |= {
        "mean of the classes": _share(figures, "mean_class_accuracy"),
        "kappa": "-" if figures["kappa"] is None else f"{figures['kappa']:.3f}",
    }
    if objects := figures["per_crown"]:
        facts["by crown or polygon"] = f"{_share(objects, 'accuracy')} of {objects['count']:,}"
    if adjusted := figures.get("area_adjusted"):
        facts["area-adjusted"] = _share(adjusted, "accuracy")
    return facts


def _class_table(figures: Figures) -> DataTable:
    has_groups = any(
        own["groups"] not in (None, own["samples"]) for own in figures["per_class"].values()
    )
    counts = ["samples", "groups"] if has_groups else ["samples"]
    untested = figures.get("untested", {}).get("samples", {})
    rows = [
        [name, *(f"{own[key]:,}" for key in counts), _share(own, "producers"), _share(own, "users")]
        for name, own in figures["per_class"].items()
        if name not in untested
    ]
    rows += [
        [name, f"{n:,}", *["1"] * has_groups, "not tested", "-"] for name, n in untested.items()
    ]
    caption = (
        "Producer's accuracy is the share of a class that was found, and user's the share of its "
        "predictions that were right; with 95% intervals"
    ) + (" that allow for the likeness of a group's samples." if has_groups else ".")
    return DataTable(["class", *counts, "producer's", "user's"], rows, caption)


def _confusion_table(figures: Figures) -> DataTable:
    names, counts = list(figures["per_class"]), np.array(figures["confusion"])
    header = names
    if len(names) > _NAMED_COLUMNS and max(map(len, names)) > 3:
        header = [str(number) for number in range(1, len(names) + 1)]
        names = [f"{number}. {name}" for number, name in zip(header, names, strict=True)]
    present = np.flatnonzero(counts.any(axis=1))
    rows = [[names[index], *counts[index].tolist()] for index in present]
    shades = counts[present] / counts[present].sum(axis=1, keepdims=True)
    caption = "Rows are the truth and columns the prediction, shaded by the share of the row."
    return DataTable(["", *header], rows, caption, shades.tolist())


def _area_table(adjusted: Figures) -> DataTable:
    largest = max(own["area"] for own in adjusted["per_class"].values())
    digits = max(0, 3 - int(np.floor(np.log10(largest))))
    rows = [
        [
            name,
            f"{own['mapped_area']:,.{digits}f}",
            f"{own['area']:,.{digits}f} ± {own['area_margin']:,.{digits}f}",
            _share(own, "producers"),
            _share(own, "users"),
        ]
        for name, own in adjusted["per_class"].items()
    ]
    caption = (
        "After Olofsson et al. 2014, with 95% margins. They hold only if the points were drawn at "
        "random, from the whole map or within its classes. Areas are in the unit of --areas, if "
        "given; otherwise in hectares, or in pixels if there is no CRS."
    )
    return DataTable(
        ["class", "mapped area", "estimated area", "producer's", "user's"], rows, caption
    )


def _comparison(test: Figures) -> str:
    conclusion = "the difference may be chance"
    if test["p_value"] < _SIGNIFICANCE:
        conclusion = (
            f"{'this' if test['only_first'] > test['only_second'] else 'the other'} is better"
        )
    return (
        f"The other model has {test['other_accuracy']:.1%} right. Only this one is right on "
        f"{test['only_first']:,} samples, and only the other on {test['only_second']:,}.\n"
        f"McNemar's test ({test['test']}) gives p = {test['p_value']:.2g}: {conclusion}."
    )


def as_text(figures: Figures) -> str:
    parts = [str(Facts(_overall(figures))), str(_class_table(figures))]
    if adjusted := figures.get("area_adjusted"):
        parts.append(str(_area_table(adjusted)))
    if test := figures.get("mcnemar"):
        parts.append("  " + _comparison(test).replace("\n", "\n  "))
    return "\n\n".join(parts)


def sections(figures: Figures) -> list[Section]:
    found = [
        Section("Accuracy", [Facts(_overall(figures)), _class_table(figures)]),
        Section("Confusion matrix", [_confusion_table(figures)]),
    ]
    if adjusted := figures.get("area_adjusted"):
        found.append(Section("Area-adjusted estimates", [_area_table(adjusted)]))
    if test := figures.get("mcnemar"):
        found.append(Section("Against the other model", [_comparison(test)]))
    return found


def class_legend(figure: Figure, classes: Sequence[Category]) -> None:
    """Put the classes' colours and names to the right of a figure, unless they are too many."""
    from matplotlib.patches import Patch

    if len(classes) <= _MOST_IN_LEGEND:
        patches = [Patch(color=_colour(each)) for each in classes]
        figure.legend(patches, [each.label[:30] for each in classes], loc="outside right center")


def _colour(category: Category) -> str:
    return "#{:02x}{:02x}{:02x}".format(*category.colour)


def signatures(samples: Samples, truth: Array, classes: Sequence[Category]) -> Section:
    """The values of each class, band by band."""
    signature, present = samples.signature, np.unique(truth)
    places = np.array(signature.wavelengths or range(1, len(signature.bands) + 1))
    order, is_few = np.argsort(places), len(places) <= _NAMED_BANDS

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for index in present:
            colour, own = _colour(classes[index]), samples.values[truth == index]
            low, middle, high = np.percentile(own, [25, 50, 75], axis=0)[:, order]
            axes.fill_between(places[order], low, high, color=colour, alpha=0.15, linewidth=0)
            axes.plot(places[order], middle, ".-" if is_few else "-", color=colour, linewidth=1.2)
        axes.set_ylabel(signature.quantity or "value")
        if signature.wavelengths or not is_few:
            axes.set_xlabel("wavelength (nm)" if signature.wavelengths else "band")
        else:
            axes.set_xticks(places, [label[:16] for label in signature.band_labels])
        class_legend(figure, [classes[index] for index in present])

    caption = "The median of each true class, and the range of the middle half of its samples."
    return Section("Class signatures", [Plot(draw, caption)])
