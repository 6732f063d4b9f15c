import numpy as np
import pytest

import specflow as sf
from specflow import testing
from specflow.options import Options
from specflow.raster.source import ArraySource
from support import write_tiff


class ArchiveOptions(Options):
    member: str = sf.option("first", "The array to read.")


class ArchiveReader(sf.Reader):
    name = "archive"
    options = ArchiveOptions

    def accepts(self, path):
        return path.suffix in (".arrays", ".tif")

    def open(self, path, member):
        values = np.load(path)[member]
        source = ArraySource(values, sf.from_array(values).spec)
        source.files = (path,)
        return source


class Plugin:
    @sf.hookimpl
    def specflow_readers(self):
        return [ArchiveReader()]


@pytest.fixture
def archive(tmp_path):
    with (path := tmp_path / "scene.arrays").open("wb") as file:
        np.savez(file, first=np.ones((1, 8, 8)), second=np.full((1, 8, 8), 2.0))
    with sf.installed.using(Plugin()):
        yield path


def test_a_readers_option_reaches_it_and_is_part_of_the_job(archive, cli):
    first, second = sf.open(archive), sf.open(archive, member="second")
    assert (first.read().max(), second.read().max()) == (1, 2)
    assert first.fingerprint() != second.fingerprint()
    cli("run scene.arrays --member second --compress none -o second.tif")
    assert sf.open("second.tif", reader="gdal").read().max() == 2
    cli("run scene.arrays --each --member second -o all --format zarr")
    assert sf.open("all/scene.zarr").read().max() == 2
    archive.with_name("scenes.csv").write_text("path,member\nscene.arrays,second\n")
    cli("run --scenes scenes.csv -o listed --format zarr")
    assert sf.open("listed/scene.zarr").read().max() == 2
    assert "--member" in cli("info --help").out
    testing.check_reader(ArchiveReader(), archive, second.read(), member="second")


def test_a_reader_is_chosen_by_name_and_takes_no_others_options(archive, cli):
    write_tiff("plain.tif", np.ones((1, 8, 8), np.uint8))
    cli("info plain.tif --reader gdal")
    assert "archive" in cli("info plain.tif --reader gdal --member second", status=2).err
    assert "does not accept" in cli("info plain.tif --reader zarr", status=2).err
    assert "did you mean gdal" in cli("info plain.tif --reader gdl", status=2).err
