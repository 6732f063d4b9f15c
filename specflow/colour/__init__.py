"""CIE colour, colour errors, and the limits that museums hold them to."""

from specflow.colour.cie import (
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

__all__ = [
    "LightInput",
    "Observer",
    "colour_science",
    "delta_e_2000",
    "has_colour",
    "lab_to_xyz",
    "load_light",
    "xyz_to_lab",
    "xyz_weights",
]
