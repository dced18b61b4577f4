"""What all the parts of one gradient share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import vyre_core as vy
from vyre_autodiff.steps.activity import Holder
from vyre_autodiff.steps.blocks import Block, Blocks
from vyre_autodiff.steps.tree import Tree, constants_of, nodes
from vyre_core import plugin
from vyre_core.plugin import Param


class Context:
    """`adjoints` has an array for all that is active. `params` has the values of this call."""

    def __init__(
        self,
        backend: vy.Backend,
        trees: Sequence[Tree],
        blocks: Blocks,
        adjoints: Mapping[Holder, vy.Array],
    ) -> None:
        self.backend, self.blocks, self.adjoints = backend, blocks, adjoints
        self.constants = constants_of(trees)
        self.params: dict[str, Any] = {}
        self.stack: vy.Array | None = None
        self.scratch: dict[tuple[Any, ...], vy.Array] = {}

    def adjoint(self, array: vy.Array) -> vy.Array | None:
        """That of an array, if it is active."""
        block = self.blocks.of(array)
        return block.like(array, self.adjoints[block]) if block and block in self.adjoints else None

    def reads(self, trees: Sequence[Tree]) -> set[Block]:
        """All that some steps may read."""
        return self.blocks.under(array for node in nodes(trees) for array in node.reads)

    def writes(self, trees: Sequence[Tree]) -> set[Block]:
        """All that they may write."""
        return self.blocks.under(array for node in nodes(trees) for array in node.writes)


class Call:
    """Prepared steps, which take their parameters from the context."""

    def __init__(self, context: Context, steps: Sequence[Any]) -> None:
        self._context, self._names = context, {each.name for each in params_of(steps)}
        self._prepared = context.backend.prepare(steps) if steps else None

    def __call__(self) -> None:
        if self._prepared:
            self._prepared(**{name: self._context.params[name] for name in self._names})


def params_of(steps: Sequence[Any]) -> Iterator[Param]:
    """Each use of one."""
    for step in plugin.check_steps(steps):
        values = (*getattr(step, "scalars", ()), *(getattr(step, n, 0) for n in ("value", "times")))
        yield from (value for value in values if isinstance(value, Param))
        yield from params_of(getattr(step, "steps", ()))


class Snapshot:
    """Room for a copy of some blocks."""

    def __init__(self, backend: vy.Backend, blocks: Iterable[Block]) -> None:
        pairs = [(b.array, backend.empty(b.array.shape, b.array.dtype)) for b in blocks]
        self._backend = backend
        self._saving = [vy.copy(array, kept) for array, kept in pairs]
        self._restoring = [vy.copy(kept, array) for array, kept in pairs]

    def save(self) -> None:
        """Copy them as they are."""
        self._backend.run(self._saving)

    def restore(self) -> None:
        """Put them back."""
        self._backend.run(self._restoring)


def size_of(blocks: Iterable[Block]) -> int:
    """The bytes of a snapshot."""
    return sum(block.nbytes for block in blocks)
