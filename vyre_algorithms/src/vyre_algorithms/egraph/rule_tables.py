"""Rules as tables of numbers, so that one kernel, compiled once, runs any of them.

| Table | A row for each |
|---|---|
| `symbols` | operator and arity that the rules name, in ascending order |
| `shapes` | subpattern with its variables left blank. Rules share them. |
| `parts` | child of a shape: its own shape, or NONE for a variable |
| `atoms` | operator of a left side, breadth first |
| `checks` | pair of registers that hold the same variable |
| `nodes`, `operands` | operator of a right side, children first, and each child's register |
| `rules` | rule, and one more, where the last rule's rows of the other tables end |

A lane keeps the classes of a match in registers. Register 0 is the class that matched.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

import vyre_core as vy
from vyre_algorithms._integers import Words
from vyre_algorithms._memory import Memory
from vyre_algorithms.egraph.passes import NONE
from vyre_algorithms.egraph.syntax import Node, Term
from vyre_algorithms.egraph.vocabulary import Symbol, Vocabulary

OP, ARITY, IS_UNEXTRACTABLE = range(3)  # the columns of `symbols`
SYMBOL, FIRST_CHILD, HEIGHT = range(3)  # of `shapes`; the first two also of `nodes`
SHAPE, FIRST_REGISTER, FIRST_SUBATOM = range(3)  # of `atoms`
FIRST_ATOM, FIRST_CHECK, FIRST_NODE, NODE_REGISTER, RESULT, FASTEST_ATOM = range(6)  # of `rules`


class Tables(NamedTuple):
    """The tables on the device."""

    symbols: vy.Read2[vy.u32]
    shapes: vy.Read2[vy.u32]
    parts: vy.Read[vy.u32]
    atoms: vy.Read2[vy.u32]
    checks: vy.Read2[vy.u32]
    nodes: vy.Read2[vy.u32]
    operands: vy.Read[vy.u32]
    rules: vy.Read2[vy.u32]


class RuleTables:
    """The tables on the host, and the greatest sizes that a rule has."""

    def __init__(
        self,
        rewrites: Sequence[tuple[Term, Term]],
        vocabulary: Vocabulary,
        costs: Mapping[str, float],
    ) -> None:
        named = {
            (node.name, len(node.children)): vocabulary.symbol(node.name, len(node.children), costs)
            for rewrite in rewrites
            for side in rewrite
            for node in side
            if not node.is_variable
        }
        self.symbols: list[Symbol] = sorted(set(named.values()))
        numbers = {symbol: number for number, symbol in enumerate(self.symbols)}
        self._numbers = {key: numbers[symbol] for key, symbol in named.items()}
        self._shape_numbers: dict[tuple[int, tuple[int, ...]], int] = {}
        self._shapes: list[tuple[int, int, int]] = []
        self._parts: list[int] = []
        self._atoms: list[tuple[int, int, int]] = []
        self._checks: list[tuple[int, int]] = []
        self._nodes: list[tuple[int, int]] = []
        self._operands: list[int] = []
        self._rules: list[tuple[int, ...]] = []
        self.most_registers = 0
        for left, right in rewrites:
            starts = len(self._atoms), len(self._checks), len(self._nodes)
            variables = self._add_left(left)
            result = self._add_right(right, variables, len(left))
            self._rules.append((*starts, len(left), result, self._fastest(starts[0])))
        self._rules.append((len(self._atoms), len(self._checks), len(self._nodes), 0, 0, 0))

        rules, shapes = _table(self._rules, 6), _table(self._shapes, 3)
        self.most_atoms = int(np.diff(rules[:, FIRST_ATOM]).max(initial=0))
        self.most_nodes = int(np.diff(rules[:, FIRST_NODE]).max(initial=1))
        self.most_children = max((self.symbols[s].arity for s, _ in self._nodes), default=0)
        self.height = int(shapes[:, HEIGHT].max(initial=0)) + 1
        self.shape_symbols = shapes[:, SYMBOL]
        self.rule_shapes = _table(self._atoms, 3)[rules[:-1, FIRST_ATOM], SHAPE]
        self.arities = np.array([symbol.arity for symbol in self.symbols])

    def upload(self, memory: Memory) -> Tables:
        """The tables, in new arrays."""
        symbols = [(each.op, each.arity, each.is_unextractable) for each in self.symbols]
        tables = (
            _table(symbols, 3),
            _table(self._shapes, 3),
            np.array(self._parts, np.uint32),
            _table(self._atoms, 3),
            _table(self._checks, 2),
            _table(self._nodes, 2),
            np.array(self._operands, np.uint32),
            _table(self._rules, 6),
        )
        return Tables(*map(memory.array, tables))

    def _add_left(self, pattern: Term) -> dict[Node, int]:
        """Add a pattern's atoms and checks, and give the register of each variable."""
        shapes: list[int] = []
        for node in pattern:
            parts = tuple(shapes[child] for child in node.children)
            shapes.append(NONE if node.is_variable else self._shape(self._symbol(node), parts))
        variables: dict[Node, int] = {}
        places, atom_count = [len(pattern) - 1], 1
        for register, place in enumerate(places):
            node = pattern[place]
            if not node.is_variable:
                self._atoms.append((shapes[place], len(places), atom_count))
                places += node.children
                atom_count += sum(shapes[child] != NONE for child in node.children)
            elif variables.setdefault(node, register) != register:
                self._checks.append((variables[node], register))
        return variables

    def _add_right(self, pattern: Term, variables: dict[Node, int], free: int) -> int:
        """Add a pattern's nodes, which take the registers from `free` on, and give its top's."""
        registers: list[int] = []
        for node in pattern:
            if node.is_variable:
                registers.append(variables[node])
            else:
                self._nodes.append((self._symbol(node), len(self._operands)))
                self._operands += [registers[child] for child in node.children]
                registers.append(free)
                free += 1
        self.most_registers = max(self.most_registers, free)
        return registers[-1]

    def _fastest(self, first_atom: int) -> int:
        """The atom whose row changes from one match to the next: the first subatom's, and so on."""
        atoms, atom = self._atoms[first_atom:], 0
        while self._shapes[atoms[atom][SHAPE]][HEIGHT]:
            atom = atoms[atom][FIRST_SUBATOM]
        return atom

    def _symbol(self, node: Node) -> int:
        return self._numbers[node.name, len(node.children)]

    def _shape(self, symbol: int, parts: tuple[int, ...]) -> int:
        if (symbol, parts) not in self._shape_numbers:
            self._shape_numbers[symbol, parts] = len(self._shapes)
            heights = [self._shapes[part][HEIGHT] + 1 for part in parts if part != NONE]
            self._shapes.append((symbol, len(self._parts), max(heights, default=0)))
            self._parts += parts
        return self._shape_numbers[symbol, parts]


def _table(rows: Sequence[Sequence[int]], width: int) -> Words:
    return np.array(rows, np.uint32).reshape(-1, width)
