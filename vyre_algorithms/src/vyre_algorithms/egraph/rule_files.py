"""Reads rules in egglog's syntax, in which a bare name is a variable, and files of terms."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property

import numpy as np

import vyre_core as vy
from vyre_algorithms.egraph.columns import is_cost
from vyre_algorithms.egraph.host import HostEGraph
from vyre_algorithms.egraph.rules import Rule
from vyre_algorithms.egraph.syntax import Form, Term, bottom_up, literal_sort, read_forms, term_of
from vyre_algorithms.egraph.terms import atom
from vyre_core.plugin import shown

# egglog computes these. The first kind are also common operators in egg's languages.
_ARITHMETIC = re.compile(
    r"[-+*/%&|^<>=]|<<|>>|[<>!]=|=>|not|and|x?or"
    r"|min|max|abs|neg|pow|log2?|exp|sqrt|cbrt|floor|ceil|round"
)
_BUILT_IN = re.compile(
    r"(vec|set|map|multiset|unstable|py|bool|ordering)-.*|(to|from)-(string|i64|f64)|not-i64"
    r"|bigint|bigrat|rational|numer|denom|count-matches|replace|value-eq|guard"
)
_VARIABLE = re.compile(r"(\?|[^\W\d])[-\w.'?*]*")  # A mistyped value must not match everything.
_SHORT_NAME = re.compile(r"[a-z][0-9]*")
_CURLY_QUOTES = tuple("\u2018\u2019\u201c\u201d")
_DECLARATIONS = ("datatype", "datatype*", "constructor", "sort", "ruleset")
_REWRITES = ("rewrite", "birewrite")
_REWRITE_FIX = "write (rewrite LEFT RIGHT) or (birewrite LEFT RIGHT)."
_COMMAND_FIX = (
    "write each rule as (rewrite LEFT RIGHT), keep only those and declarations, "
    "and start a comment with ;."
)
_COMMAND_FIXES = {
    "let": "put its term in the file of terms, and write the term out where a rule names it.",
    "run": "take it out, and give the number to --iterations.",
    "extract": "take it out, and run vyre egraph extract on the file that --out writes.",
    "function": "if it builds terms, write constructor in its place.",
}
_DECLARE_FIX = (
    "write (datatype SORT (Name SORT ... :cost 2) ...) or (constructor Name (SORT ...) SORT)."
)


def terms_in(text: str, rules: RuleFile) -> list[Term]:
    """The terms in a file's text, which must fit what the rules declare."""
    forms, terms, arities = read_forms(text), [], rules.arities
    known = {*arities, *(part.head for part in rules.parts)}
    per_line = Counter(form.line for form in forms)
    for form in forms:
        is_let = form.head == "let" and len(form.items) == 3
        if is_let or form.head in (*_DECLARATIONS[:3], *_REWRITES):
            fix = "give only terms here, and declarations and rules after --rules."
            raise form.refused(f"({form.head} ...) is a command of egglog's, not a term.", fix)
        if form.token is not None and per_line[form.line] > 1:
            fix = "write the operator first, as in (+ a b), and start a comment with ;."
            raise form.refused(f"{shown(form.token)} stands beside another term.", fix)
        terms.append(term_of(form))
        for part in bottom_up(form):
            _check_symbol(part, arities)
            if part.head and part.head not in known:
                known.add(part.head)
                for near in get_close_matches(part.head, arities, 1, cutoff=0.75):
                    why = f"{shown(part.head)} is neither declared nor in a rule."
                    raise part.refused(why, f"write {near}, or {_declare_fix(part.head)}")
    if not terms:
        fix = "give egraph-serialize JSON, or terms such as (+ a b)."
        raise vy.InvalidInput("it has no terms.", fix)
    return terms


@dataclass
class RuleFile:
    """The rewrites in some files, and what those declare of their constructors."""

    rewrites: list[Form] = field(default_factory=list)
    arities: dict[str, int] = field(default_factory=dict)
    costs: dict[str, float] = field(default_factory=dict)
    unextractable: list[str] = field(default_factory=list)

    def read(self, text: str) -> list[Form]:
        """Take in a file's declarations and rewrites, refuse all else, and give the rewrites."""
        start = len(self.rewrites)
        for form in read_forms(text):
            if form.head in _REWRITES:
                self.rewrites.append(form)
            elif form.head == "constructor":
                if len(form.items) < 4 or form.items[2].token is not None:
                    raise form.refused("a constructor is ill-formed.", _DECLARE_FIX)
                self._declare(form.items[1], len(form.items[2].items), form.items[4:])
            elif form.head in ("datatype", "datatype*"):
                sorts = (
                    [form.items[1:]]
                    if form.head == "datatype"
                    else [f.items for f in form.items[1:] if f.head != "sort"]
                )
                for variant in (variant for sort in sorts for variant in sort[1:]):
                    if not variant.items:
                        raise variant.refused("a variant is not a list.", _DECLARE_FIX)
                    name, *rest = variant.items
                    arity = next((k for k, f in enumerate(rest) if _is_option(f)), len(rest))
                    self._declare(name, arity, rest[arity:])
            elif form.head not in _DECLARATIONS:
                fix = _COMMAND_FIXES.get(form.head or "", _COMMAND_FIX)
                raise form.refused(f"{shown(form.token or form.head or '(')} cannot be run.", fix)
        return self.rewrites[start:]

    def check_has_rules(self) -> None:
        """Refuse files that only declare."""
        if not self.rewrites:
            raise vy.InvalidInput("it has no rules.", _REWRITE_FIX)

    @property
    def parts(self) -> Iterator[Form]:
        """Every operand in every rewrite."""
        sides = (side for form in self.rewrites for side in form.items[1:3])
        return (part for side in sides for part in bottom_up(side))

    def rules(self, rewrites: list[Form], host: HostEGraph) -> list[Rule]:
        """Rewrites as rules, once all are read. The e-graph shows whether + is an operator."""
        rules = []
        for form in rewrites:
            sides, options = form.items[1:3], form.items[3:]
            if len(sides) < 2 or any(map(_is_option, sides)):
                raise form.refused("a rule needs two sides.", _REWRITE_FIX)
            for option in options[::2]:
                if option.token == ":when":
                    raise option.refused(
                        "a condition cannot be run.", "take out the rule or its :when."
                    )
                if option.token not in (":ruleset", ":name") or option is options[-1]:
                    raise option.refused(
                        f"{shown(option.token or '(')} cannot be run.", _REWRITE_FIX
                    )
            left, right = (self._pattern(side, host, k) for k, side in enumerate(sides))
            try:
                rules.append(Rule(left, right, both_ways=form.head == "birewrite"))
            except vy.InvalidInput as error:
                raise form.refused(error.message, error.fix) from None
        return rules

    def _declare(self, name: Form, arity: int, options: list[Form]) -> None:
        if name.token is None:
            raise name.refused("a constructor has no name.", _DECLARE_FIX)
        self.arities[name.token] = arity
        match [option.token for option in options]:
            case []:
                pass
            case [":unextractable"]:
                self.unextractable.append(name.token)
            case [":cost", str(cost)] if literal_sort(cost) in ("i64", "f64") and is_cost(
                float(cost)
            ):
                self.costs[name.token] = float(cost)
            case _:
                raise name.refused(f"{shown(name.token)} has a bad option.", _DECLARE_FIX)

    def _pattern(self, side: Form, host: HostEGraph, number: int) -> str:
        """A side in egg's syntax."""
        term_of(side, has_variables=True)  # for its errors, which have their lines
        for form in bottom_up(side):
            if form.items:
                self._check_call(form, host)
        pieces, stack = [], [side]
        while stack:
            form = stack.pop()
            if form.items:
                pieces.append(f"({form.head}")
                stack += [Form(form.line, ")", []), *reversed(form.items[1:])]
            elif form.token == "_":  # Each stands for anything.
                pieces.append(f"?_{number}.{len(pieces)}")
            else:
                pieces.append(self._leaf(form, host))
        return "".join(piece if piece == ")" else f" {piece}" for piece in pieces)[1:]

    def _leaf(self, form: Form, host: HostEGraph) -> str:
        token = str(form.token)
        if literal_sort(token) == "f64":  # egglog spells a float in its own way.
            floats = (name for name in host.operators if literal_sort(name) == "f64")
            return next((name for name in floats if float(name) == float(token)), token)
        if token == ")" or literal_sort(token):
            return token
        if token in self.arities or not _VARIABLE.fullmatch(token):
            fix = 'write a constructor as (Name), a string as "text", and a global as its term.'
            raise form.refused(f"{shown(token)} is no variable.", fix)
        if not token.startswith("?") and (doubt := self._doubt(token, host)):
            why = f"{shown(token)} would match anything, but {doubt}."
            raise form.refused(why, f"write ({token}) for a constant, or ?{token} for a variable.")
        return f"?{token}"

    def _doubt(self, name: str, host: HostEGraph) -> str | None:
        """Why a bare name may be meant as a constant."""
        if name in self._constants:
            return f"a rule has the constant ({name})"
        if not _SHORT_NAME.fullmatch(name) and name in host.operators:
            return "the e-graph has it as an operator"
        if self._marks_variables and (not self.arities or name in host.operators):
            return "other variables start with ?"
        return None

    @cached_property
    def _constants(self) -> set[str | None]:
        return {part.head for part in self.parts if len(part.items) == 1}

    @cached_property
    def _marks_variables(self) -> bool:
        """Whether the rules are in egg's style. A longer ?name may only be avoiding an operator."""
        tokens = (part.token or "" for part in self.parts)
        return any(token[:1] == "?" and _SHORT_NAME.fullmatch(token[1:]) for token in tokens)

    def _check_call(self, form: Form, host: HostEGraph) -> None:
        _check_symbol(form, self.arities)
        name = str(form.head)
        primitives = [form] if self._is_primitive(name, host) else []
        if not _ARITHMETIC.fullmatch(name):  # as the + is in (Num (+ a b))
            primitives += [
                child
                for place, child in enumerate(form.items[1:])
                if child.head not in self.arities
                and _ARITHMETIC.fullmatch(child.head or "")
                and _holds_only_values(host, name, place)
            ]
        if primitives:
            call = primitives[0]
            fix = f"take out the rule, or {_declare_fix(str(call.head))}"
            raise call.refused(f"{shown(call.head)} is a primitive, which cannot be run.", fix)
        if self.arities and name not in self.arities and name not in host.operators:
            why = f"{shown(name)} is neither declared nor in the e-graph."
            raise form.refused(why, f"check its spelling, or {_declare_fix(name)}")

    def _is_primitive(self, name: str, host: HostEGraph) -> bool:
        if name in self.arities:
            return False
        if _ARITHMETIC.fullmatch(name):
            return bool(self.arities) or not any(map(_ARITHMETIC.fullmatch, host.operators))
        return bool(_BUILT_IN.fullmatch(name))


def _declare_fix(name: str) -> str:
    return f"declare it: (constructor {atom(name)} (T ...) T)."


def _check_symbol(form: Form, arities: Mapping[str, int]) -> None:
    """Refuse a slip that would make another operator, which no rule would match."""
    name, arity = form.token or form.head or "", len(form.items[1:])
    is_odd = name.startswith(_CURLY_QUOTES) or name[1:].endswith(",") or not name.isprintable()
    if is_odd and not name.startswith('"'):
        why = f"{name!a} has a comma, a curly quote or a character that does not show."
        raise form.refused(why, 'put only spaces between children, and a string in plain "".')
    if arities.get(name, arity) != arity:
        why = f"{shown(name)} is declared with {arities[name]} children, not {arity}."
        raise form.refused(why, "give it as many as its declaration has.")


def _is_option(form: Form) -> bool:
    return (form.token or "").startswith(":")


def _holds_only_values(host: HostEGraph, name: str, place: int) -> bool:
    """Whether an operator has rows, and each has a number or a string as its child at a place."""
    columns, names = host.columns, host.operators
    is_named = np.array([each == name for each in names], np.bool_)[columns.ops]
    is_value = np.array([bool(literal_sort(each)) for each in names], np.bool_)[columns.ops]
    starts = columns.child_offsets[:-1][is_named & (np.diff(columns.child_offsets) > place)]
    children = columns.children[starts + place]
    return len(children) > 0 and bool(np.isin(children, columns.classes[is_value]).all())
