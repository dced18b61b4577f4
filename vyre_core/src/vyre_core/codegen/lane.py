"""A program's body as the C function that one lane runs."""

from __future__ import annotations

from collections.abc import Sequence

from vyre_core.codegen import operators
from vyre_core.codegen.access import Access, Index
from vyre_core.codegen.frame import parameter_list
from vyre_core.codegen.operators import from_word, operation, to_word
from vyre_core.codegen.writer import Writer
from vyre_core.errors import Unsupported
from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import Node
from vyre_core.ir.operators import LANE_VALUES, OPERATORS
from vyre_core.ir.types import DataType


def lane_function(name: str, access: Access) -> str:
    """The definition of a function that runs the lane `at`, going to memory through `access`."""
    frame = access.frame
    out = Writer(depth=0)
    with out.block(f"{frame.dialect.function} void {name}({parameter_list(access.parameters())})"):
        for buffer in frame.of_kind("local"):
            out.line(f"{buffer.word} {buffer.array}[{buffer.length}] = {{0}};")
        _Lane(out, access).block(frame.program.body)
    return str(out)


class _Lane:
    """Every operation gets a line and a name, so that a shared expression is written once."""

    def __init__(self, out: Writer, access: Access) -> None:
        self._out = out
        self._access = access
        self._frame = access.frame
        self._variables: dict[str, str] = {}

    def block(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if node.op == "while":
                with self._out.block("for (;;)"):
                    self._out.line(f"if (!{self._evaluate(node.args)[0]}) break;")
                    self.block(node.blocks[0])
            else:
                self._statement(node, self._evaluate(node.args))

    def _statement(self, node: Node, args: list[str]) -> None:
        out = self._out
        match node.op:
            case "let":
                out.line(f"{node.args[0].dtype} {self._declare(node.name)} = {args[0]};")
            case "assign":
                out.line(f"{self._variables[node.name]} = {args[0]};")
            case "store":
                buffer, index = self._frame.buffers[node.name], Index(node.args[0], args[0])
                out.line(self._access.store(buffer, index, args[1]))
            case "if":
                with out.block(f"if ({args[0]})"):
                    self.block(node.blocks[0])
                if node.blocks[1]:
                    with out.block("else"):
                        self.block(node.blocks[1])
            case "loop":
                dtype = node.args[0].dtype
                stop, counter = out.constant(dtype, args[1]), self._declare(node.name)
                with out.block(
                    f"for ({dtype} {counter} = {args[0]}; {counter} < {stop}; ++{counter})"
                ):
                    self.block(node.blocks[0])
            case "break" | "continue" | "return":
                out.line(f"{node.op};")
            case "barrier":
                out.line(required(self._frame.dialect.barrier))
            case _:
                self._atomic(node, args)

    def _atomic(self, node: Node, args: list[str]) -> None:
        buffer, index = self._frame.buffers[node.name], Index(node.args[0], args[0])
        old = self._access.atomic(self._out, node.op, buffer, index, args[1:])
        if node.result is not None:
            dtype = buffer.declared.dtype
            self._out.line(f"{dtype} {self._declare(node.result)} = {from_word(old, dtype)};")

    def _declare(self, variable: str) -> str:
        self._variables[variable] = self._out.name("v", variable)
        return self._variables[variable]

    def _evaluate(self, roots: Sequence[Expr]) -> list[str]:
        names: dict[Expr, str] = {}
        for expr in walk(roots):
            if expr.op == "var":
                names[expr] = self._variables[expr.name]
            elif expr.op in LANE_VALUES:
                names[expr] = f"at.{expr.op}"
            else:
                value = self._value(expr, [names[arg] for arg in expr.args])
                names[expr] = self._out.constant(expr.dtype, value)
        return [names[root] for root in roots]

    def _value(self, expr: Expr, args: list[str]) -> str:
        frame, dtype = self._frame, expr.dtype
        match expr.op:
            case "literal":
                return operators.literal(expr.bits, dtype)
            case "scalar":
                return from_word(frame.scalars[expr.name], dtype)
            case "buffer_len":
                return frame.buffers[expr.name].length
            case "load":
                index = Index(expr.args[0], args[0])
                return from_word(self._access.load(frame.buffers[expr.name], index), dtype)
            case "cast":
                return operators.cast(args[0], expr.args[0].dtype, dtype)
            case "bitcast":
                return from_word(to_word(args[0], expr.args[0].dtype), dtype)
            case "subgroup_shuffle":
                return _shuffled(args[0], dtype, f"(u32){args[1]} % at.subgroup_size")
            case "subgroup_add" | "subgroup_min" | "subgroup_max":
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
    return from_word(f"vy_shuffle{max(dtype.bits, 32)}({to_word(value, dtype)}, {lane})", dtype)


def required(spelling: str | None) -> str:
    """A dialect's barrier or its workgroup memory, which a device without them leaves out."""
    if spelling is None:
        raise Unsupported(
            "The backend's dialect has no barriers or workgroup memory.",
            'spell them in the Dialect, or leave "barriers" out of the device\'s capabilities.',
        )
    return spelling
