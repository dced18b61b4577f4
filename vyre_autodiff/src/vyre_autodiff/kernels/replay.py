"""A launch as its adjoint computes it again: from what was saved, and with no lasting effect."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Set
from functools import partial

from vyre_autodiff.kernels.effects import Buffer, Write
from vyre_autodiff.kernels.library import KNOWN_CALLS
from vyre_autodiff.kernels.memory import Actual, Forwarded, Memory
from vyre_autodiff.kernels.programs import Programs
from vyre_autodiff.kernels.rows import are_few_times
from vyre_autodiff.kernels.setting import LAST, Setting, Use, round_name
from vyre_autodiff.kernels.trace import Tracer
from vyre_autodiff.kernels.values import I32, I64, U32, U64, Graph, Index, Region, Value
from vyre_core import Expr, Node
from vyre_core.plugin import statements, walk


class Replay:
    """The trace of a setting, in which the operands and local arrays in `actual` are memory.

    Local arrays are numbered after the operands. `loads` and `stores` have the indices of each,
    and `sources` the element that each load of the launch's input, or each parameter, stands for.
    `rows` has the buffer for each row of an operand that is saved by itself.
    """

    def __init__(self, setting: Setting, actual: Set[int]) -> None:
        self.setting, self.graph = setting, Graph()
        graph, program, self.programs = self.graph, setting.program, Programs(self.graph)
        self.places = tuple([graph.place(*each) for each in enumerate(setting.lanes)])
        self.buffers = [Buffer("live", k, *each[:2]) for k, each in enumerate(setting.operands)]
        self._uses = dict(
            zip((b.name for b in program.bound_buffers), setting.buffers, strict=True)
        )
        for local in (buffer for buffer in program.buffers if not buffer.is_bound):
            shape = local.shape or (local.count or 0,)
            self._uses[local.name] = Use(len(self.buffers), shape, None)
            self.buffers.append(Buffer("local", len(self.buffers), shape, local.dtype))
        self.loads: dict[int, list[Index]] = defaultdict(list)
        self.stores: dict[int, list[Index]] = defaultdict(list)
        self.sources: dict[Value, tuple[int, Index]] = {}
        self.rows: dict[tuple[int, Value], Buffer] = {}
        self.round = graph.leaf("round_index", U32)
        self.slot = graph.apply("sub", graph.leaf("scalar", U32, LAST), self.round)
        self._noted, self._actual = self._worth_noting(), actual
        self._memory = [self._made(buffer) for buffer in self.buffers]
        self._counts = [graph.number(lanes, U32) for lanes in setting.lanes]
        runs = graph.true
        if setting.limit:
            self._counts[0] = graph.apply("min", self._counts[0], self._element(setting.limit))
            runs = graph.apply("lt", graph.cast(self.places[0], U32), self._counts[0])
        Tracer(graph, program, self, KNOWN_CALLS, graph.top, runs).run()

    @property
    def must_be_actual(self) -> set[int]:
        """If there are any, this trace is wrong, and must be made again with them."""
        forwarded = (
            (k, each) for k, each in enumerate(self._memory) if isinstance(each, Forwarded)
        )
        return {k for k, each in forwarded if each.must_be_actual}

    @property
    def lane(self) -> Value:
        """A number for the lane, from 1."""
        graph, made = self.graph, self.graph.number(0, U32)
        for place, lanes in zip(self.places[::-1], self.setting.lanes[::-1], strict=True):
            made = graph.apply("add", graph.apply("mul", made, lanes), graph.cast(place, U32))
        return graph.apply("add", made, 1)

    def is_varied(self, number: int) -> bool:
        """Whether a buffer has an adjoint."""
        if self.buffers[number].role == "local":
            return self.buffers[number].dtype.is_float
        return self.setting.operands[number].is_active

    def _worth_noting(self) -> set[int]:
        """The operands of which the lanes load so little that it is better to save only that."""
        program, lanes = self.setting.program, math.prod(self.setting.lanes)
        loads = (e for node in statements(program.body) for e in walk(node.args) if e.op == "load")
        counts = Counter(self._uses[each.name].operand for each in loads)
        few = (
            k
            for k, count in counts.items()
            if 2 * count * lanes <= math.prod(self.buffers[k].shape)
        )
        return set() if program.has_loops else set(few)

    def _made(self, buffer: Buffer) -> Memory:
        if buffer.number not in self._actual:
            return Forwarded(self.graph, buffer, partial(self._initial, buffer))
        actual = buffer if buffer.role == "local" else buffer.as_role("work")
        return Actual(self.graph, self.programs.declared(actual), self.is_varied(buffer.number))

    def _initial(self, buffer: Buffer, index: Index) -> Value:
        if buffer.role == "local":
            return self.graph.number(0, buffer.dtype)
        self.loads[buffer.number].append(index)
        source, at = buffer, index
        if self.setting.operands[buffer.number].is_saved:
            source = buffer.as_role("saved")
            if buffer.number in self._noted:
                known = (v for v, each in self.sources.items() if each == (buffer.number, index))
                if value := next(known, None):
                    return value
                source = Buffer("noted", len(self.sources), self.setting.lanes[::-1], buffer.dtype)
                at = self.places[::-1]
            elif row := self._row(buffer, index[0]):
                source, at = row, index[1:]
            if self.setting.has_slots:
                source, at = source._replace(shape=(0, *source.shape)), (self.slot, *at)
        value = self.programs.load(source, at, self.is_varied(buffer.number))
        self.sources[value] = buffer.number, index
        return value

    def _row(self, buffer: Buffer, at: Value) -> Buffer | None:
        """The buffer for a row, if it is better saved by itself."""
        key, others = (buffer.number, at), [row for k, row in self.rows if k == buffer.number]
        if key not in self.rows and are_few_times([*others, at], buffer.shape):
            self.rows[key] = Buffer("row", len(self.rows), buffer.shape[1:], buffer.dtype)
        return self.rows.get(key)

    def _located(self, use: Use, index: Index) -> Index:
        """An index into the operand. One outside the use falls outside that too."""
        if use.offset is None:
            return index
        graph, whole = self.graph, math.prod(self.buffers[use.operand].shape)
        dtype = I32 if whole < 1 << 31 else I64
        flat = graph.number(0, dtype)
        for at, size in zip(index, use.shape, strict=True):
            flat = graph.apply("add", graph.apply("mul", flat, size), graph.cast(at, dtype))
        flat = graph.apply("add", flat, use.offset)
        return (graph.apply("select", graph.is_inside(index, use.shape), flat, -1),)

    def _element(self, use: Use) -> Value:
        index = self._located(use, (self.graph.number(0, I32),))
        return self._initial(self.buffers[use.operand], index)

    def load(self, name: str, index: Index, when: Value, region: Region) -> Value:
        """See `Surroundings`."""
        use = self._uses[name]
        index = self._located(use, index)
        self.loads[use.operand] += [index] if use.operand in self._actual else []
        return self._memory[use.operand].load(index, when, region)

    def write(self, node: Node, index: Index, value: Value, when: Value, region: Region) -> None:
        """See `Surroundings`. A write that is not actual leaves an effect only to be reversed."""
        use = self._uses[node.name]
        index, buffer = self._located(use, index), self.buffers[use.operand]
        if node.op == "store":
            self.stores[use.operand].append(index)
            self._memory[use.operand].store(index, value, when, region)
        if (
            buffer.role == "live"
            and use.operand not in self._actual
            and self.is_varied(use.operand)
        ):
            op = "store" if node.op == "store" else "sum"
            region.effects.append(Write(next(self.graph.serials), op, buffer, index, value, when))

    def leaf(self, expr: Expr) -> Value:
        """See `Surroundings`."""
        graph = self.graph
        if expr.op == "scalar":
            return self._scalar(expr)
        if expr.op in ("shape", "buffer_len"):
            shape = self._uses[expr.name].shape
            return graph.number(shape[expr.bits] if expr.op == "shape" else math.prod(shape), U32)
        if expr.op in ("round_index", "outer_round"):
            if expr.bits >= self.setting.depth:
                return graph.number(0, U32)
            known = graph.leaf("scalar", U32, round_name(self.setting.depth - 1 - expr.bits))
            is_moving = self.setting.has_slots and not expr.bits
            return graph.apply("add", known, self.slot) if is_moving else known
        name, axis = expr.op[:-2], "xyz".index(expr.op[-1])
        gid, lanes = graph.cast(self.places[axis], U32), self._counts[axis]
        size = graph.number(self.setting.program.workgroup[axis], U32)
        if name == "num_workgroups":
            covered = graph.apply("add", graph.cast(lanes, U64), size.low - 1)
            return graph.cast(graph.apply("div", covered, size.low), U32)
        if name in ("local_id", "workgroup_id"):
            return graph.apply("rem" if name == "local_id" else "div", gid, size)
        return {"gid": gid, "lanes": lanes, "workgroup_size": size}[name]

    def _scalar(self, expr: Expr) -> Value:
        place = [each.name for each in self.setting.program.scalars].index(expr.name)
        if use := self.setting.scalars[place]:
            return self._element(use)
        if (constant := self.setting.constants[place]) is not None:
            return self.graph.number(constant, expr.dtype)
        param = self.setting.params[place]
        value = self.graph.leaf("scalar", expr.dtype, f"scalar{place}", is_varied=param is not None)
        if param:
            self.sources[value] = param.operand, (self.graph.number(param.offset or 0, I32),)
            self.loads[param.operand].append(self.sources[value][1])
        return value
