"""The launches that make up the adjoint of one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from vyre_autodiff.kernels.effects import Buffer, Write, all_effects
from vyre_autodiff.kernels.gather import gathered
from vyre_autodiff.kernels.memory import Forwarded
from vyre_autodiff.kernels.programs import Generated, Lanes
from vyre_autodiff.kernels.replay import Replay
from vyre_autodiff.kernels.reverse import Reverser
from vyre_autodiff.kernels.setting import Setting
from vyre_autodiff.kernels.shadows import Shadows
from vyre_autodiff.kernels.values import Index, Value, operands_first

_MOST_TOTALS, _MOST_INDEX_PARTS = 16, 12


class Adjoint(NamedTuple):
    """`noting` goes before the forward launch. The `launches` run backwards, after any `survey`.

    Each needs fresh "work" buffers. The survey's are to be cleared before it, and "pending" ones
    added to their adjoints at the end. All the lanes need at most so many `stack_words`.
    """

    noting: Generated | None
    survey: Generated | None
    launches: tuple[Generated, ...]
    stack_words: int


@lru_cache(256)
def adjoint_of(setting: Setting) -> Adjoint:
    """The setting's launch must have passed `check_launch`."""
    actual, may_be_pure = frozenset[int](), True
    while True:
        replay = Replay(setting, actual)
        if more := replay.must_be_actual:
            actual |= more
            continue
        shadows, top = Shadows(replay, actual, may_be_pure), replay.graph.top
        forward = list(all_effects(top))
        Reverser(replay.graph, shadows, top, top).run(list(top.effects))
        forwarded = [each for each in shadows.memory.values() if isinstance(each, Forwarded)]
        if not any(each.is_lost for each in forwarded):
            break
        may_be_pure = False

    graph, programs, name = replay.graph, replay.programs, f"{setting.program.name}'s adjoint"
    top.effects += [store for each in forwarded for store in each.stores]
    launches = list(_gathers(replay, shadows, name))
    for writes in shadows.sums.values():
        for write in writes if _are_totals(writes) else ():
            write.op, write.when = "total", graph.true if not shadows.have_owners else write.when
    writes = [each for each, _ in all_effects(top) if isinstance(each, Write)]
    results = [each for each in writes if each.op == "store" and each.buffer.role == "adjoint"]
    results += [write for each in shadows.sums.values() for write in each]
    launches += [programs.of_effects(name, setting.lanes, results)] if results else []

    claims = []
    for store, region in forward:
        if isinstance(store, Write) and store.buffer.number in shadows.have_owners:
            owners = shadows.owners(store.buffer.number)
            claims.append(Write(0, "atomic_max", owners, store.index, replay.lane, store.when))
            region.effects.append(claims[-1])
    pushes, survey = programs.pushes(results), None
    if claims or pushes:
        survey = programs.survey(f"{setting.program.name}'s survey", setting.lanes, claims, pushes)
    words = sum(len(values) * max(loop.most_iterations, 1) for loop, values in pushes.items())
    noting = _noting(replay, {b for each in (survey, *launches) if each for b in each.buffers})
    return Adjoint(noting, survey, tuple(launches), words * launches[-1].threads if words else 0)


def _gathers(replay: Replay, shadows: Shadows, name: str) -> Iterator[Generated]:
    """A launch for each shape. What they gather is taken out of the sums."""
    graph, stores = replay.graph, defaultdict[Lanes, list[Write]](list)
    for buffer, writes in list(shadows.sums.items()) if shadows.is_pure else ():
        terms = [(write.index, write.value) for write in writes]
        if found := gathered(graph, terms, buffer.shape, replay.places):
            del shadows.sums[buffer]
            for index, term in found.terms.items():
                total = graph.apply("add", replay.programs.load(buffer, index), term)
                stores[found.lanes].append(Write(0, "store", buffer, index, total, graph.true))
    for lanes, writes in stores.items():
        yield replay.programs.of_stores(f"{name}, gathered", lanes, writes)


def _are_totals(writes: list[Write]) -> bool:
    def is_fixed(at: Value) -> bool:
        parts = list(operands_first([at]))
        is_plain = not any(each.op in ("load", "call") or each.dtype.is_float for each in parts)
        return at.is_uniform and is_plain and at.size <= _MOST_INDEX_PARTS

    places: set[Index] = {write.index for write in writes}
    return len(places) <= _MOST_TOTALS and all(is_fixed(at) for index in places for at in index)


def _noting(replay: Replay, used: set[Buffer]) -> Generated | None:
    """The launch that saves what the lanes load, for the operands that are not saved whole."""
    graph, noted = replay.graph, {each.name: each for each in used if each.role == "noted"}
    forward, stores = {replay.slot: replay.round}, []
    for value, (number, index) in replay.sources.items() if noted else ():
        if value.op == "load":
            at = tuple([graph.rebuilt(each, forward) for each in index])
            forward[value] = replay.programs.load(replay.buffers[number], at)
        if value.name in noted:
            slot = tuple([graph.rebuilt(each, forward) for each in value.args])
            stores.append(Write(0, "store", noted[value.name], slot, forward[value], graph.true))
    name = f"{replay.setting.program.name}'s loads"
    return replay.programs.of_stores(name, replay.setting.lanes, stores) if stores else None
