import re
from pathlib import Path

import numpy as np
import pytest
import rasterio
import xarray

import specflow as sf
from specflow.remote import stores


def contents(folder):
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setitem(stores._RETRIES, "max_retries", 0)


@pytest.mark.parametrize("output", ["a.zarr --overviews", "a.zarr --zarr-format 3", "a.tif --cog"])
def test_an_output_in_a_bucket_has_the_bytes_of_a_local_one(cli, image, bucket, output):
    image(side=300)
    cli(f"run in.tif --chunk 128 -o here/{output}")
    bucket.server.reset(flaw_every=20)
    assert "Wrote s3://bucket/a." in cli(f"run in.tif --chunk 128 -o s3://bucket/{output}").out
    bucket.server.reset()
    bucket.download("there")
    assert contents("there") == contents("here")
    assert not contents("cache")


@pytest.mark.parametrize(
    "failing", ["partial/.*/0/3/3", "/bucket/a.zarr/data/0/1/1", "/bucket/a.zarr/.zgroup"]
)
def test_a_failed_zarr_resumes(cli, image, bucket, impatient, failing):
    pixels = image()
    bucket.server.refuses = lambda method, path, _: (
        method == "PUT" and re.search(failing, path) and 503
    )
    # Of only a few chunks, the last could fail before the first is in the journal.
    words = "run in.tif -o s3://bucket/a.zarr --chunk 64 --workers 2"
    assert "run the same command again" in cli(words, status=1).err
    assert "a.zarr/.zgroup" not in bucket.names()
    bucket.server.reset()
    staged = [key for key in bucket.names() if re.search("partial.*/0/0/0", key)]
    bucket.client.delete_object(Bucket="bucket", Key=staged[0])
    assert "resumed" in cli(words).out
    bucket.download("there")
    assert [path.name for path in Path("there").iterdir()] == ["a.zarr"]
    np.testing.assert_array_equal(xarray.open_zarr("there/a.zarr").data, pixels)


def test_a_changed_object_starts_the_job_again(cli, image, bucket, impatient):
    image()
    bucket.upload("in.tif")
    bucket.server.refuses = lambda method, path, _: method == "PUT" and 503
    words = "run s3://bucket/in.tif -o s3://bucket/a.tif"
    cli(words, status=1)
    bucket.server.reset()
    pixels = image(seed=1)
    bucket.upload("in.tif")
    assert "starting again" in cli(words).err
    bucket.download("there")
    with rasterio.open("there/a.tif") as file:
        np.testing.assert_array_equal(file.read(), pixels)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.zarr", "a.tif"])
def test_an_old_output_stays_until_the_new_one_is_whole(cli, image, bucket, impatient, name):
    old = image(side=64)
    cli(f"run in.tif -o s3://bucket/{name} --chunk 32")
    new = image(side=32, seed=1)
    words = f"run in.tif -o s3://bucket/{name}"
    assert "pass --overwrite" in cli(words, status=2).err
    assert (
        "would replace the input"
        in cli(f"run s3://bucket/{name} -o s3://bucket/{name} --overwrite", status=2).err
    )
    bucket.server.refuses = lambda method, path, _: method == "PUT" and "job" not in path and 503
    cli(words, "--overwrite", status=1)
    bucket.server.reset()
    np.testing.assert_array_equal(sf.open(f"s3://bucket/{name}").read(), old)
    cli(words, "--overwrite")
    np.testing.assert_array_equal(sf.open(f"s3://bucket/{name}").read(), new)
    assert not any(key.endswith("/1/1") for key in bucket.names())


@pytest.mark.parametrize(
    ("key", "name"), [("a.zarr/notes.txt", "a.zarr"), ("a.tif", "a.tif"), ("a.tfw", "a.tif")]
)
def test_what_another_put_there_is_never_replaced(cli, image, bucket, key, name):
    image(side=32)
    bucket.client.put_object(Bucket="bucket", Key=key, Body=Path("in.tif").read_bytes())
    assert (
        "remove it yourself" in cli(f"run in.tif -o s3://bucket/{name} --overwrite", status=2).err
    )
    assert bucket.names() == [key]


def test_a_batch_and_a_table_go_to_a_bucket(cli, image, bucket):
    pixels = image("a.tif", side=32)
    image("b.tif", side=32)
    bucket.upload("a.tif", "b.tif")
    cli("run s3://bucket/*.tif --each -o s3://bucket/out")
    assert bucket.names() == ["a.tif", "b.tif", "out/a.tif", "out/b.tif"]
    np.testing.assert_array_equal(sf.open("s3://bucket/out/a.tif").read(), pixels)
    again = "run s3://bucket/out/*.tif --each -o s3://bucket/out --overwrite"
    assert "would replace an input" in cli(again, status=2).err
    Path("rows.csv").write_text("name,red,nir\noak,0.1,0.5\nfir,0.2,0.6\n")
    bucket.upload("rows.csv")
    for at in ("", "s3://bucket/"):
        cli(f"run {at}rows.csv -o {at}sums.csv ! calc --expression nir+red")
    bucket.download("there")
    assert Path("there/sums.csv").read_text() == Path("sums.csv").read_text()
    assert sf.sample("s3://bucket/rows.csv", field="name").labels.tolist() == ["oak", "fir"]


def test_outputs_that_cannot_go_to_a_url(cli, image, bucket, web):
    image(side=32)
    assert "end it in .zarr or .tif" in cli("run in.tif -o s3://bucket/a.hdr", status=2).err
    assert "give a local path" in cli(f"run in.tif -o {web.url}/a.tif", status=2).err
    assert "give a local path" in cli("view in.tif -o s3://bucket/page", status=2).err
    assert "does not exist" in cli("run in.tif -o s3://absent/a.zarr", status=2).err
    assert bucket.names() == []


def test_the_report_of_balance_goes_to_a_bucket(cli, image, bucket):
    image("a.tif", side=128)
    image("b.tif", side=128, transform=rasterio.Affine(1, 0, 5e5 + 32, 0, -1, 7e6))
    cli("run a.tif b.tif --each -o out ! balance --report s3://bucket/seams.html")
    assert list(bucket.names()) == ["seams.html"]
    assert not Path("s3:").exists()
