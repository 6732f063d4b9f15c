"""What the checks have in common."""

import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from specflow.api.arrays import from_array
from specflow.api.raster import Raster
from specflow.arrays import Array
from specflow.errors import InputError, PluginError
from specflow.identity import digest
from specflow.options import Options
from specflow.raster.spec import RasterSpec
from specflow.registry.discovery import registry
from specflow.registry.hooks import hookimpl

T = TypeVar("T")


class ContractError(PluginError, AssertionError):
    """A plugin broke its contract."""


def require(holds: object, message: str) -> None:
    if not holds:
        raise ContractError(message)


def same(one: Array, other: Array) -> bool:
    return np.array_equal(one, other, equal_nan=np.asarray(one).dtype.kind == "f")


def example_raster() -> Raster:
    """A small simulated image: four named bands of uint16, georeferenced, with some nodata."""
    image = np.random.default_rng(0).integers(200, 4000, (4, 45, 61), np.uint16)
    image[:, 20:23, 30:32] = image[:, 0, 0] = 0
    return from_array(
        image,
        bands="blue,green,red,nir",
        wavelengths=(460, 560, 635, 860),
        nodata=0,
        crs="EPSG:32635",
        transform=(0.5, 0, 350000, 0, -0.5, 6860000),
    )


def check_spec(spec: RasterSpec, culprit: str) -> None:
    """Check what would be too slow to check whenever a spec is made."""
    from affine import Affine
    from rasterio.crs import CRS

    try:
        spec.with_annotations(spec.annotations())
        if spec.crs:
            CRS.from_wkt(spec.crs)
    except (InputError, TypeError, ValueError) as error:
        raise ContractError(f"{culprit} gives a spec that no file can keep: {error}") from error
    require(
        spec.transform is None
        or (isinstance(spec.transform, Affine) and 0 < abs(spec.transform.determinant) < np.inf),
        f"{culprit} must give as its transform an `affine.Affine` whose pixels have an area",
    )
    require(
        all(0 < band.wavelength < np.inf for band in spec.bands if band.wavelength is not None),
        f"{culprit} must give wavelengths above 0, or None where they are not known",
    )
    if spec.dtype.kind != "f" and spec.nodata is not None and not np.isnan(spec.nodata):
        limits = np.iinfo(spec.dtype)
        require(
            limits.min <= spec.nodata <= limits.max and spec.nodata % 1 == 0,
            f"{culprit} declares the nodata value {spec.nodata}, which {spec.dtype} cannot hold",
        )


def check_threads(work: Callable[[T], Array], items: Sequence[T], culprit: str) -> None:
    expected = [np.array(work(item)) for item in items]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)  # threads then take turns within the smallest function
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(work, [*items] * 8))
    finally:
        sys.setswitchinterval(interval)
    require(
        all(map(same, found, expected * 8)),
        f"{culprit} gives other values on several threads at once; "
        "keep no buffer, position or other state between calls",
    )


def sent_to_worker(value: T, culprit: str) -> T:
    """A copy made the way a cluster makes one."""
    import cloudpickle

    try:
        copy: T = pickle.loads(cloudpickle.dumps(value))
    except Exception as error:
        raise ContractError(
            f"{culprit} cannot be sent to a worker ({error}); hold no open file or lock"
        ) from error
    return copy


def _is_same_value(one: Any, other: Any) -> bool:
    # Item by item, since a raster over an array is equal to itself but has no lasting fingerprint.
    if isinstance(one, tuple | list) and isinstance(other, tuple | list):
        return len(one) == len(other) and all(map(_is_same_value, one, other))
    return one is other or digest(one) == digest(other)


def check_options(options: Options) -> None:
    declared = type(options)
    require(declared.name, f"{declared.__name__} needs a `name`")
    require(declared.summary(), f"{declared.name} needs a docstring, which is its help")
    for name, field in declared.model_fields.items():
        require(
            field.description, f"{declared.name}: declare {name} with `sf.option`, for its help"
        )
    given = {name: getattr(options, name) for name in options.model_fields_set}
    again = declared(**given)
    require(
        all(_is_same_value(getattr(again, name), value) for name, value in given.items()),
        f"{declared.name}: its options change when they are given again; "
        "a validator must accept its own result",
    )


@contextmanager
def registered(kind: str, item: Any) -> Iterator[None]:
    """Register an item for a while, unless it is installed."""
    catalogue = getattr(registry, f"{kind}s")
    is_installed = item.name in catalogue
    require(
        not is_installed or catalogue[item.name] == item,
        f"another {kind} is called {item.name}; choose a name of your own",
    )
    plugin = ModuleType("checked")
    setattr(plugin, f"specflow_{kind}s", hookimpl(lambda: [item]))
    with nullcontext() if is_installed else registry.using(plugin):
        yield
