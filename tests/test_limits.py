"""Oversized and lying inputs are refused at once, under a cap on memory and time."""

import io
import json
import os
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import tifffile

from support import write_tiff

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's caps on a process"),
    pytest.mark.xdist_group("limits"),
]

# One process runs every command, since starting Python costs more than all the refusals.
CAPPED = """
import contextlib, io, json, resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from specflow.cli import main
for command in sys.argv[1:]:
    started = time.process_time()
    with contextlib.redirect_stderr(io.StringIO()) as message:
        status = main(command.split())
    print(json.dumps([command, status, message.getvalue(), time.process_time() - started]))
"""

PREDICT = "run in.tif -o out.tif ! predict --model"
REFUSALS = {
    "run long.hdr -o out.tif": "limit of 16 MiB",
    "run bands.hdr -o out.tif": "limit of 20000",
    "run lines.hdr -o out.tif": "truncated",
    "info long.csv": "limit of 512 MiB",
    "info wide.csv": "limit of 100,000 columns",
    "info long.cxf": "limit of 64 MiB",
    "info entities.cxf": "DOCTYPE",
    f"{PREDICT} vast.npz": "past the limit",
    f"{PREDICT} short.npz": "shorter than it declares",
    f"{PREDICT} pickled.npz": "not a specflow model",
    "run in.tif -o out.tif --pipeline long.toml": "limit of 1 MiB",
    "run in.tif -o out.tif --pipeline stages.toml": "limit of 1,000 stages",
    "run in.tif -o out.tif --pipeline nested.toml": "not valid TOML",
    "run in.tif -o out.tif --pipeline digits.toml": "not valid TOML",
    "run vast.tif -o out.tif": "vast.tif",
    "run short.tif -o out.tif": "short.tif",
    "run vast.zarr -o out.tif": "past the limits",
    "run bands.zarr -o out.tif": "20000 bands",
}


def padded(path, text, mebibytes):
    path.write_text(text)
    os.truncate(path, mebibytes * 2**20 + 1)


def envi(path, lines, bands):
    layout = "samples = 1000\ndata type = 4\ninterleave = bil\nbyte order = 0"
    path.write_text(f"ENVI\n{layout}\nlines = {lines}\nbands = {bands}\n")
    path.with_suffix(".img").write_bytes(bytes(4000))


def model_declaring(path, length):
    header, manifest = io.BytesIO(), io.BytesIO()
    declared = {"descr": "<f8", "fortran_order": False, "shape": (length,)}
    np.lib.format.write_array_header_1_0(header, declared)
    np.save(manifest, np.array(b'{"model": {"$array": "array_0"}}'))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.npy", manifest.getvalue())
        archive.writestr("array_0.npy", header.getvalue())


def tiff_declaring(path, side):
    tifffile.imwrite(path, np.ones((4, 4), np.uint8), byteorder="<", metadata=None)
    with tifffile.TiffFile(path) as tiff:
        tags = tiff.pages.first.tags
        places = [tags[name].valueoffset for name in ("ImageWidth", "ImageLength", "RowsPerStrip")]
    content = bytearray(path.read_bytes())
    for place in places:
        struct.pack_into("<I", content, place, side)
    path.write_bytes(content)


def zarr_declaring(path, shape):
    path.mkdir()
    layout = {"shape": shape, "chunks": [1, 256, 256], "dtype": "<u2", "order": "C"}
    plain = {"zarr_format": 2, "compressor": None, "filters": None, "fill_value": 0}
    (path / ".zarray").write_text(json.dumps(layout | plain))


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    write_tiff(folder / "in.tif", np.ones((1, 4, 4), np.uint8))
    envi(folder / "long.hdr", 1, 1)
    padded(folder / "long.hdr", "ENVI\n", 16)
    envi(folder / "bands.hdr", 1, 10**9)
    envi(folder / "lines.hdr", 10**9, 1)
    padded(folder / "long.csv", "a,b\n", 512)
    (folder / "wide.csv").write_text(("1," * 200_000 + "1\n") * 2)
    (folder / "long.cxf").write_text(f"<CxF>{' ' * 2**26}</CxF>")
    (folder / "entities.cxf").write_text('<!DOCTYPE CxF [<!ENTITY a "aa">]><CxF>&a;</CxF>')
    model_declaring(folder / "vast.npz", 10**12)
    model_declaring(folder / "short.npz", 2 * 10**8)
    np.savez(folder / "pickled.npz", manifest=np.array({"format": "specflow-model"}))
    padded(folder / "long.toml", "[[stage]]\n", 1)
    (folder / "stages.toml").write_text('[[stage]]\nname = "smooth"\n' * 1001)
    (folder / "nested.toml").write_text("a = " + "[" * 100_000)
    (folder / "digits.toml").write_text("a = " + "9" * 100_000)
    tiff_declaring(folder / "vast.tif", 2 * 10**9)
    tiff_declaring(folder / "short.tif", 20_000)
    zarr_declaring(folder / "vast.zarr", [1, 10**9, 10**9])
    zarr_declaring(folder / "bands.zarr", [10**9, 8, 8])
    finished = subprocess.run(
        [sys.executable, "-c", CAPPED, *REFUSALS],
        cwd=folder,
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert finished.returncode == 0, finished.stderr
    assert not list(folder.glob("out*"))
    (folder / "long.cxf").unlink()
    return {command: rest for command, *rest in map(json.loads, finished.stdout.splitlines())}


@pytest.mark.parametrize("command", REFUSALS)
def test_a_quick_refusal(outcomes, command):
    status, message, seconds = outcomes[command]
    assert status == 2, message
    assert REFUSALS[command] in message
    assert seconds < 10
