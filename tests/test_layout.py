"""The rules of docs/architecture.md that the import-linter contract does not cover."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import rarefind

FILES = sorted(Path(rarefind.__file__).parent.rglob("*.py"))
FRONT_END_FILES = [
    file
    for package in ("cli", "web")
    for file in sorted(Path(rarefind.__file__).with_name(package).rglob("*.py"))
]
PROJECT_ENTRY_POINTS = (
    # The facade, its arguments and its results.
    *("project", "preconditions", "results"),
    # File names and file types, which a command resolves before it opens a project.
    *("paths", "store.database.is_path_unused", "store.database.read_format_version"),
    # `predict` with a saved classifier, and `simulate`, have no project.
    *("saved.load", "prediction.write_predictions", "frames.materialise_source"),
    # The stream runner drives a project, and emits its alarms to a webhook.
    *("live.run", "live.webhook"),
    # The documented labeller for `Project.consult`.
    "team.endpoint",
    # Event models are independent of projects.
    "events",
)
PROJECT_PARTS = "annotation_store", "collaboration", "backend"


def list_imported_names(file):
    """Return the qualified name of every module and object that `file` imports."""
    return [
        f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    ]


def test_import_graph_is_acyclic():
    graph = grimp.build_graph("rarefind", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    del imports["rarefind"]  # It imports the public classes lazily.
    assert len(list(TopologicalSorter(imports).static_order())) >= len(imports)


def test_class_names_are_unique():
    nodes = (node for file in FILES for node in ast.parse(file.read_bytes()).body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, n in names.items() if n > 1] == []


def test_concrete_kinds_are_imported_only_by_modules_specific_to_them():
    graph = grimp.build_graph("rarefind", cache_dir=None)
    suffixes = "", ".kind", ".stream_reader", ".recording_adapter"
    interface_modules = {f"rarefind.kinds{suffix}" for suffix in suffixes}
    concrete_modules = graph.find_descendants("rarefind.kinds") - interface_modules
    importers = {
        importer
        for name in concrete_modules
        for importer in graph.find_modules_that_directly_import(name)
    }
    allowed_prefixes = "rarefind.kinds", "rarefind.bench", "rarefind.web.events."
    allowed_prefixes += ("rarefind.simulation.video",)
    assert [importer for importer in importers if not importer.startswith(allowed_prefixes)] == []


def test_front_ends_import_only_entry_points_of_project_package():
    allowed_prefixes = tuple(f"rarefind.project.{name}." for name in PROJECT_ENTRY_POINTS)
    violations = [
        f"{file.name}: {name}"
        for file in FRONT_END_FILES
        for name in list_imported_names(file)
        if name.startswith("rarefind.project") and not f"{name}.".startswith(allowed_prefixes)
    ]
    assert FRONT_END_FILES and violations == []


def test_front_ends_access_no_part_and_no_private_member_of_project():
    violations = [
        f"{file.name}:{node.lineno}: {ast.unparse(node)}"
        for file in FRONT_END_FILES
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Attribute)
        and (
            node.attr in PROJECT_PARTS
            or (node.attr.startswith("_") and ast.unparse(node.value).lower().endswith("project"))
        )
    ]
    assert FRONT_END_FILES and violations == []
