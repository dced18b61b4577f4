"""A program as text that reads like Python."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.expr import Expr, walk
from vyre_core.ir.node import MESSAGES, SUMS, TOTALS, Location, Node, declared_names, indices
from vyre_core.ir.operators import ATOMICS, LANE_VALUES
from vyre_core.ir.types import DataType, Triple

_INDENT = "    "

# A part that a statement uses twice gets a line of its own if its text is longer than this.
_LONGEST_REPEAT = 40

# Each operator's symbol, and how tightly it binds.
_INFIX = {
    "or_": ("or", 1),
    "and_": ("and", 2),
    "eq": ("==", 4),
    "ne": ("!=", 4),
    "lt": ("<", 4),
    "le": ("<=", 4),
    "gt": (">", 4),
    "ge": (">=", 4),
    "bitor": ("|", 5),
    "bitxor": ("^", 6),
    "bitand": ("&", 7),
    "shl": ("<<", 8),
    "shr": (">>", 8),
    "add": ("+", 9),
    "sub": ("-", 9),
    "mul": ("*", 10),
    "floor_div": ("//", 10),
    "floor_mod": ("%", 10),
}
_NOT, _COMPARISON, _PRODUCT, _ATOM = 3, 4, 10, 12


def definition(
    name: str,
    declarations: Sequence[BufferDecl | ScalarDecl],
    workgroup: Triple | None,
    body: Sequence[Node],
) -> str:
    """A program's text. A comment gives the source line wherever that changes."""
    given = [d for d in declarations if isinstance(d, ScalarDecl) or d.is_bound]
    head = f"def {_name(name)}({', '.join(map(_declared, given))}):"
    lines = [head + (f"  # workgroup {workgroup}" if workgroup else "")]
    lines += [_INDENT + _declared(item) for item in declarations if item not in given]
    return "\n".join([*lines, *_Printer().block(body, _INDENT)])


def _name(name: str) -> str:
    return name if re.fullmatch(r"[\w.+\[\]]+", name) else repr(name)


def _declared(item: BufferDecl | ScalarDecl) -> str:
    if isinstance(item, ScalarDecl):
        return f"{_name(item.name)}: {item.dtype}"
    axes = [":" if item.count is None else item.count] * item.axes
    shape = ", ".join(map(str, item.shape or [*axes, *item.element_shape]))
    holds = f" as {item.encoding}" if item.encoding else ""
    return f"{_name(item.name)}: {item.kind} {item.dtype}[{shape}]{holds}"


class _Printer:
    def __init__(self) -> None:
        self._location: Location | None = None
        self._temporaries = 0

    def block(self, nodes: Sequence[Node], indent: str) -> Iterator[str]:
        if not nodes:
            yield f"{indent}pass"
        for node in nodes:
            shared, args = self._operands(node.args)
            yield from (indent + line for line in shared)
            yield indent + _statement(node, args) + self._comment(node)
            for place, nested in enumerate(node.blocks):
                if nested and place:
                    yield f"{indent}else:"
                if nested or not place:
                    yield from self.block(nested, indent + _INDENT)

    def _comment(self, node: Node) -> str:
        notes = [node.mode] if node.mode else ["checked"] if node.checked else []
        if node.location and node.location != self._location:
            self._location = node.location
            notes.append(f"{_name(PurePath(node.location.file).name)}:{node.location.line}")
        return f"  # {', '.join(notes)}" if notes else ""

    def _operands(self, roots: Sequence[Expr]) -> tuple[list[str], list[str]]:
        """The lines that name long shared parts, and the text of each root."""
        order = list(walk(roots))
        uses = Counter([*roots, *(arg for expr in order for arg in expr.args)])
        texts: dict[Expr, tuple[str, int]] = {}
        lines = []
        for expr in order:
            text, binding = _expression(expr, [texts[arg] for arg in expr.args])
            if uses[expr] > 1 and len(text) > _LONGEST_REPEAT:
                self._temporaries += 1
                lines.append(f"_{self._temporaries} = {text}")
                text, binding = f"_{self._temporaries}", _ATOM
            texts[expr] = text, binding
        return lines, [texts[root][0] for root in roots]


def _statement(node: Node, args: list[str]) -> str:
    name, results = _name(node.name), ", ".join(map(_name, declared_names(node)))
    match node.op:
        case "let":
            return f"{name}: {node.args[0].dtype} = {args[0]}"
        case "assign":
            return f"{name} = {args[0]}"
        case "if" | "while":
            return f"{node.op} {args[0]}:"
        case "loop":
            return f"for {name} in range({args[0]}, {args[1]}):"
        case "call":
            return f"{results} = {name}({', '.join(args)})"
        case op if op in MESSAGES:
            return f"{op}({', '.join([repr(node.name), *args])})"
        case "record":
            return f"record({', '.join(args)})"
        case "next_round":
            return f"{results} = next_round({', '.join([*args, name] if node.name else args)})"
    if not node.args:
        return node.op
    rank = len(indices(node))
    element = f"{name}[{', '.join(args[:rank])}{f':+{node.width}' if node.width else ''}]"
    if node.op in (*ATOMICS, *SUMS, *TOTALS):
        call = f"{node.op}({', '.join([element, *args[rank:]])})"
        return f"{results} = {call}" if results else call
    if node.op == "vector_load":
        return f"{results} = {_masked(element, args[-1])[0]}"
    return f"{element} = {', '.join(args[rank:])}"


def _masked(element: str, mask: str) -> tuple[str, int]:
    text = f"unchecked({element})"
    return (text, _ATOM) if mask == "True" else (f"{text} if {mask} else 0", 0)


def _expression(expr: Expr, operands: list[tuple[str, int]]) -> tuple[str, int]:
    """An expression's text, and how tightly it binds."""

    def operand(place: int, least: int) -> str:
        text, binding = operands[place]
        return text if binding >= least else f"({text})"

    op, name, args = expr.op, _name(expr.name), [text for text, _ in operands]
    if op in _INFIX or (op == "div" and expr.dtype.is_float):
        symbol, binding = _INFIX.get(op, ("/", _PRODUCT))
        left = operand(0, binding + (binding == _COMPARISON))
        return f"{left} {symbol} {operand(1, binding + 1)}", binding
    match op:
        case "literal":
            return str(bool(expr.bits) if expr.dtype is DataType.BOOL else expr.value), _ATOM
        case "var" | "scalar":
            return name, _ATOM
        case "buffer_len":
            return f"{name}.size", _ATOM
        case "shape":
            return f"{name}.shape[{expr.bits}]", _ATOM
        case "outer_round":
            return f"round_index({expr.bits})", _ATOM
        case "load":
            return f"{name}[{', '.join(args)}]", _ATOM
        case "masked_load":
            return _masked(f"{name}[{', '.join(args[:-1])}]", operand(-1, 1))
        case "not_":
            return f"not {operand(0, _NOT)}", _NOT
        case "select":
            return f"{operand(1, 1)} if {operand(0, 1)} else {args[2]}", 0
        case "cast":
            return f"{expr.dtype}({args[0]})", _ATOM
        case "bitcast":
            args.append(str(expr.dtype))
    return op if op in LANE_VALUES else f"{op}({', '.join(args)})", _ATOM
