"""What the inventory's commands share: one raster, read block by block within the memory."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import specflow as sf
from specflow.commands import SceneOptions
from specflow.engine import (
    LocalResources,
    Resources,
    for_each_window,
    plan_chunks,
)
from specflow.vector import LayerOptions

T = TypeVar("T")


class RasterCommand(LocalResources, LayerOptions, SceneOptions, sf.Command):
    """A command that reads one raster, after its stages."""

    overwrite: bool = sf.option(False, "Replace an existing output.")
    progress: bool = False

    def open_raster(self) -> tuple[str, sf.Raster]:
        """The name of the one scene, and its raster."""
        scene = self.only_scene("join them with ! merge, or tiles with --mosaic")
        return scene.name, scene.open()


class Blocks:
    """A raster's `windows`, for work that takes `pixel_bytes` and looks `halo` pixels around."""

    def __init__(
        self, raster: sf.Raster, command: RasterCommand, pixel_bytes: int, halo: int = 0
    ) -> None:
        resources = Resources(**command.values_for(Resources))
        self.recipe, self.spec, self.command = raster.prepare(resources), raster.spec, command
        self.halo, width = halo, self.spec.width
        is_striped = self.recipe.source.block_shape[1] >= width

        def shape(side: int) -> tuple[int, int]:
            if command.chunk:
                return side, side
            if is_striped and not halo:  # whole rows, so that each is decoded once
                return max(4 * side**2 // width, 1), min(width, 4 * side**2)
            return 2 * side, 2 * side

        def held(chunk: tuple[int, int], task: tuple[int, int], threads: int) -> int:
            grown = self._grown(sf.Window(halo, halo, *chunk))
            return threads * (grown.pixels * pixel_bytes + self.recipe.working_bytes(grown))

        plan = plan_chunks(self.recipe, resources, shape, held, largest_task=(1, 1))
        self.shape, self.workers = plan.chunk_shape, plan.workers
        self.windows = list(self.spec.window.split(self.shape))

    def _grown(self, window: sf.Window) -> sf.Window:
        height, width = window.grow(self.halo).shape
        return sf.Window(0, 0, min(height, self.spec.height), min(width, self.spec.width))

    def read(self, window: sf.Window) -> sf.Array:
        """The values (band, y, x), with NaN for nodata."""
        return self.spec.decode(self.recipe.compute(window))

    def each(
        self,
        work: Callable[[sf.Window], T],
        consume: Callable[[T], object],
        windows: Sequence[sf.Window] | None = None,
    ) -> None:
        """Run `work` on threads, by default on all windows; `consume` gets the results in order."""
        windows = self.windows if windows is None else windows
        title = self.command.name if self.command.progress else ""
        for_each_window(work, windows, consume, self.workers, title)
        self.recipe.require_unchanged()
