"""Writes random kernels as source text, which CPython can run too.

A kernel has two integer types, and a buffer of each: `flat`, and `table` with two axes. A lane
keeps to its own part of both, so nothing races. A name's first letter says what it holds:

- `a`, `b`: a value of the first or second type, which wraps in CPython too.
- `i`, `j`: the same, but perhaps a plain `int` in CPython, as literals and `range` give. It is
  only ever combined with a value that wraps.
- `p`: a bool.
"""

import random
from dataclasses import dataclass, replace

from .wrapping import ATOMICS, TYPES

SLOTS = 4
"""The elements that a lane works on. One more in `flat` holds a hash of what the lane has seen."""

WIDE = ["u32", "i32", "u64", "i64"]
ARITHMETIC = ["+", "-", "*", "//", "%", "&", "|", "^", "+", "-"]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]
PLAIN = {"a": "i", "b": "j"}


@dataclass(frozen=True)
class Scope:
    """What holds at one point of a function."""

    assigned: frozenset
    results: str
    depth: int = 0
    in_loop: bool = False

    def plus(self, *names):
        return replace(self, assigned=self.assigned | {n for n in names if n.isidentifier()})

    def inside(self, loop=False):
        return replace(self, depth=self.depth + 1, in_loop=self.in_loop or loop)

    def names(self, letters):
        return sorted(name for name in self.assigned if name[0] in letters)


def indented(lines):
    return [f"    {line}" for line in lines]


class Expressions:
    """A `kind` is "a" or "b", for the kernel's first or second type."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.types = {"a": self.pick(WIDE), "b": self.pick(list(TYPES))}
        self.helpers = {}

    def chance(self, probability):
        return self.random.random() < probability

    def literal(self, kind):
        dtype = TYPES[self.types[kind]]
        # No 0 if unsigned, since the language refuses such comparisons as `x < 0`.
        signed = [0, -1, -3, dtype.lowest] if dtype.signed else []
        return str(self.pick([1, 2, 3, 5, 8, 100, dtype.lowest + 2**dtype.bits - 1, *signed]))

    def operand(self, scope, kind, depth):
        """A value that may be a plain `int` in CPython."""
        plain = scope.names(PLAIN[kind])
        if plain and self.chance(0.5):
            return self.pick(plain)
        return self.literal(kind) if self.chance(0.3) else self.value(scope, kind, depth)

    def pair(self, scope, kind, depth):
        operands = [self.value(scope, kind, depth), self.operand(scope, kind, depth)]
        return self.random.sample(operands, 2)

    def count(self, scope, kind, depth):
        if self.chance(0.5):
            return self.random.randrange(TYPES[self.types[kind]].bits)
        return self.value(scope, self.pick("ab"), depth)

    def index(self, scope, kind, depth):
        if self.chance(0.4):
            slot = self.pick([0, 1])
            return f"base + {slot}" if kind == "a" else f"lane, {slot}"
        value = self.value(scope, self.pick("ab"), depth)
        if kind == "a":
            return f"base + vy.i32({value} % {SLOTS})"
        # Now and then this falls off either end of the row.
        return f"lane, {value} % {SLOTS + 2} - 1"

    def element(self, scope, kind, depth):
        return f"{'flat' if kind == 'a' else 'table'}[{self.index(scope, kind, depth)}]"

    def atomic(self, scope, depth):
        name = self.pick(list(ATOMICS))
        operands = [self.operand(scope, "a", depth) for _ in range(1 + name.count("compare"))]
        return f"vy.atomic_{name}(flat, {self.index(scope, 'a', depth)}, {', '.join(operands)})"

    def clash(self, scope, depth):
        """A load and an atomic, often of one element, so that their order shows."""
        operands = self.random.sample([self.element(scope, "a", 0), self.atomic(scope, depth)], 2)
        return "(" + f" {self.pick(ARITHMETIC)} ".join(operands) + ")"

    def call(self, scope, name, depth):
        a, b = (self.value(scope, kind, depth) for kind in "ab")
        arguments = self.pick([f"{a}, {b}", f"{a}, {b}", f"b0={b}, a0={a}"])
        return f"{name}(flat, table, lane, base, {arguments})"

    def value(self, scope, kind, depth=2):
        """A value that wraps in CPython."""
        if depth <= 0 or self.chance(0.15):
            return (
                self.element(scope, kind, 0) if self.chance(0.3) else self.pick(scope.names(kind))
            )
        depth -= 1
        cast = f"vy.{self.types[kind]}"

        def value():
            return self.value(scope, kind, depth)

        def arithmetic():
            return "(" + f" {self.pick(ARITHMETIC)} ".join(self.pair(scope, kind, depth)) + ")"

        forms = [
            *[arithmetic] * 6,
            lambda: f"({value()} {self.pick(['<<', '>>'])} {self.count(scope, kind, depth)})",
            lambda: f"({value()} ** {self.pick([0, 1, 2, 3])})",
            lambda: (
                f"({self.pick(['-', '~', 'abs'][: 2 + TYPES[self.types[kind]].signed])}({value()}))"
            ),
            lambda: f"{self.pick(['min', 'max'])}({value()}, {value()})",
            lambda: f"({value()} if {self.condition(scope, depth)} else {value()})",
            lambda: f"({value()} {self.pick(['and', 'or'])} {value()})",
            lambda: f"{cast}({self.value(scope, self.pick('ab'), depth)})",
            lambda: f"{cast}({self.comparison(scope, depth)})",
            lambda: self.element(scope, kind, depth),
            lambda: f"{cast}({self.atomic(scope, depth)})",
        ]
        if kind == "a":
            forms += [lambda: self.atomic(scope, depth), lambda: self.clash(scope, depth)]
        if helpers := [name for name, results in self.helpers.items() if results == kind]:
            forms.append(lambda: self.call(scope, self.pick(helpers), depth))
        return self.pick(forms)()

    def comparison(self, scope, depth):
        kind = self.pick("ab")
        text = self.operand(scope, kind, depth)
        for _ in range(self.pick([1, 1, 2, 3])):
            text += f" {self.pick(COMPARISONS)} {self.value(scope, kind, depth)}"
        return f"({text})"

    def condition(self, scope, depth=2):
        forms = [
            lambda: self.comparison(scope, depth - 1),
            lambda: f"({self.value(scope, self.pick('ab'), depth - 1)} & 1)",
        ]
        if scope.names("p"):
            forms.append(lambda: self.pick(scope.names("p")))
        if depth > 0:
            left, right = (self.condition(scope, depth - 1) for _ in range(2))
            forms += [
                lambda: f"({left} {self.pick(['and', 'or'])} {right})",
                lambda: f"(not {left})",
            ]
        return self.pick(forms)()


class Statements(Expressions):
    """Each kind of statement gives its lines, and the scope that follows them."""

    def variable(self, letter):
        return f"{letter}{self.random.randrange(4)}"

    def target(self, scope, kind):
        return self.element(scope, kind, 1) if self.chance(0.35) else self.variable(kind)

    def assign(self, scope):
        kind = self.pick("ab")
        targets = [self.target(scope, kind) for _ in range(self.pick([1, 1, 1, 2]))]
        return [" = ".join([*targets, self.value(scope, kind)])], scope.plus(*targets)

    def assign_plain(self, scope):
        name = self.variable("i")
        value = self.pick([self.random.randrange(9), self.value(scope, "a", 1)])
        return [f"{name} = {value}"], scope.plus(name)

    def assign_bool(self, scope):
        name = self.variable("p")
        return [f"{name} = {self.comparison(scope, 1)}"], scope.plus(name)

    def augment(self, scope):
        kind = self.pick("ab")
        target = self.pick([self.element(scope, kind, 1), self.pick(scope.names(kind))])
        if self.chance(0.2):
            return [f"{target} {self.pick(['<<', '>>'])}= {self.count(scope, kind, 1)}"], scope
        return [f"{target} {self.pick(ARITHMETIC)}= {self.operand(scope, kind, 2)}"], scope

    def unpack(self, scope):
        helpers = [name for name, results in self.helpers.items() if len(results) > 1]
        if helpers and self.chance(0.6):
            helper = self.pick(helpers)
            kinds, values = self.helpers[helper], self.call(scope, helper, 1)
        else:
            kinds = self.random.choices("ab", k=self.pick([2, 3]))
            values = ", ".join(self.value(scope, kind, self.pick([0, 1])) for kind in kinds)
        targets = []
        for kind in kinds:
            targets.append(self.target(scope, kind))
            scope = scope.plus(targets[-1])
        return [f"{', '.join(targets)} = {values}"], scope

    def discard(self, scope):
        calls = [self.call(scope, helper, 1) for helper in self.helpers]
        return [self.pick([self.atomic(scope, 1), *calls])], scope

    def leave(self, scope):
        return f"return {', '.join(self.value(scope, kind, 1) for kind in scope.results)}".strip()

    def branch(self, scope):
        headers = self.pick([["if"], ["if"], ["if", "else"], ["if", "elif", "else"]])
        jumper = self.pick([*headers, None])
        lines, ends = [], [] if "else" in headers else [scope]
        for header in headers:
            lines.append("else:" if header == "else" else f"{header} {self.condition(scope)}:")
            body, end = self.block(scope.inside(), self.pick([1, 2]))
            if header == jumper:
                jumps = ["break", "continue"] * 2 if scope.in_loop else []
                body.append(self.pick([self.leave(end), *jumps]))
            else:
                ends.append(end)
            lines += indented(body)
        return lines, scope.plus(*frozenset.intersection(*(end.assigned for end in ends)))

    def for_range(self, scope):
        kind, step = self.pick("ab"), self.pick([1, 2, 3, -1, -2])
        start, span = self.pick(scope.names(kind)), f"({self.value(scope, kind, 1)} & 7)"
        forms = [
            f"{self.value(scope, kind, 1)} % 4",
            f"{start}, {start} {'+' if step > 0 else '-'} {span}, {step}",
            f"{span}, {self.value(scope, kind, 1)} & 7, {step}",
        ]
        if TYPES[self.types[kind]].signed:
            forms.append(f"{span}, 3, ({self.value(scope, kind, 1)} & 6) - 3")
        if kind == "a":
            forms += ["3", f"1, 6, {step}", f"4, -1, {-abs(step)}"]
        name = self.variable(PLAIN[kind])
        body, _ = self.block(scope.inside(loop=True).plus(name), self.pick([1, 2, 3]))
        return [f"for {name} in range({self.pick(forms)}):", *indented(body)], scope

    def while_loop(self, scope):
        counter = f"n{scope.depth}"
        body, _ = self.block(scope.inside(loop=True), self.pick([1, 2, 3]))
        if self.chance(0.3):
            header, body = "while True:", [f"if {counter} > 3:", "    break", *body]
        else:
            tests = self.random.sample([f"{counter} < 3", self.condition(scope, 1)], 2)
            header = f"while {' and '.join(tests)}:"
        return [f"{counter} = 0", header, *indented([f"{counter} += 1", *body])], scope

    def remember(self, name):
        """Without this, a wrong value that is later overwritten would go unseen."""
        return f"flat[base + {SLOTS}] = 31 * flat[base + {SLOTS}] + vy.{self.types['a']}({name})"

    def block(self, scope, length):
        forms = [self.assign, self.augment, self.unpack] * 2
        forms += [self.assign_plain, self.assign_bool, self.discard]
        if scope.depth < 3:
            nested = [self.branch, self.branch, self.for_range, self.for_range, self.while_loop]
            forms += nested * (2 if scope.depth == 0 else 1)
        lines = []
        for _ in range(length):
            more, scope = self.pick(forms)(scope)
            lines += more
        return [*lines, self.remember(self.pick(scope.names("abijp")))], scope


def generate(seed):
    """The source of a module that defines the kernel `main`, and the types of its two buffers."""
    writer = Statements(seed)
    a, b = (f"vy.{name}" for name in writer.types.values())
    buffers = f"flat: vy.ReadWrite[{a}], table: vy.ReadWrite2[{b}]"
    parameters = f"{buffers}, lane: vy.i32, base: vy.i32, a0: {a}, b0: {b}"
    given = frozenset({"a0", "b0"})
    lines = ["from __future__ import annotations"]
    for number in range(writer.pick([0, 1, 2])):
        results = writer.pick(["a", "b", "ab", "ba", "aa"])
        body, end = writer.block(Scope(given, results, depth=1), 2)
        lines += ["@vy.func", f"def helper{number}({parameters}):"]
        lines += indented([*body, writer.leave(end)])
        writer.helpers[f"helper{number}"] = results
    start = [
        "lane = vy.gid_x()",
        f"base = lane * {SLOTS + 1}",
        "a0, b0 = flat[base], table[lane, 0]",
    ]
    body, end = writer.block(Scope(given, results=""), 4)
    lines += ["@vy.kernel", f"def main({buffers}):"]
    lines += indented([*start, *body, *map(writer.remember, end.names("abijp"))])
    return "\n".join(lines) + "\n", list(writer.types.values())
