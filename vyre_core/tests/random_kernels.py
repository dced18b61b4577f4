"""Writes random kernels as source text, which CPython can run too.

A kernel has two integer types, and a buffer of each: `flat`, and `table` with two axes. Floats are
in `singles` and `doubles`. A lane keeps to its own part of all four, so nothing races. Some
kernels index outside them. A name's first letter says what it holds:

- `a`, `b`: a value of the first or second type, which wraps in CPython too.
- `i`, `j`: the same, but perhaps a plain `int` in CPython, as literals and `range` give. It is
  only ever combined with a value that wraps.
- `x`, `y`: an f32 or an f64.
- `k`: a plain `int`, which stays far within 32 bits, and may meet any type.
- `c`: a plain `int` that is assigned once, and whose square needs 64 bits.
- `s`: a plain `float` that meets only f32.
- `t`: a plain `float` that is cast to f64, and may meet f32 as well.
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
FLOATS = {"x": "f32", "y": "f64"}
FRACTIONS = ["0.1", "0.5", "-0.3", "2.7", "1e-3", "1e9"]
BUFFERS = "flat, table, singles, doubles"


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
    """A `kind` is "a" or "b", for the kernel's first or second type, or "x" or "y" for a float."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.types = {"a": self.pick(WIDE), "b": self.pick(list(TYPES))}
        self.helpers = {}
        self.carelessness = self.pick([0, 0, 0.02, 0.1])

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
        if self.chance(0.002):  # This may not fit, and is then to be refused.
            return self.whole(scope, 1)
        return self.literal(kind) if self.chance(0.3) else self.value(scope, kind, depth)

    def whole(self, scope, depth=2):
        """A plain int."""
        name = self.pick(scope.names("k"))
        if depth <= 0 or self.chance(0.3):
            return name
        inner, small = self.whole(scope, depth - 1), self.pick([1, 2, 3, 7])
        forms = [
            lambda: f"({inner} {self.pick(['+', '-', '*', '//', '%', '>>', '&', '^'])} {small})",
            lambda: f"({inner} {self.pick('+-')} {name})",
            lambda: f"{self.pick(['-', 'abs'])}({inner})",
            lambda: f"{self.pick(['min', 'max'])}({inner}, {name})",
            lambda: f"({inner} if {self.condition(scope, 0)} else {small})",
            lambda: f"(c0 * c0 // {self.pick([10**8, 3**17])})",
            lambda: f"int({self.tame(scope)})",
            lambda: f"int({self.value(scope, self.pick('ab'), 0)} & 63)",
        ]
        return self.pick(forms)()

    def large(self, scope):
        """A plain int that may need 64 bits."""
        return self.pick(["c0 * c0", f"c0 * c0 * {self.whole(scope, 0)}", self.whole(scope)])

    def tame(self, scope):
        """A float that Python's `int` can take."""
        name = self.pick(scope.names("xy"))
        return f"{name} if abs({name}) < 99 else -1.5"

    def fraction(self, scope, kind, depth=1):
        """A plain float, which is to meet the kind's type. Python does not work it out alone."""
        integer, literal = self.value(scope, self.pick("ab"), 0), self.pick(FRACTIONS)
        forms = [
            self.pick(scope.names("s" if kind == "x" else "t")),
            f"float({self.pick([integer, self.whole(scope, 1)])})",
            f"({integer} {self.pick('+-*/')} {literal})",
            f"({integer} / 7)",
        ]
        if kind == "y":
            forms += [f"({self.large(scope)} * {literal})", f"({self.whole(scope, 1)} / 3)"]
        if depth > 0:
            inner = self.fraction(scope, kind, depth - 1)
            forms += [f"({inner} {self.pick('+-*/')} {literal})", f"({inner} + {forms[0]})"]
        return self.pick(forms)

    def beside_real(self, scope, kind, depth):
        """What may be combined with a float of this kind."""
        forms = [
            *[lambda: self.real(scope, kind, depth)] * 2,
            *[lambda: self.fraction(scope, kind)] * 2,
            lambda: self.pick([*FRACTIONS, "2", "-3"]),
            lambda: self.pick(scope.names("t")),
            lambda: f"({self.large(scope)})",
        ]
        return self.pick(forms)()

    def real(self, scope, kind, depth=2):
        """An f32 or an f64."""
        if depth <= 0 or self.chance(0.15):
            return (
                self.element(scope, kind, 0) if self.chance(0.3) else self.pick(scope.names(kind))
            )
        depth -= 1
        cast, value = f"vy.{FLOATS[kind]}", self.real(scope, kind, depth)

        def pair():
            return self.random.sample([value, self.beside_real(scope, kind, depth)], 2)

        forms = [
            *[lambda: "(" + f" {self.pick('+-*/')} ".join(pair()) + ")"] * 6,
            lambda: f"{self.pick(['-', 'abs', 'vy.sqrt', 'vy.floor'])}({value})",
            lambda: f"{self.pick(['min', 'max'])}({', '.join(pair())})",
            lambda: f"({value} if {self.condition(scope, depth)} else {value} * 0.5)",
            lambda: f"{cast}({self.real(scope, self.pick('xy'), depth)})",
            lambda: f"{cast}({self.value(scope, self.pick('ab'), depth)})",
            lambda: f"{cast}({self.pick([self.fraction(scope, kind), self.large(scope)])})",
        ]
        return self.pick(forms)()

    def pair(self, scope, kind, depth):
        operands = [self.value(scope, kind, depth), self.operand(scope, kind, depth)]
        return self.random.sample(operands, 2)

    def count(self, scope, kind, depth):
        if self.chance(0.5):
            return self.random.randrange(TYPES[self.types[kind]].bits)
        return self.value(scope, self.pick("ab"), depth)

    def index(self, scope, kind, depth):
        if self.chance(self.carelessness):
            stray = self.stray(scope)
            if kind != "a":
                return self.pick([f"lane, {stray}", f"lane if {stray} < 3 else lane - 99, 0"])
            return f"base if {stray} < 3 else {self.pick(['-1', 'len(flat)', 'lane - len(flat)'])}"
        if self.chance(0.4):
            slot = self.pick([0, 1])
            return f"base + {slot}" if kind == "a" else f"lane, {slot}"
        value = self.value(scope, self.pick("ab"), depth)
        if kind == "a":
            return f"base + vy.i32({value} % {SLOTS})"
        return f"lane, {self.pick([value, value, self.whole(scope, depth)])} % {SLOTS}"

    def stray(self, scope):
        """An index that has no side effects, and may fall off either end of a row."""
        name = self.pick(scope.names("abk"))
        return f"({name if name[0] == 'k' else f'vy.i32({name})'} % {SLOTS + 2} - 1)"

    def guarded(self, scope, depth):
        """A load from `table` that would fall outside it, if Python evaluated it."""
        at, other = self.stray(scope), self.value(scope, "b", depth)
        forms = [
            f"(table[lane, {at}] if 0 <= {at} < {SLOTS} else {other})",
            f"({other} if {at} < 0 or {at} >= {SLOTS} or table[lane, {at}] > 1 else b0)",
            f"(b0 if -1 < {at} < {SLOTS} > vy.i32(table[lane, {at}]) else {other})",
        ]
        return self.pick(forms)

    def item(self, scope, kind, depth):
        """An item of a tuple, which counts from its end as Python's does."""
        items = f"({', '.join(self.value(scope, kind, depth) for _ in range(3))})"
        at = self.stray(scope)
        if self.chance(5 * self.carelessness):
            return f"{items}[{self.pick([at, f'-{at}'])}]"
        return self.pick([f"{items}[{at} - 2]", f"({items}[{at}] if {at} < 3 else {kind}0)"])

    def element(self, scope, kind, depth):
        buffer = {"a": "flat", "b": "table", "x": "singles", "y": "doubles"}[kind]
        return f"{buffer}[{self.index(scope, kind, depth)}]"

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
        reals = f"{self.real(scope, 'x', 0)}, {self.real(scope, 'y', 0)}"
        plain = f"{self.whole(scope, 0)}, c0, {self.fraction(scope, 'x', 0)}, t0"
        return f"{name}({BUFFERS}, lane, base, {reals}, {plain}, {arguments})"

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
            lambda: f"{cast}({self.real(scope, self.pick('xy'), depth)})",
            lambda: f"{cast}({self.large(scope)})",
            lambda: f"{cast}({self.guarded(scope, depth)})",
            lambda: self.item(scope, kind, 0),
        ]
        if kind == "a":
            forms += [lambda: self.atomic(scope, depth), lambda: self.clash(scope, depth)]
            forms += [lambda: f"({value()} {self.pick('+-*^')} {self.whole(scope)})"] * 2
        if helpers := [name for name, results in self.helpers.items() if results == kind]:
            forms.append(lambda: self.call(scope, self.pick(helpers), depth))
        return self.pick(forms)()

    def comparison(self, scope, depth):
        kind, compares = self.pick("ab"), self.pick(COMPARISONS)
        if self.chance(0.2):
            kind = self.pick("xy")
            return (
                f"({self.real(scope, kind, depth)} {compares} {self.beside_real(scope, kind, 0)})"
            )
        if self.chance(0.2):
            # No type holds both a negative number and every u64.
            is_typed = self.types[kind] != "u64" and self.chance(0.6)
            other = self.value(scope, kind, depth) if is_typed else self.large(scope)
            return f"({self.whole(scope, depth)} {compares} {other})"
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

    def assign_whole(self, scope):
        name, known = self.variable("k"), self.pick(scope.names("k"))
        if self.chance(0.5):
            return [f"{known} {self.pick('+-')}= {self.pick([1, 1, 5])}"], scope
        value = self.pick([self.random.randrange(9), f"{self.whole(scope)} % 100 - 50"])
        return [f"{name} = {value}"], scope.plus(name)

    def assign_fraction(self, scope):
        letter, kind = self.pick(["sx", "ty"])
        name, operator = self.variable(letter), "="
        if name in scope.assigned and self.chance(0.6):
            operator = self.pick(["+=", "*="])
        value = self.pick([self.pick(FRACTIONS), self.fraction(scope, kind)])
        return [f"{name} {operator} {value}", self.remember(name)], scope.plus(name)

    def assign_real(self, scope):
        kind = self.pick("xy")
        target, value = self.target(scope, kind), self.real(scope, kind)
        if not target.isidentifier():
            return [f"{target} = {self.pick([value, self.fraction(scope, kind)])}"], scope
        start = [f"{target} = {self.pick([0, 0.1])}"] if self.chance(0.3) else []
        return [*start, f"{target} {'+=' if start else '='} {value}"], scope.plus(target)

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
        if self.chance(0.25):
            name, end = self.variable("k"), f"{self.whole(scope, 1)} % 4"
            forms = [end, f"{end} - 1", f"-2, {end}", f"{end}, -2, -1", f"1, 6, {step}"]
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
        if name[0] in "xs":
            name = f"vy.bitcast(vy.f32({name}), vy.i32)"
        elif name[0] in "yt":
            name = f"vy.bitcast(vy.f64({name}), vy.i64) % 1000003"
        return f"flat[base + {SLOTS}] = 31 * flat[base + {SLOTS}] + vy.{self.types['a']}({name})"

    def block(self, scope, length):
        forms = [self.assign, self.augment, self.unpack] * 2
        forms += [self.assign_plain, self.assign_bool, self.discard]
        forms += [self.assign_whole, self.assign_fraction, self.assign_real] * 2
        if scope.depth < 3:
            nested = [self.branch, self.branch, self.for_range, self.for_range, self.while_loop]
            forms += nested * (2 if scope.depth == 0 else 1)
        lines = []
        for _ in range(length):
            more, scope = self.pick(forms)(scope)
            lines += more
        return [*lines, self.remember(self.pick(scope.names("abijpkxy")))], scope


def generate(seed):
    """The source of a module that defines the kernel `main`, and its two integer types.

    The kernel's last parameter has a bit for each lane that is to do anything.
    """
    writer = Statements(seed)
    a, b = (f"vy.{name}" for name in writer.types.values())
    buffers = f"flat: vy.ReadWrite[{a}], table: vy.ReadWrite2[{b}]"
    buffers += ", singles: vy.ReadWrite2[vy.f32], doubles: vy.ReadWrite2[vy.f64]"
    numbers = f"x0, y0: float, k0: int, c0: int, s0: float, t0, a0: {a}, b0: {b}"
    parameters = f"{buffers}, lane: vy.i32, base: vy.i32, {numbers}"
    given = frozenset({"a0", "b0", "x0", "y0", "k0", "s0", "t0"})
    lines = ["from __future__ import annotations"]
    for number in range(writer.pick([0, 1, 2])):
        results = writer.pick(["a", "b", "ab", "ba", "aa"])
        body, end = writer.block(Scope(given, results, depth=1), 2)
        lines += ["@vy.func", f"def helper{number}({parameters}):"]
        lines += indented([*body, writer.leave(end)])
        writer.helpers[f"helper{number}"] = results
    start = [
        "lane = vy.gid_x()",
        "if not chosen >> lane & 1:",
        "    return",
        f"base = lane * {SLOTS + 1}",
        "a0, b0 = flat[base], table[lane, 0]",
        "x0, y0 = singles[lane, 0], doubles[lane, 0]",
        f"c0 = {writer.pick([65536, 100000, 123457])}",
        writer.remember("t0"),
    ]
    body, end = writer.block(Scope(given, results=""), 4)
    lines += ["@vy.kernel", f"def main({buffers}, k0: int, s0: float, t0: float, chosen: vy.i32):"]
    lines += indented([*start, *body, *map(writer.remember, end.names("abijpkxy"))])
    return "\n".join(lines) + "\n", list(writer.types.values())
