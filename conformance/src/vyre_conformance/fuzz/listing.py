"""A trial as text for a person to read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from textwrap import indent

from vyre_conformance.fuzz.trial import (
    Action,
    Copy,
    Fill,
    Launch,
    Repeat,
    Swap,
    Trial,
    View,
    When,
    programs,
)

_INDENT = "    "


def listing(trial: Trial) -> str:
    """The trial's programs, and then its steps. `a then b` is a value in each call."""
    lines = [line for code in programs(trial.steps) for line in str(code).splitlines()]
    lines += ["steps:", *_indented(_steps(trial.steps, trial.calls))]
    return "\n".join(lines)


def _indented(lines: Iterator[str]) -> list[str]:
    return [indent(line, _INDENT) for line in lines] or [f"{_INDENT}pass"]


def _steps(steps: Sequence[Action], calls: int) -> Iterator[str]:
    for action in steps:
        match action:
            case Launch(program=code):
                views = zip(code.bound_buffers, action.views, strict=True)
                scalars = zip(code.scalars, action.scalars, strict=True)
                given: dict[str, object] = {buffer.name: view for buffer, view in views}
                given |= {scalar.name: _values(values, calls) for scalar, values in scalars}
                given |= {"lanes": action.lanes, "grid": action.grid, "limit": action.limit}
                yield _call(code.name, **given)
            case Fill():
                yield _call("fill", array=action.view, value=_values(action.values, calls))
            case Copy():
                yield _call("copy", src=action.src, dst=action.dst)
            case Swap():
                yield _call("swap", a=action.src, b=action.dst)
            case When():
                yield _call("when", flag=action.flag) + ":"
                yield from _indented(_steps(action.steps, calls))
            case Repeat(times=times, while_set=flag, rounds=rounds):
                yield _call("repeat", times=times, while_set=flag, rounds=rounds) + ":"
                yield from _indented(_steps(action.steps, calls))


def _values(values: Sequence[float] | View, calls: int) -> str | View:
    return values if isinstance(values, View) else " then ".join(map(str, values[:calls]))


def _call(name: str, /, **given: object) -> str:
    shown = [f"{key}={_argument(value)}" for key, value in given.items() if value is not None]
    return f"{name}({', '.join(shown)})"


def _argument(value: object) -> str:
    if isinstance(value, View):
        flat = f"{value.array}.view({value.dtype})[{value.first}:{value.first + value.length}]"
        return f"{flat}.reshape{value.shape}" if value.shape else flat
    return str(value)
