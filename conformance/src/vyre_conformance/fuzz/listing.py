"""A trial as text for a person to read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from textwrap import indent

from vyre_conformance.fuzz.trial import Action, Copy, Fill, Launch, Repeat, Trial, View, programs
from vyre_core import Expr, Node, Program
from vyre_core.plugin import ATOMICS

_INDENT = "    "


def listing(trial: Trial) -> str:
    """The trial's programs, and then its steps. `a then b` is a value in each call."""
    lines = [line for code in programs(trial.steps) for line in _program(code)]
    lines += ["steps:", *_indented(_steps(trial.steps, trial.calls))]
    return "\n".join(lines)


def _indented(lines: Iterator[str]) -> list[str]:
    return [indent(line, _INDENT) for line in lines] or [f"{_INDENT}pass"]


def _program(code: Program) -> Iterator[str]:
    declared = [f"{b.name}: {b.kind} {b.dtype}[{b.count or ''}]" for b in code.buffers]
    declared += [f"{scalar.name}: {scalar.dtype}" for scalar in code.scalars]
    yield f"program {code.name}({', '.join(declared)}), workgroup {code.workgroup}:"
    yield from _indented(_block(code.body))


def _block(body: Sequence[Node]) -> Iterator[str]:
    for node in body:
        yield _statement(node)
        for number, block in enumerate(node.blocks):
            if number and block:
                yield "else:"
            if block or not number:
                yield from _indented(_block(block))


def _statement(node: Node) -> str:
    args = [_expression(arg) for arg in node.args]
    match node.op:
        case "let":
            return f"let {node.name} = {args[0]}"
        case "assign":
            return f"{node.name} = {args[0]}"
        case "store":
            return f"{node.name}[{args[0]}] = {args[1]}"
        case "if" | "while":
            return f"{node.op} {args[0]}:"
        case "loop":
            return f"for {node.name} in range({args[0]}, {args[1]}):"
        case op if op in ATOMICS:
            result = f"let {node.result} = " if node.result else ""
            return f"{result}{op}({', '.join([node.name, *args])})"
    return node.op


def _expression(expr: Expr) -> str:
    args = [_expression(arg) for arg in expr.args]
    match expr.op:
        case "literal":
            return f"{expr.dtype}({expr.value!s})"
        case "load":
            return f"{expr.name}[{args[0]}]"
        case "buffer_len":
            return f"len({expr.name})"
        case "cast" | "bitcast":
            args.append(str(expr.dtype))
    return f"{expr.op}({', '.join(args)})" if args else expr.name or expr.op


def _steps(steps: Sequence[Action], calls: int) -> Iterator[str]:
    for action in steps:
        match action:
            case Launch(program=code):
                views = zip(code.bound_buffers, action.views, strict=True)
                scalars = zip(code.scalars, action.scalars, strict=True)
                given: dict[str, object] = {buffer.name: view for buffer, view in views}
                given |= {scalar.name: _values(values[:calls]) for scalar, values in scalars}
                given |= {"lanes": action.lanes, "grid": action.grid, "limit": action.limit}
                yield _call(code.name, **given)
            case Fill():
                yield _call("fill", array=action.view, value=_values(action.values[:calls]))
            case Copy():
                yield _call("copy", src=action.src, dst=action.dst)
            case Repeat(times=times, while_set=flag, rounds=rounds):
                yield _call("repeat", times=times, while_set=flag, rounds=rounds) + ":"
                yield from _indented(_steps(action.steps, calls))


def _values(values: Sequence[float]) -> str:
    return " then ".join(map(str, values))


def _call(name: str, /, **given: object) -> str:
    shown = [f"{key}={_argument(value)}" for key, value in given.items() if value is not None]
    return f"{name}({', '.join(shown)})"


def _argument(value: object) -> str:
    if isinstance(value, View):
        return f"{value.array}.view({value.dtype})[{value.first}:{value.first + value.length}]"
    return str(value)
