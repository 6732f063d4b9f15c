"""CIE colour, colour errors, and the limits that museums hold them to."""

from specflow.colour.cie import (
    D50,
    LightInput,
    Lights,
    Observer,
    colour_science,
    delta_e_2000,
    has_colour,
    lab_to_xyz,
    load_light,
    xyz_to_lab,
    xyz_weights,
)
from specflow.colour.limits import STANDARDS, Standard, StandardName
from specflow.colour.reference import ColourTable, Reference, ReferenceInput, read_reference
from specflow.colour.scores import ColourPairs

__all__ = [
    "D50",
    "STANDARDS",
    "ColourPairs",
    "ColourTable",
    "LightInput",
    "Lights",
    "Observer",
    "Reference",
    "ReferenceInput",
    "Standard",
    "StandardName",
    "colour_science",
    "delta_e_2000",
    "has_colour",
    "lab_to_xyz",
    "load_light",
    "read_reference",
    "xyz_to_lab",
    "xyz_weights",
]
