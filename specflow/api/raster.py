"""`Raster`: a recipe that users extend with stages, and then read or write."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partialmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from specflow.api.mapping import Map
from specflow.api.plotting import plot
from specflow.api.slicing import selection
from specflow.arrays import Array
from specflow.engine.cluster import runner_for
from specflow.engine.first_passes import run_first_passes
from specflow.engine.live import write_live
from specflow.engine.outcome import RunResult
from specflow.engine.passes import read_all
from specflow.engine.settings import Resources
from specflow.engine.writer import Writer, writer_for
from specflow.engine.writing import WriteOptions, write
from specflow.errors import OptionError
from specflow.options import as_items
from specflow.pipeline.calls import StageCall, read_pipeline
from specflow.pipeline.recipe import Recipe
from specflow.pipeline.stage import Stage
from specflow.raster.source import Source
from specflow.raster.spec import RasterSpec
from specflow.raster.window import Window
from specflow.remote import as_path

if TYPE_CHECKING:
    import dask.array
    import xarray
    from matplotlib.axes import Axes


class Raster:
    """A source and a chain of stages. No pixel is read until the result is asked for."""

    def __init__(self, source: Source | Recipe) -> None:
        self.recipe = source if isinstance(source, Recipe) else Recipe(source)
        self._prepared: Recipe | None = None

    @property
    def spec(self) -> RasterSpec:
        return self.recipe.spec

    @property
    def shape(self) -> tuple[int, int, int]:
        """Bands, rows and columns."""
        return self.spec.shape

    @property
    def files(self) -> tuple[Path, ...]:
        return self.recipe.files

    def fingerprint(self) -> str:
        return self.recipe.fingerprint()

    def pipe(self, stage: str | Stage, /, **options: Any) -> Raster:
        """This raster after one more stage, given by name with its options, or as an object."""
        if isinstance(stage, str):
            stage = StageCall(stage, options).build()
        elif not isinstance(stage, Stage) or options:
            raise OptionError("pipe takes a stage's name with options, or a Stage object alone")
        return Raster(stage.appended_to(self.recipe))

    def __getitem__(self, key: Any) -> Raster:
        """Some bands, rows and columns, still in their place: `raster["nir", :500, ::2]`.

        Bands go by name, wavelength ("660nm") or position from 0. No axis is ever dropped.
        """
        bands, window = selection(self.spec, key)
        result = self.pipe(window) if window else self
        if bands == list(range(len(self.spec.bands))):
            return result
        # The stage takes numbers from 1, unless a band has such a number as its name.
        names = [self.spec.bands[index].name for index in bands]
        is_named = all(names) and len(set(self.spec.band_labels)) == len(self.spec.bands)
        return result.pipe("bands", select=names if is_named else [n + 1 for n in bands])

    __iter__ = None  # or `__getitem__` would make a raster pass for a list of rasters

    def map(
        self,
        function: Callable[[Array], Any],
        *,
        halo: int = 0,
        bands: str | Sequence[str] | None = None,
    ) -> Raster:
        """This raster after a function of (band, y, x) blocks of floats, with NaN for nodata.

        The function keeps a block's rows and columns, and may look `halo` pixels to each side.
        `bands` names the result's bands; without it they are found on a small trial block.
        """
        names = tuple(as_items(bands)) if bands else None
        return self.pipe(Map(function=function, halo=halo, bands=names))

    def plot(self, axes: Axes | None = None) -> Axes:
        """Draw the raster, reduced, in its own coordinates: as colours, values or classes."""
        return plot(self, axes)

    def pipeline(self, path: str | Path) -> Raster:
        """This raster after the stages of a pipeline file."""
        result = self
        for call in read_pipeline(path):
            result = result.pipe(call.build())
        return result

    def write(self, path: str | Path, *, writer: Writer | None = None, **options: Any) -> RunResult:
        """Write to the format that the suffix picks, or with a `writer` of your own.

        The options are those of `specflow run`.
        """
        target = as_path(path)
        if writer is None:
            kind = writer_for(target)
            writer = kind(**{key: options.pop(key) for key in kind.model_fields if key in options})
        settings = WriteOptions(**options)
        if self.spec.live:
            return write_live(self.recipe, target, writer, settings)
        return write(self.recipe, target, writer, settings)

    def read(
        self, window: Window | None = None, *, decode: bool = False, **resources: Any
    ) -> Array:
        """The pixels as (band, y, x): all of them on Dask, or one window on this thread.

        They come as stored, or with `decode` as scaled floats with NaN for nodata.
        """
        if self.spec.live:
            raise OptionError("a live stream has no known size; `write` it, and open the result")
        if window is None:
            settings = Resources(**resources)
            with runner_for(settings) as runner:
                block = read_all(run_first_passes(self.recipe, runner), runner)
        else:
            window = Window(*window)
            if window.intersect(self.spec.window) != window:
                raise OptionError(f"{window} is not within the raster's {self.spec.window}")
            block = self.prepare(Resources(**resources) if resources else None).compute(window)
            block = block if block.flags.owndata else block.copy()
        return self.spec.decode(block) if decode else block

    def prepare(self, resources: Resources | None = None) -> Recipe:
        """The recipe with its first passes done, once, from which any window can be made."""
        if self.spec.live:
            raise OptionError("a live stream cannot be replayed; `write` it, and open the result")
        if self.recipe.is_ready:
            return self.recipe
        if self._prepared is None:
            with runner_for(resources or Resources()) as runner:
                self._prepared = run_first_passes(self.recipe, runner)
        return self._prepared

    def to_dask(self, chunk: int | None = None, **resources: Any) -> dask.array.Array:
        """The stored values as a lazy Dask array. First passes run now."""
        from specflow.api.interop import to_dask

        settings = Resources(chunk=chunk, **resources)
        return to_dask(self.prepare(settings), settings)

    def to_xarray(self, chunk: int | None = None, **resources: Any) -> xarray.DataArray:
        """The decoded values as a lazy, georeferenced `DataArray`; a class map keeps its labels."""
        from specflow.api.interop import to_xarray

        settings = Resources(chunk=chunk, **resources)
        return to_xarray(self.prepare(settings), settings)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.read(decode=self.spec.needs_decoding), dtype)

    def _reduce(self, function: Callable[..., Any], **options: Any) -> Any:
        return function(self.read(decode=True), **options)

    # `np.mean(raster)` and its kin call these, which leave out nodata.
    mean, std = partialmethod(_reduce, np.nanmean), partialmethod(_reduce, np.nanstd)
    min, max = partialmethod(_reduce, np.nanmin), partialmethod(_reduce, np.nanmax)
    sum, var = partialmethod(_reduce, np.nansum), partialmethod(_reduce, np.nanvar)

    def _repr_html_(self) -> str:
        from specflow.api.notebook import raster_html

        return raster_html(self)

    def __repr__(self) -> str:
        origin = self.recipe.source.files[0].name if self.recipe.source.files else "memory"
        stages = "".join(f" ! {planned.stage.name}" for planned in self.recipe.stages)
        bands, height, width = self.spec.shape
        shape = f"({bands}, {'live' if self.spec.live else height}, {width})"
        return f"<Raster {shape} {self.spec.dtype}: {origin}{stages}>"
