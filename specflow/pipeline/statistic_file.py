"""What a first pass found, as an `.npz` of arrays and a JSON manifest. Reading it runs no code."""

import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from specflow import limits
from specflow.arrays import Array
from specflow.errors import InputError, UsageError

_FORMAT = "specflow first pass 1"
_CONTAINERS: dict[str, Any] = {"tuple": tuple, "list": list, "dict": dict}


def write_statistic(path: Path, facts: dict[str, Any], statistic: Any, owner: type) -> None:
    """Write a statistic of the stage `owner`, and facts about it that JSON can hold."""
    arrays: dict[str, Any] = {}
    manifest = {"format": _FORMAT, "facts": facts, "statistic": _encode(statistic, arrays, owner)}
    with path.open("wb") as file:
        np.savez(file, manifest=np.frombuffer(json.dumps(manifest).encode(), np.uint8), **arrays)


def read_statistic(path: Path, owner: type | None = None) -> tuple[dict[str, Any], Any]:
    """The facts in a file, and, if the stage `owner` is given, its statistic."""
    limits.require_file(path)
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            if sum(member.file_size for member in arrays.zip.infolist()) > limits.MODEL_BYTES:
                raise ValueError("it is too large")
            manifest = json.loads(arrays["manifest"].tobytes())
            if manifest["format"] != _FORMAT:
                raise ValueError("it is of another format")
            return dict(manifest["facts"]), owner and _decode(manifest["statistic"], arrays, owner)
    except Exception as error:
        raise InputError(
            f"{path} is damaged, or is not a file that --save wrote; make it again with --save"
        ) from error


def _encode(value: Any, arrays: dict[str, Array], owner: type) -> Any:
    """A plain value as it is, and any other as a pair of its kind and its content."""
    kind = type(value)
    if kind in (str, int, float, bool, type(None)):
        return value
    if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
        arrays[name := str(len(arrays))] = value
        return ["array" if kind is np.ndarray else "number", name]
    if kind in _CONTAINERS.values():
        items = value.items() if kind is dict else value
        return [kind.__name__, [_encode(item, arrays, owner) for item in items]]
    if _record_class(name := f"{kind.__module__}:{kind.__qualname__}", owner) is not kind:
        raise UsageError(
            f"a first pass that finds a {kind.__name__} cannot be saved; it must find numbers, "
            "arrays, and lists, tuples, dicts or top-level dataclasses of them"
        )
    if not isinstance(value, tuple):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    return [name, [_encode(item, arrays, owner) for item in value]]


def _decode(encoded: Any, arrays: Any, owner: type) -> Any:
    if not isinstance(encoded, list):
        return encoded
    kind, content = encoded
    if kind in ("array", "number"):
        return arrays[content] if kind == "array" else arrays[content][()]
    items = [_decode(item, arrays, owner) for item in content]
    if kind in _CONTAINERS:
        return _CONTAINERS[kind](items)
    # The object is filled in directly, so that none of its class's own code runs.
    record_class = _record_class(kind, owner)
    if issubclass(record_class, tuple):
        return tuple.__new__(record_class, items)
    record = object.__new__(record_class)
    for field, item in zip(dataclasses.fields(record_class), items, strict=True):
        object.__setattr__(record, field.name, item)
    return record


def _record_class(name: str, owner: type) -> Any:
    """The dataclass or named tuple `module:name`, if it is from the stage's package or specflow."""
    module, _, class_name = name.partition(":")
    packages = ("specflow", owner.__module__.partition(".")[0])
    if module in sys.modules and module.partition(".")[0] in packages:
        found = vars(sys.modules[module]).get(class_name)
        if isinstance(found, type) and (
            dataclasses.is_dataclass(found) or issubclass(found, tuple)
        ):
            return found
    return None
