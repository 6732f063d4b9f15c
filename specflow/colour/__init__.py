"""CIE colour, colour errors, and the limits that museums hold them to."""

from specflow.colour.cie import (
    D50,
    LightInput,
    Observer,
    colour_science,
    delta_e_2000,
    has_colour,
    lab_to_xyz,
    load_light,
    xyz_to_lab,
    xyz_weights,
)
from specflow.colour.reference import ColourTable, Reference, ReferenceInput, read_reference

__all__ = [
    "D50",
    "ColourTable",
    "LightInput",
    "Observer",
    "Reference",
    "ReferenceInput",
    "colour_science",
    "delta_e_2000",
    "has_colour",
    "lab_to_xyz",
    "load_light",
    "read_reference",
    "xyz_to_lab",
    "xyz_weights",
]
