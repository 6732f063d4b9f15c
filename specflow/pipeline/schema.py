"""A JSON Schema for pipeline files, from the installed stages' declarations."""

from typing import Any, Literal, get_args, get_origin

from specflow.field_kinds import alternatives
from specflow.pipeline.stage import PassFiles, Stage
from specflow.registry.discovery import registry

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number"}
_PLACEHOLDER = {"type": "string", "pattern": r"\{.+\}"}


def _values(annotation: Any) -> list[dict[str, Any]]:
    """The forms that a value can take in TOML. Files, models and sensors are named by text."""
    forms: list[dict[str, Any]] = []
    for kind in alternatives(annotation):
        if get_origin(kind) is Literal:
            forms.append({"enum": list(get_args(kind))})
        elif get_origin(kind) is tuple:
            items = _values(get_args(kind)[0])
            forms += [{"type": "array", "items": {"anyOf": items}}, {"type": "string"}, *items]
        else:
            forms.append({"type": _JSON_TYPES.get(kind, "string")})
    return [form for index, form in enumerate(forms) if form not in forms[:index]]


def _stage_schema(stage: type[Stage]) -> dict[str, Any]:
    properties: dict[str, Any] = {"name": {"description": stage.summary()}}
    required = []
    for name, field in (PassFiles.model_fields | stage.model_fields).items():
        spellings = dict.fromkeys([name, name.replace("_", "-")])
        forms = [*_values(field.annotation), _PLACEHOLDER]
        for spelling in spellings:
            properties[spelling] = {"description": field.description or "", "anyOf": forms}
        if field.is_required():
            required.append({"anyOf": [{"required": [spelling]} for spelling in spellings]})
    rules = {"properties": properties, "additionalProperties": False}
    return {
        "if": {"properties": {"name": {"const": stage.name}}},
        "then": rules | ({"allOf": required} if required else {}),
    }


def pipeline_schema() -> dict[str, Any]:
    stage = {
        "type": "object",
        "required": ["name"],
        "properties": {"name": {"enum": registry.stages.names()}},
        "allOf": [_stage_schema(each) for each in registry.stages],
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A specflow pipeline",
        "type": "object",
        "required": ["stage"],
        "properties": {"stage": {"type": "array", "minItems": 1, "items": stage}},
        "additionalProperties": False,
    }
