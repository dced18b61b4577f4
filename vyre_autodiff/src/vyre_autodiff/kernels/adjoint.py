"""The launches that make up the adjoint of one."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from vyre_autodiff.kernels.effects import Buffer, Write, all_effects
from vyre_autodiff.kernels.gather import gathered
from vyre_autodiff.kernels.memory import Forwarded
from vyre_autodiff.kernels.noting import noting
from vyre_autodiff.kernels.partial_sums import PartialSums
from vyre_autodiff.kernels.programs import Generated, Lanes
from vyre_autodiff.kernels.replay import Replay
from vyre_autodiff.kernels.reverse import Reverser
from vyre_autodiff.kernels.rows import are_few_times, settling
from vyre_autodiff.kernels.setting import Setting
from vyre_autodiff.kernels.shadows import Shadows
from vyre_autodiff.kernels.values import Index, Value, operands_first

_MOST_TOTALS, _MOST_INDEX_PARTS = 16, 12


class Adjoint(NamedTuple):
    """`noting` goes before the forward launch. The `launches` run backwards, after any `survey`.

    Each needs fresh "work" buffers. The survey's are to be cleared before it, and "pending" ones
    added to their adjoints at the end, unless they are `settled` by then. All the lanes need at
    most so many `stack_words`. If the stack has those, the adjoint that is `roomy` is quicker, and
    gives the same bits.
    """

    noting: tuple[Generated, ...]
    survey: Generated | None
    launches: tuple[Generated, ...]
    settled: frozenset[Buffer]
    stack_words: int
    roomy: Adjoint | None = None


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
    settlings = dict(_settlings(replay, shadows, f"{name}, settled"))
    gathers = list(_gathers(replay, shadows, name))
    partial = PartialSums(replay)
    for writes in shadows.sums.values():
        if not _are_totals(writes):
            writes[:] = [each for each in writes if not partial.takes(each)]
        for write in writes if _are_totals(writes) else ():
            write.op, write.when = "total", graph.true if not shadows.have_owners else write.when
    writes = [each for each, _ in all_effects(top) if isinstance(each, Write)]
    results = [each for each in writes if each.op == "store" and each.buffer.role == "adjoint"]
    results += [write for each in shadows.sums.values() for write in each]
    top.effects += partial.stores
    results += partial.stores
    summing = partial.launches(f"{name}, in partial sums")

    claims = []
    for store, region in forward:
        if isinstance(store, Write) and store.buffer.number in shadows.have_owners:
            owners = shadows.owners(store.buffer.number)
            claims.append(Write(0, "atomic_max", owners, store.index, replay.lane, store.when))
            region.effects.append(claims[-1])
    pushes, lanes = programs.pushes(results), setting.lanes
    words = sum(len(values) * max(loop.most_iterations, 1) for loop, values in pushes.items())
    words *= math.prod(lanes)

    def made(has_room: bool) -> Adjoint:
        survey, counted = None, {} if has_room else pushes
        if claims or counted:
            survey = programs.survey(f"{setting.program.name}'s survey", lanes, claims, counted)
        main = [programs.of_effects(name, lanes, results, has_room)] if results else []
        # Pure terms load the adjoints that the main launch overwrites.
        launches = *gathers, *([*summing, *main] if shadows.is_pure else [*main, *summing])
        launches += tuple(settlings.values())
        used = {buffer for each in (survey, *launches) if each for buffer in each.buffers}
        return Adjoint(tuple(noting(replay, used)), survey, launches, frozenset(settlings), words)

    return made(False)._replace(roomy=made(True) if 0 < words < 1 << 32 else None)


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
        yield replay.programs.of_own_effects(f"{name}, gathered", lanes, writes)


def _settlings(replay: Replay, shadows: Shadows, name: str) -> Iterator[tuple[Buffer, Generated]]:
    """For the pending buffers that get terms in only a few rows."""
    for buffer, writes in shadows.sums.items():
        rows = [*dict.fromkeys(write.index[0] for write in writes)]
        if buffer.role == "pending" and are_few_times(rows, buffer.shape):
            yield buffer, settling(replay.graph, replay.programs, name, buffer, rows)


def _are_totals(writes: list[Write]) -> bool:
    def is_fixed(at: Value) -> bool:
        parts = list(operands_first([at]))
        is_plain = not any(each.op in ("load", "call") or each.dtype.is_float for each in parts)
        return at.is_uniform and is_plain and at.size <= _MOST_INDEX_PARTS

    places: set[Index] = {write.index for write in writes}
    return len(places) <= _MOST_TOTALS and all(is_fixed(at) for index in places for at in index)
