"""The hooks. Each only registers: it is called once, and never for a chunk."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from specflow.commands.command import Command
    from specflow.engine.writer import Writer
    from specflow.kernels.kernel import Kernel
    from specflow.learning.estimator import Estimator
    from specflow.pipeline.stage import Stage
    from specflow.raster.source import Reader
    from specflow.sampling.truth import Truth
    from specflow.spectra.sensor import Sensor
    from specflow.spectra.stored import SpectraReader

hookimpl = pluggy.HookimplMarker("specflow")
_hookspec = pluggy.HookspecMarker("specflow")


@_hookspec
def specflow_stages() -> Iterable[type[Stage]] | None:
    """Stages, for `! NAME` and `Raster.pipe`."""


@_hookspec
def specflow_estimators() -> Iterable[type[Estimator]] | None:
    """Estimators, for `specflow train NAME` and `sf.train`."""


@_hookspec
def specflow_kernels() -> Iterable[Kernel] | None:
    """Kernels, for `--kernel NAME`."""


@_hookspec
def specflow_readers() -> Iterable[Reader] | None:
    """Readers of raster files."""


@_hookspec
def specflow_spectra_readers() -> Iterable[SpectraReader] | None:
    """Readers of files of spectra, which go before the built-in text formats."""


@_hookspec
def specflow_writers() -> Iterable[type[Writer]] | None:
    """Writers, chosen by the output's suffix."""


@_hookspec
def specflow_sensors() -> Iterable[Sensor] | None:
    """Sensors, for `--sensor NAME`."""


@_hookspec
def specflow_truths() -> Iterable[type[Truth]] | None:
    """Kinds of truth, whose options `train`, `evaluate` and `sample` then take."""


@_hookspec
def specflow_commands() -> Iterable[type[Command]] | None:
    """Commands, for `specflow NAME` and `sf.NAME(...)`."""
