"""The rules of the layout: which package may use what, and what the library exports."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

import pytest

import nested
import scales

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "nested"
LAYERS = ["_util", "equations", "model", "engine", "simulation", "linear", "blankets"]
LAYERS += ["dependence", "zoom", "inference", "io", "view", "cli"]
PACKAGES = sorted({file.relative_to(SOURCE).parts[0] for file in SOURCE.glob("*/**/*.py")})
FOLDERS = {name: SOURCE / name for name in PACKAGES} | {"scales": ROOT / "scales"}


def nodes_in(folder):
    for file in sorted(folder.rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            yield file, node


def imports_in(folder):
    """The full dotted name of everything that is imported, as a list of its parts."""
    for file, node in nodes_in(folder):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = file.relative_to(ROOT).parts[: -node.level] if node.level else ()
            module = [*base, *(node.module.split(".") if node.module else ())]
            yield from ([*module, alias.name] for alias in node.names)


def imported(folder):
    """The packages of ``nested`` that the code in a folder imports."""
    names = (name for name in imports_in(folder) if name[0] == "nested")
    return {name[1] for name in names if name[1:] and name[1] in PACKAGES}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


@cache
def private_names(folder):
    """Those that the code in a folder defines, and those that it reads as attributes."""
    defined, read = set(), {}
    for file, node in nodes_in(folder):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Name(name, ast.Store()):
                defined.add(name)
            case ast.Attribute(ast.Name("self"), name, ast.Store()):
                defined.add(name)
            case ast.Attribute(attr=name) if is_private(name):
                read[name] = f"{file.relative_to(ROOT)}:{node.lineno}"
    return set(filter(is_private, defined)), read


def test_every_package_has_a_layer():
    assert sorted(LAYERS) == PACKAGES
    assert {file.name for file in SOURCE.glob("*.py")} == {"__init__.py", "__main__.py"}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    assert imported(SOURCE / layer) <= set(LAYERS[: LAYERS.index(layer) + 1])


@pytest.mark.parametrize("package", FOLDERS)
def test_no_package_imports_anothers_private_names(package):
    for name in imports_in(FOLDERS[package]):
        owner, *within = name[1:] if name[0] == "nested" and name[1:] else name
        if owner in FOLDERS and owner != package:
            assert not any(map(is_private, within)), ".".join(name)


@pytest.mark.parametrize("package", FOLDERS)
def test_no_package_reads_anothers_private_fields(package):
    """By name, since types are not known here: one that both packages define goes unnoticed."""
    own, read = private_names(FOLDERS[package])
    foreign = set().union(*(private_names(folder)[0] for folder in FOLDERS.values())) - own
    assert not {name: place for name, place in read.items() if name in foreign}


def test_no_class_name_stands_for_two_things():
    places = defaultdict(list)
    for folder in FOLDERS.values():
        for file, node in nodes_in(folder):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(str(file.relative_to(ROOT)))
    assert not {name: files for name, files in places.items() if len(files) > 1}


def test_the_catalogue_uses_public_names_only():
    assert not imported(ROOT / "scales")


def test_a_run_imports_nothing_heavy():
    script = (
        "import nested, scales, sys; nested.simulate(scales.hierarchy(3), 1); print(*sys.modules)"
    )
    nested.simulate(scales.hierarchy(3), 1)  # only compiling needs Numba
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not {"scipy", "numba", "networkx", "xarray", "dask", "tqdm"} & set(loaded.stdout.split())


def test_the_reference_lists_the_public_names():
    rows = (ROOT / "docs" / "api.md").read_text("utf-8").splitlines()
    listed = [
        name
        for row in rows
        if row.startswith("| `")
        for name in re.findall(r"`(\w+)`", row.split("|")[1])
    ]
    assert sorted(listed) == sorted(nested.__all__)
    assert all(getattr(nested, name).__doc__ for name in listed)


def test_one_package_writes_llvm_instructions():
    files = (ROOT / "nested").rglob("*.py")
    writing = {
        file.parent.name for file in files if "llvmlite import ir" in file.read_text("utf-8")
    }
    assert writing == {"vectors"}
