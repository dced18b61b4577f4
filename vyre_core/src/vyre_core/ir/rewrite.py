"""Rebuilds a typed body with some of its parts replaced."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from vyre_core.ir.expr import Expr, typed, walk
from vyre_core.ir.node import ACCESSES, LOOPS, Node, statements
from vyre_core.ir.terms import BOOL, FALSE, TRUE, apply, variable, with_operands

Body = tuple[Node, ...]

_BUFFER_OPS = {"buffer_len", "shape", "next_round", *ACCESSES}
_VALUE_OPS = {"var", "scalar", "let", "assign", "loop"}


def rewrite(
    body: Sequence[Node],
    on_expr: Callable[[Expr], Expr] | None = None,
    on_node: Callable[[Node], Iterable[Node]] | None = None,
) -> Body:
    """The body with each expression and each statement replaced, from the leaves up.

    A new statement without a source line gets that of the one that it replaces.
    """
    done: dict[Expr, Expr] = {}

    def block(nodes: Sequence[Node]) -> Body:
        made: list[Node] = []
        for node in nodes:
            args = rewritten(node.args, on_expr, done) if on_expr else node.args
            node = with_parts(node, args, tuple(map(block, node.blocks)))
            made += located(on_node(node), node) if on_node else (node,)
        return tuple(made)

    return block(body)


def rewritten(
    roots: Sequence[Expr], on_expr: Callable[[Expr], Expr], done: dict[Expr, Expr] | None = None
) -> tuple[Expr, ...]:
    """Expressions with each part replaced, from the leaves up. `done` remembers the parts."""
    done = {} if done is None else done
    for expr in walk(roots, done):
        args = tuple([done[arg] for arg in expr.args])
        rebuilt = with_operands(expr, args)
        # An expression that folds is made of parts that have been replaced already.
        done[expr] = on_expr(rebuilt) if rebuilt.args == args and rebuilt.op == expr.op else rebuilt
    return tuple([done[root] for root in roots])


def substituted(body: Sequence[Node], values: Mapping[Expr, Expr]) -> Body:
    """The body with all of some expressions replaced at once."""
    done = dict(values)

    def block(nodes: Sequence[Node]) -> Body:
        return tuple(
            [
                with_parts(node, rewritten(node.args, _kept, done), tuple(map(block, node.blocks)))
                for node in nodes
            ]
        )

    return block(body)


def with_values(roots: Sequence[Expr], values: Mapping[Expr, Expr]) -> tuple[Expr, ...]:
    """The same, for expressions."""
    return rewritten(roots, _kept, dict(values))


def _kept(expr: Expr) -> Expr:
    return expr


def with_parts(node: Node, args: tuple[Expr, ...], blocks: tuple[Body, ...] = ()) -> Node:
    """The same statement with other operands and blocks."""
    if args == node.args and blocks == node.blocks:
        return node
    rest = node.result, node.location, node.mode, node.width, node.checked
    return Node(node.op, node.name, args, blocks, *rest)


def located(nodes: Iterable[Node], source: Node) -> Iterator[Node]:
    """The statements, with the source line of `source` on each that has none."""
    for node in nodes:
        if node.location is None and source.location is not None:
            blocks = tuple([tuple(located(nested, source)) for nested in node.blocks])
            node = replace(node, blocks=blocks, location=source.location)
        yield node


def renamed(
    body: Sequence[Node], buffers: Mapping[str, str], prefix: str = "", scalars: str | None = None
) -> Body:
    """The body with `buffers` mapped to other names, and a prefix on its variables.

    Its scalars get the prefix `scalars`, which is by default the same.
    """
    prefixes = dict.fromkeys(_VALUE_OPS, prefix) | ({} if scalars is None else {"scalar": scalars})

    def name_of(item: Expr | Node) -> str:
        if item.op in _BUFFER_OPS:
            return buffers.get(item.name, item.name)
        return prefixes.get(item.op, "") + item.name

    def on_expr(expr: Expr) -> Expr:
        return typed(expr.op, expr.dtype, expr.args, name_of(expr), expr.bits)

    def on_node(node: Node) -> list[Node]:
        result = None if node.result is None else prefix + node.result
        return [replace(node, name=name_of(node), result=result)]

    return rewrite(body, on_expr, on_node)


def expressions(body: Iterable[Node]) -> Iterator[Expr]:
    """Every expression of a body once."""
    return walk(arg for node in statements(body) for arg in node.args)


def fresh_name(wanted: str, taken: set[str]) -> str:
    """A name like `wanted` that is not in `taken`, to which it is added."""
    name, copies = wanted, len(taken)
    while name in taken:
        name, copies = f"{wanted}.{copies}", copies + 1
    taken.add(name)
    return name


def without_returns(body: Sequence[Node], running: str) -> Body:
    """The body, so that other code can follow it. The variable `running` must be new.

    What follows a guard's early return moves into its other branch. Any other return clears
    `running`, and what follows tests that. Either way it moves a block deeper.
    """
    is_running = variable(running, BOOL)

    def block(nodes: Sequence[Node], in_loop: bool, is_last: bool) -> Body:
        leave = [Node.break_()] if in_loop else []
        done: list[Node] = []
        for place, node in enumerate(nodes):
            if node.op == "return":
                ended = [] if is_last else [Node.assign(running, FALSE), *leave]
                return (*done, *located(ended, node))
            if not _returns([node]):
                done.append(node)
                continue
            rest = tuple(nodes[place + 1 :])
            if node.op == "if" and not in_loop and (not rest or _is_guard(node)):
                arms = [arm if _ends_lane(arm) else arm + rest for arm in node.blocks]
                blocks = tuple([block(arm, False, is_last) for arm in arms])
                return (*done, replace(node, blocks=blocks))
            looping = in_loop or node.op in LOOPS
            done.append(
                replace(node, blocks=tuple([block(b, looping, False) for b in node.blocks]))
            )
            if not in_loop:
                after = Node.if_then(is_running, block(rest, False, is_last))
                return (*done, *located([after], node))
            done += located([Node.if_then(apply("not_", is_running), leave)], node)
        return tuple(done)

    if not _returns(body):
        return tuple(body)
    return (Node.let(running, TRUE), *block(body, False, True))


def _is_guard(branch: Node) -> bool:
    """Whether one arm ends the lane, and the other declares nothing that the rest might too."""
    return any(_ends_lane(arm) and not other for arm, other in (branch.blocks, branch.blocks[::-1]))


def _ends_lane(nodes: Sequence[Node]) -> bool:
    return any(node.op == "return" for node in nodes)


def _returns(nodes: Sequence[Node]) -> bool:
    return any(node.op == "return" for node in statements(nodes))
