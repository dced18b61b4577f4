"""Writes each `record` of a failure as atomics on the log, of which only the earliest lasts.

A thread in normal form, or of a tile in time, keeps its earliest in variables, and goes to the log
once, at its end. So its loads do not wait behind branches.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import count, groupby, zip_longest

from vyre_core.analysis.normal_form import unused_name
from vyre_core.analysis.uniformity import is_known_at_start
from vyre_core.ir.expr import LOADS, Expr
from vyre_core.ir.node import LOOPS, RARE, Node, statements
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import Body, expressions, rewrite
from vyre_core.ir.terms import any_of, apply, load, number, variable
from vyre_core.plan.device import DeviceInfo
from vyre_core.plan.log import (
    DRAFT,
    EARLIEST,
    ENTRY,
    IN_HALVES,
    MOST_TIMES,
    STATE,
    WHOLE,
    log_buffer,
)
from vyre_core.plan.plan import Dispatch

_ZERO = number(0)
# Each keeps its operands in registers until it is tested.
_MOST_CHECKS_LAST = 8


def write_records(step: Dispatch, device: DeviceInfo) -> Dispatch:
    """The launch with the log as a last buffer, if it can fail."""
    if step.log is None or "record" not in step.program.ops:
        return step
    program = step.program
    if device.cpu_cores:
        program = _with_rare_branches(program)
    elif program._assumed.is_normal:
        program = _with_checks_last(program)
    program = _written(program, _is_timed((step.origin or step).program))
    notes = (*step.notes, "checked as it runs")
    return replace(step, program=program, views=(*step.views, step.log), notes=notes)


def sealing(step: Dispatch) -> Iterator[Dispatch]:
    """The launch that must follow a fused one whose failures have several times, if this is one.

    It keeps a later launch from taking its own first step for an earlier failure.
    """
    if step.log and _is_timed(step.program):
        yield Dispatch(_seal(), (step.log,), (1, 1, 1), (), None, "the end of its checks")


@per_program
def _is_timed(program: Program) -> bool:
    return any(node.args[0] is not _ZERO for node in _records(program))


def _records(program: Program) -> list[Node]:
    return [node for node in statements(program.body) if node.op == "record"]


@cache
def _seal() -> Program:
    log = log_buffer("log", 0)
    seal = Node.atomic("compare_exchange", log.name, number(STATE), _ZERO, number(IN_HALVES))
    body = [Node.if_then(apply("ne", load(log, number(EARLIEST)), 0), [seal])]
    return Program.wrapped([log], 1, body, name="seal")


@per_program
def _with_rare_branches(program: Program) -> Program:
    """A CPU skips a branch that it has predicted sooner than it chooses between values."""

    def on_node(node: Node) -> list[Node]:
        is_rare = node.op == "if" and any(inner.op == "record" for inner in node.blocks[0])
        return [replace(node, mode=RARE) if is_rare else node]

    return changed(program, body=rewrite(program.body, None, on_node))


@per_program
def _with_checks_last(program: Program) -> Program:
    """A GPU's short thread ends sooner if it tests its few checks at once, after its stores."""

    def block(nodes: Body) -> Body:
        checks = [
            n for n in nodes if n.op == "if" and [i.op for i in statements([n])][1:] == ["record"]
        ]
        rest = [node for node in nodes if node not in checks]
        inner = list(statements(rest))
        if not checks:
            return tuple(
                [
                    replace(n, blocks=tuple(map(block, n.blocks))) if n.op == "if" else n
                    for n in nodes
                ]
            )
        used = {expr.name for expr in expressions(checks) if expr.op == "var"}
        if (
            len(checks) not in range(2, _MOST_CHECKS_LAST + 1)
            or any(
                n.op in ("record", *LOOPS) or (n.op == "assign" and n.name in used) for n in inner
            )
            or any(expr.op in LOADS for expr in expressions(checks))
        ):
            return nodes
        fails = any_of(check.args[0] for check in checks)
        return *rest, replace(Node.if_then(fails, checks), mode=RARE)

    return changed(program, body=block(program.body))


@per_program
def _written(program: Program, is_timed: bool) -> Program:
    return _Writer(program, is_timed).program()


class _Writer:
    def __init__(self, program: Program, is_timed: bool) -> None:
        self._program = program
        self._is_timed = is_timed
        self._log = log_buffer(unused_name(program, "log"), program._next_binding)
        self._names = (f"{unused_name(program, 'record')}{place}" for place in count())
        # The time, and then each word of an entry, as each record has it.
        self._columns = [*zip_longest(*(n.args for n in _records(program)), fillvalue=_ZERO)]

    def program(self) -> Program:
        program = self._program
        is_whole = program._assumed.is_normal or program._assumed.is_tiled
        body = self._at_the_end() if is_whole else self._in_place()
        return changed(program, buffers=(*program.buffers, self._log), body=body)

    def _in_place(self) -> Body:
        def on_node(node: Node) -> list[Node]:
            if node.op != "record":
                return [node]
            return self._report([*node.args, *[_ZERO] * (len(self._columns) - len(node.args))])

        return rewrite(self._program.body, None, on_node)

    def _at_the_end(self) -> Body:
        """A record notes only its time and its number, and the words that cannot be had later."""
        total, earliest = len(self._columns[0]), variable(next(self._names))
        words = [variable(next(self._names)) for _ in self._columns[1:]]
        numbers = count()

        def on_node(node: Node) -> list[Node]:
            if node.op != "record":
                return [node]
            first, pairs = (
                apply("mul", node.args[0], total),
                zip(words, node.args[1:], strict=False),
            )
            notes = [Node.assign(earliest.name, apply("add", first, next(numbers)))]
            notes += [Node.assign(w.name, arg) for w, arg in pairs if not is_known_at_start(arg)]
            return [Node.if_then(apply("lt", apply("add", first, total - 1), earliest), notes)]

        which, report = apply("rem", earliest, total), []
        for word, column in zip(words, self._columns[1:], strict=True):
            start = 0
            for value, run in groupby(column):
                length = len([*run])
                if is_known_at_start(value):
                    is_among = apply("lt", apply("sub", which, start), length)
                    report.append(Node.assign(word.name, apply("select", is_among, value, word)))
                start += length
        report += self._report([apply("div", earliest, total), *words])
        return (
            Node.let(earliest.name, number(-1)),
            *(Node.let(word.name, _ZERO) for word in words),
            *rewrite(self._program.body, None, on_node),
            Node.if_then(apply("ne", earliest, -1), report),
        )

    def _report(self, operands: Sequence[Expr]) -> list[Node]:
        # A word that is 0 in every record is 0 in the log already.
        columns = enumerate(zip(operands[1:], self._columns[1:], strict=True))
        words = {place: word for place, (word, column) in columns if {*column} != {_ZERO}}
        log, state = self._log.name, variable(next(self._names))
        claim = self._by_time(operands[0], words) if self._is_timed else self._first(words)
        return [
            Node.atomic("load", log, number(STATE), result=state.name),
            Node.if_then(apply("eq", state, 0), claim),
        ]

    def _first(self, words: dict[int, Expr]) -> list[Node]:
        """The first lane to arrive writes its entry."""
        log, old = self._log.name, variable(next(self._names))
        stores = [Node.store(log, number(ENTRY + place), word) for place, word in words.items()]
        return [
            Node.atomic(
                "compare_exchange", log, number(STATE), _ZERO, number(WHOLE), result=old.name
            ),
            Node.if_then(apply("eq", old, 0), stores),
        ]

    def _by_time(self, time: Expr, words: dict[int, Expr]) -> list[Node]:
        """One lane wins each tag, which is greater for an earlier time, and writes its entry.

        Each half of a word goes in beneath the tag, so the earliest entry ends up whole.
        """
        log, old, tag = self._log.name, variable(next(self._names)), variable(next(self._names))
        halves = [
            Node.atomic(
                "max",
                log,
                number(DRAFT + 2 * place + k),
                apply("bitor", apply("shl", tag, 16), half),
            )
            for place, word in words.items()
            for k, half in enumerate((apply("bitand", word, 0xFFFF), apply("shr", word, 16)))
        ]
        return [
            Node.let(tag.name, apply("sub", number(MOST_TIMES), time)),
            Node.atomic("max", log, number(EARLIEST), tag, result=old.name),
            Node.if_then(apply("lt", old, tag), halves),
        ]
