"""The commands as functions. Generated from their declarations by `make docs`."""

import os
from typing import Any, Literal, TypeAlias

import specflow.commands.command
import specflow_plugins.artwork.alignment
import specflow_plugins.artwork.audit_result
import specflow_plugins.artwork.pick
import specflow_plugins.classify.crowns.label
import specflow_plugins.inventory.assess
import specflow_plugins.radiometry.fit_gamma
import specflow_plugins.sensors.curves
import specflow_plugins.sensors.selection
import specflow_plugins.sensors.simulate

_Path: TypeAlias = str | os.PathLike[str]

def info(
    paths: Any, *, spectra_wavelengths: Any = ..., spectra_scale: float | None = ...,
    stack: bool = ..., keep_order: bool = ..., mosaic: bool = ..., average: bool = ...,
    alpha: bool = ..., crs: Any = ..., reader: str | None = ..., bands: Any = ...,
    wavelengths: Any = ..., sensor: Any = ..., nodata: float | None = ...,
    white_level: float | None = ..., full_scale: float | None = ...,
    tone: Literal['linear', 'encoded'] | None = ...,
    quantity: Literal['counts', 'linear', 'radiance', 'reflectance', 'xyz', 'lab', 'rgb', 'index', 'features', 'class'] | None = ...,
    capture: Literal['line', 'frame', 'ortho'] | None = ..., variable: Any = ..., axes: Any = ...
) -> specflow.commands.command.Outcome: ...

def run(
    inputs: Any = ..., *, output: _Path, format: str | None = ...,
    dtype: Literal['uint8', 'uint16', 'int16', 'uint32', 'int32', 'float32', 'float64'] | None = ...,
    scale: float | None = ..., overwrite: bool = ..., dry_run: bool = ..., scheduler: Any = ...,
    workers: int | None = ..., memory: Any = ..., chunk: int | None = ..., each: bool = ...,
    scenes: _Path | None = ..., stack: bool = ..., keep_order: bool = ..., mosaic: bool = ...,
    average: bool = ..., alpha: bool = ..., crs: Any = ..., reader: str | None = ...,
    bands: Any = ..., wavelengths: Any = ..., sensor: Any = ..., nodata: float | None = ...,
    white_level: float | None = ..., full_scale: float | None = ...,
    tone: Literal['linear', 'encoded'] | None = ...,
    quantity: Literal['counts', 'linear', 'radiance', 'reflectance', 'xyz', 'lab', 'rgb', 'index', 'features', 'class'] | None = ...,
    capture: Literal['line', 'frame', 'ortho'] | None = ..., pipeline: _Path | None = ...,
    line_width: int | None = ..., line_bands: int | None = ...,
    line_dtype: Literal['uint8', 'uint16', 'int16', 'uint32', 'int32', 'float32', 'float64'] = ...,
    line_interleave: Literal['bil', 'bip'] = ..., variable: Any = ..., axes: Any = ...,
    tile_format: Literal['jpg', 'png'] | None = ..., quality: int = ...,
    interleave: Literal['bil', 'bip', 'bsq'] | None = ...,
    compress: Literal['deflate', 'zstd', 'jpeg', 'none'] | None = ..., iiif: bool = ...,
    overviews: bool | None = ..., cog: bool = ..., url: str | None = ..., preview_size: int = ...,
    zarr_format: Literal[2, 3] = ..., stages: Any = ..., progress: bool = ...
) -> specflow.commands.command.Outcome: ...

def stages(
    *, json_schema: bool = ...
) -> specflow.commands.command.Outcome: ...

def plugins(

) -> specflow.commands.command.Outcome: ...

def assess(
    inputs: Any = ..., *, labels: _Path | None = ..., field: str | None = ...,
    classes: _Path | None = ..., model: Any = ..., unlabelled: Any = ..., buffer: float = ...,
    group_by: str | None = ..., area_adjusted: bool | None = ..., report: _Path | None = ...,
    draw: int | None = ..., seed: int = ..., output: _Path | None = ..., require: Any = ...,
    overwrite: bool = ..., workers: int | None = ..., memory: Any = ..., chunk: int | None = ...,
    layer: str | None = ..., layer_crs: str | None = ..., each: bool = ...,
    scenes: _Path | None = ..., stack: bool = ..., keep_order: bool = ..., mosaic: bool = ...,
    average: bool = ..., alpha: bool = ..., crs: Any = ..., reader: str | None = ...,
    bands: Any = ..., wavelengths: Any = ..., sensor: Any = ..., nodata: float | None = ...,
    white_level: float | None = ..., full_scale: float | None = ...,
    tone: Literal['linear', 'encoded'] | None = ...,
    quantity: Literal['counts', 'linear', 'radiance', 'reflectance', 'xyz', 'lab', 'rgb', 'index', 'features', 'class'] | None = ...,
    capture: Literal['line', 'frame', 'ortho'] | None = ..., pipeline: _Path | None = ...,
    variable: Any = ..., axes: Any = ..., stages: Any = ..., progress: bool = ...
) -> specflow_plugins.inventory.assess.Assessment | specflow.commands.command.Message: ...

def audit(
    inputs: Any = ..., *, standard: Literal['fadgi-2023', 'fadgi-2016', 'iso-19264-1'] = ...,
    level: Literal['4', '3', '2', 'A', 'B', 'C'] | None = ...,
    input_space: Literal['srgb', 'adobe-rgb', 'eci-rgb', 'prophoto'] | None = ...,
    output: _Path | None = ..., spectra: Any, report: _Path | None = ..., overwrite: bool = ...,
    chart: Any = ..., corners: Any = ..., patch_fraction: float = ...,
    patch_order: Literal['rows', 'columns'] | None = ..., exclude: Any = ...,
    trust_chart: bool = ..., spectra_wavelengths: Any = ..., spectra_scale: float | None = ...,
    each: bool = ..., scenes: _Path | None = ..., stack: bool = ..., keep_order: bool = ...,
    mosaic: bool = ..., average: bool = ..., alpha: bool = ..., crs: Any = ...,
    reader: str | None = ..., bands: Any = ..., wavelengths: Any = ..., sensor: Any = ...,
    nodata: float | None = ..., white_level: float | None = ..., full_scale: float | None = ...,
    tone: Literal['linear', 'encoded'] | None = ...,
    quantity: Literal['counts', 'linear', 'radiance', 'reflectance', 'xyz', 'lab', 'rgb', 'index', 'features', 'class'] | None = ...,
    capture: Literal['line', 'frame', 'ortho'] | None = ..., pipeline: _Path | None = ...,
    variable: Any = ..., axes: Any = ..., stages: Any = ...
) -> specflow_plugins.artwork.audit_result.AuditResult: ...

def crowns(
    inputs: Any = ..., *, output: _Path, min_height: float = ..., window: Any = ...,
    max_width: Any = ..., smoothing: float = ...,
    height_unit: Literal['m', 'dm', 'cm', 'mm', 'ft'] | None = ..., stems: _Path | None = ...,
    field: str | None = ..., height_field: str | None = ..., overwrite: bool = ...,
    workers: int | None = ..., memory: Any = ..., chunk: int | None = ..., layer: str | None = ...,
    layer_crs: str | None = ..., each: bool = ..., scenes: _Path | None = ..., stack: bool = ...,
    keep_order: bool = ..., mosaic: bool = ..., average: bool = ..., alpha: bool = ...,
    crs: Any = ..., reader: str | None = ..., bands: Any = ..., wavelengths: Any = ...,
    sensor: Any = ..., nodata: float | None = ..., white_level: float | None = ...,
    full_scale: float | None = ..., tone: Literal['linear', 'encoded'] | None = ...,
    quantity: Literal['counts', 'linear', 'radiance', 'reflectance', 'xyz', 'lab', 'rgb', 'index', 'features', 'class'] | None = ...,
    capture: Literal['line', 'frame', 'ortho'] | None = ..., pipeline: _Path | None = ...,
    variable: Any = ..., axes: Any = ..., stages: Any = ..., progress: bool = ...
) -> specflow.commands.command.Message: ...

def find_chart(
    inputs: Any = ..., *, spectra: Any, report: _Path | None = ..., overwrite: bool = ...,
    chart: Any = ..., corners: Any = ..., patch_fraction: float = ...,
    patch_order: Literal['rows', 'columns'] | None = ..., exclude: Any = ...,
    trust_chart: bool = ..., spectra_wavelengths: Any = ..., spectra_scale: float | None = ...,
    each: bool = ..., scenes: _Path | None = ..., stack: bool = ..., keep_order: bool = ...,
    mosaic: bool = ..., average: bool = ..., alpha: bool = ..., crs: Any = ...,
    reader: str | None = ..., bands: Any = ..., wavelengths: Any = ..., sensor: Any = ...,
    nodata: float | None = ..., white_level: float | None = ..., full_scale: float | None = ...,
    tone: Literal['linear', 'encoded'] | None = ...,
    quantity: Literal['counts', 'linear', 'radiance', 'reflectance', 'xyz', 'lab', 'rgb', 'index', 'features', 'class'] | None = ...,
    capture: Literal['line', 'frame', 'ortho'] | None = ..., pipeline: _Path | None = ...,
    variable: Any = ..., axes: Any = ..., stages: Any = ...
) -> specflow.commands.command.Message: ...

def fit_gamma(
    inputs: Any = ..., *, spectra: Any, output: _Path | None = ..., overwrite: bool = ...,
    each: bool = ..., scenes: _Path | None = ..., stack: bool = ..., keep_order: bool = ...,
    mosaic: bool = ..., average: bool = ..., alpha: bool = ..., crs: Any = ...,
    reader: str | None = ..., bands: Any = ..., wavelengths: Any = ..., sensor: Any = ...,
    nodata: float | None = ..., white_level: float | None = ..., full_scale: float | None = ...,
    tone: Literal['linear', 'encoded'] | None = ...,
    quantity: Literal['counts', 'linear', 'radiance', 'reflectance', 'xyz', 'lab', 'rgb', 'index', 'features', 'class'] | None = ...,
    capture: Literal['line', 'frame', 'ortho'] | None = ..., pipeline: _Path | None = ...,
    chart: Any = ..., corners: Any = ..., patch_fraction: float = ...,
    patch_order: Literal['rows', 'columns'] | None = ..., exclude: Any = ...,
    trust_chart: bool = ..., variable: Any = ..., axes: Any = ..., stages: Any = ...
) -> specflow_plugins.radiometry.fit_gamma.GammaFit: ...

def label(
    model: Any, inputs: Any = ..., *, objects: _Path, output: _Path, column: str = ...,
    probabilities: bool = ..., trust_input: bool = ..., overwrite: bool = ...,
    workers: int | None = ..., memory: Any = ..., chunk: int | None = ..., buffer: float = ...,
    point_radius: float = ..., sunlit: float = ..., sunlit_band: str | None = ...,
    crown_means: bool = ..., layer: str | None = ..., layer_crs: str | None = ..., each: bool = ...,
    scenes: _Path | None = ..., stack: bool = ..., keep_order: bool = ..., mosaic: bool = ...,
    average: bool = ..., alpha: bool = ..., crs: Any = ..., reader: str | None = ...,
    bands: Any = ..., wavelengths: Any = ..., sensor: Any = ..., nodata: float | None = ...,
    white_level: float | None = ..., full_scale: float | None = ...,
    tone: Literal['linear', 'encoded'] | None = ...,
    quantity: Literal['counts', 'linear', 'radiance', 'reflectance', 'xyz', 'lab', 'rgb', 'index', 'features', 'class'] | None = ...,
    capture: Literal['line', 'frame', 'ortho'] | None = ..., pipeline: _Path | None = ...,
    variable: Any = ..., axes: Any = ..., stages: Any = ..., progress: bool = ...
) -> specflow_plugins.classify.crowns.label.Labelled: ...

def pick(
    inputs: Any = ..., *, output: _Path | None = ..., library: Any = ..., at: Any = ...,
    radius: float = ..., region: Any = ..., each: bool = ..., scenes: _Path | None = ...,
    stack: bool = ..., keep_order: bool = ..., mosaic: bool = ..., average: bool = ...,
    alpha: bool = ..., crs: Any = ..., reader: str | None = ..., bands: Any = ...,
    wavelengths: Any = ..., sensor: Any = ..., nodata: float | None = ...,
    white_level: float | None = ..., full_scale: float | None = ...,
    tone: Literal['linear', 'encoded'] | None = ...,
    quantity: Literal['counts', 'linear', 'radiance', 'reflectance', 'xyz', 'lab', 'rgb', 'index', 'features', 'class'] | None = ...,
    capture: Literal['line', 'frame', 'ortho'] | None = ..., pipeline: _Path | None = ...,
    plot: _Path | None = ..., overwrite: bool = ..., variable: Any = ..., axes: Any = ...,
    stages: Any = ...
) -> specflow_plugins.artwork.pick.Picked: ...

def register(
    reference: Any, others: Any, *, output: _Path | None = ...,
    motion: Literal['shift', 'similarity', 'affine'] | None = ..., ties: _Path | None = ...,
    overwrite: bool = ..., pipeline: _Path | None = ..., stages: Any = ...
) -> specflow_plugins.artwork.alignment.Alignment: ...

def select_bands(
    inputs: Any = ..., *, labels: Any = ..., sensor: Any = ..., illuminant: Any = ...,
    width: float = ..., count: int = ..., range: Any = ..., clear: bool | None = ...,
    step: float = ..., snr: float | None = ..., log: bool | None = ..., candidates: int = ...,
    folds: int = ..., output: _Path | None = ..., plot: _Path | None = ..., overwrite: bool = ...,
    max_per_polygon: int | None = ..., block_size: float | None = ..., keep_bad_bands: bool = ...,
    buffer: float = ..., point_radius: float = ..., sunlit: float = ...,
    sunlit_band: str | None = ..., crown_means: bool = ..., layer: str | None = ...,
    layer_crs: str | None = ..., field: str | None = ..., target: Any = ..., unlabelled: Any = ...,
    classes: _Path | None = ..., max_per_class: int | None = ..., sample_seed: int = ...,
    group_by: str | None = ..., random_pixels: bool = ..., spectra_wavelengths: Any = ...,
    spectra_scale: float | None = ..., each: bool = ..., scenes: _Path | None = ...,
    stack: bool = ..., keep_order: bool = ..., mosaic: bool = ..., average: bool = ...,
    alpha: bool = ..., crs: Any = ..., reader: str | None = ..., bands: Any = ...,
    wavelengths: Any = ..., nodata: float | None = ..., white_level: float | None = ...,
    full_scale: float | None = ..., tone: Literal['linear', 'encoded'] | None = ...,
    quantity: Literal['counts', 'linear', 'radiance', 'reflectance', 'xyz', 'lab', 'rgb', 'index', 'features', 'class'] | None = ...,
    capture: Literal['line', 'frame', 'ortho'] | None = ..., pipeline: _Path | None = ...,
    variable: Any = ..., axes: Any = ..., stages: Any = ...
) -> specflow_plugins.sensors.selection.Selection: ...

def sensitivity(
    inputs: Any, *, spectra: Any, illuminant: Any, output: _Path | None = ...,
    wavelengths: Any = ..., same_exposure: bool = ...,
    method: Literal['average', 'tikhonov', 'fourier'] | None = ...,
    criterion: Literal['gcv', 'bic', 'fpe', 'fpevap'] | None = ..., peaks: Any = ...,
    peak_prior: Any = ..., peak_prior_width: float = ..., order: int | None = ...,
    gain: float | None = ..., noise: Literal['proportional', 'shot', 'constant'] | None = ...,
    plot: _Path | None = ..., overwrite: bool = ..., chart: Any = ..., corners: Any = ...,
    patch_fraction: float = ..., patch_order: Literal['rows', 'columns'] | None = ...,
    exclude: Any = ..., trust_chart: bool = ..., spectra_wavelengths: Any = ...,
    spectra_scale: float | None = ..., stack: bool = ..., keep_order: bool = ...,
    mosaic: bool = ..., average: bool = ..., alpha: bool = ..., crs: Any = ...,
    reader: str | None = ..., bands: Any = ..., sensor: Any = ..., nodata: float | None = ...,
    white_level: float | None = ..., full_scale: float | None = ...,
    tone: Literal['linear', 'encoded'] | None = ...,
    quantity: Literal['counts', 'linear', 'radiance', 'reflectance', 'xyz', 'lab', 'rgb', 'index', 'features', 'class'] | None = ...,
    capture: Literal['line', 'frame', 'ortho'] | None = ..., pipeline: _Path | None = ...,
    variable: Any = ..., axes: Any = ..., stages: Any = ...
) -> specflow_plugins.sensors.curves.Curves: ...

def simulate(
    inputs: Any, *, output: _Path | None = ..., sensor: Any, bands: Any = ...,
    illuminant: Any = ..., balance: bool = ..., field: str | None = ..., plot: _Path | None = ...,
    overwrite: bool = ..., exposure: Any = ..., snr: float | None = ...,
    noise: Literal['proportional', 'shot', 'constant'] = ..., seed: int = ..., gamma: Any = ...,
    black: Any = ..., bits: int | None = ...,
    dtype: Literal['uint8', 'uint16', 'int16', 'uint32', 'int32', 'float32', 'float64'] | None = ...,
    scale: float | None = ..., dry_run: bool = ..., scheduler: Any = ..., workers: int | None = ...,
    memory: Any = ..., chunk: int | None = ..., spectra_wavelengths: Any = ...,
    spectra_scale: float | None = ..., stack: bool = ..., keep_order: bool = ...,
    mosaic: bool = ..., average: bool = ..., alpha: bool = ..., crs: Any = ...,
    reader: str | None = ..., wavelengths: Any = ..., nodata: float | None = ...,
    white_level: float | None = ..., full_scale: float | None = ...,
    tone: Literal['linear', 'encoded'] | None = ...,
    quantity: Literal['counts', 'linear', 'radiance', 'reflectance', 'xyz', 'lab', 'rgb', 'index', 'features', 'class'] | None = ...,
    capture: Literal['line', 'frame', 'ortho'] | None = ..., pipeline: _Path | None = ...,
    variable: Any = ..., axes: Any = ..., stages: Any = ..., progress: bool = ...
) -> specflow_plugins.sensors.simulate.Simulation: ...

def view(
    inputs: Any = ..., *, output: _Path, title: str | None = ..., values: Any = ...,
    overwrite: bool = ..., scheduler: Any = ..., workers: int | None = ..., memory: Any = ...,
    chunk: int | None = ..., each: bool = ..., scenes: _Path | None = ..., stack: bool = ...,
    keep_order: bool = ..., mosaic: bool = ..., average: bool = ..., alpha: bool = ...,
    crs: Any = ..., reader: str | None = ..., bands: Any = ..., wavelengths: Any = ...,
    sensor: Any = ..., nodata: float | None = ..., white_level: float | None = ...,
    full_scale: float | None = ..., tone: Literal['linear', 'encoded'] | None = ...,
    quantity: Literal['counts', 'linear', 'radiance', 'reflectance', 'xyz', 'lab', 'rgb', 'index', 'features', 'class'] | None = ...,
    capture: Literal['line', 'frame', 'ortho'] | None = ..., pipeline: _Path | None = ...,
    variable: Any = ..., axes: Any = ..., stages: Any = ..., progress: bool = ...
) -> specflow.commands.command.Message: ...

def zonal(
    inputs: Any = ..., *, objects: _Path, output: _Path, categorical: bool = ...,
    classes: _Path | None = ..., field: str | None = ..., overwrite: bool = ...,
    workers: int | None = ..., memory: Any = ..., chunk: int | None = ..., layer: str | None = ...,
    layer_crs: str | None = ..., each: bool = ..., scenes: _Path | None = ..., stack: bool = ...,
    keep_order: bool = ..., mosaic: bool = ..., average: bool = ..., alpha: bool = ...,
    crs: Any = ..., reader: str | None = ..., bands: Any = ..., wavelengths: Any = ...,
    sensor: Any = ..., nodata: float | None = ..., white_level: float | None = ...,
    full_scale: float | None = ..., tone: Literal['linear', 'encoded'] | None = ...,
    quantity: Literal['counts', 'linear', 'radiance', 'reflectance', 'xyz', 'lab', 'rgb', 'index', 'features', 'class'] | None = ...,
    capture: Literal['line', 'frame', 'ortho'] | None = ..., pipeline: _Path | None = ...,
    variable: Any = ..., axes: Any = ..., stages: Any = ..., progress: bool = ...
) -> specflow.commands.command.Message: ...
