"""Rewrite rules, as pairs of patterns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field

import vyre_core as vy
from vyre_algorithms.egraph.syntax import Term, read_term
from vyre_core.plugin import shown

# A lane keeps a whole match in its local arrays, which hold 1 KiB.
MAX_OPERATORS = 24
MAX_SYMBOLS = 120


@dataclass(frozen=True)
class Rule:
    """Wherever `left` matches, `right` is added to the same class. `?x` is a variable.

    For example:

        Rule("(* ?x 1)", "?x")
        Rule("(+ ?a (+ ?b ?c))", "(+ (+ ?a ?b) ?c)", both_ways=True)
    """

    left: str
    right: str
    _: KW_ONLY
    both_ways: bool = False
    _rewrites: tuple[tuple[Term, Term], ...] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        left, right = read_term("left", self.left, True), read_term("right", self.right, True)
        _check(self.left, left, right)
        if self.both_ways:
            _check(self.right, right, left)
        object.__setattr__(
            self, "_rewrites", ((left, right), (right, left))[: 1 + bool(self.both_ways)]
        )


def checked_rewrites(rules: object) -> list[tuple[Term, Term]]:
    """The left and right sides of each direction of each rule."""
    fix = 'give a list of rules, such as [Rule("(+ ?a ?b)", "(+ ?b ?a)")].'
    rules = [rules] if isinstance(rules, Rule) else rules
    if isinstance(rules, str) or not isinstance(rules, Iterable):
        raise vy.InvalidInput(f"rules is {shown(rules)}.", fix)
    rewrites: list[tuple[Term, Term]] = []
    for index, rule in enumerate(rules):
        if not isinstance(rule, Rule):
            raise vy.InvalidInput(f"rules[{index}] is {shown(rule)}.", fix)
        rewrites += rule._rewrites
    return rewrites


def _check(text: str, pattern: Term, result: Term) -> None:
    if pattern[-1].is_variable:
        raise vy.InvalidInput(
            f"The pattern {shown(text)} is a lone variable, which would match every class.",
            "match an operator, and rewrite to a variable in one direction only.",
        )
    bound = set(pattern)
    for node in result:
        if node.is_variable and node not in bound:
            raise vy.InvalidInput(
                f"The variable {node.name} is unbound: the pattern {shown(text)} lacks it.",
                "use only the variables of the side that is matched.",
            )
    matched, made = (sum(not node.is_variable for node in side) for side in (pattern, result))
    if matched > MAX_OPERATORS or len(pattern) + made > MAX_SYMBOLS:
        raise vy.InvalidInput(
            f"The rule for {shown(text)} matches {matched} operators, "
            f"and has {len(pattern) + made} symbols.",
            f"split it: the limits are {MAX_OPERATORS} and {MAX_SYMBOLS}.",
        )
