"""The adjoints of a launch's memory, and how each lane may change them without a race."""

from __future__ import annotations

from collections import defaultdict
from functools import partial

from vyre_autodiff.kernels.effects import Buffer, Loop, Read, Write
from vyre_autodiff.kernels.indices import are_apart
from vyre_autodiff.kernels.memory import Actual, Forwarded, Memory
from vyre_autodiff.kernels.replay import Replay
from vyre_autodiff.kernels.values import U32, Index, Region, Value


class Shadows:
    """A lane takes the adjoint of what it has stored, and adds to the elements that are its own.

    All other terms go to `sums`. If several lanes may store to an element, they store one value,
    which is counted for the last of them: those buffers `have_owners`. If the adjoint `is_pure`,
    its stores are only remembered, and each of its terms is a function of the lane's place.
    """

    def __init__(self, replay: Replay, actual: frozenset[int], may_be_pure: bool) -> None:
        self._replay, self._graph = replay, replay.graph
        varied = [k for k in range(len(replay.buffers)) if replay.is_varied(k)]
        apart = partial(are_apart, places=replay.places)
        local = {k for k in varied if replay.buffers[k].role == "local"}
        self._own = local | {k for k in varied if apart([*replay.stores[k], *replay.loads[k]])}
        shared = (k for k in varied if k not in self._own and replay.stores[k])
        self.have_owners = {k for k in shared if k in actual or not apart(replay.stores[k])}
        has_order = any(isinstance(each, Loop | Read) for each in self._graph.top.effects)
        self.is_pure = may_be_pure and not has_order and not self.have_owners
        self.memory = {k: self._made(replay.buffers[k]) for k in varied}
        self.sums: dict[Buffer, list[Write]] = defaultdict(list)

    def _made(self, primal: Buffer) -> Memory:
        programs = self._replay.programs
        if primal.role == "local":
            local = primal._replace(number=primal.number + len(self._replay.buffers))
            return Actual(self._graph, programs.declared(local))
        adjoint = programs.declared(primal.as_role("adjoint"))
        if self.is_pure:
            return Forwarded(self._graph, adjoint, partial(programs.load, adjoint))
        return Actual(self._graph, adjoint)

    def owners(self, number: int) -> Buffer:
        """The buffer that has them for an operand."""
        return self._replay.buffers[number]._replace(role="owner", dtype=U32)

    def _is_owner(self, number: int, index: Index) -> Value:
        if number not in self.have_owners:
            return self._graph.true
        owner = self._replay.programs.load(self.owners(number), index)
        return self._graph.apply("eq", owner, self._replay.lane)

    def take(self, write: Write, index: Index, when: Value, region: Region) -> Value | None:
        """See `Adjoints`."""
        graph, number = self._graph, write.buffer.number
        if number not in self.memory:
            return None
        if write.op == "store":
            when = graph.apply("and_", when, self._is_owner(number, index))
            adjoint = self.memory[number].load(index, when, region)
            self.memory[number].store(index, graph.number(0, adjoint.dtype), when, region)
        else:
            adjoint = self._replay.programs.load(write.buffer.as_role("adjoint"), index)
        return graph.apply("select", when, adjoint, 0)

    def give(self, source: Value | Buffer, index: Index, term: Value, region: Region) -> None:
        """See `Adjoints`."""
        graph = self._graph
        number = source.number if isinstance(source, Buffer) else self._replay.sources[source][0]
        buffer, memory = self._replay.buffers[number], self.memory[number]
        term, is_own = (
            graph.cast(term, buffer.dtype),
            graph.true if number in self._own else graph.false,
        )
        if isinstance(source, Buffer) and number in self.have_owners:
            is_own = self._is_owner(number, index)
        if is_own is not graph.false:
            total = graph.apply("add", memory.load(index, is_own, region), term)
            memory.store(index, total, is_own, region)
        if is_own is not graph.true:
            target = buffer.as_role("pending" if self._replay.stores[number] else "adjoint")
            when = graph.apply("and_", graph.apply("not_", is_own), graph.apply("ne", term, 0))
            self.sums[target].append(Write(next(graph.serials), "sum", target, index, term, when))
            region.effects.append(self.sums[target][-1])

    def index_of(self, value: Value) -> Index:
        """See `Adjoints`."""
        return self._replay.sources[value][1]
