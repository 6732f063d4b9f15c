"""Samples from the rows of a table."""

from pathlib import Path

from specflow.api.arrays import from_array
from specflow.api.raster import Raster
from specflow.api.scenes import SceneOptions
from specflow.learning.samples import Samples
from specflow.options import Options, option
from specflow.raster.meaning import Signature, bands_at
from specflow.spectra.reading import SpectraInput
from specflow.tables.delimited import TABLE_SUFFIXES, read_table


class RowOptions(Options):
    """Spectra as truth."""

    spectra: SpectraInput | None = option(
        None, "Reference spectra for the rows of a table, or for a chart.", metavar="FILE"
    )


def is_table(source: Path | Raster) -> bool:
    return isinstance(source, Path) and source.suffix.lower() in TABLE_SUFFIXES


def sample_rows(scenes: SceneOptions, options: RowOptions, field: str | None) -> Samples:
    table = read_table(str(scenes.inputs[0]))
    label = table.index(field) if field else None
    columns = [c for c in range(len(table.rows[0])) if c != label and table.is_numeric(c)]
    names = [table.header[column] for column in columns] if table.header else None
    raster = scenes.piped(from_array(table.numbers(columns).T[..., None], bands=names))
    samples = Samples(
        values=raster.read(decode=True)[..., 0].T,
        signature=raster.spec.signature,
        files=(table.path,),
    )
    if label is not None:
        is_numeric = table.is_numeric(label)
        return samples.replace(
            labels=table.numbers([label])[:, 0] if is_numeric else table.text(label)
        )
    if options.spectra is not None:
        target = Signature(bands_at(options.spectra.wavelengths), "reflectance")
        return samples.replace(targets=options.spectra.values, target=target)
    return samples
