"""A program's body as the C function that one lane runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from vyre_core.emit import access, operators
from vyre_core.emit.frame import Frame, parameter_list
from vyre_core.emit.operators import any_word, from_word, operation, to_word
from vyre_core.emit.writer import Writer
from vyre_core.errors import Unsupported
from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import (
    CONTENDED,
    INDEPENDENT,
    INTERLEAVED,
    ONE_VECTOR,
    RARE,
    ROLLED,
    SCALAR,
    Node,
    declared_names,
    statements,
)
from vyre_core.ir.operators import COLLECTIVES, LANE_VALUES, OPERATORS
from vyre_core.ir.terms import TRUE
from vyre_core.ir.types import DataType


def lane_function(frame: Frame) -> str:
    """The definition of `vy_lane`, which runs the lane `at`."""
    out, parameters = Writer(depth=0), parameter_list(frame.lane_parameters())
    with out.block(f"{frame.dialect.function} void vy_lane({parameters})"):
        for buffer in frame.of_kind("local"):
            out.line(f"{buffer.word} {buffer.array}[{buffer.length}] = {{0}};")
        _Lane(out, frame).block(frame.program.body)
    return str(out)


class _Lane:
    """Every operation gets a line and a name, so that a shared expression is written once."""

    def __init__(self, out: Writer, frame: Frame) -> None:
        self._out = out
        self._frame = frame
        self._variables: dict[str, str] = {}
        self._assigned = {n.name for n in statements(frame.program.body) if n.op == "assign"}
        # The names in scope of the values that no statement can change.
        self._lasting: dict[Expr, str] = {}

    def block(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if node.op == "while":
                with self._loop(node, "for (;;)"):
                    self._out.line(f"if (!{self._evaluate(node.args)[0]}) break;")
                    self.block(node.blocks[0])
            else:
                self._statement(node, self._evaluate(node.args))

    @contextmanager
    def _scope(self, head: str) -> Iterator[None]:
        outer = len(self._lasting)
        with self._out.block(head):
            yield
        while len(self._lasting) > outer:
            self._lasting.popitem()

    @contextmanager
    def _loop(self, loop: Node, head: str) -> Iterator[None]:
        dialect = self._frame.dialect
        hints = {ROLLED: dialect.no_unroll, INTERLEAVED: dialect.interleave, SCALAR: dialect.scalar}
        hints |= {INDEPENDENT: dialect.independent, ONE_VECTOR: dialect.one_vector}
        self._out.line(hints.get(loop.mode, ""))
        with self._scope(head):
            yield

    def _statement(self, node: Node, args: list[str]) -> None:
        out, dialect = self._out, self._frame.dialect
        match node.op:
            case "let":
                out.line(f"{self._declare(node.name, node.args[0].dtype)} = {args[0]};")
            case "assign":
                out.line(f"{self._variables[node.name]} = {args[0]};")
            case "if":
                condition = dialect.rarely.format(args[0]) if node.mode == RARE else args[0]
                with self._scope(f"if ({condition})"):
                    self.block(node.blocks[0])
                if node.blocks[1]:
                    with self._scope("else"):
                        self.block(node.blocks[1])
            case "loop":
                dtype = node.args[0].dtype
                stop, declared = out.constant(dtype, args[1]), self._declare(node.name, dtype)
                counter = self._variables[node.name]
                with self._loop(
                    node, f"for ({declared} = {args[0]}; {counter} < {stop}; ++{counter})"
                ):
                    self.block(node.blocks[0])
            case "break" | "continue" | "return":
                out.line(f"{node.op};")
            case "barrier" | "grid_barrier":
                out.line(required(getattr(dialect, node.op)))
            case "next_round":
                flag = self._frame.buffers[node.name].array if node.name else "0"
                verdict = out.constant(
                    "u32", required(dialect.next_round).format(flag=flag, more=args[0])
                )
                out.line(f"if ({verdict} == 2) return;")
                out.line(f"{self._declare(str(node.result), DataType.BOOL)} = {verdict};")
            case _:
                self._access(node, self._element(node, args[0]), args[1:])

    def _access(self, node: Node, element: str, others: list[str]) -> None:
        out, frame = self._out, self._frame
        declared = frame.buffers[node.name].declared
        dtype, words = declared.dtype, []
        if node.op == "store":
            # Rows that pass between the threads of a tile never reach memory or an atomic.
            is_passing = frame.program._assumed.is_tiled and not declared.is_bound
            word = (any_word if is_passing else to_word)(others[0], dtype)
            unless_there = f"if ({element} != {word}) " if node.mode == CONTENDED else ""
            out.line(f"{unless_there}{element} = {word};")
        elif node.op == "vector_store":
            access.vector_store(out, frame, node, element, others)
        elif node.op == "vector_load":
            words = access.vector_load(out, frame, node, element, others[0])
        else:
            words = [access.atomic(out, frame, node, element, others)]
        for name, word in zip(declared_names(node), words, strict=False):
            out.line(f"{self._declare(name, dtype)} = {from_word(word, dtype)};")

    def _element(self, item: Node | Expr, index: str) -> str:
        narrow = "" if item.args[0].dtype.bits == 64 else "(u32)"
        return f"{self._frame.buffers[item.name].array}[{narrow}{index}]"

    def _declare(self, name: str, dtype: DataType) -> str:
        """The start of a new variable's declaration."""
        self._variables[name] = self._out.name("v", name)
        return f"{dtype} {self._variables[name]}"

    def _evaluate(self, roots: Sequence[Expr]) -> list[str]:
        lasting, passing = self._lasting, dict[Expr, str]()
        for expr in walk(roots, lasting):
            name = self._named(expr, [lasting.get(arg) or passing[arg] for arg in expr.args])
            changes = (
                expr.op == "masked_load"
                or expr.op in COLLECTIVES
                or any(a in passing for a in expr.args)
            )
            (passing if changes or (expr.op == "var" and expr.name in self._assigned) else lasting)[
                expr
            ] = name
        return [lasting.get(root) or passing[root] for root in roots]

    def _named(self, expr: Expr, args: list[str]) -> str:
        if expr.op == "var":
            return self._variables[expr.name]
        if expr.op in LANE_VALUES:
            return f"at.{expr.op}"
        return self._out.constant(expr.dtype, self._value(expr, args))

    def _value(self, expr: Expr, args: list[str]) -> str:
        frame, dtype = self._frame, expr.dtype
        match expr.op:
            case "literal":
                return operators.literal(expr.bits, dtype)
            case "scalar":
                return from_word(frame.scalars[expr.name], dtype)
            case "buffer_len":
                return frame.buffers[expr.name].length
            case "masked_load":
                # Converted before the choice, every load of a float has one type to the compiler.
                value = from_word(self._element(expr, args[0]), dtype)
                return value if expr.args[1] is TRUE else f"{args[1]} ? {value} : ({dtype})0"
            case "cast":
                return operators.cast(args[0], expr.args[0].dtype, dtype)
            case "bitcast":
                return from_word(to_word(args[0], expr.args[0].dtype), dtype)
            case "from_f16" | "to_f16":
                return f"vy_{expr.op}({args[0]})"
            case "subgroup_shuffle":
                return _shuffled(args[0], dtype, f"(u32){args[1]} % at.subgroup_size")
            case "subgroup_add" | "subgroup_min" | "subgroup_max":
                if native := self._frame.dialect.reductions.get((expr.op, dtype)):
                    return native.format(a=args[0])
                return self._reduced(expr.op.removeprefix("subgroup_"), args[0], dtype)
        common = expr.args[OPERATORS[expr.op].operands.index("T")].dtype
        return operation(expr.op, common, args)

    def _reduced(self, op: str, value: str, dtype: DataType) -> str:
        """A butterfly, which leaves the result in every lane."""
        distance = self._frame.dialect.subgroup_size // 2
        while distance:
            other = _shuffled(value, dtype, f"at.subgroup_lane ^ {distance}")
            operands = [value, self._out.constant(dtype, other)]
            value = self._out.constant(dtype, operation(op, dtype, operands))
            distance //= 2
        return value


def _shuffled(value: str, dtype: DataType, lane: str) -> str:
    word = any_word(value, dtype)
    return from_word(f"vy_shuffle{max(dtype.bits, 32)}({word}, {lane})", dtype)


def required(spelling: str | None) -> str:
    """A dialect's barrier or its workgroup memory, which a device without them leaves out."""
    if spelling is None:
        raise Unsupported(
            "The backend's dialect has no barriers or workgroup memory.",
            'spell them in the Dialect, or leave "barriers" out of the device\'s capabilities.',
        )
    return spelling
