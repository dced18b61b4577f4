"""The rules of a valid program. Checking them also gives every expression its type."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from vyre_core.errors import InvalidProgram, shown
from vyre_core.ir import limits
from vyre_core.ir.arguments import plain_name
from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.expr import Expr, typed, walk
from vyre_core.ir.node import (
    ACCESSES,
    MESSAGES,
    SUMS,
    TOTALS,
    Node,
    declared_names,
    indices,
    refusal,
)
from vyre_core.ir.operators import (
    ALL_OPERATORS,
    ATOMICS,
    COLLECTIVES,
    HALF_CONVERSIONS,
    LANE_VALUES,
    Operator,
)
from vyre_core.ir.templates import check_template
from vyre_core.ir.types import INTEGERS, NUMBERS, DataType

# How many operands and how many blocks each statement has. None is for a number that depends on
# the buffer or the function.
_STATEMENTS: dict[str, tuple[int | None, int]] = {
    "let": (1, 0),
    "assign": (1, 0),
    "if": (1, 2),
    "loop": (2, 1),
    "while": (1, 1),
    **dict.fromkeys(("break", "continue", "return", "barrier"), (0, 0)),
    **dict.fromkeys(("store", "call", *ATOMICS, *MESSAGES, *SUMS, *TOTALS), (None, 0)),
    **dict.fromkeys(("vector_load", "vector_store"), (None, 0)),
    "record": (None, 0),
    "grid_barrier": (0, 0),
    "next_round": (1, 0),
}

# How many operands each expression has.
_EXPRESSIONS: dict[str, int | None] = {
    **dict.fromkeys(("load", "masked_load"), None),
    **dict.fromkeys(("literal", "var", "scalar", "buffer_len", "shape", *LANE_VALUES), 0),
    "outer_round": 0,
    **{name: len(operator.operands) for name, operator in ALL_OPERATORS.items()},
    **dict.fromkeys(("likely", *HALF_CONVERSIONS), 1),
}

LOWERED_OPS = frozenset(
    {
        "masked_load",
        "vector_load",
        "vector_store",
        "grid_barrier",
        "next_round",
        "likely",
        "record",
        *HALF_CONVERSIONS,
        *TOTALS - SUMS,
    }
)

# The statements and expressions that refer to something by name.
_NAMED = {"let", "assign", "loop", "call", "var", "scalar", "buffer_len", "shape", "next_round"}
_NAMED |= ACCESSES | MESSAGES
_WITH_RESULT = {"call", "vector_load", "next_round"}

_CAST_FIX = "convert with cast; nothing is promoted."


def check_declarations(buffers: Sequence[BufferDecl], scalars: Sequence[ScalarDecl]) -> None:
    """Refuse too many declarations, and names or binding numbers that are used twice."""
    for what, kind, declared, most in (
        ("buffers", BufferDecl, buffers, limits.MAX_BUFFERS),
        ("scalars", ScalarDecl, scalars, limits.MAX_SCALARS),
    ):
        if len(declared) > most:
            raise InvalidProgram(
                f"The program has {len(declared)} {what}; the limit is {most}.",
                "pack several into one buffer, or split the program into steps.",
            )
        if not all(isinstance(item, kind) for item in declared):
            raise InvalidProgram(
                f"The program's {what} are not all {kind.__name__}s.",
                "pass the buffers, the workgroup size and the body, in that order.",
            )
        _check_distinct(f"{what} are named", (item.name for item in declared))
    _check_distinct("buffers have binding", (item.binding for item in buffers if item.is_bound))
    if (local := memory_bytes(buffers, "local")) > limits.MAX_LOCAL_BYTES:
        raise InvalidProgram(
            f"Local arrays take {local} bytes a lane; the limit is {limits.MAX_LOCAL_BYTES}.",
            "make them smaller, or keep the data in a buffer.",
        )


def memory_bytes(buffers: Iterable[BufferDecl], kind: str) -> int:
    """The total size of the workgroup memory or of the local arrays."""
    return sum((item.count or 0) * item.dtype.itemsize for item in buffers if item.kind == kind)


def _check_distinct(phrase: str, values: Iterable[object]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise InvalidProgram(f"{count} {phrase} {value!r}.", "give each one its own.")


class TypeChecker:
    """Rebuilds a body with typed expressions, making equal expressions one object.

    `functions` has the types of each function's parameters, and last that of its result.
    """

    def __init__(
        self,
        buffers: Sequence[BufferDecl],
        scalars: Sequence[ScalarDecl],
        functions: Mapping[str, Sequence[DataType]],
        is_lowered: bool,
    ) -> None:
        self._functions = functions
        self._refused = frozenset() if is_lowered else LOWERED_OPS
        self._buffers = {buffer.name: buffer for buffer in buffers}
        self._scalars = {scalar.name: scalar.dtype for scalar in scalars}
        self._variables: dict[str, DataType] = {}
        self._counters: set[str] = set()
        self._loops = 0
        self._node = Node("return")

    def block(self, nodes: Sequence[Node]) -> tuple[Node, ...]:
        """The typed form of a block, whose variables end with it."""
        outer = len(self._variables)
        checked = tuple([self._statement(node) for node in nodes])
        while len(self._variables) > outer:
            self._variables.popitem()
        return checked

    def _refusal(self, message: str, fix: str) -> InvalidProgram:
        return refusal(self._node, message, fix)

    def _statement(self, node: Node) -> Node:
        self._node = node
        forms = ((len(node.args), len(node.blocks)), (None, len(node.blocks)))
        if _STATEMENTS.get(node.op) not in forms or node.op in self._refused:
            raise self._refusal(
                f"There is no statement {node.op!r} with {len(node.args)} operands "
                f"and {len(node.blocks)} blocks.",
                f"build it with a method of Node. The atomics are {', '.join(ATOMICS)}.",
            )
        if node.op not in ATOMICS and (node.result is None) == (node.op in _WITH_RESULT):
            raise self._refusal(
                f"A {node.op} has {'a' if node.result is None else 'no'} result.",
                "name a result only for a call or an atomic.",
            )
        if (self._refused and (node.mode or node.width)) or not _can_be_checked(node):
            raise self._refusal("A statement is malformed.", "build it with a method of Node.")
        done: dict[Expr, Expr] = {}
        for expr in walk(node.args):
            done[expr] = self._expression(expr, tuple([done[arg] for arg in expr.args]))
        args = tuple([done[arg] for arg in node.args])
        self._check_operands(node, [arg.dtype for arg in args])
        result = None if node.result is None else plain_name(node.result)
        name, blocks = self._name(node), self._blocks(node)
        rest = node.location, node.mode, node.width, node.checked
        return Node(node.op, name, args, blocks, result, *rest)

    def _name(self, item: Expr | Node) -> str:
        name = plain_name(item.name)
        if name and item.op not in _NAMED:
            raise self._refusal(f"A {item.op} takes no name.", "leave the name out.")
        return name

    def _check_operands(self, node: Node, types: list[DataType]) -> None:
        match node.op:
            case "let":
                self._declare(node.name, types[0])
            case "assign":
                declared = self._variable(node.name)
                self._expect(f"The value for {node.name!r}", types[0], [declared])
                if node.name in self._counters:
                    raise self._refusal(
                        f"The loop counter {node.name!r} is assigned to.", "copy it with let."
                    )
            case "if" | "while":
                self._expect("A condition", types[0], [DataType.BOOL])
            case "loop":
                self._expect("A loop's start", types[0], INTEGERS)
                self._expect("A loop's stop", types[1], types[:1])
                self._declare(node.name, types[0])
            case "break" | "continue" if not self._loops:
                raise self._refusal(f"A {node.op} stands outside any loop.", "use return.")
            case "call":
                self._check_call(node, types)
            case "next_round":
                self._expect("A condition", types[0], [DataType.BOOL])
                self._declare(str(node.result), DataType.BOOL)
            case op if op in ACCESSES:
                self._check_access(node, types)
            case op if op in MESSAGES:
                self._check_message(node, types)

    def _check_message(self, node: Node, types: list[DataType]) -> None:
        try:
            check_template(plain_name(node.name), types)
        except ValueError as error:
            raise self._refusal(
                f"This text cannot be formatted: {error}.",
                "give each value a format that suits its type, as in {x:.3f} or {n:5d}, or none.",
            ) from None

    def _check_call(self, node: Node, types: list[DataType]) -> None:
        self._check_known("function", node.name, self._functions, "add it to the functions")
        *parameters, result = self._functions[node.name]
        if types != parameters:
            raise self._refusal(
                f"{node.name!r} takes ({', '.join(map(str, parameters))}).", _CAST_FIX
            )
        self._declare(plain_name(node.result), result)

    def _check_indices(self, access: Node | Expr, types: list[DataType]) -> list[DataType]:
        """The types of the operands that follow the indices."""
        buffer, given = self._buffer(access.name), len(indices(access))
        if given != buffer.rank:
            raise self._refusal(
                f"A {access.op} has {len(types)} operands, of which {given} are indices, "
                f"but {buffer.name!r} has rank {buffer.rank}.",
                "give one index for each axis, as a tuple if there are several.",
            )
        for dtype in types[:given]:
            self._expect("An index", dtype, INTEGERS)
        return types[given:]

    def _blocks(self, node: Node) -> tuple[tuple[Node, ...], ...]:
        if node.op not in ("loop", "while"):
            return tuple([self.block(nested) for nested in node.blocks])
        self._loops += 1
        if node.op == "loop":
            self._counters.add(node.name)
        body = self.block(node.blocks[0])
        if node.op == "loop":
            self._counters.remove(node.name)
            del self._variables[node.name]
        self._loops -= 1
        return (body,)

    def _check_access(self, node: Node, types: list[DataType]) -> None:
        buffer = self._buffer(node.name)
        if buffer.kind == "read" and node.op not in ("atomic_load", "vector_load"):
            raise self._refusal(
                f"Buffer {buffer.name!r} is read-only, but is written by a {node.op}.",
                "declare it as output or read_write.",
            )
        others = self._check_indices(node, types)
        if node.op in ATOMICS:
            allowed = ATOMICS[node.op].types
            if buffer.kind == "local" or buffer.dtype not in allowed:
                raise self._refusal(
                    f"{node.op} cannot work on {buffer.name!r}, a {buffer.kind} buffer of "
                    f"{buffer.dtype}.",
                    f"use a bound or workgroup buffer of {_either(allowed)}.",
                )
        if node.op in SUMS and (not buffer.is_bound or buffer.dtype is DataType.BOOL):
            raise self._refusal(
                f"A sum cannot go into {buffer.name!r}, a {buffer.kind} buffer of {buffer.dtype}.",
                "use a bound buffer of numbers.",
            )
        wanted = DataType.BOOL if node.op == "vector_load" else buffer.dtype
        for dtype in others:
            self._expect(f"The value for buffer {buffer.name!r}", dtype, [wanted])
        for name in declared_names(node):
            self._declare(name, buffer.dtype)

    def _expression(self, expr: Expr, args: tuple[Expr, ...]) -> Expr:
        if _EXPRESSIONS.get(expr.op, -1) not in (len(args), None) or expr.op in self._refused:
            raise self._refusal(
                f"There is no expression {expr.op!r} with {len(args)} operands.",
                "build it with a method of Expr.",
            )
        dtype = self._type_of(expr, [arg.dtype for arg in args])
        bits = expr.bits if expr.op in ("literal", "shape", "outer_round") else 0
        return typed(expr.op, dtype, args, self._name(expr), bits)

    def _type_of(self, expr: Expr, types: list[DataType]) -> DataType:
        match expr.op:
            case "literal":
                dtype = self._stated(expr)
                if not 0 <= expr.bits < (2 if dtype is DataType.BOOL else 1 << dtype.bits):
                    raise self._refusal(
                        f"A literal's bits do not fit {dtype}.", "build it with Expr.literal."
                    )
                return dtype
            case "var":
                return self._variable(expr.name)
            case "scalar":
                self._check_known("scalar", expr.name, self._scalars, "add a ScalarDecl for it")
                return self._scalars[expr.name]
            case "load" | "masked_load":
                for mask in self._check_indices(expr, types):
                    self._expect("A mask", mask, [DataType.BOOL])
                return self._buffer(expr.name).dtype
            case "buffer_len":
                self._buffer(expr.name)
            case "shape" if not 0 <= expr.bits < self._buffer(expr.name).rank:
                raise self._refusal(
                    f"{expr.name!r} has no axis {shown(expr.bits)}.", "count its axes from 0."
                )
            case "outer_round" if not 0 < expr.bits < limits.MAX_REPEAT_NESTING:
                raise self._refusal(
                    f"There is no repeat {shown(expr.bits)} levels out.",
                    f"give Expr.round_index at most {limits.MAX_REPEAT_NESTING - 1}.",
                )
            case "likely":
                self._expect("A condition", types[0], [DataType.BOOL])
                return DataType.BOOL
            case op if op in HALF_CONVERSIONS:
                self._expect(f"The operand of {op}", types[0], HALF_CONVERSIONS[op][:1])
                return HALF_CONVERSIONS[op][1]
            case op if op in ALL_OPERATORS:
                return self._result(ALL_OPERATORS[op], expr, types)
        return DataType.U32

    def _result(self, operator: Operator, expr: Expr, types: list[DataType]) -> DataType:
        common = types[operator.operands.index("T")]
        self._expect(f"The operand of {operator.name}", common, operator.types)
        allowed = {"T": [common], "integer": INTEGERS, "bool": [DataType.BOOL]}
        for place, (role, dtype) in enumerate(zip(operator.operands, types, strict=True), 1):
            self._expect(f"Operand {place} of {operator.name}", dtype, allowed[role])
        if operator.result != "target":
            return common if operator.result == "T" else operator.result
        if operator.name == "bitcast":
            same_width = [dtype for dtype in NUMBERS if dtype.bits == common.bits]
            self._expect(f"The target of a bitcast from {common}", self._stated(expr), same_width)
        return self._stated(expr)

    def _stated(self, expr: Expr) -> DataType:
        if not isinstance(expr._stated, DataType) or expr._stated.is_encoded:
            raise self._refusal(f"A {expr.op} has no type.", "state its type.")
        return expr._stated

    def _expect(self, what: str, dtype: DataType, allowed: Sequence[DataType]) -> None:
        if dtype not in allowed:
            raise self._refusal(f"{what} is {dtype}, but must be {_either(allowed)}.", _CAST_FIX)

    def _declare(self, name: str, dtype: DataType) -> None:
        if not isinstance(name, str) or name in self._variables:
            raise self._refusal(
                f"{shown(name)} cannot name a new variable: it is in use, or is not a string.",
                "choose another name, or change the variable with assign.",
            )
        self._variables[name] = dtype

    def _variable(self, name: str) -> DataType:
        self._check_known("variable", name, self._variables, "declare it with let before this")
        return self._variables[name]

    def _buffer(self, name: str) -> BufferDecl:
        self._check_known("buffer", name, self._buffers, "add a BufferDecl for it")
        return self._buffers[name]

    def _check_known(self, what: str, name: object, known: Iterable[str], fix: str) -> None:
        if not isinstance(name, str) or name not in known:
            quoted = repr(name) if isinstance(name, str) else shown(name)
            raise self._refusal(f"There is no {what} {quoted} here.", f"{fix}, or mend the name.")


def _can_be_checked(node: Node) -> bool:
    """Whether `checked` is off, or the statement is one access, whose operands it can show."""
    if node.checked is not True:
        return node.checked is False
    is_load = node.op == "let" and node.args[0].op == "load"
    operands = walk(node.args[0].args if is_load else node.args)
    is_access = is_load or node.op in ("store", *ATOMICS, *SUMS)
    return is_access and not any(e.op == "load" or e.op in COLLECTIVES for e in operands)


def _either(types: Sequence[DataType]) -> str:
    *others, last = map(str, types)
    return f"{', '.join(others)} or {last}" if others else last
