"""Imports run one way."""

import ast
from pathlib import Path

import pytest

import bmgffm

ROOT = Path(bmgffm.__file__).parent
LAYERS = [
    {"errors", "compilation", "progress", "sizes", "sums"},
    {"bases", "datasets", "detail", "quiet", "storage", "tables"},
    {"subjects"},
    {"covariates", "curves", "simulation"},
    {"models"},
    {"inference"},
    {"postprocess"},
    {"pilots", "results"},
    {"factors", "selection", "plots"},
    {"channels", "reports"},
    {"cli"},
    {"__init__", "__main__"},
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}
LAZY = {("results", "plots"), ("results", "reports")}  # within methods such as `report`


def imports(node, lazy=False):
    """Each part of the package that `node` imports, and whether only within a function."""
    names = []
    if isinstance(node, ast.Import):
        names = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "imports are absolute"
        names = [f"{node.module}.{alias.name}" for alias in node.names]
    yield from ((name.split(".")[1], lazy) for name in names if name.startswith("bmgffm."))
    for child in ast.iter_child_nodes(node):
        yield from imports(child, lazy or isinstance(node, ast.FunctionDef))


def wrong_way(own, source):
    return [
        other
        for other, lazy in imports(ast.parse(source))
        if other != own and RANK[other] >= RANK[own] and not (lazy and (own, other) in LAZY)
    ]


def test_each_module_imports_only_from_layers_beneath_it():
    paths = [path.relative_to(ROOT) for path in ROOT.rglob("*.py")]
    found = {x: wrong_way(Path(x.parts[0]).stem, (ROOT / x).read_text("utf-8")) for x in paths}
    assert Path("inference/driver.py") in found
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("own", "source"),
    [
        ("results", "from bmgffm import plots"),
        ("models", "def f():\n import bmgffm.inference.driver"),
    ],
)
def test_the_check_sees_an_import_the_wrong_way(own, source):
    assert wrong_way(own, source)
