"""Samples of classes or numbers, from polygons, points or a label raster over many scenes."""

import dataclasses
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, model_validator

from specflow.api.arrays import from_array
from specflow.api.opening import open_raster
from specflow.api.raster import Raster
from specflow.api.scenes import Scene, SceneOptions
from specflow.arrays import Array
from specflow.errors import InputError, OptionError, listed, notify
from specflow.hashing import scramble
from specflow.learning.compatibility import shared_bands
from specflow.learning.images import Image
from specflow.learning.samples import Samples
from specflow.options import flag, option
from specflow.raster.metadata import Signature, bands_named
from specflow.sampling.classes import PER_CLASS, UNLIMITED, ClassOptions
from specflow.sampling.rows import is_table
from specflow.sampling.truth import Truth
from specflow.validation.overlap import CAPPED
from specflow.vector import labelled_objects
from specflow.vector.features import VECTOR_SUFFIXES
from specflow.vector.grouping import Places, joined_by_place, slices, square_blocks
from specflow.vector.labelled_objects import Grids, LabelledObjects
from specflow.vector.outlines import ExclusiveShapes
from specflow.vector.placing import ObjectOptions
from specflow.vector.quota import Candidates, Quota
from specflow.vector.scan import ObjectScan, Pixels

_PER_POLYGON = 500
_GROUPINGS = ("group_by", "block_size", "random_pixels")
_RECORDED = {"field", "layer", "max_per_class", "max_per_polygon", "sample_seed", *_GROUPINGS}


def _array_as_raster(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return from_array(value[None] if value.ndim == 2 else value)
    return value


class LabelOptions(ObjectOptions, ClassOptions):
    """Classes or numbers as truth."""

    labels: Annotated[Path | Raster | None, BeforeValidator(_array_as_raster)] = option(
        None, "Polygons or points (.gpkg, .shp, .geojson, .csv), or a label raster.", metavar="FILE"
    )
    max_per_polygon: int | None = option(
        None,
        f"The most samples of a polygon, or of a raster's region; 0 for all. By default "
        f"{_PER_POLYGON} of a polygon; all when a model is evaluated.",
        ge=0,
        lt=UNLIMITED,
    )
    block_size: float | None = option(
        None, "Hold out square blocks of the map with this side.", metavar="METRES", gt=0
    )
    keep_bad_bands: bool = option(False, "Also use the bands that the file marks as bad.")

    @model_validator(mode="after")
    def _check_grouping(self) -> Self:
        ways = [flag(way) for way in _GROUPINGS if getattr(self, way)]
        if len(ways) > 1:
            raise ValueError(f"{' and '.join(ways)} each say what is held out; give one")
        return self


class Labels(LabelOptions, Truth):
    """Polygons, points or a label raster."""

    name = "labels"
    usage = "--labels"
    is_mapped = True

    _each_place_once: bool = False
    """Where scenes overlap, use one of them: a score counts a place once, as `label` does."""

    @classmethod
    def applies(cls, scenes: SceneOptions, given: Container[str]) -> bool:
        return "labels" in given and not any(map(is_table, scenes.inputs))

    def gather(self, scenes: SceneOptions) -> Samples:
        return _sample_labels(scenes.list_scenes(), self)

    @classmethod
    def completed(cls, signature: Signature, provenance: Mapping[str, Any]) -> Signature:
        if signature.object_means is not None:
            return signature
        return dataclasses.replace(signature, object_means=provenance.get("crown_means"))

    def for_scoring(self, provenance: Mapping[str, Any]) -> Self:
        """These options for a model's test: polygons treated as in its training, and no caps."""
        caps = {"max_per_class", "max_per_polygon"} - self.model_fields_set
        changes = dict.fromkeys(caps, 0)
        if "keep_bad_bands" not in self.model_fields_set:  # release 0.1 always kept them
            changes["keep_bad_bands"] = provenance.get("keep_bad_bands", True)
        scoring = self.as_trained(provenance).with_truth_of(provenance).model_copy(update=changes)
        scoring._each_place_once = True
        return scoring


def _sample_labels(scenes: Sequence[Scene], options: Labels) -> Samples:
    """The labelled pixels of all scenes, with their bands in the order of the first."""
    rasters = [scene.open() for scene in scenes]
    grids = [(scene.name, raster.spec) for scene, raster in zip(scenes, rasters, strict=True)]
    signature, orders = shared_bands(
        [(name, spec.signature) for name, spec in grids], keep_bad=options.keep_bad_bands
    )
    truth = _read_truth(options, grids)
    drawn, used, offered = _draw(truth, rasters, grids, orders, options)
    places = Places(drawn, [spec for _, spec in grids])
    are_means = options.crown_means and bool(used.max() > 1)
    is_capped = not options._each_place_once and len(drawn.owners) < offered.sum()
    values, variance = np.hsplit(drawn.values, [len(signature.bands)])
    samples = Samples(
        values=values,
        variance=variance if options.crown_means else None,
        signature=dataclasses.replace(signature, object_means=are_means),
        labels=truth.labels[drawn.owners],
        legend=truth.legend,
        groups=_groups(truth, drawn, places, options),
        names=truth.ids[drawn.owners].astype(str),
        positions=places.positions,
        provenance={"labels": truth.name, "scenes": [name for name, _ in grids]}
        | options.model_dump(include=_RECORDED & options.model_fields_set | {"keep_bad_bands"})
        | options.treatment()
        | ({CAPPED: True} if is_capped else {})
        | places.provenance(used if options.crown_means else None),
        files=(*(file for raster in rasters for file in raster.files), *truth.files),
    )
    if not are_means:
        images = (Image(r.prepare(), order) for r, order in zip(rasters, orders, strict=True))
        pixels = np.column_stack([drawn.scenes, drawn.places[:, ::-1]]).astype(np.intp)
        samples = samples.replace(images=tuple(images), places=pixels)
    if truth.targets is not None:
        return samples.replace(
            labels=None,
            targets=truth.targets[drawn.owners],
            target=Signature(bands_named(options.target)),
            provenance={**samples.provenance, "target": list(options.target)},
        )
    if is_capped:
        samples = samples.replace(weights=_weights(truth, drawn.owners, offered))
    return options.with_legend(samples)


def _weights(truth: LabelledObjects, owners: Array, offered: Array) -> Array:
    """The samples of an object share its pixels; those of its class, if an object gave none."""
    classes = np.unique(truth.labels, return_inverse=True)[1]
    is_missed = (np.bincount(owners, minlength=len(offered)) == 0) & (offered > 0)
    is_pooled = np.isin(classes, classes[is_missed])
    strata = np.where(is_pooled, len(offered) + classes, np.arange(len(offered)))
    own = strata[owners]
    return np.asarray(np.bincount(strata, offered)[own] / np.bincount(own)[own])


def _draw(
    truth: LabelledObjects,
    rasters: list[Raster],
    grids: Grids,
    orders: Sequence[Any],
    options: Labels,
) -> tuple[Candidates, Array, Array]:
    """The samples, sorted by object; each object's most pixels in a scene, and its candidates."""
    quota = _quota(truth, options)
    used, offered, best_scene = np.zeros((3, len(truth.labels)), np.int64)
    best_share = np.zeros(len(used))
    for number, (raster, order) in enumerate(zip(rasters, orders, strict=True)):
        scan = ObjectScan(raster, truth.cover(*grids[number]), options, order)
        _offer(scan, quota, options, number)
        np.maximum(used, scan.used, out=used)
        offered += scan.used > 0 if options.crown_means else scan.used
        if options._each_place_once and isinstance(scan.cover, ExclusiveShapes):
            share = scan.cover.shapes.share_seen(scan.valid, scan.covered)
            best_scene[share > best_share] = number
            np.maximum(best_share, share, out=best_share)
    if (drawn := quota.drawn()) is None:
        remedy = "; lower --buffer" if options.buffer else ""
        raise InputError(
            f"{truth.name} gives no sample: its labels are off the image, on nodata, on other "
            f"classes' polygons or too small to hold a pixel's centre{remedy}"
        )
    _note_losses(truth, used > 0, len(drawn.owners), int(offered.sum()))
    if options._each_place_once and len(grids) > 1:
        if truth.features:
            drawn = drawn.take(drawn.scenes == best_scene[drawn.owners])
        else:  # a region may be far larger than any scene
            drawn = drawn.take(Places(drawn, [spec for _, spec in grids]).in_first_scene())
    return drawn.take(np.lexsort((*drawn.places.T, drawn.scenes, drawn.owners))), used, offered


def _read_truth(options: Labels, grids: Grids) -> LabelledObjects:
    labels = options.labels
    assert labels is not None
    if isinstance(labels, Path) and labels.suffix.lower() in VECTOR_SUFFIXES:
        return labelled_objects.from_features(labels, options, options, grids)
    raster = labels if isinstance(labels, Raster) else open_raster(labels)
    for name in ("field", "target", "group_by", "layer"):
        if getattr(options, name):
            raise OptionError(f"the labels are a raster, to which {flag(name)} does not apply")
    return labelled_objects.from_raster(raster, options, options.unlabelled, grids)


def _quota(truth: LabelledObjects, options: Labels) -> Quota:
    _, classes, objects = np.unique(truth.labels, return_inverse=True, return_counts=True)
    # Features were chosen one by one, so each counts. A raster's regions may be mere speckle.
    are_features = truth.features is not None
    per_class = np.maximum(objects * are_features, PER_CLASS)
    per_object = _PER_POLYGON if are_features else UNLIMITED
    if options.max_per_class is not None:
        per_class[:] = options.max_per_class or UNLIMITED
    if options.max_per_polygon is not None:
        per_object = options.max_per_polygon or UNLIMITED
    return Quota(classes, per_object, per_class, round_robin=are_features)


def _offer(scan: ObjectScan, quota: Quota, options: Labels, scene: int) -> None:
    """Offer a scene's pixels, or its means followed by their variances."""
    seed, spec = options.sample_seed << 20 | scene, scan.recipe.spec

    def centres(places: Array) -> Array:
        rows, columns = np.divmod(places, spec.width)
        return np.array([columns + 0.5, rows + 0.5])

    def candidates(pixels: Pixels) -> Candidates:
        keys = scramble(pixels.places, seed)
        index = quota.choose(pixels.owners, keys)
        scenes, places = np.full(len(index), scene), centres(pixels.places[index]).T
        values = pixels.values[:, index].T
        return Candidates(pixels.owners[index], keys[index], scenes, places, values)

    def moments(pixels: Pixels) -> Array:
        squares = np.square(pixels.values, dtype=np.float64)
        return np.vstack([centres(pixels.places), pixels.values, squares])

    if not options.crown_means:
        scan.each(candidates, quota.offer)
        return
    owners, found = scan.means(moments, 2 + 2 * len(scan.order))
    if len(owners):
        places, means, squares = np.hsplit(found, [2, 2 + len(scan.order)])
        values = np.hstack([means, np.maximum(squares - means**2, 0)])
        scenes = np.full(len(owners), scene)
        quota.offer(Candidates(owners, scramble(owners, seed), scenes, places, values))


def _note_losses(truth: LabelledObjects, sampled: Array, drawn: int, offered: int) -> None:
    if truth.features and truth.contested is not None and truth.contested.any():
        other = "of another class" if truth.targets is None else "with other numbers"
        notify(
            f"{truth.features.mention(truth.contested)} overlap a polygon {other}; "
            "the pixels that they share are left out"
        )
    if truth.features and not sampled.all():
        notify(
            f"{truth.features.mention(~sampled)} give no sample: they are off the image, "
            "on nodata, too small or without a geometry"
        )
    if len(lost := np.setdiff1d(truth.labels, truth.labels[sampled])):
        notify(f"there is no sample at all of the class {listed(lost)}")
    if drawn < offered:
        notify(
            f"{drawn:,} of {offered:,} samples were drawn; "
            "--max-per-class 0 --max-per-polygon 0 takes all"
        )


def _groups(
    truth: LabelledObjects, drawn: Candidates, places: Places, options: Labels
) -> Array | None:
    """What is held out together. One pixel is never both trained and tested on."""
    if options.random_pixels:
        cells = places.cells()
        return cells + 1 if cells.max() + 1 < len(cells) else None
    labels = truth.labels[np.unique(drawn.owners)]
    if options.block_size:
        groups = square_blocks(drawn.owners, places.metres() / options.block_size)
    elif truth.features is None and len(np.unique(labels)) == len(labels):
        notify(
            f"each class in {truth.name} is a single region, so slices of the regions are held "
            "out; a score from them may be too high"
        )
        groups = slices(drawn.owners, places.positions)
    else:
        groups = truth.groups[drawn.owners]
    return joined_by_place(groups, drawn) if truth.features else groups
