"""The launches that save what a kernel loads, for the operands that are not saved whole."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Set

from vyre_autodiff.kernels.effects import Buffer, Write
from vyre_autodiff.kernels.programs import Generated, Lanes
from vyre_autodiff.kernels.replay import Replay
from vyre_autodiff.kernels.rows import over_row
from vyre_autodiff.kernels.values import Index


def noting(replay: Replay, used: Set[Buffer]) -> Iterator[Generated]:
    """Those that fill the "noted" and "row" buffers among the `used`."""
    graph, load = replay.graph, replay.programs.load
    wanted = {each.name: each for each in used if each.role in ("noted", "row")}
    forward, stores = {replay.slot: replay.round}, defaultdict[Lanes, list[Write]](list)

    def as_it_runs(index: Index) -> Index:
        return tuple([graph.rebuilt(each, forward) for each in index])

    for value, (number, index) in replay.sources.items() if wanted else ():
        if value.op == "load":
            forward[value] = load(replay.buffers[number], as_it_runs(index))
        if (buffer := wanted.get(value.name)) and buffer.role == "noted":
            store = Write(0, "store", buffer, as_it_runs(value.args), forward[value], graph.true)
            stores[replay.setting.lanes].append(store)
    for (number, at), row in replay.rows.items():
        if row.name in wanted:
            lanes, index = over_row(graph, row.shape)
            slot = (replay.round,) if replay.setting.has_slots else ()
            value = load(replay.buffers[number], (*as_it_runs((at,)), *index))
            store = Write(0, "store", wanted[row.name], (*slot, *index), value, graph.true)
            stores[lanes].append(store)
    name = f"{replay.setting.program.name}'s loads"
    return (replay.programs.of_own_effects(name, *each) for each in stores.items())
