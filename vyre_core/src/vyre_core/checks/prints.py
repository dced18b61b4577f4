"""Writes each `print` as statements that add an entry to the log's lines."""

from __future__ import annotations

from functools import cache

from vyre_core.analysis.normal_form import unused_name
from vyre_core.checks.failures import entry
from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.node import Node, statements
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import rewrite
from vyre_core.ir.terms import U32, apply, load, number, scalar, variable
from vyre_core.plan.log import (
    DROPPED,
    ENTRY_WORDS,
    LAUNCHES,
    MOST_LINES,
    PRINTED,
    SILENT,
    STATE,
    log_buffer,
)

_ONE = number(1)


@per_program
def prints(program: Program) -> list[Node]:
    """The statements that print. An entry names one by its place here."""
    return [node for node in statements(program.body) if node.op == "print"]


@cache
def start_program() -> Program:
    """Goes before each launch that prints: it numbers it, and silences it after a failure."""
    log = log_buffer("log", 0)
    body = [
        Node.atomic("add", log.name, number(LAUNCHES), _ONE),
        Node.store(log.name, number(SILENT), load(log, number(STATE))),
    ]
    return Program.wrapped([log], 1, body, name="print")


@per_program
def printing(program: Program, axes: int) -> Program:
    """The program with the log and its lines as last buffers, and a serial number as a scalar."""
    log = log_buffer(unused_name(program, "log"), program._next_binding)
    lines = BufferDecl.output(unused_name(program, "lines"), program._next_binding + 1, U32)
    serial, prefix = scalar(unused_name(program, "printer")), unused_name(program, "line")
    places = iter(range(len(prints(program))))

    def on_node(node: Node) -> list[Node]:
        if node.op != "print":
            return [node]
        place = next(places)
        slot, taken, lost = (variable(f"{prefix}{place}.{name}") for name in ("at", "new", "lost"))
        words = entry(serial, place, load(log, number(LAUNCHES)), axes, node)
        first, fits = apply("mul", slot, ENTRY_WORDS), apply("lt", slot, MOST_LINES)
        carry = Node.atomic("add", log.name, number(DROPPED + 1), _ONE)
        body = [
            # Lanes stop counting once the lines are full, so that the count cannot wrap around.
            Node.atomic("load", log.name, number(PRINTED), result=slot.name),
            Node.if_then(
                fits,
                [
                    Node.atomic("add", log.name, number(PRINTED), _ONE, result=taken.name),
                    Node.assign(slot.name, taken),
                ],
            ),
            Node.if_then_else(
                fits,
                [
                    Node.store(lines.name, apply("add", first, k), word)
                    for k, word in enumerate(words)
                ],
                [
                    Node.atomic("add", log.name, number(DROPPED), _ONE, result=lost.name),
                    Node.if_then(apply("eq", lost, -1), [carry]),
                ],
            ),
        ]
        return [Node.if_then(apply("eq", load(log, number(SILENT)), 0), body)]

    return changed(
        program,
        buffers=(*program.buffers, log, lines),
        scalars=(*program.scalars, ScalarDecl(serial.name, U32)),
        body=rewrite(program.body, None, on_node),
    )
