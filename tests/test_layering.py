"""Which of core's names the plugins use. import-linter sees only whole modules."""

import ast
import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PROJECTS = [*ROOT.glob("*/pyproject.toml"), *ROOT.glob("examples/*/pyproject.toml")]
PLUGINS = sorted({file.parent.relative_to(ROOT).as_posix() for file in PROJECTS} - {"vyre_core"})
DOORS = ("vyre_core", "vyre_core.plugin")

# The oracle is independent only while it shares no more than data classes and the protocol.
OPEN_TO_THE_REFERENCE = (
    "builtins",
    "pluggy",
    "vyre_core.runtime.backend",
    "vyre_core.runtime.driver",
    "vyre_core.runtime.memory.host_memory",
    "vyre_core.checks.wording",
    "vyre_core.errors",
    "vyre_core.ir.",
    "vyre_core.plan.device",
    "vyre_core.plugins.hooks",
)


def names_taken(source):
    """The (module, name) pairs that some code imports from core, or reaches with a dot."""
    nodes = list(ast.walk(ast.parse(source)))
    modules = {door: door for door in DOORS}
    taken = set()
    for node in nodes:
        if isinstance(node, ast.Import):
            modules |= {a.asname: a.name for a in node.names if a.name in DOORS}
        elif isinstance(node, ast.ImportFrom) and node.module in DOORS:
            taken |= {(node.module, a.name) for a in node.names}
            modules |= {a.asname or a.name: DOORS[1] for a in node.names if a.name == "plugin"}
    for node in nodes:
        if isinstance(node, ast.Attribute) and (module := modules.get(ast.unparse(node.value))):
            taken.add((module, node.attr))
    return taken - {("vyre_core", "plugin"), ("vyre_core", "__version__")}


def names_taken_by(plugin):
    files = (ROOT / plugin / "src").rglob("*.py")
    taken = {pair for file in files for pair in names_taken(file.read_text("utf-8"))}
    assert taken, f"found no use of core in {plugin}"
    return taken


def test_names_are_found_however_they_are_reached():
    source = "import vyre_core as vy\nfrom vyre_core import A, plugin as p\nvy.plan.x, p.B"
    assert names_taken(source) == {
        ("vyre_core", "A"),
        ("vyre_core", "plan"),
        ("vyre_core.plugin", "B"),
    }


@pytest.mark.parametrize("plugin", PLUGINS)
def test_a_plugin_uses_only_public_names(plugin):
    public = {(door, name) for door in DOORS for name in importlib.import_module(door).__all__}
    assert names_taken_by(plugin) - public == set()


def test_the_reference_uses_no_code_generator_or_planner():
    def home(module, name):
        value = getattr(importlib.import_module(module), name)
        return getattr(value, "__module__", type(value).__module__)

    homes = {home(*pair) for pair in names_taken_by("vyre_reference")}
    assert {module for module in homes if not module.startswith(OPEN_TO_THE_REFERENCE)} == set()
