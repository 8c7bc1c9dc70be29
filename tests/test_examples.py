"""The examples and the manual's code run as written."""

import re
import runpy

import pytest
from support import ROOT

# The neural page needs PyTorch, so tests/deep runs it.
PAGES = [ROOT / "README.md", *sorted({*(ROOT / "docs").glob("*.md")} - {ROOT / "docs/deep.md"})]


def code_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("million_arms", "certified: True"),
        ("rank_rated_items", r"certified=False(.|\n)*certified: True"),
    ],
)
def test_examples(name, expected, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert re.search(expected, capsys.readouterr().out)


@pytest.mark.parametrize("page", list(filter(code_blocks, PAGES)), ids=lambda page: page.name)
def test_manual(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in code_blocks(page):
        exec(compile(block, page.name, "exec"), namespace)
