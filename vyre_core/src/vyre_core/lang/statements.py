"""Compiles the body of a kernel, or of one call of a helper."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from vyre_core.lang import (
    complex_numbers,
    components,
    jumps,
    lost_updates,
    memory,
    messages,
    operations,
    tables,
    vectors,
)
from vyre_core.lang.annotations import conformed, resolve
from vyre_core.lang.bindings import Path
from vyre_core.lang.builder import Builder
from vyre_core.lang.compounds import Method
from vyre_core.lang.expressions import Expressions, Inliner
from vyre_core.lang.memory import Place
from vyre_core.lang.scope import Scope
from vyre_core.lang.sums import BEFORE
from vyre_core.lang.values import Buffer, Complex, Range, Region, Statement, Term, Vector, described

# These change what the whole function means, even where no lane reaches them.
_NEVER = (ast.Yield, ast.YieldFrom, ast.Global, ast.Nonlocal)
_FIXES = {
    ast.Raise: 'write `assert False, "what went wrong"`.',
    ast.FunctionDef: "define the function outside, and mark it @vy.func.",
}


@dataclass
class _Loop:
    """The paths that leave a loop's iteration. An unrolled loop has regions to leave."""

    whole: Region | None = None
    iteration: Region | None = None
    breaks: list[Path] = field(default_factory=list)
    continues: list[Path] = field(default_factory=list)


class _Component(NamedTuple):
    """A part, of some `shape`, of the vector or the matrix that a local holds."""

    name: str
    shape: tuple[int, ...]
    positions: tuple[int | Term, ...]


class Body:
    """The function that `b.site` is in. Its methods give whether lanes go on past a statement."""

    def __init__(self, b: Builder, inline: Inliner) -> None:
        self.b = b
        self.definition = b.site.definition
        self.scope = Scope(b, self.definition)
        self.expressions = Expressions(b, self.scope, inline)
        self._loops: list[_Loop] = []

    def run(self) -> bool:
        """Compile the whole function, once its parameters are in `scope`."""
        for node in ast.walk(self.definition.tree):
            if isinstance(node, _NEVER):
                raise self._unsupported(node)
        return self._block(self.definition.tree.body)

    def return_(self, value: Any) -> None:
        """End the lane."""
        if value is not None:
            raise self.b.refusal("A kernel cannot return a value.", "store it in a buffer.")
        self.b.emit("return")

    def _unsupported(self, node: ast.stmt | ast.expr) -> Exception:
        return self.expressions.site(node).refusal(
            f"This kind of statement ({type(node).__name__}) is not in the kernel language.",
            _FIXES.get(type(node), "use assignments, if, for, while, break, continue and return."),
        )

    def _block(self, nodes: Sequence[ast.stmt]) -> bool:
        for node in nodes:
            with self.b.at(self.expressions.site(node)):
                if not self._statement(node):
                    return False
        return True

    def _statement(self, node: ast.stmt) -> bool:
        evaluate = self.expressions.value
        match node:
            case ast.Assign(targets, source):
                if isinstance(targets[0], ast.Tuple | ast.List) and len(targets) == 1:
                    value = self.expressions.unpacked(source, len(targets[0].elts))
                elif isinstance(targets[0], ast.Tuple | ast.List):
                    value = self.expressions.place(source, len(targets[0].elts))
                else:
                    value = evaluate(source)
                value = self.b.frozen(value) if len(targets) > 1 else value
                for target in targets:
                    self._assign(target, value)
            case ast.AnnAssign(ast.Name(name), annotation, initial):
                self._declare(name, annotation)
                if initial is not None:
                    self.scope.assign(name, evaluate(initial))
            case ast.AugAssign():
                self._update(node)
            case ast.Expr(source):
                if callable(result := evaluate(source)) or isinstance(result, Method):
                    raise self.b.refusal("This function is not called.", "add the parentheses.")
            case ast.Assert():
                return self._assert(node)
            case ast.If():
                return self._if(node)
            case ast.While(orelse=[_, *_]) | ast.For(orelse=[_, *_]):
                raise self.b.refusal("A loop cannot have an else.", "set a flag before the break.")
            case ast.While():
                return self._while(node)
            case ast.For():
                return self._for(node)
            case ast.Break() | ast.Continue():
                self._jump(isinstance(node, ast.Break))
                return False
            case ast.Return(result):
                self.return_(result and evaluate(result))
                return False
            case ast.Pass():
                pass
            case _:
                raise self._unsupported(node)
        return True

    def _declare(self, name: str, annotation: ast.expr) -> None:
        with self.b.at(self.expressions.site(annotation)):
            declared = resolve(self.b, self.definition, ast.unparse(annotation), self.scope.bound)
            if name in self.scope.changing and name in self.scope.bound:
                conformed(self.b, self.scope.bound[name], declared)
            self.scope.declared[name] = declared

    def _assign(self, target: ast.expr, value: Any, keep_constants: bool = False) -> None:
        b = self.b
        with b.at(self.expressions.site(target)):
            match target:
                case ast.Name(name):
                    self.scope.assign(name, value, keep_constants)
                case ast.Tuple(parts) | ast.List(parts):
                    items = tables.items(b, value)
                    if items is None or len(items) != len(parts):
                        raise b.refusal(
                            f"{len(parts)} targets cannot be assigned from {described(value)}.",
                            "give as many values as targets.",
                        )
                    names = (part.id if isinstance(part, ast.Name) else "t" for part in parts)
                    for part, item in zip(parts, [*map(b.frozen, items, names)], strict=True):
                        self._assign(part, item, keep_constants)
                case _:
                    self._store(self._target(target), value)

    def _target(self, node: ast.expr) -> Place | _Component:
        """Evaluate what is assigned, other than a name."""
        found = self._part(node) if isinstance(node, ast.Attribute | ast.Subscript) else None
        if not isinstance(found, Place | _Component):
            raise self.b.refusal(
                "Only names, elements of buffers and components of vectors can be assigned.",
                "use a buffer parameter, or vy.local(type, n) for an array of the lane's own.",
            )
        if isinstance(found, _Component):
            lost_updates.refuse(self.b, node)
        return found

    def _part(self, node: ast.expr) -> Any:
        b = self.b
        if not isinstance(node, ast.Attribute | ast.Subscript):
            value = self.expressions.value(node)
            is_local = isinstance(node, ast.Name) and self.scope.is_local(node.id)
            if isinstance(node, ast.Name) and is_local and isinstance(value, Vector):
                return _Component(node.id, value.shape, ())
            return value
        owner = self._part(node.value)
        if not isinstance(owner, _Component):
            return self.expressions.inside(owner, node)
        if isinstance(node, ast.Subscript):
            index = self.expressions.value(node.slice)
        elif len(owner.shape) == 1 and node.attr in vectors.COMPONENTS:
            index = vectors.component(b, owner.shape[0], node.attr)
        else:
            return None
        given = index if isinstance(index, tuple) else (index,)
        if len(given) > len(owner.shape):
            raise b.refusal(f"{owner.name!r} has fewer axes than indices.", "give one for each.")
        more = [components.position(b, *pair) for pair in zip(given, owner.shape, strict=False)]
        return _Component(owner.name, owner.shape[len(more) :], (*owner.positions, *more))

    def _store(self, target: Place | _Component, value: Any) -> None:
        if isinstance(target, Place):
            memory.store(self.b, target, value)
            return
        whole, value = self.scope.read(target.name), self.b.frozen(value)
        self.scope.assign(target.name, components.with_item(self.b, whole, target.positions, value))

    def _update(self, node: ast.AugAssign) -> None:
        b, evaluate = self.b, self.expressions.value
        if isinstance(node.target, ast.Name):
            value = self.expressions.binary(node.op, evaluate(node.target), evaluate(node.value))
            if isinstance(value, Vector):
                lost_updates.refuse(b, node.target)
            lost_updates.refuse_for_parameter(b, node.target)
            self.scope.assign(node.target.id, value)
            return
        target, adds = self._target(node.target), isinstance(node.op, ast.Add | ast.Sub)
        if isinstance(target, _Component):
            old = tables.item(b, self.scope.read(target.name), target.positions)
        else:
            target = replace(target, index=b.frozen(target.index, "index"))
            old = memory.load(b, target, BEFORE if adds else ".value")
        value = evaluate(node.value)
        if adds and isinstance(old, Complex):
            value = complex_numbers.promoted(b, value)  # Every part of a sum gets a term.
        self._store(target, self.expressions.binary(node.op, old, value))

    def _assert(self, node: ast.Assert) -> bool:
        b = self.b
        if isinstance(node.test, ast.Tuple):
            raise b.refusal(
                "This asserts a tuple, which is always true.",
                'remove the parentheses, as in `assert x > 0, "why"`.',
            )
        fails = operations.negation(b, self.expressions.condition(node.test))
        if fails is not False:
            failure: list[Statement] = []
            with b.into(failure):
                text = self.expressions.value(node.msg) if node.msg else ast.unparse(node.test)
                messages.emit(b, "fail", messages.shown(b, text))
            b.emit("if", b.scalar(fails), blocks=(failure, []))
        return True

    def _if(self, node: ast.If) -> bool:
        holds = self.expressions.condition(node.test)
        if isinstance(holds, bool):
            return self._block(node.body if holds else node.orelse)
        before, paths = self.scope.bound.path, []
        blocks: tuple[list[Statement], ...] = ([], [])
        for block, source in zip(blocks, (node.body, node.orelse), strict=True):
            self.scope.bound.follow(before)
            with self.b.into(block):
                if self._block(source):
                    paths.append(self.scope.bound.path)
        self.b.emit("if", holds, blocks=blocks)
        return self.scope.bound.merge(paths)

    def _jump(self, is_break: bool) -> None:
        loop = self._loops[-1]
        (loop.breaks if is_break else loop.continues).append(self.scope.bound.path)
        region = loop.whole if is_break else loop.iteration
        if region is None:
            self.b.emit("break" if is_break else "continue")
        else:
            jumps.leave(self.b, region)

    def _iteration(self, loop: _Loop, source: Sequence[ast.stmt], block: list[Statement]) -> None:
        self._loops.append(loop)
        with self.b.into(block):
            if self._block(source):
                loop.continues.append(self.scope.bound.path)
        self._loops.pop()

    def _while(self, node: ast.While) -> bool:
        b, before, loop = self.b, self.scope.bound.path, _Loop()
        body: list[Statement] = []
        with b.looping(), b.into(body):
            holds = test = self.expressions.condition(node.test)
            if isinstance(holds, Term) and body:
                stop = Statement("break", b.site)
                b.emit("if", b.scalar(operations.negation(b, holds)), blocks=([stop], []))
                test = True
            if holds is not False:
                self._iteration(loop, node.body, body)
        if holds is False:
            b.block += body
            return True
        self.scope.check_loop(before, before, loop.continues)
        b.emit("while", b.scalar(test), blocks=(body,))
        return self.scope.bound.merge(loop.breaks if holds is True else [before, *loop.breaks])

    def _for(self, node: ast.For) -> bool:
        items = self.expressions.value(node.iter)
        if isinstance(items, Range | range):
            return self._counted(node, items)
        if isinstance(items, Buffer) and len(items.shape) == 1:
            return self._counted(node, Range(0, items.shape[0]), items)
        if tables.is_table(items):
            return self._unrolled(node, tables.required_items(self.b, items))
        raise self.expressions.site(node.iter).refusal(
            f"A loop cannot run over {described(items)}.",
            "loop over a range, a tuple, or an array with one axis.",
        )

    def _counted(self, node: ast.For, items: Range | range, array: Buffer | None = None) -> bool:
        b, before, loop = self.b, self.scope.bound.path, _Loop()
        with b.at(self.expressions.site(node.iter)):
            bounds = b.bounds(items)
        body: list[Statement] = []
        with b.counting(ast.unparse(node.target), bounds, body) as counter:
            self._assign(
                node.target, memory.load(b, Place(array, (counter,))) if array else counter
            )
            entry = self.scope.bound.path
            self._iteration(loop, node.body, body)
        self.scope.check_loop(before, entry, loop.continues)
        return self.scope.bound.merge([before, *loop.breaks, *loop.continues])

    def _unrolled(self, node: ast.For, items: Sequence[Any]) -> bool:
        b, whole, goes_on = self.b, Region(), True
        exits: list[Path] = []
        for item in b.frozen(tuple(items)):
            b.count_work()
            iteration = Region()
            loop = _Loop(whole, iteration, exits)
            with b.into(whole.body):
                self._assign(node.target, item, keep_constants=True)
                self._iteration(loop, node.body, iteration.body)
                jumps.close(b, iteration)
            if not (goes_on := self.scope.bound.merge(loop.continues)):
                break
        jumps.close(b, whole)
        return self.scope.bound.merge([*exits, self.scope.bound.path] if goes_on else exits)
