"""What commands are made of, and the framework's own."""

from specflow.api.images import ImageEstimator, Images
from specflow.api.opening import OpenOptions, as_inputs
from specflow.api.reducing import blocks_of, reduced
from specflow.api.scene_passes import Join, ScenePass
from specflow.api.scenes import Scene, SceneOptions, StageOptions
from specflow.commands.command import Message, Outcome
from specflow.file_order import stack_order

__all__ = [
    "ImageEstimator",
    "Images",
    "Join",
    "Message",
    "OpenOptions",
    "Outcome",
    "Scene",
    "SceneOptions",
    "ScenePass",
    "StageOptions",
    "as_inputs",
    "blocks_of",
    "reduced",
    "stack_order",
]
