"""The options that all truth of classes shares, in a table or on a map."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from specflow.learning.samples import Samples
from specflow.options import InputFile, Options, as_items, option
from specflow.sampling.legend import with_legend

UNLIMITED = 2**62
PER_CLASS = 1000


def _as_words(value: Any) -> list[str]:
    return [str(item) for item in as_items(value)]


class ClassOptions(Options):
    """Which column holds the classes, and how their samples are drawn and held out."""

    field: str | None = option(None, "The column that holds the classes.", metavar="NAME")
    unlabelled: Annotated[tuple[str, ...], BeforeValidator(_as_words)] = option(
        (), "Labels that mean no class, such as a background of 0.", metavar="A,B,..."
    )
    classes: InputFile | None = option(
        None, "A table of each class's value, name and colour (#rrggbb).", metavar="FILE.csv"
    )
    max_per_class: int | None = option(
        None,
        f"The most samples of a class, drawn evenly from its polygons; 0 for all. By default "
        f"{PER_CLASS}, or one a feature if that is more; all when a model is evaluated.",
        ge=0,
        lt=UNLIMITED,
    )
    sample_seed: int = option(0, "Another number draws other samples under the caps.", ge=0)
    group_by: str | None = option(
        None,
        "A column, such as the plot, whose samples are held out together. By default each polygon "
        "is a group.",
        metavar="FIELD",
    )
    random_pixels: bool = option(
        False, "Hold out single pixels. Their neighbours are trained on, so scores are too high."
    )

    def with_legend(self, samples: Samples) -> Samples:
        """`samples` with the values, names and colours of `--classes`."""
        return with_legend(samples, self.classes) if self.classes else samples
