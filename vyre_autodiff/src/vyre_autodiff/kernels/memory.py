"""A lane's view of a buffer, in which a load sees the lane's own earlier stores."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from vyre_autodiff.kernels.effects import Buffer, Read, Write
from vyre_autodiff.kernels.values import I64, Graph, Index, Region, Value

# Each load is compared with every store before it.
_MOST_STORES = 256


class Memory(Protocol):
    """Accesses happen in a region, and `when` a condition holds."""

    def load(self, index: Index, when: Value, region: Region) -> Value:
        """The element, or 0 outside the buffer."""

    def store(self, index: Index, value: Value, when: Value, region: Region) -> None:
        """Nothing happens outside the buffer."""


class Actual:
    """Its accesses are effects."""

    def __init__(self, graph: Graph, buffer: Buffer, is_varied: bool = False) -> None:
        self._graph, self._buffer, self._is_varied = graph, buffer, is_varied

    def load(self, index: Index, when: Value, region: Region) -> Value:
        """See `Memory`."""
        result = self._graph.root(self._buffer.dtype, region, self._is_varied)
        region.effects.append(Read(result.serial, self._buffer, index, result, when))
        return result

    def store(self, index: Index, value: Value, when: Value, region: Region) -> None:
        """See `Memory`."""
        serial = next(self._graph.serials)
        region.effects.append(Write(serial, "store", self._buffer, index, value, when))


class Forwarded:
    """Its `stores` are only remembered, and a load selects among them and the `initial` element.

    A store in a loop `is_lost`. If there is a load too, it may be wrong, and this `must_be_actual`.
    """

    def __init__(self, graph: Graph, buffer: Buffer, initial: Callable[[Index], Value]) -> None:
        self._graph, self._buffer, self._initial = graph, buffer, initial
        self.stores: list[Write] = []
        self._is_loaded = self.is_lost = False

    @property
    def must_be_actual(self) -> bool:
        """See the class."""
        return self._is_loaded and self.is_lost

    def load(self, index: Index, when: Value, region: Region) -> Value:
        """See `Memory`."""
        graph, known, found = self._graph, _conjuncts(when), list[tuple[Value, Value]]()
        self._is_loaded = True
        for store in reversed(self.stores):
            is_same = graph.all_of(map(self._equal, index, store.index))
            if is_same is graph.false:
                continue
            is_hit = (
                is_same if _conjuncts(store.when) <= known else graph.all_of([is_same, store.when])
            )
            is_inside = graph.is_inside(store.index, self._buffer.shape)
            found.append((is_hit, graph.apply("select", is_inside, store.value, 0)))
            if is_hit is graph.true:
                value = found.pop()[1]
                break
        else:
            value = self._initial(index)
        for is_hit, stored in reversed(found):
            value = graph.apply("select", is_hit, stored, value)
        return value

    def store(self, index: Index, value: Value, when: Value, region: Region) -> None:
        """See `Memory`."""
        self.is_lost |= region.depth > 0 or len(self.stores) > _MOST_STORES
        if self.is_lost:
            return
        needs = _conjuncts(when)
        self.stores = [
            s for s in self.stores if s.index != index or not needs <= _conjuncts(s.when)
        ]
        serial = next(self._graph.serials)
        self.stores.append(Write(serial, "store", self._buffer, index, value, when))

    def _equal(self, a: Value, b: Value) -> Value:
        common = a.dtype if a.dtype is b.dtype else I64
        return self._graph.apply("eq", self._graph.cast(a, common), self._graph.cast(b, common))


def _conjuncts(condition: Value) -> set[Value]:
    found, waiting = set[Value](), [condition]
    while waiting:
        value = waiting.pop()
        if value not in found:
            found.add(value)
            waiting += value.args if value.op == "and_" else ()
    return {each for each in found if each.op != "and_" and each.constant != 1}
