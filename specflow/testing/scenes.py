"""The checks of a stage that sees all the scenes."""

import tempfile
from pathlib import Path

import numpy as np

from specflow.api.arrays import from_array
from specflow.api.scene_set import Scenes, SceneStage
from specflow.engine.settings import Resources
from specflow.errors import OptionError, UsageError
from specflow.testing.shared import ContractError, check_options, check_spec, require, same
from specflow.testing.stages import check_windows


def example_scenes() -> Scenes:
    """Three small simulated scenes in a row, each with a gain of its own and some nodata."""
    from scipy.ndimage import gaussian_filter

    noise = np.random.default_rng(0).standard_normal((4, 48, 120))
    ground = 2000 * np.exp(gaussian_filter(noise, (0, 1.5, 1.5)))
    rasters = []
    for left, gain in ((0, 1.0), (30, 1.2), (60, 0.9)):
        image = (gain * ground[:, :, left : left + 60]).astype(np.uint16)
        image[:, 20:23, 30:32] = image[:, 0, 0] = 0
        place = {"crs": "EPSG:32635", "transform": (0.5, 0, 350000 + left / 2, 0, -0.5, 6860000)}
        rasters.append(from_array(image, bands="blue,green,red,nir", nodata=0, **place))
    return Scenes(rasters)


def check_scene_stage(stage: SceneStage, scenes: Scenes | None = None) -> None:
    """Check a scene stage on a few small scenes, by default `example_scenes()`."""
    check_options(stage)
    scenes, name = scenes or example_scenes(), stage.name
    results = scenes.pipe(stage)
    for result in results:
        check_spec(result.spec, name)
    check_windows(results[-1].prepare(Resources(workers=1)), name)
    require(
        _same_scenes(results, scenes.pipe(stage)),
        f"{name} gives other values when it is run again; seed what is random",
    )
    for before, after in zip(scenes, results, strict=not stage.joins):
        if not stage.joins and before.spec.window == after.spec.window:
            gaps = (np.isnan(each.read(decode=True)).all(axis=0) for each in (before, after))
            require(
                (next(gaps) <= next(gaps)).all(),
                f"{name} gives a value to a nodata pixel; let NaN through",
            )
    _check_saving(stage, scenes, results)


def _same_scenes(ours: Scenes, theirs: Scenes) -> bool:
    return all(
        one.spec.transform == other.spec.transform and same(one.read(), other.read())
        for one, other in zip(ours, theirs, strict=True)
    )


def _check_saving(stage: SceneStage, scenes: Scenes, results: Scenes) -> None:
    given = {name: getattr(stage, name) for name in stage.model_fields_set}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "found.npz"
        try:
            scenes.pipe(type(stage)(**given | {"save": file}))[0].prepare()
        except OptionError:  # it has nothing to save
            return
        except UsageError as error:
            raise ContractError(f"{stage.name} cannot be resumed: {error}") from error
        require(
            _same_scenes(results, scenes.pipe(type(stage)(**given | {"load": file}))),
            f"{stage.name} gives other values with --load; let `measure` return all that it finds",
        )
