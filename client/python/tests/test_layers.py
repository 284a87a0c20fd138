"""The package's modules form layers, and no import closes a circle."""

import ast
import graphlib
from pathlib import Path

import pytest

import warpfold

# Lowest first. A layer imports only itself and those before it.
LAYERS = [
    "_errors",
    "_native",
    "_arrays",
    "_reductions",
    "_process",
    "_pb",
    "_service",
    "dask",
    "torch",
]


def imports_of(package):
    """For each module, the modules that it imports anywhere, be it only for a type checker."""
    files = {
        ".".join(file.relative_to(package.parent).with_suffix("").parts): file
        for file in package.rglob("*.py")
    }
    modules = {name.removesuffix(".__init__") for name in files}
    modules |= {f"{package.name}.{stub.stem}" for stub in package.glob("*.pyi")}
    graph = {}
    for name, file in files.items():
        found = graph[name.removesuffix(".__init__")] = set()
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                found.update(each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                parents = name.split(".")[: -node.level] if node.level else []
                base = ".".join(filter(None, [*parents, node.module]))
                named = (f"{base}.{each.name}" for each in node.names)
                found.update(each if each in modules else base for each in named)
    return graph


def check_no_cycle(graph):
    graphlib.TopologicalSorter(graph).prepare()


GRAPH = imports_of(Path(warpfold.__file__).parent)


def test_no_import_closes_a_circle():
    assert "warpfold._service.calls" in GRAPH["warpfold._service.client"]
    check_no_cycle(GRAPH)


@pytest.mark.parametrize(
    "text",
    [
        "import box.a",
        "from . import a",
        "from box import A",
        "def later():\n    from .a import A",
        "if TYPE_CHECKING:\n    from box.a import A",
    ],
)
def test_a_circle_of_any_kind_is_seen(tmp_path, text):
    (tmp_path / "box").mkdir()
    for name, source in {"__init__": "from box.a import A", "a": "import box.b", "b": text}.items():
        (tmp_path / "box" / f"{name}.py").write_text(source)
    with pytest.raises(graphlib.CycleError):
        check_no_cycle(imports_of(tmp_path / "box"))


@pytest.mark.parametrize("module", sorted(GRAPH.keys() - {"warpfold"}))
def test_a_module_imports_no_higher_layer(module):
    layer = LAYERS.index(module.split(".")[1])
    for imported in GRAPH[module]:
        top, *rest = imported.split(".")
        if top == "warpfold":
            assert LAYERS.index(rest[0]) <= layer, imported
        elif top in ("grpc", "google"):
            assert layer >= LAYERS.index("_pb"), imported
