"""`specflow view`."""

import json
import math
import re
import shutil
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import ByteSize

import specflow as sf
from specflow.colour import has_colour
from specflow.commands import Message, SceneOptions
from specflow.engine import Resources, check_target
from specflow.errors import OutputExistsError
from specflow.raster import crs_difference, parse_crs
from specflow.remote import RemotePath
from specflow.vector import unit_lengths
from specflow_plugins.viewing.pyramid import TILE
from specflow_plugins.viewing.upright import upright
from specflow_plugins.viewing.values import ValuesWriter, file_side, stored_type

_MOST_LAYERS = 64
_METRES_AN_INCH = 0.0254
_OWN_NAME = re.compile(r"index\.html|layer\d+(\.dzi|_files|_values)(\.partial)?")
_GENERATOR = '<meta name="generator" content="specflow">'


class View(Resources, SceneOptions, sf.Command):
    """Make a folder whose index.html shows rasters in a browser, offline and without a server.

    Each input is a layer, and later ones lie on top. A click shows a map's class, or a cube's
    spectrum. For false colour or a palette, put `! display` last, which leaves no values to show.
    """

    name = "view"

    output: Path = sf.option(..., "The folder to write.", short="-o", metavar="FOLDER")
    title: str | None = sf.option(None, "The page's title; by default the first layer's name.")
    values: ByteSize = sf.option(
        "256MB",
        "The most to store of each layer's values; a larger one keeps every n-th pixel. A class "
        "map is kept whole.",
        metavar="SIZE",
        validate_default=True,
        gt=0,
    )
    overwrite: bool = sf.option(False, "Replace an earlier viewer, once the new one is whole.")
    progress: bool = sf.option(False, "Show progress on stderr.")

    def run(self) -> Message:
        is_listed = bool(self.combination or self.scenes)
        scenes = self.model_copy(update={"each": self.each or not is_listed}).list_scenes()
        if len(scenes) > _MOST_LAYERS:
            raise sf.OptionError(
                f"a view has up to {_MOST_LAYERS} layers; join them with `! merge`"
            )
        rasters = [scene.open() for scene in scenes]
        rasters = [next(map(each.pipe, upright(each.spec)), each) for each in rasters]
        base = rasters[0].spec
        rasters = [
            r.pipe("warp", crs=base.crs) if crs_difference(base, r.spec) else r for r in rasters
        ]
        places = [_place(r.spec, base, s.name) for r, s in zip(rasters, scenes, strict=True)]
        target = self.output.absolute()
        building = target.with_name(f"{target.name}.partial")
        self._check(target, building, [file for raster in rasters for file in raster.files])

        layers = [
            {"name": scene.name, "place": place} | self._write(raster, building / f"layer{number}")
            for number, (scene, raster, place) in enumerate(
                zip(scenes, rasters, places, strict=True)
            )
        ]
        page = {"title": self.title or scenes[0].name, "tile": TILE, "layers": layers}
        (building / "index.html").write_text(_page(page | _coordinates(base)), "utf-8")
        if target.exists():
            shutil.rmtree(target)
        building.rename(target)
        index, names = self.output / "index.html", [scene.name for scene in scenes]
        text = f"Wrote {index}, with {', '.join(names)}; open it in a browser"
        return Message(text, {"output": str(index), "layers": names})

    def _check(self, target: Path, building: Path, inputs: list[Path]) -> None:
        if isinstance(target, RemotePath):
            raise sf.OptionError(
                f"a view is written locally; give a local path, and upload it to {target}"
            )
        for folder in (target, building):
            if not folder.is_dir():
                check_target(folder, overwrite=False, inputs=inputs)
                continue
            page = folder / "index.html"
            is_ours = all(_OWN_NAME.fullmatch(path.name) for path in folder.iterdir())
            if not is_ours or (page.exists() and _GENERATOR.encode() not in page.read_bytes()):
                raise OutputExistsError(f"{folder} holds files that are not a view's; name another")
            check_target(page, overwrite=self.overwrite or folder == building, inputs=inputs)

    def _write(self, raster: sf.Raster, stem: Path) -> dict[str, Any]:
        """Write a layer's tiles and values, and say what the page needs to know of them."""
        spec = raster.spec
        running: dict[str, Any] = self.values_for(Resources) | {"progress": self.progress}
        # Lower layers show through the gaps of a map or a lone band. As PNG, a master is too large.
        has_gaps = spec.may_have_gaps and (spec.crs or len(spec.bands) == 1)
        is_png = spec.classes or (has_gaps and stem.name != "layer0")
        tile_format = "png" if is_png else "jpg"
        picture = raster.pipe("render", space="srgb", depth=8) if _is_artwork(spec) else raster
        picture.write(stem.with_suffix(".dzi"), tile_format=tile_format, overwrite=True, **running)
        layer = {"files": stem.name, "width": spec.width, "height": spec.height}
        layer |= {
            "format": tile_format,
            "classes": [(c.value, c.label, c.colour) for c in spec.classes],
        }
        if spec.quantity == "rgb" or spec.icc_profile:
            return layer
        size = spec.window.pixels * spec.pixel_bytes
        step = 1 if spec.classes else math.ceil(math.sqrt(size / self.values))
        kept = raster[:, ::step, ::step]
        kept.write(f"{stem}_values", writer=ValuesWriter(), overwrite=True, **running)
        missing = spec.nodata, spec.saturation_code
        return layer | {
            "values": {
                "step": step,
                "side": file_side(spec),
                "type": stored_type(spec).name,
                "missing": [each for each in missing if each is not None and math.isfinite(each)],
                "quantity": spec.quantity,
                "labels": spec.band_labels,
                "wavelengths": spec.wavelengths,
                "scales": [(band.scale, band.offset) for band in spec.bands],
                "classBand": next(iter(spec.label_bands), None),
            }
        }


def _is_artwork(spec: sf.RasterSpec) -> bool:
    """Spectra of the whole visible range that are on no map, whose true colour can be rendered."""
    nm = spec.wavelengths or ()
    is_visible = len(nm) >= 10 and has_colour(nm)
    return is_visible and spec.quantity == "reflectance" and not spec.crs


def _place(spec: sf.RasterSpec, base: sf.RasterSpec, name: str) -> tuple[float, ...]:
    """From a layer's pixels to those of the first, as the six numbers of an affine transform."""
    if spec.transform and base.transform:
        return tuple(~base.transform @ spec.transform)[:6]
    across, down = base.width / spec.width, base.height / spec.height
    only_one_is_mapped = bool(spec.crs) != bool(base.crs)
    if (only_one_is_mapped and (across, down) != (1, 1)) or abs(across / down - 1) > 0.01:
        raise sf.InputError(
            f"{name} has another shape than the first layer, and one of them has no place on a "
            "map; bring them to one grid with `specflow register` and `! align`"
        )
    return across, 0, 0, 0, down, 0


def _coordinates(spec: sf.RasterSpec) -> dict[str, Any]:
    """The first layer's transform, its CRS's name, and the metres across one of its pixels."""
    if not (spec.transform and spec.crs):
        return {"metres": spec.resolution and _METRES_AN_INCH / spec.resolution[0]}
    grid, authority = spec.transform, parse_crs(spec.crs).to_authority()
    east, north = unit_lengths(spec.crs, (grid @ (spec.width / 2, spec.height / 2))[1])
    metres = math.hypot(grid.a * east, grid.d * north)
    return {"transform": tuple(grid)[:6], "crs": ":".join(authority or ()), "metres": metres}


def _page(content: dict[str, Any]) -> str:
    files = resources.files(__package__)
    page = files.joinpath("viewer.html").read_text("utf-8")
    page = page.replace("/*SCRIPT*/", files.joinpath("viewer.js").read_text("utf-8"))
    # No name can end the script that holds it, as none keeps its "<".
    return page.replace("/*CONTENT*/", json.dumps(content).replace("<", "\\u003c"))
