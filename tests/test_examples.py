"""The examples and the manual's code run as written."""

import re
import runpy
import subprocess
import sys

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
        ("choose_a_prompt", r"interrupted(.|\n)*with 499 scores(.|\n)*worked, certified: True"),
        ("rank_rated_items", r"certified=False(.|\n)*certified: True"),
        ("top_two_thompson", r"top-two Thompson +3,000"),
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


def test_the_example_with_worker_processes():
    command = [sys.executable, ROOT / "examples" / "serve_with_workers.py"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.search(r"served: (\S+) visitors, recorded: \1\n.*certified: True", output)
