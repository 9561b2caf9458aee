"""Imports go one way, and importing the package does not load the compiler."""

import ast
import importlib.util
import sys
from pathlib import Path
from subprocess import check_output

import pytest

import lazyexpr
from tests.checks import run_python

ROOT = Path(lazyexpr.__file__).parent.parent
# From the bottom up. A package imports only from earlier lines, so not from its neighbours on one.
LAYERS = [
    "system",
    "callers dtypes counters locks",
    "compiler",
    "compiler.ssa",
    "compiler.maths",
    "compiler.operators",
    "compiler.ir",
    "expression compiler.codegen",
    "compiler.plan",
    "runtime",
    "engine",
    "api",
    "api.core",
    "api.functions",
    "api.protocols",
    "api.tensor",
    "api.shortcuts",
    "transforms",
    "dask fft inspection io linalg numpy random transforms.autodiff",
    "nn transforms.tracing",
]
HEIGHT = {f"lazyexpr.{name}": height for height, layer in enumerate(LAYERS) for name in layer.split()}
HEIGHT["lazyexpr"] = len(LAYERS)


def package_of(name):
    """The entry of HEIGHT that a dotted name lies in."""
    return name if name in HEIGHT else package_of(name.rpartition(".")[0])


def imports(node, folder):
    """The dotted names that a module imports when it runs, so not those for annotations alone."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        source = importlib.util.resolve_name("." * node.level + (node.module or ""), folder)
        yield from (f"{source}.{alias.name}" for alias in node.names)
    else:
        is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
        for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
            yield from imports(child, folder)


def upward_imports(module, source):
    own = package_of(module)
    names = imports(ast.parse(source), module.rpartition(".")[0])
    ours = [name for name in names if name.partition(".")[0] == "lazyexpr"]
    return [name for name in ours if package_of(name) != own and HEIGHT[package_of(name)] >= HEIGHT[own]]


def modules():
    paths = (ROOT / "lazyexpr").rglob("*.py")
    return {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in paths}


def test_every_module_has_a_layer_and_every_layer_a_module():
    assert {package_of(module) for module in modules()} == set(HEIGHT)
    loose = {module for module in modules() if package_of(module) in ("lazyexpr", "lazyexpr.api")}
    assert loose == {"lazyexpr.__init__", "lazyexpr.__main__", "lazyexpr.api.__init__"}


def test_no_layer_imports_one_above_it():
    found = {module: upward_imports(module, path.read_text()) for module, path in modules().items()}
    assert {module: names for module, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    [
        "import lazyexpr",
        "import lazyexpr.api.tensor as tensor",
        "from lazyexpr import nn",
        "from lazyexpr import exp",
        "from lazyexpr.api import functions",
        "from ..functions.shapes import flip",
        "def late():\n    from lazyexpr.io import save",
        "if TYPE_CHECKING:\n    pass\nelse:\n    import lazyexpr.fft",
    ],
)
def test_each_way_to_import_is_seen(source):
    assert len(upward_imports("lazyexpr.api.core.handle", source)) == 1


def test_importing_loads_no_compiler_and_no_optional_package():
    loaded = set(run_python("import sys, lazyexpr.numpy; print(*sys.modules)").split())
    # cuda-bindings 12 has every interpreter load it.
    loaded -= set(check_output([sys.executable, "-c", "import sys; print(*sys.modules)"], text=True).split())
    heavy = {"llvmlite", "graphviz", "cuda", "dask", "ml_dtypes", "scipy", "matplotlib"}
    heavy |= {
        "lazyexpr.compiler.plan",
        "lazyexpr.compiler.codegen",
        "lazyexpr.runtime.cuda",
        "lazyexpr.io",
        "numpy.random",
    }
    assert heavy.isdisjoint(loaded)
