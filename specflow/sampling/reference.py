"""Reference spectra, which several kinds of truth take."""

from pathlib import Path
from typing import Any

from specflow.colour.reference import ReferenceInput, read_reference
from specflow.options import option
from specflow.spectra.reading import SpectraOptions
from specflow.spectra.stored import NoWavelengthsError


class ReferenceOptions(SpectraOptions):
    """Spectra as truth."""

    spectra: ReferenceInput | None = option(
        None,
        "Reference spectra, L*a*b* or XYZ for the rows of a table or the patches in an image; or "
        "colorchecker, colorchecker-2014 or colorchecker-sg-2014, for nominal values. With no "
        "INPUT, a library from which responses of --sensor under --illuminant are simulated.",
        metavar="FILE",
    )


def with_reference(given: dict[str, Any]) -> dict[str, Any]:
    """Options with --spectra read, and without those that only described its file."""
    if not isinstance(file := given.get("spectra"), str | Path):
        return given
    rest = dict(given)
    stated, scale = rest.pop("spectra_wavelengths", None), rest.pop("spectra_scale", None)
    try:
        spectra = read_reference(file, wavelengths=stated, scale=scale)
    except NoWavelengthsError:
        if stated is not None or rest.get("wavelengths") is None:
            raise
        spectra = read_reference(file, wavelengths=rest.pop("wavelengths"), scale=scale)
    return rest | {"spectra": spectra}
