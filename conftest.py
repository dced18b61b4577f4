"""What the tests of every member need."""

import itertools
import signal
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

# A run that was started in the background ignores Ctrl-C, which alone ends some tests' loops.
signal.signal(signal.SIGINT, signal.default_int_handler)

# pytest names a test module after its path, as in `vyre_core.tests.test_steps`, and if `vyre_core`
# is not imported yet, it makes an empty package of that name out of the member's folder.
for project in Path(__file__).parent.glob("vyre_*/pyproject.toml"):
    if find_spec(project.parent.name):
        import_module(project.parent.name)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"vyre_backend", "backend_name"} & set(getattr(item, "fixturenames", ())):
            item.add_marker("on_backend")


@pytest.fixture
def tiny_tiles(monkeypatch):
    """Every repeat that can be tiled in time is, with tiles so small that a small grid has many."""
    from vyre_core.tiling import choice, pairs, tile, waves

    def choose(found, interior, device, rounds):
        axes, halos = found.stencil.axes, list(itertools.islice(tile.halos(found.stencil), 3))
        lines = [(2, 1, 1), (4, 1, 1), (8, 1, 1)]
        shapes = (
            lines
            if axes == 1
            else [(2, 1, 8), (4, 2, 8), (2, 2, 8), *[(4, 4, 8), (2, 4, 8)] * (axes == 2)]
        )
        for depth in range(1 + rounds % (2 if axes == 3 else 3), 0, -1):
            for sizes in shapes:
                made = choice.tile_with(found, device.subgroup_size, sizes, depth, halos[depth - 1])
                if min(made.core[:axes]) > 3 and choice.fits(found.stencil, device, sizes):
                    return choice.Choice(made, 7, 1e-9)

    monkeypatch.setattr(choice, "choose", choose)
    monkeypatch.setattr(pairs, "_LEAST_SECONDS", 0)
    monkeypatch.setattr(waves, "_CACHED_BYTES", 0)
    monkeypatch.setattr(waves, "_LEAST_CELLS", 2)
    monkeypatch.setattr(waves, "_LEAST_SWEEPS", 2)
