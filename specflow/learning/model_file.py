"""Model files: one `.npz` of plain arrays, with a versioned JSON manifest among them."""

import json
import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, FiniteFloat, ValidationError

from specflow import limits
from specflow.arrays import Array
from specflow.errors import InputError, OptionError, SpecflowError
from specflow.frozen import Frozen
from specflow.learning.estimator import Model
from specflow.raster.metadata import Signature
from specflow.registry.discovery import registry
from specflow.whole_files import saving

FORMAT = "specflow-model"
FORMAT_VERSION = 1

_ARRAY, _BYTES = "$array", "$bytes"


class Card(Frozen):
    """Everything about a model but its own fields."""

    estimator: str
    """The name of the estimator that made it."""
    requires: dict[str, str] = Field(default_factory=dict)
    """The packages that provide the estimator and its kernels, with their versions."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The options that the estimator was given."""
    inputs: Signature
    """What the training samples meant."""
    output: Signature
    """What a prediction means."""
    input_range: tuple[tuple[FiniteFloat, FiniteFloat], ...] | None = None
    """The lowest and highest training value of each band."""
    text_labels: bool = False
    """The labels were text, so predictions are names and not numbers."""
    flat_output: bool = False
    """The targets were one-dimensional, so predictions are too."""
    samples: int | None = None
    """How many samples it was trained on."""
    provenance: dict[str, Any] = Field(default_factory=dict)
    """How the samples were taken."""
    held_out: dict[str, Any] | None = None
    """The scores of cross-validation, if it was run."""


def write_model(path: Path, model: Model, card: Card, *, overwrite: bool) -> None:
    if path.suffix.lower() != ".npz":
        raise OptionError(f"a model file ends in .npz, which {path} does not")
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, bytes):
            return {_BYTES: set_aside(np.frombuffer(value, np.uint8))[_ARRAY]}
        if not isinstance(value, np.ndarray):
            raise TypeError(f"a model file cannot hold a {type(value).__name__}")
        arrays[name := f"array_{len(arrays)}"] = value
        return {_ARRAY: name}

    manifest = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "card": card.model_dump(mode="json"),
        "model": model.model_dump(),
    }
    text = json.dumps(manifest, default=set_aside)
    with saving(path, overwrite=overwrite) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, manifest=np.array(text.encode()), **arrays)


def read_model(path: Path) -> tuple[Model, Card]:
    limits.require_file(path)
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = _read_manifest(archive)
        inputs = {"left_out": None} | manifest["card"]["inputs"]  # release 0.1 did not say
        card = Card.model_validate(manifest["card"] | {"inputs": inputs})
        return _build(card, manifest["model"]), card
    except SpecflowError as error:
        raise InputError(f"{path}: {error}") from error
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise InputError(f"{path} is a damaged model: {where}: {problem['msg']}") from error
    except (
        *(OSError, EOFError, ValueError, KeyError, TypeError, IndexError, RuntimeError),
        *(zipfile.BadZipFile, zlib.error),
    ) as error:
        raise InputError(
            f"{path} is not a specflow model, or is damaged ({error}); train or copy it again"
        ) from error


def _read_manifest(archive: zipfile.ZipFile) -> Any:
    members = archive.infolist()
    if len(members) > limits.MODEL_ARRAYS:
        raise InputError(f"it has more than the limit of {limits.MODEL_ARRAYS:,} arrays")
    if sum(member.file_size for member in members) > limits.MODEL_BYTES:
        raise InputError(f"its arrays pass the limit of {limits.MODEL_BYTES // 2**30} GiB")
    unread = {member.filename for member in members}

    def take(name: str) -> Array:
        unread.remove(f"{name}.npy")  # an array read twice would get round the limit above
        return _read_array(archive, f"{name}.npy")

    def restored(value: dict[str, Any]) -> Any:
        if _BYTES in value:
            return take(value[_BYTES]).tobytes()
        return take(value[_ARRAY]) if _ARRAY in value else value

    if archive.getinfo("manifest.npy").file_size > limits.MANIFEST_BYTES:
        raise InputError(f"its manifest passes the limit of {limits.MANIFEST_BYTES >> 20} MiB")
    text = take("manifest").item()
    manifest = json.loads(text, object_hook=restored)
    if manifest["format"] != FORMAT:
        raise ValueError("it has another format")
    if manifest["version"] != FORMAT_VERSION:
        raise InputError(f"it has format version {manifest['version']!r:.20}; upgrade specflow")
    return manifest


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    npy = np.lib.format
    with archive.open(name) as member:
        is_version_1 = npy.read_magic(member) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, _, dtype = read_header(member)
        # NumPy would allocate what the header declares before finding the data short.
        if math.prod(max(side, 1) for side in shape) * max(dtype.itemsize, 1) > limits.MODEL_BYTES:
            raise InputError(f"{name} declares an array past the limit")
        if math.prod(shape) * dtype.itemsize > archive.getinfo(name).file_size:
            raise ValueError(f"{name} is shorter than it declares")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def _build(card: Card, fields: Any) -> Model:
    missing = [f"the kernel {n!r}" for n in kernels_in(fields) if n not in registry.kernels]
    makers = [each.distribution for _, _, each in registry.estimators.entries(card.estimator)]
    # A built-in that has since taken the name of an absent plugin's estimator cannot stand in.
    if not makers or (card.requires and all(makers) and card.requires.keys().isdisjoint(makers)):
        missing = [f"the estimator {card.estimator!r}"]
    if missing:
        installed = {provider.distribution for provider in registry.providers}
        packages = [
            f"{name} (it was made with {version})"
            for name, version in card.requires.items()
            if name not in installed
        ]
        remedy = ", ".join(packages) or "the plugin that provides it, or upgrade specflow"
        raise InputError(f"it needs {missing[0]}, which is not installed; install {remedy}")
    return registry.estimators.from_packages(card.estimator, card.requires).produces.model_validate(
        fields
    )


def kernels_in(fields: Any) -> set[str]:
    """The names of the kernels in a model's dumped fields."""
    if isinstance(fields, dict):
        if fields.keys() == {"kernel", "gamma", "parameters", "bands"}:
            return {fields["kernel"]}
        fields = list(fields.values())
    nested = fields if isinstance(fields, list | tuple) else ()
    return {name for item in nested for name in kernels_in(item)}


def requirements(estimator: str, model: Model) -> dict[str, str]:
    """The packages that a model needs in order to load."""
    providers = [registry.kernels.provider(name) for name in kernels_in(model.model_dump())]
    # A plugin may have the name of a built-in, so the model's class tells whose it is.
    offers = registry.estimators.entries(estimator)
    makers = [provider for _, kind, provider in offers if isinstance(model, kind.produces)]
    if len(makers) == 1:
        providers += makers
    elif offers:
        providers.append(registry.estimators.provider(estimator))
    return {each.distribution: each.version for each in providers if each.distribution}
