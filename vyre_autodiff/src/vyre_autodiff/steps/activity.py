"""Which steps matter to a result, and which memory carries its derivatives."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NoReturn

import vyre_core as vy
from vyre_autodiff.kernels import flow, refusals
from vyre_autodiff.steps.blocks import Block, Blocks
from vyre_autodiff.steps.tree import Launch, Repeat, Swap, Tree, When, arrays_of, nodes
from vyre_core.plugin import NativeStep, Param

# A block, or a parameter by its name.
Holder = Block | str


def relevant(trees: Sequence[Tree], result: vy.Array) -> list[Tree]:
    """The steps without those that cannot change the result."""
    blocks = Blocks([result, *arrays_of(trees)])
    edges: dict[Tree | Block, list[Tree | Block]] = defaultdict(list)
    for node in nodes(trees):
        edges[node] += blocks.under(node.reads)
        for block in blocks.under(node.writes):
            edges[block].append(node)
        for inner in node.body if isinstance(node, When | Repeat) else ():
            edges[inner].append(node)
    kept: set[Tree | Block] = flow.reached(blocks.under([result]), edges)

    def pruned(body: Sequence[Tree]) -> list[Tree]:
        found = (node for node in body if node in kept)
        return [
            replace(n, body=pruned(n.body)) if isinstance(n, When | Repeat) else n for n in found
        ]

    return pruned(trees)


def active(trees: Sequence[Tree], blocks: Blocks, of: vy.Array, inputs: set[Holder]) -> set[Holder]:
    """What depends smoothly on the inputs and has an effect on the result, and those themselves.

    Raises `Unsupported` if a step cannot be differentiated.
    """
    (result,) = blocks.under([of])
    forward, backward, swapped = (defaultdict[Holder, set[Holder]](set) for _ in range(3))
    launches = [node for node in nodes(trees) if isinstance(node, Launch) and node.program]
    for launch in launches:
        _check_runs_again(launch)
    for node in nodes(trees):
        for source, target in _edges(node, blocks):
            forward[source].add(target)
            backward[target].add(source)
            if isinstance(node, Swap):
                swapped[source].add(target)
    varied = flow.reached(inputs, forward)
    # An adjoint changes places whenever its array does.
    found = flow.reached(varied & flow.reached([result], backward) | inputs | {result}, swapped)
    mixed = {each for each in varied | found if isinstance(each, Block) and len(each.dtypes) > 1}
    if mixed:
        _refuse_mixed(launches, blocks, mixed)
    for launch in launches:
        assert launch.program is not None
        holders = _holders(launch, blocks)
        refusals.check_derivatives(
            launch.program, {n for n, each in holders.items() if each in varied}
        )
        if blocks.under(launch.writes) & found:
            refusals.check_launch(
                launch.program, {n for (_, n), each in holders.items() if each in found}
            )
    return found


def _refuse_mixed(launches: Sequence[Launch], blocks: Blocks, mixed: set[Block]) -> NoReturn:
    cause = "an array that has a derivative is used as more than one type"
    fix = "use it without .view() or its handle, and convert its values in a kernel."
    uses = [
        (launch.program, buffer)
        for launch in launches
        if launch.program
        for buffer, array in zip(launch.program.bound_buffers, launch.arrays, strict=True)
        if blocks.of(array) in mixed
    ]
    if not uses:
        raise vy.Unsupported(f"The steps cannot be differentiated: {cause}.", fix)
    program, buffer = min(uses, key=lambda use: use[1].dtype.is_float)
    raise refusals.of_buffer(program, buffer.name, cause, fix)


def _check_runs_again(launch: Launch) -> None:
    assert launch.program is not None
    if isinstance(launch.step, NativeStep):
        raise vy.Unsupported(
            f"{launch.program.name} cannot be differentiated: it is a hand-written kernel.",
            "write it as a @vy.kernel, or run it before the steps.",
        )
    refusals.check_repeatable(launch.program)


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
