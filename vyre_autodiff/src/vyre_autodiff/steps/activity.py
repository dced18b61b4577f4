"""Which steps matter to a result, and which memory carries its derivatives."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import vyre_core as vy
from vyre_autodiff.kernels import flow
from vyre_autodiff.steps.blocks import Block, Blocks
from vyre_autodiff.steps.tree import Launch, Repeat, Swap, Tree, When, nodes
from vyre_core.plugin import NativeStep, Param

# A block, or a parameter by its name.
Holder = Block | str


def relevant(trees: Sequence[Tree], blocks: Blocks, result: Block) -> list[Tree]:
    """The steps without those that cannot change the result."""
    edges: dict[Tree | Block, list[Tree | Block]] = defaultdict(list)
    for node in nodes(trees):
        edges[node] += blocks.under(node.reads)
        for block in blocks.under(node.writes):
            edges[block].append(node)
        for inner in node.body if isinstance(node, When | Repeat) else ():
            edges[inner].append(node)
    kept = flow.reached([result], edges)

    def pruned(body: Sequence[Tree]) -> list[Tree]:
        found = (node for node in body if node in kept)
        return [
            replace(n, body=pruned(n.body)) if isinstance(n, When | Repeat) else n for n in found
        ]

    return pruned(trees)


def active(
    trees: Sequence[Tree], blocks: Blocks, result: Block, inputs: set[Holder]
) -> set[Holder]:
    """What depends smoothly on the inputs and has an effect on the result, and those themselves.

    Raises `Unsupported` if a step cannot be differentiated.
    """
    forward, backward = (defaultdict[Holder, set[Holder]](set) for _ in range(2))
    launches = [node for node in nodes(trees) if isinstance(node, Launch) and node.program]
    for launch in launches:
        _check_runs_again(launch)
    for source, target in (edge for node in nodes(trees) for edge in _edges(node, blocks)):
        forward[source].add(target)
        backward[target].add(source)
    varied = flow.reached(inputs, forward)
    found = varied & flow.reached([result], backward) | inputs | {result}
    if any(isinstance(each, Block) and len(each.dtypes) > 1 for each in varied | found):
        raise vy.Unsupported(
            "The steps use an array that has a derivative as more than one type.",
            "use it without .view() or its handle, and convert its values in a kernel.",
        )
    for launch in launches:
        assert launch.program is not None
        holders = _holders(launch, blocks)
        flow.check_derivatives(launch.program, {n for n, each in holders.items() if each in varied})
        if blocks.under(launch.writes) & found:
            flow.check_launch(
                launch.program, {n for (_, n), each in holders.items() if each in found}
            )
    return found


def _check_runs_again(launch: Launch) -> None:
    assert launch.program is not None
    if isinstance(launch.step, NativeStep):
        raise vy.Unsupported(
            f"{launch.program.name} cannot be differentiated: it is a hand-written kernel.",
            "write it as a @vy.kernel, or run it before the steps.",
        )
    flow.check_repeatable(launch.program)


def _holders(launch: Launch, blocks: Blocks) -> dict[flow.Name, Holder]:
    assert launch.program is not None
    names = [("load", buffer.name) for buffer in launch.program.bound_buffers]
    names += [("scalar", scalar.name) for scalar in launch.program.scalars]
    found: dict[flow.Name, Holder] = {}
    for name, given in zip(names, (*launch.arrays, *launch.scalars), strict=True):
        if isinstance(given, Param):
            found[name] = given.name
        elif isinstance(given, vy.Array) and (block := blocks.of(given)):
            found[name] = block
    return found


def _edges(node: Tree, blocks: Blocks) -> Iterator[tuple[Holder, Holder]]:
    if isinstance(node, Launch) and node.program:
        holders = _holders(node, blocks)
        for name, source in holders.items():
            targets = (holders.get(("load", each)) for each in flow.outputs_of(node.program, name))
            yield from ((source, target) for target in targets if target)
    elif isinstance(node, Swap):
        yield from ((a, b) for a in blocks.under(node.reads) for b in blocks.under(node.writes))
