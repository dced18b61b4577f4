"""The totals of a tiled launch. Each stage has accumulators of its own in each round.

One subgroup then rounds those into their elements in order, as separate launches would have.
"""

from __future__ import annotations

from collections.abc import Iterator

from vyre_core.ir.node import TOTALS, Node, indices, statements
from vyre_core.lower.accumulators import Accumulators, finishing_totals
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.plan import Dispatch, View
from vyre_core.sums.digits import Layout, layout
from vyre_core.tiling.stencil import Stage, Stencil

_COPIES = 8


def totals_of(stage: Stage) -> list[Node]:
    """The statements that add to one."""
    return [node for node in statements(stage.body) if node.op in TOTALS]


def layouts(stencil: Stencil) -> dict[str, Layout]:
    """Those of the buffers that need accumulators."""
    nodes = (node for stage in stencil.stages for node in totals_of(stage) if node.op == "total")
    types = {node.name: node.args[-1].dtype for node in nodes}
    return {name: layout(dtype, True) for name, dtype in types.items() if dtype.is_float}


def cells_of(stencil: Stencil, name: str) -> list[int]:
    """How many accumulators each stage needs for a buffer."""
    return [len({indices(n) for n in totals_of(s) if n.name == name}) for s in stencil.stages]


def accumulators(stencil: Stencil, depth: int) -> list[Accumulators]:
    """Those of a launch of so many rounds."""
    made: list[Accumulators] = []
    for name, of in layouts(stencil).items():
        cells = depth * sum(cells_of(stencil, name))
        made.append(Accumulators(name, of, made[-1].stop if made else 0, cells, _COPIES))
    return made


def finishing(
    found: list[Accumulators], views: dict[str, View], words: View, device: DeviceInfo
) -> Iterator[Dispatch]:
    """The launches that must follow a tiled one."""
    for each in found:
        view, label = views[each.buffer], f"the sums into {each.buffer!r}"
        yield finishing_totals(each, (view.part(0, view.length), words), 1, device, label)
