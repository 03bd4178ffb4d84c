import ast
from pathlib import Path

import pytest

EXPERIMENTS = Path(__file__).parents[1] / "experiments"
SCRIPTS = {path.stem: path for path in sorted(EXPERIMENTS.rglob("*.py"))}


def list_global_names(path):
    """The names that a module binds outside its functions and classes."""
    for statement in ast.parse(path.read_text("utf-8")).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            yield statement.name
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            yield from (node.id for node in ast.walk(statement) if isinstance(node, ast.Name))


@pytest.mark.parametrize("name", SCRIPTS)
def test_script_imports_only_existing_names(name):
    """Most scripts take too long to run here, so a renamed helper would go unnoticed."""
    for node in ast.walk(ast.parse(SCRIPTS[name].read_text("utf-8"))):
        if not isinstance(node, ast.ImportFrom):
            continue
        if node.module in SCRIPTS:
            defined = set(list_global_names(SCRIPTS[node.module]))
            assert {alias.name for alias in node.names} <= defined, node.module
        elif node.module.startswith("pnpjax"):
            exec(ast.unparse(node), {})
