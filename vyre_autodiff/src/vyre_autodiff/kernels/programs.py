"""Makes a program of the effects that some results need."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from vyre_autodiff.kernels import stack
from vyre_autodiff.kernels.effects import Buffer, Effect, Loop, Write
from vyre_autodiff.kernels.liveness import Item, needed, pushed
from vyre_autodiff.kernels.values import Graph, Index, Region, Value
from vyre_autodiff.kernels.writer import Writer
from vyre_core import BufferDecl, Expr, Node, Program, ScalarDecl
from vyre_core.plugin import Lowered, default_workgroup

Lanes = tuple[int, int, int]


class Generated(NamedTuple):
    """A launch. Its `buffers` and its program's scalars say what they are to be given."""

    program: Program
    buffers: tuple[Buffer, ...]
    lanes: Lanes


class Programs:
    """Those that come of one graph. Every buffer that they load must be `declared`."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._buffers = {each.name: each for each in (stack.STACK, stack.DEPTH)}

    def declared(self, buffer: Buffer) -> Buffer:
        """The buffer."""
        self._buffers[buffer.name] = buffer
        return buffer

    def load(self, buffer: Buffer, index: Index, is_varied: bool = False) -> Value:
        """An element as the launch finds it."""
        return self._graph.leaf("load", buffer.dtype, self.declared(buffer).name, index, is_varied)

    def pushes(self, results: Iterable[Write]) -> dict[Loop, list[Value]]:
        """What the loops behind some results keep on the stack."""
        return pushed(self._graph.top, needed(self._graph.top, results))

    def of_own_effects(self, name: str, lanes: Lanes, effects: Sequence[Effect]) -> Generated:
        """A launch of effects that depend on none of the graph's."""
        live = needed(Region(0, list(effects)), effects)
        return self._made(name, lanes, *self._written(effects, live, _GIDS, stack.SHARED, {}))

    def of_effects(
        self, name: str, lanes: Lanes, results: Sequence[Write], has_room: bool
    ) -> Generated:
        """A launch that makes the writes, which stand among the graph's effects.

        Unless the stack `has_room` for all the lanes at once, a survey must come first.
        """
        top = self._graph.top
        live = needed(top, results)
        if not (pushes := pushed(top, live)):
            return self._made(
                name, lanes, *self._written(top.effects, live, _GIDS, stack.SHARED, {})
            )
        if has_room:
            columns = stack.for_every_lane(lanes)
            writer, body = self._written(top.effects, live, _GIDS, columns, pushes)
            writer.written[stack.STACK.name] = stack.STACK
            return self._made(name, lanes, writer, stack.started(body))
        places, total = stack.shared_places(lanes), math.prod(lanes)
        writer, body = self._written(top.effects, live, places, stack.SHARED, pushes)
        writer.loaded.add(stack.DEPTH.name)
        writer.written[stack.STACK.name] = stack.STACK
        local = [buffer for buffer in self._used(writer) if buffer.role == "local"]
        threads = min(total, stack.MOST_THREADS), 1, 1
        return self._made(name, threads, writer, stack.shared_out(body, total, local))

    def survey(
        self, name: str, lanes: Lanes, results: Sequence[Write], pushes: Mapping[Loop, list[Value]]
    ) -> Generated:
        """The same, which also finds how deep the `pushes` of another launch go."""
        live = needed(self._graph.top, [*results, *pushes])
        writer, body = self._written(self._graph.top.effects, live, _GIDS, stack.SURVEYED, pushes)
        if pushes:
            writer.written[stack.DEPTH.name], body = stack.DEPTH, stack.surveyed(body)
        return self._made(name, lanes, writer, body)

    def _written(
        self,
        effects: Sequence[Effect],
        live: set[Item],
        places: Sequence[Expr],
        columns: stack.Stack,
        pushes: Mapping[Loop, list[Value]],
    ) -> tuple[Writer, list[Node]]:
        writer = Writer(self._graph, live, places, columns, pushes)
        return writer, writer.body(effects)

    def _used(self, writer: Writer) -> list[Buffer]:
        known = self._buffers | writer.written
        return [known[name] for name in sorted({*writer.loaded, *writer.written})]

    def _made(self, name: str, lanes: Lanes, writer: Writer, body: Sequence[Node]) -> Generated:
        used = self._used(writer)
        bound = tuple([buffer for buffer in used if buffer.role != "local"])
        buffers = [BufferDecl.local(b.name, b.shape, b.dtype) for b in used if b not in bound]
        for binding, buffer in enumerate(bound):
            kind = BufferDecl.read_write if buffer.name in writer.written else BufferDecl.read
            buffers.append(kind(buffer.name, binding, buffer.dtype).with_rank(len(buffer.shape)))
        scalars = tuple([ScalarDecl(*each) for each in writer.scalars.items()])
        functions = tuple([self._graph.functions[each] for each in writer.calls])
        # An adjoint has more buffers and statements than its kernel, and so may pass the limits.
        workgroup = default_workgroup(lanes)
        program = Program(
            tuple(buffers), workgroup, tuple(body), scalars, name, functions, Lowered()
        )
        return Generated(program, bound, lanes)


_GIDS = Expr.gid_x(), Expr.gid_y(), Expr.gid_z()
