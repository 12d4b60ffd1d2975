"""The code in the docs runs, and their links lead somewhere."""

import re
import runpy
import subprocess
import sys

import pytest

from tests.multimodal.processors import SMOL_VLM, require_smol_vlm
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    """Blocks fenced as `py` need something that tests lack, such as a Hub account."""
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda page: page.name)
def test_code_runs(page, tmp_path):
    if SMOL_VLM in code_of(page):
        require_smol_vlm()
    (tmp_path / "page.py").write_text(code_of(page), encoding="utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_api_reference_is_that_of_the_docstrings():
    made = runpy.run_path(ROOT / "docs" / "make_api.py")
    assert made["page"]() == made["PAGE"].read_text(encoding="utf-8"), "Run `python docs/make_api.py`."
