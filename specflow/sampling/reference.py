"""Reference spectra, which several kinds of truth take."""

from pathlib import Path
from typing import Any

from specflow.options import locate, option
from specflow.spectra.reading import SpectraInput, SpectraOptions, read_spectra
from specflow.spectra.stored import NoWavelengthsError


class ReferenceOptions(SpectraOptions):
    """Spectra as truth."""

    spectra: SpectraInput | None = option(
        None,
        "Reference spectra for the rows of a table, or the patches in an image. With no INPUT, a "
        "library from which the responses of --sensor under --illuminant are simulated.",
        metavar="FILE",
    )


def with_reference(given: dict[str, Any]) -> dict[str, Any]:
    """Options with --spectra read, and without those that only described its file."""
    if not isinstance(file := given.get("spectra"), str | Path):
        return given
    rest = dict(given)
    stated, scale = rest.pop("spectra_wavelengths", None), rest.pop("spectra_scale", None)
    try:
        spectra = read_spectra(locate(file), wavelengths=stated, scale=scale)
    except NoWavelengthsError:
        if stated is not None or rest.get("wavelengths") is None:
            raise
        spectra = read_spectra(locate(file), wavelengths=rest.pop("wavelengths"), scale=scale)
    return rest | {"spectra": spectra}
