"""Gives a launch the rounds of outer repeats, as scalars on the device.

Such a repeat begins each round by storing its number, so no pass or driver meets `outer_round`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from vyre_core.analysis.normal_form import unused_name
from vyre_core.ir.declarations import ScalarDecl
from vyre_core.ir.expr import Expr
from vyre_core.ir.program import Program, changed, per_program
from vyre_core.ir.rewrite import expressions, substituted
from vyre_core.ir.terms import U32, scalar
from vyre_core.plan import words
from vyre_core.plan.plan import Dispatch, PlanStep, Scalar, View


class OuterRounds:
    """Follows the repeats around the step that is being bound. `new_word` gives a scratch u32."""

    def __init__(self, new_word: Callable[[], View]) -> None:
        self._new_word = new_word
        # For each repeat, outermost first, the word that holds its round, if a launch needs one.
        self._words: list[View | None] = []

    def body(self, bind: Callable[[], tuple[PlanStep, ...]], label: str) -> tuple[PlanStep, ...]:
        """The steps of a repeat, which `bind` makes."""
        self._words.append(None)
        steps, word = bind(), self._words.pop()
        return (words.computing(word, words.this_round, label=label), *steps) if word else steps

    def given(self, step: Dispatch) -> Dispatch:
        """The launch, with a further scalar for each outer round that it reads."""
        if "outer_round" not in step.program.ops:
            return step
        program, levels = _taking_rounds(step.program)
        return replace(step, program=program, scalars=(*step.scalars, *map(self._round, levels)))

    def _round(self, levels: int) -> Scalar:
        if (place := len(self._words) - 1 - levels) < 0:
            return 0
        word = self._words[place] = self._words[place] or self._new_word()
        return word


@per_program
def _taking_rounds(program: Program) -> tuple[Program, list[int]]:
    values: dict[Expr, Expr] = {
        expr: scalar(unused_name(program, f"outer_round_{expr.bits}"))
        for expr in expressions(program.body)
        if expr.op == "outer_round"
    }
    scalars = (*program.scalars, *(ScalarDecl(value.name, U32) for value in values.values()))
    made = changed(program, body=substituted(program.body, values), scalars=scalars)
    return made, [expr.bits for expr in values]
