"""A program's statements and expressions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vyre_core import Expr, Node, Program
from vyre_core.plugin import OPERATORS, statements, walk
from vyre_cpu.printer.atomics import atomic
from vyre_cpu.printer.function import Function, Value, type_of, word_of
from vyre_cpu.printer.operators import cast, constant, from_word, operation, to_word

_RARELY = ', !prof !{!"branch_weights", i32 1, i32 2000}'
_NO_UNROLL, _INTERLEAVE = (
    '!{!"llvm.loop.unroll.disable"}',
    '!{{!"llvm.loop.interleave.count", i32 {}}}',
)
# Every access to a buffer is in the group !0. Inside these loops, its iterations are independent.
_GROUP, _INDEPENDENT = ", !llvm.access.group !0", '!{!"llvm.loop.parallel_accesses", !0}'
_LOOP_HINTS = {
    "rolled": [_NO_UNROLL, _INTERLEAVE.format(1), '!{!"llvm.loop.vectorize.width", i32 1}'],
    "interleaved": [_INTERLEAVE.format(4)],
    "independent": [_INDEPENDENT],
    "one vector": [_INDEPENDENT, _NO_UNROLL, _INTERLEAVE.format(1)],
}


class _Loop(NamedTuple):
    """Where `continue` and `break` go."""

    next: str
    after: str


class Body:
    """`given` has each scalar, length and lane value by its `op` and name, and each "buffer"."""

    def __init__(
        self, out: Function, program: Program, given: Mapping[tuple[str, str], Value]
    ) -> None:
        self._out = out
        self._buffers = program.buffers_by_name
        self._given = given
        self._assigned = {node.name for node in statements(program.body) if node.op == "assign"}
        # The address of each variable that is assigned, and the value of each other.
        self._variables: dict[str, Value] = {}
        # The values in scope that no statement can change.
        self._lasting: dict[Expr, Value] = {}
        self._loops: list[_Loop] = []
        self.metadata = ["!0 = distinct !{}"]

    def block(self, nodes: Sequence[Node]) -> None:
        """Write some statements."""
        outer = len(self._lasting)
        for node in nodes:
            self._statement(node)
        self._forget_after(outer)

    def _forget_after(self, kept: int) -> None:
        while len(self._lasting) > kept:
            self._lasting.popitem()

    def _statement(self, node: Node) -> None:
        out = self._out
        if node.op == "while":
            return self._while(node)
        args = self._evaluate(node.args)
        match node.op:
            case "let":
                self._declare(node.name, args[0])
            case "assign":
                out.do(f"store {args[0]}, {self._variables[node.name]}")
            case "if":
                then, otherwise, after = map(out.label, ("then", "else", "after"))
                out.branch(args[0], then, otherwise, _RARELY if node.mode == "rare" else "")
                for block, following in zip(node.blocks, (otherwise, after), strict=True):
                    self.block(block)
                    out.jump(after, following)
            case "loop":
                self._counted(node, *args)
            case "break":
                out.jump(self._loops[-1].after, out.label("unreached"))
            case "continue":
                out.jump(self._loops[-1].next, out.label("unreached"))
            case "return":
                out.do("ret void")
                out.start(out.label("unreached"))
            case "store":
                buffer, address = self._buffers[node.name], self._address(node.name, args[0])
                # No other type can view a thread's own array, so its NaNs may have any bits.
                is_as_it_is = buffer.dtype.is_float and not buffer.is_bound
                stored = args[1] if is_as_it_is else to_word(out, args[1], buffer.dtype)
                out.do(f"store {stored}, {address}{_GROUP}")
            case _:
                buffer, address = self._buffers[node.name], self._address(node.name, args[0])
                old = atomic(out, node.op.removeprefix("atomic_"), buffer, address, args[1:])
                if node.result is not None:
                    self._declare(node.result, from_word(out, old, buffer.dtype))

    def _declare(self, name: str, value: Value) -> None:
        if name in self._assigned:
            address = self._out.variable(value.type)
            self._out.do(f"store {value}, {address}")
            value = address
        self._variables[name] = value

    def _while(self, node: Node) -> None:
        out, outer = self._out, len(self._lasting)
        loop = _Loop(out.label("while"), out.label("after"))
        out.jump(loop.next, loop.next)
        self._iteration(node, loop, self._evaluate(node.args)[0])
        out.jump(loop.next, loop.after)
        self._forget_after(outer)

    def _counted(self, node: Node, start: Value, stop: Value) -> None:
        out, dtype = self._out, node.args[0].dtype
        test, loop = out.label("for"), _Loop(out.label("next"), out.label("after"))
        address = out.variable(start.type)
        out.do(f"store {start}, {address}")
        out.jump(test, test)
        counter = out.load(start.type, address)
        self._declare(node.name, counter)
        out.is_in_vectors = node.mode in ("interleaved", "independent", "one vector")
        self._iteration(node, loop, operation(out, "lt", dtype, (counter, stop)))
        out.is_in_vectors = False
        out.jump(loop.next, loop.next)
        # The counter is below `stop`, so it cannot wrap around.
        following = out.binary("add nsw" if dtype.is_signed else "add nuw", counter, 1)
        out.do(f"store {following}, {address}")
        out.jump(test, loop.after, self._hints(node))

    def _iteration(self, node: Node, loop: _Loop, goes_on: Value) -> None:
        self._out.branch(goes_on, self._out.label("body"), loop.after)
        self._loops.append(loop)
        self.block(node.blocks[0])
        self._loops.pop()

    def _hints(self, loop: Node) -> str:
        if loop.mode not in _LOOP_HINTS:
            return ""
        name = f"!{len(self.metadata)}"
        self.metadata.append(f"{name} = distinct !{{{name}, {', '.join(_LOOP_HINTS[loop.mode])}}}")
        return f", !llvm.loop {name}"

    def _address(self, name: str, index: Value) -> Value:
        """That of an element. Lowering has made sure that it lies inside its buffer."""
        word, first = word_of(self._buffers[name].dtype), self._given["buffer", name]
        offset = self._out.convert("zext", index, "i64")
        return self._out.value("ptr", f"getelementptr inbounds {word}, {first}, {offset}")

    def _evaluate(self, roots: Sequence[Expr]) -> list[Value]:
        lasting, passing = self._lasting, dict[Expr, Value]()
        for expr in walk(roots, lasting):
            value = self._value(expr, [lasting.get(arg) or passing[arg] for arg in expr.args])
            can_change = expr.op == "masked_load" or (
                expr.op == "var" and expr.name in self._assigned
            )
            (passing if can_change or any(a in passing for a in expr.args) else lasting)[expr] = (
                value
            )
        return [lasting.get(root) or passing[root] for root in roots]

    def _value(self, expr: Expr, args: list[Value]) -> Value:
        out, dtype = self._out, expr.dtype
        match expr.op:
            case "literal":
                return constant(expr.value.item(), dtype)
            case "var":
                known = self._variables[expr.name]
                return out.load(type_of(dtype), known) if expr.name in self._assigned else known
            case "masked_load":
                return self._load(expr, *args)
            case "cast":
                return cast(out, args[0], expr.args[0].dtype, dtype)
            case "bitcast":
                return from_word(out, to_word(out, args[0], expr.args[0].dtype), dtype)
            case "from_f16" | "to_f16":
                return operation(out, expr.op, dtype, args)
        if not args:
            return self._given[expr.op, expr.name]
        common = expr.args[OPERATORS[expr.op].operands.index("T")].dtype
        return operation(out, expr.op, common, args)

    def _load(self, expr: Expr, index: Value, mask: Value) -> Value:
        out, dtype = self._out, expr.dtype

        def loaded() -> Value:
            address = self._address(expr.name, index)
            stored = type_of(dtype) if dtype.is_float else word_of(dtype)
            return from_word(out, out.value(stored, f"load {stored}, {address}{_GROUP}"), dtype)

        if mask.name == "1":
            return loaded()
        skipped = out.block
        with out.only_if(mask):
            value, taken = loaded(), out.block
        choices = f"[{value.name}, %{taken}], [{constant(0, dtype).name}, %{skipped}]"
        return out.value(value.type, f"phi {value.type} {choices}")
