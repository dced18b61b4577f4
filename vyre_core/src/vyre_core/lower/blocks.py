"""On a CPU, has a block of lanes along x run their loops in step.

A compiler vectorises only an innermost loop. So a lane's own loops go outside the loop over lanes,
and what the lane carries through them is kept in arrays, with an element for each lane of a block.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from vyre_core.analysis.lockstep import Lockstep, has_loops
from vyre_core.analysis.normal_form import unused_name
from vyre_core.analysis.uniformity import groups_covering, sources
from vyre_core.ir.declarations import MAX_RANK, BufferDecl
from vyre_core.ir.expr import Expr, typed
from vyre_core.ir.node import LOOPS, Node, declared_names, memory_accesses, statements
from vyre_core.ir.program import Program
from vyre_core.ir.rewrite import Body, expressions, located, rewrite, substituted, with_parts
from vyre_core.ir.terms import (
    BOOL,
    TRUE,
    U32,
    all_of,
    apply,
    cast,
    constant,
    likely,
    load,
    number,
    variable,
)
from vyre_core.ir.types import DataType
from vyre_core.ir.validate import memory_bytes
from vyre_core.lower.jumps import with_whiles, without_jumps

# The lanes of a block, whose arrays should stay in the nearest cache. If lanes leave a loop at
# different times, all wait for the last, and so blocks are short.
_MOST_LANES, _DIVERGING_LANES, _LEAST_LANES = 1024, 128, 32
_BLOCK_BYTES, _MOST_BYTES = 16 << 10, 128 << 10
_MOST_LOOPS, _MOST_JUMPS, _MOST_KEPT = 16, 8, 128
# A range of lanes is widened to multiples of this, so that it is whole vectors.
_TOGETHER = 16

_IN_LOOPS = {"let", "assign", "if", "call", "store", "record", *LOOPS}
_ARITHMETIC = {"add", "sub", "mul", "div", "fma"}
_DIVISIONS = {"div", "rem", "floor_div", "floor_mod"}


class _Lanes(NamedTuple):
    """Those from `first` up to `end` for which `guard` holds."""

    first: Expr
    end: Expr
    guard: Expr = TRUE


class Blocks:
    """Puts the loops along x of one program into blocks. `arrays` are then its local arrays.

    `lanes` is the number of the launch's lanes along x.
    """

    def __init__(self, program: Program, lanes: Expr) -> None:
        self._program, self._lanes = program, lanes
        prefix = unused_name(program, "block")
        self._names = (f"{prefix}{place}" for place in count())
        self.arrays = {buffer.name: buffer for buffer in program.buffers if not buffer.is_bound}

    def of(self, loop: Node, zeroing: Sequence[Node]) -> list[Node] | None:
        """A loop along x in blocks, if its lanes have loops that vectors of them can run.

        Each lane begins with the statements `zeroing`, for the local arrays that it uses.
        """
        ops = Counter(node.op for node in statements(loop.blocks[0]))
        if not 0 < ops["loop"] + ops["while"] <= _MOST_LOOPS:
            return None
        nbytes = memory_bytes([*self.arrays.values()], "local")
        if ops["break"] + ops["continue"] > _MOST_JUMPS or nbytes > _MOST_BYTES:
            return None
        program, lane = self._program, variable(loop.name)
        body = without_jumps(loop.blocks[0], self._names)
        first = Lockstep(program, body, lane)
        body = with_whiles(
            body, self._names, lambda n: not (all(map(first.is_shared, n.args)) or first.window(n))
        )
        body = (*zeroing, *self._with_early_loads(body, first))
        facts = Lockstep(program, body, lane)
        others = [n for n in statements(body) if n.op in LOOPS and not self._strides(n, facts)]
        if not all(self._suits(n, facts) for n in others):
            return None
        diverges = any(n.op == "while" and not facts.is_shared(n.args[0]) for n in others)
        return _Block(loop, facts, self._names, self.arrays).whole(body, diverges)

    def _strides(self, loop: Node, facts: Lockstep) -> bool:
        """Whether a loop strides over the grid, where a lane alone would keep missing the cache."""
        is_shared = all(map(facts.is_shared, loop.args))
        return not is_shared and self._lanes in expressions(loop.blocks[0])

    def _with_early_loads(self, body: Body, facts: Lockstep) -> Body:
        """The body, with the lane's own elements that its loops use, as `p[i, 0]`, loaded first."""
        inner = {name for node in statements(body) for name in declared_names(node)}
        early = {
            each: variable(next(self._names), each.dtype)
            for each in expressions([node for node in statements(body) if node.op in LOOPS])
            if each.op == "load"
            and each.name not in facts.changing_buffers
            and not facts.is_in_a_row(each)
            and all(map(facts.is_stable, each.args))
            and not any(s.name in inner for index in each.args for s in sources(index) or ())
        }
        return (*(Node.let(v.name, each) for each, v in early.items()), *substituted(body, early))

    def _suits(self, loop: Node, facts: Lockstep) -> bool:
        """Whether vectors of lanes would run the loop sooner than one lane after another."""
        nodes = list(statements([loop]))
        if any(node.op not in _IN_LOOPS for node in nodes):
            return False
        for access in memory_accesses(loop.blocks[0] if loop.op == "loop" else [loop]):
            if not facts.is_in_a_row(access):
                return False
        if all(map(facts.is_shared, loop.args)):
            return True
        if loop.op == "loop":
            return facts.window(loop) is not None
        # Lanes wait for the last to leave. That pays only where one lane alone would wait too, for
        # each float's result, and only if the loop is vectorised.
        looping = {function.name for function in self._program.functions if function.has_loops}
        own = [each for each in expressions([loop]) if not facts.is_shared(each)]
        return (
            any(each.op in _ARITHMETIC and each.dtype.is_float for each in own)
            and not any(node.op == "call" and node.name in looping for node in nodes)
            and not any(
                e.op in _DIVISIONS and e.dtype.is_integer and constant(e.args[1]) is None
                for e in own
            )
        )


class _Block:
    """The statements for a block of the lanes of `loop`."""

    def __init__(
        self, loop: Node, facts: Lockstep, names: Iterator[str], arrays: dict[str, BufferDecl]
    ) -> None:
        self._loop, self._facts, self._names, self._arrays = loop, facts, names, arrays
        self._lane = variable(loop.name)
        # The variables of a lane that may be live from one loop over lanes to another.
        self._declared: set[str] = set()
        # Those that are set under a guard and read after it.
        self._escaping: set[str] = set()

    def whole(self, body: Body, diverges: bool) -> list[Node] | None:
        (start, stop), (block, first, end) = self._loop.args, self._new(U32, 3)
        made = self._together(body, _Lanes(first, end), [])
        kept = self._kept(made)
        used = [self._arrays[name] for name in self._own_arrays(body)]
        if len(kept) > _MOST_KEPT or any(array.rank == MAX_RANK for array in used):
            return None
        nbytes = sum(each.dtype.itemsize for each in kept)
        nbytes += sum((array.count or 0) * array.dtype.itemsize for array in used)
        lanes = _DIVERGING_LANES if diverges else _MOST_LANES
        while lanes > _LEAST_LANES and lanes * nbytes > _BLOCK_BYTES:
            lanes //= 2
        place, length = apply("sub", self._lane, first), apply("sub", stop, start)
        ends = [
            Node.let(first.name, apply("add", start, apply("mul", block, lanes))),
            Node.let(end.name, apply("add", first, apply("min", apply("sub", stop, first), lanes))),
        ]
        inside = self._in_arrays(self._with_columns(made, used, place, lanes), kept, place, lanes)
        return [Node.loop(block.name, number(0), groups_covering(length, lanes), [*ends, *inside])]

    def _new(self, dtype: DataType, how_many: int) -> list[Expr]:
        return [variable(next(self._names), dtype) for _ in range(how_many)]

    def _together(self, nodes: Sequence[Node], lanes: _Lanes, last: list[Node]) -> list[Node]:
        """Statements for some lanes. Every lane of their range then runs those in `last`."""
        facts, made, pending = self._facts, list[Node](), list[Node]()
        for node in nodes:
            if has_loops(node):
                before, each, after = self._around(node, lanes)
                made += located([*before, *self._each(pending, lanes, each), *after], node)
                pending = []
            elif node.op == "let" and not facts.varies(node.name):
                made.append(node)
            elif node.op == "assign" and not facts.varies(node.name):
                made += [*self._each(pending, lanes, []), node]
                pending = []
            else:
                self._declared.update(declared_names(node))
                pending.append(node)
        return made + self._each(pending, lanes, last)

    def _each(self, guarded: list[Node], lanes: _Lanes, then: list[Node]) -> list[Node]:
        if guarded and lanes.guard is not TRUE:
            self._escaping |= _set(guarded) & _read(then)
            guarded = [Node.if_then(lanes.guard, guarded)]
        body = (*guarded, *then)
        return [replace(self._loop, args=lanes[:2], blocks=(body,))] if body else []

    def _around(self, node: Node, lanes: _Lanes) -> tuple[list[Node], list[Node], list[Node]]:
        """For a statement with loops: what the block runs first, each lane, and the block again."""
        if all(map(self._facts.is_shared, node.args)):
            blocks = tuple([tuple(self._together(each, lanes, [])) for each in node.blocks])
            return [], [], [replace(node, blocks=blocks)]
        if node.op == "loop":
            return self._window(node, lanes)
        if node.op == "while":
            return self._while(node, lanes)
        before, each, after = list[Node](), list[Node](), list[Node]()
        for arm, taken in zip(
            node.blocks, (node.args[0], apply("not_", node.args[0])), strict=True
        ):
            if not arm:
                continue
            guard = apply("and_", lanes.guard, likely(taken))
            if not self._facts.is_stable(taken):
                guard = self._mask(apply("and_", lanes.guard, taken), each)
            found = _Range(self._lane, *self._new(U32, 4))
            before += found.start(Node.let)
            each += found.take_in(guard)
            inner = self._together(arm, found.lanes(guard), [])
            after.append(Node.if_then(found.has_lanes, [*found.settle(lanes), *inner]))
        return before, each, after

    def _mask(self, condition: Expr, each: list[Node]) -> Expr:
        (mask,) = self._new(BOOL, 1)
        self._declared.add(mask.name)
        each.append(Node.let(mask.name, condition))
        return mask

    def _while(self, node: Node, lanes: _Lanes) -> tuple[list[Node], list[Node], list[Node]]:
        """It goes on while any lane does, over the range that holds those lanes."""
        each = list[Node]()
        mask = self._mask(apply("and_", lanes.guard, node.args[0]), each)
        found = _Range(self._lane, *self._new(U32, 4))
        again = [Node.assign(mask.name, apply("and_", mask, node.args[0])), *found.take_in(mask)]
        inner = self._together(node.blocks[0], found.lanes(mask), again)
        loop = Node.while_(
            found.has_lanes, [*found.settle(lanes), *found.start(Node.assign), *inner]
        )
        return found.start(Node.let), each + found.take_in(mask), [loop]

    def _window(self, node: Node, lanes: _Lanes) -> tuple[list[Node], list[Node], list[Node]]:
        """It counts the offsets, from the window's first value, that any lane's loop has."""
        (start, stop), (first, end) = node.args, self._facts.window(node) or node.args
        low, high, offset = self._new(U32, 3)
        runs, each = apply("and_", lanes.guard, apply("lt", start, stop)), []
        for found, op, bound, neutral in ((low, "min", start, -1), (high, "max", stop, 0)):
            own = apply("select", runs, cast(apply("sub", bound, first), U32), neutral)
            each.append(Node.assign(found.name, apply(op, found, own)))
        counter = apply("add", first, cast(offset, first.dtype))
        tests = apply("lt", first, end), apply("ge", counter, start), apply("lt", counter, stop)
        guard = all_of([lanes.guard, *map(likely, tests)])
        body = substituted(node.blocks[0], {variable(node.name, first.dtype): counter})
        loop = Node.loop(
            offset.name, low, high, self._together(body, lanes._replace(guard=guard), [])
        )
        return [Node.let(low.name, number(-1)), Node.let(high.name, number(0))], each, [loop]

    def _kept(self, made: Sequence[Node]) -> list[Expr]:
        """The variables that several loops over lanes use."""
        loops = [node for node in statements(made) if node.mode == self._loop.mode]
        uses = Counter(
            name for loop in loops for name in _read(loop.blocks[0]) | _set(loop.blocks[0])
        )
        typed_names = {e.name: e.dtype for e in expressions(made) if e.op == "var"}
        typed_names |= {n.name: n.args[0].dtype for n in statements(made) if n.op == "assign"}
        return [
            variable(name, dtype)
            for name, dtype in typed_names.items()
            if name in self._declared and (uses[name] > 1 or name in self._escaping)
        ]

    def _own_arrays(self, body: Body) -> list[str]:
        return [*dict.fromkeys(a.name for a in memory_accesses(body) if a.name in self._arrays)]

    def _with_columns(
        self, made: Sequence[Node], arrays: Sequence[BufferDecl], place: Expr, lanes: int
    ) -> Body:
        """The statements with a further axis to each local array, along which the lanes lie."""
        for old in arrays:
            shape = (*(old.shape or (old.count or 0,)), lanes)
            self._arrays[old.name] = BufferDecl.local(old.name, shape, old.dtype)
        names = {array.name for array in arrays}

        def on_expr(expr: Expr) -> Expr:
            is_own = expr.op == "load" and expr.name in names
            return typed("load", expr.dtype, (*expr.args, place), expr.name) if is_own else expr

        def on_node(node: Node) -> list[Node]:
            is_own = node.op == "store" and node.name in names
            return [with_parts(node, (*node.args[:-1], place, node.args[-1])) if is_own else node]

        return rewrite(made, on_expr, on_node)

    def _in_arrays(self, made: Body, kept: Sequence[Expr], place: Expr, lanes: int) -> Body:
        """Each loop over lanes loads the kept variables that it uses, and stores those it sets.

        Neither is in a branch, where a vector would need a mask.
        """
        arrays = {
            each.name: BufferDecl.local(next(self._names), lanes, each.dtype) for each in kept
        }
        self._arrays.update({array.name: array for array in arrays.values()})

        def as_assignment(node: Node) -> list[Node]:
            if node.op == "let" and node.name in arrays:
                return [replace(node, op="assign")]
            if node.result in arrays:
                (result,) = self._new(arrays[node.result].dtype, 1)
                return [replace(node, result=result.name), Node.assign(node.result, result)]
            return [node]

        def on_node(loop: Node) -> list[Node]:
            if loop.mode != self._loop.mode:
                return [loop]
            changed, read = _set(loop.blocks[0]), _read(loop.blocks[0])
            used = [each for each in kept if each.name in changed | read]
            body = (
                *(Node.let(each.name, load(arrays[each.name], place)) for each in used),
                *rewrite(loop.blocks[0], None, as_assignment),
                *(Node.store(arrays[e.name].name, place, e) for e in used if e.name in changed),
            )
            return [replace(loop, blocks=(body,))]

        return rewrite(made, None, on_node)


class _Range(NamedTuple):
    """Finds the `least` and the `greatest` lane for which a guard holds, and a range for them."""

    lane: Expr
    least: Expr
    greatest: Expr
    first: Expr
    end: Expr

    def start(self, statement: Callable[[str, Expr], Node]) -> list[Node]:
        return [statement(self.least.name, number(-1)), statement(self.greatest.name, number(0))]

    def take_in(self, guard: Expr) -> list[Node]:
        return [
            Node.assign(found.name, apply(op, found, apply("select", guard, self.lane, neutral)))
            for found, op, neutral in ((self.least, "min", -1), (self.greatest, "max", 0))
        ]

    @property
    def has_lanes(self) -> Expr:
        return apply("le", self.least, self.greatest)

    def settle(self, within: _Lanes) -> list[Node]:
        last = apply(
            "min", apply("bitor", self.greatest, _TOGETHER - 1), apply("sub", within.end, 1)
        )
        first = apply("max", apply("bitand", self.least, -_TOGETHER), within.first)
        return [Node.let(self.first.name, first), Node.let(self.end.name, apply("add", last, 1))]

    def lanes(self, guard: Expr) -> _Lanes:
        return _Lanes(self.first, self.end, guard)


def _read(body: Sequence[Node]) -> set[str]:
    return {expr.name for expr in expressions(body) if expr.op == "var"}


def _set(body: Sequence[Node]) -> set[str]:
    nodes = list(statements(body))
    return {node.name for node in nodes if node.op == "assign"}.union(*map(declared_names, nodes))
