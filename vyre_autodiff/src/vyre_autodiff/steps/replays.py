"""Steps that run a part of the user's again, from the middle of the repeats around it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import vyre_core as vy
from vyre_autodiff.kernels.setting import round_name
from vyre_autodiff.steps.tree import Launch, Swap, Tree, When
from vyre_core import Expr, Node
from vyre_core.plugin import Lowered, Param, walk

_ROUNDS = {"round_index", "outer_round"}


def own_param(name: str) -> Param:
    """A parameter of the gradient's, whose name no user can pass."""
    return vy.param(f"the gradient's {name}")


def replayed(trees: Sequence[Tree], depth: int, known: int, is_resumed: bool) -> list[vy.Step]:
    """Steps that stand in `depth` repeats, of which the first `known` are not in the call.

    The rounds of those are parameters. If the next one `is_resumed`, so is its first round.
    """

    def step(tree: Tree) -> vy.Step:
        if isinstance(tree, Launch):
            return _launch(tree.step, depth, known, is_resumed)
        if isinstance(tree, Swap):
            return vy.swap(*tree.reads)
        if isinstance(tree, When):
            return vy.when(tree.reads[0], replayed(tree.body, depth, known, is_resumed))
        body = replayed(tree.body, depth + 1, known, is_resumed)
        return vy.repeat(body, tree.times, tree.flag, tree.rounds, may_run_out=True)

    return [*map(step, trees)]


def _launch(step: vy.Step, depth: int, known: int, is_resumed: bool) -> vy.Step:
    if not isinstance(step, vy.ResidentDispatchStep):
        return step
    if step.program.ops.isdisjoint({"print", *_ROUNDS}):
        return step
    program, declared = _quiet(step.program, depth, known, is_resumed), len(step.program.scalars)
    rounds = [own_param(each.name.removeprefix(".")) for each in program.scalars[declared:]]
    scalars = [*step.scalars[:declared], *rounds, *step.scalars[declared:]]
    return replace(step, program=program, scalars=scalars)


@lru_cache(256)
def _quiet(program: vy.Program, depth: int, known: int, is_resumed: bool) -> vy.Program:
    """The program without its prints, nor the checks that it has passed once already."""
    done, scalars = dict[Expr, Expr](), dict[str, None]()

    def round_of(expr: Expr) -> Expr:
        level = depth - 1 - expr.bits
        if level < 0 or level >= known + is_resumed:
            return expr if level >= 0 else Expr.u32(0)
        scalars[name := f".{round_name(level)}"] = None
        return Expr.add(Expr.scalar(name), expr) if level == known else Expr.scalar(name)

    def block(body: Sequence[Node]) -> tuple[Node, ...]:
        made = []
        for node in (each for each in body if each.op not in ("print", "fail", "fail_index")):
            for expr in walk(node.args, done):
                args = tuple([done[arg] for arg in expr.args])
                done[expr] = round_of(expr) if expr.op in _ROUNDS else replace(expr, args=args)
            args, blocks = tuple([done[arg] for arg in node.args]), tuple(map(block, node.blocks))
            made.append(replace(node, args=args, blocks=blocks, checked=False))
        return tuple(made)

    body = block(program.body)
    declared = (*program.scalars, *(vy.ScalarDecl(name, vy.u32) for name in scalars))
    return replace(program, body=body, scalars=declared, lowered=Lowered())
