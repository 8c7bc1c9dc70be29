"""The subpackages keep their names, and imports at run time form no circle."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

from itlearn import mdp

FOLDER = Path(mdp.__file__).parent


def imported(path):
    for line in ast.parse(path.read_text()).body:
        if isinstance(line, ast.ImportFrom):
            yield from [line.module, *(f"{line.module}.{each.name}" for each in line.names)]


def test_imports_only_go_down():
    graph = {}
    for path in FOLDER.rglob("*.py"):
        name = ".".join(("itlearn.mdp", *path.relative_to(FOLDER).with_suffix("").parts))
        graph[name] = set(imported(path))
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("itlearn.mdp._model.pairs") < order.index("itlearn.mdp._solve")


def test_each_job_has_its_subpackage():
    found = {path.parent.name for path in FOLDER.glob("*/__init__.py")}
    assert found >= {"_model", "_adaptors", "_policies", "_search", "_gradient", "_results"}
