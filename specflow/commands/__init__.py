"""What commands are made of, and the framework's own."""

from specflow.api.file_order import stack_order
from specflow.api.opening import OpenOptions, as_inputs
from specflow.api.scenes import Scene, SceneOptions, StageOptions
from specflow.commands.command import Message, Outcome

__all__ = [
    "Message",
    "OpenOptions",
    "Outcome",
    "Scene",
    "SceneOptions",
    "StageOptions",
    "as_inputs",
    "stack_order",
]
