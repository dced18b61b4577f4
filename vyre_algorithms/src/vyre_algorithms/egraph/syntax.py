"""Reads s-expressions, without recursion, as terms and patterns. Symbols stay text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import vyre_core as vy
from vyre_algorithms.egraph.terms import BINDER, atom
from vyre_core.plugin import shown

_TOKEN = re.compile(r'\s+|;.*|([()]|"(?:[^"\\\n]|\\.)*"|[^\s()";]+|")')
_LITERALS = re.compile(
    r"(?P<i64>-?[0-9]+)|(?P<f64>-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|NaN|-?inf)"
    r'|(?P<bool>true|false)|(?P<String>".*")'
)
_TERM_FIX = "write a term as a symbol, or as (operator child ...)."


class Form(NamedTuple):
    """A token as it is written, or else a list of `items`, and the line on which it starts."""

    line: int
    token: str | None
    items: list[Form]

    @property
    def head(self) -> str | None:
        """The token with which a list starts."""
        return self.items[0].token if self.items else None

    def refused(self, why: str, fix: str) -> vy.InvalidInput:
        """An error that names the line."""
        return vy.InvalidInput(f"line {self.line}: {why}", fix)


class Node(NamedTuple):
    """An operator over earlier nodes of its term, by their places, or else a variable."""

    name: str
    children: tuple[int, ...] = ()
    is_variable: bool = False


Term = tuple[Node, ...]  # The last node is the top.


def read_forms(text: str) -> list[Form]:
    """The s-expressions in a text. A semicolon starts a comment."""
    line, stack = 1, [Form(1, None, [])]
    for found in _TOKEN.finditer(text):
        token = found[1]
        form = Form(line, None if token == "(" else token, [])
        if token is None:
            line += found[0].count("\n")
        elif token == '"':
            raise form.refused("a string is not closed.", 'end it with " on the same line.')
        elif token != ")":
            stack[-1].items.append(form)
            stack += [form] * (token == "(")
        elif len(stack) == 1:
            raise form.refused("a ) closes nothing.", "take it out, or add its (.")
        else:
            stack.pop()
    if len(stack) > 1:
        raise stack[1].refused("a ( is never closed.", "add its ).")
    return stack[0].items


def read_term(name: str, text: object, has_variables: bool = False) -> Term:
    """The one term or pattern in a caller's argument."""
    if not isinstance(text, str):
        raise vy.InvalidInput(f"{name} is {shown(text)}.", 'give text, such as "(+ a b)".')
    try:
        forms = read_forms(text)
        if len(forms) != 1:
            raise vy.InvalidInput(f"it holds {len(forms)} terms.", _TERM_FIX)
        return term_of(forms[0], has_variables)
    except vy.InvalidInput as error:
        why = error.message if "\n" in text else error.message.removeprefix("line 1: ")
        raise vy.InvalidInput(f"{name} is {shown(text)}: {why}", error.fix) from None


def read_terms(terms: object) -> list[Term]:
    """A caller's list of terms, or one term."""
    terms = [terms] if isinstance(terms, str) else terms
    if not isinstance(terms, Iterable):
        raise vy.InvalidInput(f"terms is {shown(terms)}.", 'give a list, such as ["(+ a b)"].')
    return [read_term(f"terms[{index}]", text) for index, text in enumerate(terms)]


def term_of(form: Form, has_variables: bool = False) -> Term:
    """A form's nodes. A `let*` round it names subterms, and in a pattern `?x` is a variable."""
    nodes: list[Node] = []
    names: dict[str | None, int] = {}

    def add(top: Form) -> int:
        places: list[int] = []
        for part in bottom_up(top):
            if part.token in names:
                places.append(names[part.token])
                continue
            token, start = part.token or part.head, len(places) - len(part.items[1:])
            if token is None or token == BINDER:
                raise part.refused("a list does not start with an operator.", _TERM_FIX)
            is_variable = token.startswith("?")
            if is_variable and (part.items or not has_variables):
                fix = (
                    f"use variables only as a rule's leaves, or write the symbol as {atom(token)}."
                )
                raise part.refused(f"{shown(token)} is a variable.", fix)
            nodes.append(Node(symbol_of(part, token), tuple(places[start:]), is_variable))
            places[start:] = [len(nodes) - 1]
        return places[0]

    if form.head == BINDER and not has_variables:
        bindings = form.items[1].items if len(form.items) == 3 else []
        if not bindings or not all(len(pair.items) == 2 and pair.head for pair in bindings):
            raise form.refused("a let* is ill-formed.", "write (let* ((name term) ...) term).")
        for pair in bindings:
            names[pair.head] = add(pair.items[1])
        form = form.items[2]
    top = add(form)
    return tuple(nodes[: top + 1])


def bottom_up(top: Form) -> Iterator[Form]:
    """A form and its operands at every depth, each after its own operands."""
    order, stack = [], [top]
    while stack:
        order.append(stack.pop())
        stack += order[-1].items[1:]
    return reversed(order)


def symbol_of(form: Form, token: str) -> str:
    """The text that a token stands for. Quotes that it does not need are part of it."""
    if not token.startswith('"'):
        return token
    try:
        text: str = json.loads(token, strict=False)
    except ValueError:
        raise form.refused(f"{shown(token)} has a bad escape.", "write it as JSON does.") from None
    return token if atom(text) == text else text


def literal_sort(token: str) -> str | None:
    """The sort in which egglog takes a token as a value, if it does."""
    found = _LITERALS.fullmatch(token)
    return found.lastgroup if found else None
