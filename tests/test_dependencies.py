import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]
EXTRAS = [
    line
    for extra in ("delta", "postgres", "ray", "sqlite")
    for line in PROJECT["optional-dependencies"][extra]
]
DECLARED = [Requirement(line) for line in PROJECT["dependencies"] + EXTRAS]


def imported_packages():
    for folder in PYPROJECT["tool"]["setuptools"]["package-dir"].values():
        for file in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_text())):
                if isinstance(node, ast.Import):
                    yield from (alias.name.partition(".")[0] for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    yield node.module.partition(".")[0]


def test_whatever_the_product_imports_is_declared():
    declared, providers = {canonicalize_name(each.name) for each in DECLARED}, packages_distributions()
    imported = set(imported_packages()) - sys.stdlib_module_names - {"tidegraph"}
    assert [name for name in imported if declared.isdisjoint(map(canonicalize_name, providers[name]))] == []


def test_every_dependency_has_a_lower_bound_that_admits_the_tested_version():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    tested = dict(line.lower().split("==") for line in lines if not line.startswith("#"))
    for each in DECLARED:
        assert any(bound.operator == ">=" for bound in each.specifier), each
        assert tested[each.name] in each.specifier, each
