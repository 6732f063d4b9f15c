"""The generated pages are current, and every link leads somewhere."""

import json
import re
from pathlib import Path

import pytest

import specflow as sf
from specflow.cli.reference import reference
from specflow.cli.stubs import stubs
from specflow.pipeline.schema import pipeline_schema

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_the_framework_is_small_and_knows_no_trade():
    assert len(sf.__all__) <= 80
    libraries = {
        "charts",
        "colour",
        "kernels",
        "report",
        "spectra",
        "tables",
        "validation",
        "vector",
    }
    for file in ROOT.glob("specflow/**/*.py"):
        if file.parent.name not in libraries:
            assert not re.findall("(?i)chart|crown|sunlit|fadgi", file.read_text("utf-8")), file


def test_generated_pages_are_current():
    assert (ROOT / "docs/reference.md").read_text(encoding="utf-8") == reference(), "run make docs"
    assert json.loads((ROOT / "docs/pipeline.schema.json").read_bytes()) == pipeline_schema()
    assert (ROOT / "specflow/command_stubs.pyi").read_text(encoding="utf-8") == stubs()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
