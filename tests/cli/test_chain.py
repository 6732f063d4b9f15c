"""The stage chain, pipeline files, their schema, and completion."""

import contextlib
import json
import os
import subprocess
import sys
import tomllib

import jsonschema
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import specflow as sf
from specflow.cli import main
from specflow.pipeline.calls import read_pipeline
from support import write_tiff

VALUES = [
    "!",
    "-",
    "--",
    "",
    "2",
    "-1",
    "0",
    "1e999",
    "nan",
    "2,2",
    "a,b",
    "1:9:0",
    "{x}",
    "é",
    "=",
]
VALUES += ["in.tif", "missing.csv", ".", "9" * 30, "1,2,3,4", "red"]


@st.composite
def chains(draw):
    words = []
    for _ in range(draw(st.integers(1, 2))):
        stage = sf.installed.stages[draw(st.sampled_from(sf.installed.stages.names()))]
        flags = [f"--{name.replace('_', '-')}" for name in stage.model_fields] or ["--x"]
        words += ["!", stage.name]
        for _ in range(draw(st.integers(0, 3))):
            words += [
                draw(st.sampled_from(flags)),
                *draw(st.lists(st.sampled_from(VALUES), max_size=1)),
            ]
    return words


@settings(max_examples=400)
@given(chains())
def test_any_chain_is_planned_or_refused(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    if not (tmp_path / "in.tif").exists():
        write_tiff(tmp_path / "in.tif", np.ones((3, 8, 8), np.uint16))
    assert main(["run", "in.tif", "-o", "out.tif", "--dry-run", *words]) in (0, 2)


@settings(max_examples=100)
@given(
    st.lists(
        st.sampled_from(
            [
                "[[stage]]",
                "[stage]",
                "name = 1",
                'name = "smooth"',
                "x = [",
                "stage = [1]",
                "radius = {a = 1}",
                "radius = 1979-05-27",
            ]
        )
    )
)
def test_any_pipeline_file_is_read_or_refused(tmp_path, lines):
    (tmp_path / "job.toml").write_text("\n".join(lines))
    with contextlib.suppress(sf.UsageError):
        assert all(call.build().name == "smooth" for call in read_pipeline(tmp_path / "job.toml"))


def test_a_pipeline_file_cannot_name_a_python_object(tmp_path):
    (tmp_path / "job.toml").write_text('[[stage]]\nname = "os.system"\n')
    with pytest.raises(sf.OptionError, match="unknown stage"):
        sf.from_array(np.ones((2, 2))).pipeline(tmp_path / "job.toml")


@pytest.mark.parametrize(
    ("table", "is_valid"),
    [
        ('name = "predict"\nmodel = "m.npz"\ntrust-input = true', True),
        ('name = "linearize"\ngamma = 2.2', True),
        ('name = "predict"', False),
        ('name = "predict"\nmodel = "m.npz"\nmodle = 1', False),
        ('name = "predict"\nmodel = 3', False),
        ('name = "guess"', False),
    ],
)
def test_the_schema(cli, table, is_valid):
    schema = json.loads(cli("stages --json-schema").out)
    jsonschema.Draft7Validator.check_schema(schema)
    document = tomllib.loads(f"[[stage]]\n{table}")
    assert jsonschema.Draft7Validator(schema).is_valid(document) == is_valid


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ev", "evaluate"),
        ("train sv", "svm"),
        ("run in.tif --dtype ui", "uint16"),
        ("run in.tif -o x.tif ! linea", "linearize"),
        ("run in.tif ! linearize ! predict --mo", "--model"),
    ],
)
def test_shell_completion(line, expected):
    asked = {"COMP_WORDS": f"specflow {line}", "COMP_CWORD": str(len(line.split()))}
    environment = os.environ | asked | {"_SPECFLOW_COMPLETE": "bash_complete"}
    done = subprocess.run([sys.executable, "-m", "specflow"], env=environment, capture_output=True)
    assert f"plain,{expected}" in done.stdout.decode().split()


@pytest.mark.parametrize("stages", ["smooth --radius 2", "! bands --select 1 smooth --radius 2"])
def test_a_stage_without_its_separator_is_named(cli, stages):
    write_tiff("in.tif", np.ones((1, 8, 8), "u1"))
    error = cli(f"run in.tif -o out.tif {stages}", status=2).err
    assert "If smooth is meant as a stage, put `!` before it" in error
    cli(f"run in.tif -o out.tif {stages.replace('smooth', '! smooth')}")
