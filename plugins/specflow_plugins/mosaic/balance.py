"""The `balance` stage."""

from collections.abc import Sequence
from typing import Self

import numpy as np

import specflow as sf
from specflow.engine import check_target
from specflow.errors import listed
from specflow.options import Names, OutputFile
from specflow.raster import common_spec, connected_components
from specflow_plugins.mosaic.balance_fit import Balanced, Block, balance, without_ramp
from specflow_plugins.mosaic.balance_report import write_seam_report
from specflow_plugins.mosaic.cells import CellGrid, require_placed
from specflow_plugins.mosaic.gain_field import Found, gain_pass, rescaled
from specflow_plugins.mosaic.seams import MIN_CELLS, find_seam, find_seams


class Balance(sf.SceneStage):
    """Make overlapping scenes agree in brightness, with each other or with a reference.

    Every scene gets a gain for each band. Offsets, and gains that vary within a scene, are added
    only where they help on overlap that was held out. Without a reference, the scenes keep their
    overall level. Put `! view-angle` first for strips that are brighter on one side.
    """

    name = "balance"
    model_remedy = (
        "`! balance` moves scenes to a level that none had alone, so train with the same scenes "
        "and stages as here (the labels may all lie on one scene); or write the training image to "
        "a file and put `! balance --reference FILE` last before `! merge`"
    )

    reference: sf.RasterInput | None = sf.option(
        None,
        "A satellite image or an earlier mosaic, on any grid, whose values the scenes take on.",
        per_capture=True,
    )
    reference_bands: Names | None = sf.option(
        None,
        "The reference's band for each band of the scenes. By default they are matched by "
        "name, wavelength or position.",
        per_capture=True,
        metavar="BANDS",
    )
    field: bool = sf.option(
        True,
        "Let a gain vary within a scene. Turn it off to study change since the reference.",
        per_capture=True,
    )
    report: OutputFile = sf.option(
        None, "Write each seam before and after, with pictures, as HTML.", metavar="FILE"
    )

    def plan_scenes(self, scenes: sf.Scenes, own: Sequence[Self]) -> list[sf.Step]:
        require_placed(self.name, scenes.names, scenes, "put `! stitch` first")
        specs = [scene.spec for scene in scenes]
        common, orders = common_spec(self.name, specs, scenes.names)
        if len({stage.reference.files for stage in own if stage.reference is not None}) > 1:
            raise sf.OptionError("balance takes one --reference for all the scenes; name one")
        if self.report and self.pass_files.load:
            raise sf.OptionError("balance: --report is made with the fit, not with --load")
        if self.report and self.report.suffix.lower() not in (".html", ".htm"):
            raise sf.OptionError("balance: --report is a web page; end its name with .html")
        reference = self._reference_for(common, has_one_order=orders.count(orders[0]) == len(specs))
        grid = CellGrid.over(specs, [] if reference is None else [reference.spec])

        def measure(scenes: sf.Scenes) -> Found:
            if self.report:
                check_target(self.report, overwrite=scenes.overwrite)
            windows = [grid.window(spec) for spec in specs]
            parts = [] if reference is None else [(reference, window) for window in windows]
            targets = scenes.map(grid.resampled, parts, "reference") if parts else []
            means = scenes.map(grid.means, scenes, self.name)
            images = [image[order] for image, order in zip(means, orders, strict=True)]
            seams = find_seams(windows, images)
            images, windows = images + targets, windows + windows[: len(targets)]
            ties = (find_seam(n, len(specs) + n, windows, images) for n in range(len(targets)))
            seams += [seam for seam in ties if seam.valid.sum() >= MIN_CELLS]
            found = self._fit(Block(images, windows, seams, len(specs)), scenes, common)
            return [(g, dark, 0 * dark) for g, dark in zip(found.gains, found.darks, strict=True)]

        fit = gain_pass(scenes, grid, orders, measure)
        # Strips move to a level that none of them had, so a model of one no longer fits. Frames
        # under one lamp, and reflectance, only come nearer to the level that they all aim at.
        shares_level = len(specs) == 1 or not common.crs or common.quantity == "reflectance"
        neutral = shares_level or reference is not None
        return [
            sf.Step(
                output,
                fit,
                scratch=output.pixel_bytes,
                stored=True,
                neutral=neutral,
                keeps_glints=True,
            )
            for output in map(self._output, specs)
        ]

    def _output(self, spec: sf.RasterSpec) -> sf.RasterSpec:
        """With a reference the values mean what its do, so a model of it accepts them."""
        if self.reference is None:
            return rescaled(spec)
        given = self.reference.spec
        return rescaled(spec).replace(
            quantity=given.quantity,
            tone=given.tone,
            full_scale=given.largest_code,
            icc_profile=given.icc_profile if given.bands == spec.bands else None,
            history=given.history,
        )

    def _reference_for(self, spec: sf.RasterSpec, *, has_one_order: bool) -> sf.Raster | None:
        """The reference, with the bands of `spec`."""
        if self.reference is None:
            if self.reference_bands:
                raise sf.OptionError("balance: --reference-bands needs --reference")
            return None
        given = self.reference.spec
        require_placed(self.name, ["--reference"], [self.reference], "georeference it")
        chosen = [given.band_index(band) for band in self.reference_bands or ()]
        order = chosen or _matching_bands(spec, given)
        if order is None and has_one_order and not (spec.band_names and given.band_names):
            order = list(range(len(given.bands)))
        if order is None or len(order) != len(spec.bands):
            raise sf.InputError(
                f"balance: give --reference-bands, with one of the reference's bands "
                f"({', '.join(given.band_labels)}) for each of {', '.join(spec.band_labels)}"
            )
        return self.reference[order]

    def _fit(self, block: Block, scenes: sf.Scenes, spec: sf.RasterSpec) -> Balanced:
        done = {record.name for record in spec.history or ()}
        if "merge" in done and block.count == 1 and not block.has_reference:
            raise sf.InputError("balance needs the scenes apart, so put it before `! merge`")
        _check_ties(block, scenes.names)
        found, unseen = balance(block, field=self.field)
        is_levelled = any(record.name == "view-angle" for record in scenes[0].spec.history or ())
        if block.has_reference:
            found = (self.field and without_ramp(block, found)) or found
        # Levelled strips and flat-fielded frames have no slope to add up, so a trend is their own.
        elif spec.crs and not is_levelled and (level := without_ramp(block, found)):
            found = level
            remedy = "give a --reference" if "view-angle" in done else "put `! view-angle` first"
            sf.notify(
                "balance: matching the overlaps would have built a ramp across the scenes, which "
                f"was taken out; if they are brighter on one side, {remedy}"
            )
        if self.report:
            write_seam_report(self.report, block, found, unseen, scenes, spec)
        return found


def _matching_bands(wanted: sf.RasterSpec, given: sf.RasterSpec) -> list[int] | None:
    """Where `given` has the wanted bands: by name, or else by wavelength."""
    names, known = ([name.lower() for name in spec.band_names or ()] for spec in (wanted, given))
    if names and set(names) <= set(known):
        return [given.band_index(name) for name in names]
    if wanted.wavelengths and given.wavelengths:
        return [given.band_index(f"{centre:f}nm") for centre in wanted.wavelengths]
    return None


def _check_ties(block: Block, names: Sequence[str]) -> None:
    """Name the scenes that no chain of overlaps ties to the others, or to the reference."""
    groups = connected_components(len(block.images), [seam[:2] for seam in block.seams])
    if block.has_reference:
        is_loose = ~np.isin(groups[: block.count], groups[block.count :])
    else:
        is_loose = np.bincount(groups)[groups] == 1
    loose = [names[index] for index in np.flatnonzero(is_loose).tolist()]
    if loose and block.has_reference:
        raise sf.InputError(
            f"balance: --reference has too few valid pixels under {listed(loose)}, or under "
            "any scene that overlaps; check its place and its CRS, or leave those scenes out"
        )
    if loose:
        sf.notify(
            f"balance left {listed(loose)} unchanged, for lack of overlap with another scene. "
            "A model suits a whole campaign only if all its scenes are listed in training too"
        )
    if not block.has_reference and (count := len(set(groups[~is_loose]))) > 1:
        sf.notify(f"balance: the scenes form {count} groups that do not overlap, and may differ")
