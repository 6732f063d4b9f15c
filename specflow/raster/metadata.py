"""What a raster's values mean: its bands, quantity, classes and history."""

from __future__ import annotations

import colorsys
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from specflow.errors import InputError

Quantity = Literal[
    "counts", "linear", "radiance", "reflectance", "xyz", "lab", "rgb", "index", "features", "class"
]
Tone = Literal["linear", "encoded"]

LINEAR_QUANTITIES = ("linear", "radiance", "reflectance", "xyz")
"""Those that are proportional to light."""


@dataclass(frozen=True)
class Band:
    """One band. Lengths are in nanometres; a value is `stored * scale + offset`."""

    name: str | None = None
    wavelength: float | None = None
    fwhm: float | None = None
    scale: float = 1.0
    offset: float = 0.0
    bad: bool = False
    saw_labels: bool = field(default=False, hash=False)
    """It comes from a model that was trained on labels, so it cannot be tested on those labels."""
    unit: str | None = field(default=None, compare=False)
    """Of the values, in the file's own words."""

    def __post_init__(self) -> None:
        # Plain tables and the files of release 0.1 tell this by a band's name alone.
        if self.name and self.name.startswith(("discriminant_", "p(")):
            object.__setattr__(self, "saw_labels", True)

    def label(self, index: int) -> str:
        """A name to show for this band when it is at `index`."""
        if self.name:
            return self.name
        return f"{self.wavelength:g} nm" if self.wavelength else f"band {index + 1}"


def from_labels(bands: Iterable[Band]) -> tuple[Band, ...]:
    """The same bands, marked as having seen labels."""
    return tuple(replace(band, saw_labels=True) for band in bands)


def bands_at(wavelengths: Iterable[float]) -> tuple[Band, ...]:
    """Unnamed bands at the given wavelengths."""
    return tuple(Band(wavelength=float(nm)) for nm in wavelengths)


def bands_named(names: Iterable[str]) -> tuple[Band, ...]:
    """Bands that have only names."""
    return tuple(Band(name) for name in names)


@dataclass(frozen=True)
class Category:
    """One class of a class map: its pixel value, its name if it has one, and its colour."""

    value: int
    name: str | None = None
    colour: tuple[int, int, int] = (128, 128, 128)

    @property
    def label(self) -> str:
        return self.name if self.name is not None else str(self.value)


def class_colour(index: int) -> tuple[int, int, int]:
    """A colour that stands apart from those of the classes before it."""
    golden_turn = 0.381966
    hue = (0.36 + index * golden_turn) % 1
    red, green, blue = colorsys.hsv_to_rgb(
        hue, (0.75, 0.5)[index % 2], (0.7, 0.95, 0.85)[index % 3]
    )
    return round(255 * red), round(255 * green), round(255 * blue)


@dataclass(frozen=True)
class StageRecord:
    """A stage that was run."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    key: str | None = None
    """A hash of the options that must agree with training's. None if values stayed as they were."""
    mask_key: str | None = None
    """The same hash, for a stage that can only have turned pixels into nodata."""
    uses_neighbours: bool | None = None
    """Whether the pixels around a pixel went into its value. Release 0.1 did not record it."""
    fitted_to: str | None = None
    """A hash of the image and extent whose statistic gave the values their meaning."""
    added_bands: tuple[str, ...] = ()
    """The names of the bands that it put beside the image's own."""
    merged: bool = False
    """It was run on the parts of a joined image, whose histories were not identical."""
    trained_at: dict[str, Any] | None = field(default=None, repr=False)
    """For a model that learned its features from labels, hashes of where those lay on the map."""

    def __str__(self) -> str:
        words = [self.name]
        for name, value in self.options.items():
            text = ",".join(map(str, value)) if isinstance(value, list) else value
            words.append(f"--{name.replace('_', '-')}" + ("" if value is True else f" {text}"))
        return " ".join(words)


@dataclass(frozen=True)
class Viewing:
    """The light and the observer that colour values are for, and the XYZ of their white (Y = 1)."""

    illuminant: str
    observer: str
    white: tuple[float, float, float]


@dataclass(frozen=True)
class Signature:
    """What a set of pixel values means, apart from any grid. None stands for "not known"."""

    bands: tuple[Band, ...]
    quantity: Quantity | None = None
    classes: tuple[Category, ...] = ()
    viewing: Viewing | None = None
    history: tuple[StageRecord, ...] | None = None
    tone: Tone | None = None
    """Whether values are proportional to light, or have been through a tone curve."""
    object_means: bool | None = None
    """Whether each sample is the mean of a polygon's pixels, and not a single pixel."""
    left_out: tuple[int, ...] | None = ()
    """Where the image had bad bands that are not among `bands`, counted from 0."""

    @property
    def band_names(self) -> tuple[str, ...] | None:
        """The name of each band, if all have one."""
        names = tuple(band.name for band in self.bands if band.name)
        return names if len(names) == len(self.bands) else None

    @property
    def band_labels(self) -> tuple[str, ...]:
        """Something to call each band: its name, its wavelength or its number."""
        return tuple(band.label(index) for index, band in enumerate(self.bands))

    @property
    def good_bands(self) -> list[int]:
        """The positions of the bands that are not marked as bad."""
        return [index for index, band in enumerate(self.bands) if not band.bad]

    def of_bands(self, indices: Iterable[int]) -> Self:
        """The same for some of the bands, in the order given."""
        return replace(self, bands=tuple(self.bands[index] for index in indices))

    def with_band_names(self, names: Iterable[str | None]) -> Self:
        """The same, with these names for the first bands."""
        named = [replace(band, name=name) for band, name in zip(self.bands, names, strict=False)]
        return replace(self, bands=(*named, *self.bands[len(named) :]))

    @property
    def saw_labels(self) -> tuple[bool, ...]:
        """Whether each band has seen labels; empty if none has."""
        flags = tuple(band.saw_labels for band in self.bands)
        return flags if any(flags) else ()

    @property
    def label_bands(self) -> list[int]:
        """The bands that hold labels. Among further layers, that is the one called "class"."""
        if not (self.classes or self.quantity == "class"):
            return []
        named = [index for index, band in enumerate(self.bands) if band.name == "class"]
        return named if named and self.quantity != "class" else list(range(len(self.bands)))

    def require_values(self, stage: str) -> None:
        """Refuse to do arithmetic on labels."""
        if self.label_bands:
            raise InputError(
                f"{stage} would change the labels of a class map; run it before `predict`, or "
                "tidy the map with `majority`"
            )

    def require_linear(self, user: str) -> None:
        """Refuse values that are known to have been through a tone curve."""
        if self.tone == "encoded":
            raise InputError(
                f"{user} needs values that are linear in light, and these have a tone curve; put "
                "`! linearize` first (`! linearize --curve srgb` for a picture without a "
                "profile), or open the input with --tone linear if it has no curve"
            )

    def refuse_repeat(self, record: StageRecord) -> None:
        """Refuse a fixed correction that these values have had already."""
        if any((r.name, r.options) == (record.name, record.options) for r in self.history or ()):
            raise InputError(
                f"the input has been through `! {record}` already, and would be corrected twice; "
                "drop the stage"
            )

    @property
    def wavelengths(self) -> tuple[float, ...] | None:
        """The centre of each band in nanometres, if all have one."""
        centres = tuple(band.wavelength for band in self.bands if band.wavelength is not None)
        return centres if len(centres) == len(self.bands) else None
