"""Choosing among the arrays of a file, and naming their axes: for Zarr, NetCDF and the like."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import specflow as sf
from specflow.options import Names, Options
from specflow.raster import StackSource, Variable

_AXES = {"y": "y", "row": "y", "x": "x", "column": "x", "band": "band"}


class ArrayOptions(Options):
    variable: Names | None = sf.option(
        None,
        "The image to read from a NetCDF, HDF5, Zarr or MATLAB file, as `info` lists them. Several "
        "become the bands of one.",
        metavar="NAME",
    )
    axes: Names | None = sf.option(
        None, "The order of an array's axes, if its file does not tell.", metavar="y,x,band"
    )


def several_images(path: Path, names: Sequence[str]) -> sf.OptionError:
    return sf.OptionError(
        f"{path} holds {', '.join(names):.200}; choose with --variable {names[0]}, or where an "
        f"option names the file, as {path / names[0]}"
    )


def stated_roles(axes: Sequence[str], shape: Sequence[int]) -> list[str]:
    """--axes, which may leave out the axes of length 1."""
    given = [_AXES.get(axis.lower().removesuffix("s"), "") for axis in axes]
    places = [axis for axis, length in enumerate(shape) if length > 1 or len(axes) == len(shape)]
    if len(given) != len(places) or sorted(given) not in (["x", "y"], ["band", "x", "y"]):
        raise sf.OptionError(
            f"--axes must name each axis of {shown(shape)} once, as y, x or band: y,x,band, say"
        )
    roles = dict(zip(places, given, strict=True))
    return [roles.get(axis, "") for axis in range(len(shape))]


def by_role(
    coordinates: Mapping[str, Variable], dimensions: Sequence[str], roles: Sequence[str]
) -> dict[str, Variable]:
    """The image's own coordinates, with its dimensions called y, x and band."""
    renamed = {old: new for old, new in zip(dimensions, roles, strict=True) if old and new}
    return {
        renamed.get(name, name): each._replace(
            dimensions=tuple(renamed[d] for d in each.dimensions)
        )
        for name, each in coordinates.items()
        if renamed.keys() >= set(each.dimensions)
    }


def as_bands(parts: Sequence[sf.Source], names: Sequence[str]) -> sf.Source:
    """Several variables as one image, in which a plane has its variable's name."""
    if len(parts) == 1:
        return parts[0]
    for part, name in zip(parts, names, strict=True):
        if len(part.spec.bands) == 1:
            part.spec = part.spec.with_band_names([name.rpartition("/")[2]])
    return StackSource(parts)


def shown(shape: Sequence[int], dimensions: Sequence[str] = ("",)) -> str:
    return " x ".join(map(str, shape)) + (f" ({', '.join(dimensions)})" if all(dimensions) else "")


@contextmanager
def input_errors(problem: str) -> Iterator[None]:
    try:
        yield
    except (sf.SpecflowError, MemoryError, PermissionError):
        raise
    except Exception as error:  # Each library and codec raises a kind of its own.
        raise sf.InputError(f"{problem}: {error!r}") from error
