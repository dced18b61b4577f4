"""A function's locals: which of them change, and what each holds on the path being read."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

from vyre_core.lang.annotations import conformed
from vyre_core.lang.bindings import Bindings, Path
from vyre_core.lang.builder import Builder
from vyre_core.lang.operations import captured
from vyre_core.lang.source import Definition
from vyre_core.lang.values import Buffer, Term, Vector, described, is_scalar, rebuilt


class Scope:
    """The locals of a kernel, or of one call of a helper.

    `bound` has the locals that every path to this point has assigned. One that is assigned in
    a single place is bound to its value. Any other is bound to a variable, always the same one.
    """

    def __init__(self, b: Builder, definition: Definition) -> None:
        self._b = b
        self._definition = definition
        self._locals, self.changing = _survey(definition.tree)
        self._variables: dict[tuple[str, tuple[int, ...]], Term] = {}
        self._inner: Mapping[str, Any] = {}
        self.bound = Bindings()
        self.declared: dict[str, Any] = {}

    def is_local(self, name: str) -> bool:
        """Whether the function assigns this name anywhere."""
        return name in self._locals or name in self._inner

    @contextmanager
    def shadowed(self, names: Mapping[str, Any]) -> Iterator[None]:
        """Put a comprehension's own names in front of all others."""
        outer, self._inner = self._inner, {**self._inner, **names}
        yield
        self._inner = outer

    def read(self, name: str) -> Any:
        """The value of a local, or of a name from an enclosing scope."""
        if name in self._inner:
            return self._inner[name]
        if name in self.bound:
            return self.bound[name]
        if self.is_local(name):
            raise self._b.refusal(
                f"{name!r} is not assigned on every path to here, or names different buffers "
                "or kinds of value.",
                "give it a value of its kind, such as 0.0, vy.vec3() or 0j, before the if or the "
                "loop that assigns it. To choose a buffer, use each in its own branch, as in "
                "a[i] if c else b[i].",
            )
        try:
            value = self._definition[name]
        except KeyError:
            raise self._b.refusal(
                f"The name {name!r} is not defined.", "define it before the kernel, or mend it."
            ) from None
        self._b.captures.note_name(self._definition, name, value)
        return captured(self._b, value)

    def assign(self, name: str, value: Any, keep_constants: bool = False) -> None:
        """Bind a local. With `keep_constants`, a Python number stays one if the name allows."""
        value = conformed(self._b, value, self.declared.get(name))
        self.bound.set(name, self._stored(name, (), value, keep_constants))

    def _stored(self, name: str, path: tuple[int, ...], value: Any, keep_constants: bool) -> Any:
        b = self._b
        if isinstance(value, tuple):
            parts = enumerate(b.frozen(value, name))
            if isinstance(value, Vector) and name in _subscripted(self._definition.tree):
                self.changing |= {name}
            stored = [self._stored(name, (*path, k), part, keep_constants) for k, part in parts]
            return rebuilt(value, stored)
        if not is_scalar(value):
            return value
        if isinstance(value, Term) and value.op == "literal":
            value = replace(value, name=name)
        if name not in self.changing and (keep_constants or isinstance(value, bool)):
            return b.frozen(value, name)
        if name not in self.changing:
            term = b.frozen(value, name) if isinstance(value, Term) else None
            return term or replace(b.scalar(value), name=name)
        if (name, path) not in self._variables:
            self._variables[name, path] = b.variable(name, value, mutable=True)
        b.assign(self._variables[name, path], value)
        return self._variables[name, path]

    def check_loop(self, before: Path, entry: Path, ends: Iterable[Path]) -> None:
        """Refuse a loop whose next iteration would need other bindings than it was compiled with.

        `entry` follows `before` once the loop's own names are bound, and `ends` follow `entry`.
        """
        for end in ends:
            for name, value in Bindings.rebound(before, entry, end):
                raise self._b.refusal(
                    f"{name!r} is {described(value)}, and this loop makes it something else.",
                    "use another name. To swap buffers, index one array by the counter's parity."
                    if isinstance(value, Buffer)
                    else "start it as what it will be, such as vy.vec3() or 0j.",
                )


@lru_cache(1024)
def _survey(function: ast.FunctionDef) -> tuple[frozenset[str], frozenset[str]]:
    """A function's locals, and those of them that need a variable."""
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    loops = [node for node in nodes if isinstance(node, ast.For)]
    targets = {name for loop in loops for name in _names(loop.target, ast.Store)}
    bare = {node.target for node in nodes if isinstance(node, ast.AnnAssign) and not node.value}
    stores = [name for statement in function.body for name in _names(statement, ast.Store)]

    counts = Counter(node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg))
    counts.update(name.id for name in stores if name not in targets and name not in bare)
    counts.update({name.id for name in targets})  # Loops one after another may share a name.
    changing = {name for name, count in counts.items() if count > 1}
    for node in nodes:
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            changing.add(node.target.id)

    # A name that is read outside the loops that assign it holds whatever the last iteration left.
    looped: set[str] = set()
    read_inside: set[ast.Name] = set()
    for loop in loops:
        inner = {name.id for part in loop.body for name in _names(part, ast.Store)}
        own = {name.id for name in _names(loop.target, ast.Store)}
        changing |= own & inner
        looped |= (assigned := own | inner)
        reads = (read for part in loop.body for read in _names(part, ast.Load))
        read_inside.update(read for read in reads if read.id in assigned)
    changing |= looped & {read.id for read in _names(function, ast.Load) if read not in read_inside}
    return frozenset({*counts, *(name.id for name in stores)}), frozenset(changing)


@lru_cache(1024)
def _subscripted(function: ast.FunctionDef) -> frozenset[str]:
    """The names of which a part is assigned, as in `v.x = 1` or `m[0][1] += 2`."""
    names = set()
    for node in ast.walk(function):
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            owner = node.value
            while isinstance(owner, ast.Attribute | ast.Subscript):
                owner = owner.value
            names |= {owner.id} if isinstance(owner, ast.Name) else set()
    return frozenset(names)


def _names(tree: ast.AST, use: type[ast.expr_context]) -> list[ast.Name]:
    """The function's own names in a piece of it, and so not those that a comprehension binds."""
    nodes = list(ast.walk(tree))
    inner: set[ast.AST] = set()
    for node in nodes:
        if isinstance(node, ast.ListComp | ast.GeneratorExp):
            own = {name.id for each in node.generators for name in _names(each.target, ast.Store)}
            parts = set(ast.walk(node)) - set(ast.walk(node.generators[0].iter))
            inner |= {part for part in parts if isinstance(part, ast.Name) and part.id in own}
    names = (node for node in nodes if isinstance(node, ast.Name) and node not in inner)
    return [name for name in names if isinstance(name.ctx, use)]
