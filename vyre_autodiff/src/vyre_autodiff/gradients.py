"""`gradient`, and the object that it makes."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from typing import Any

import vyre_core as vy
from vyre_autodiff.arguments import check_arguments, check_given, check_used, listed, param_type
from vyre_autodiff.kernels import stack
from vyre_autodiff.steps import activity
from vyre_autodiff.steps.activity import Holder
from vyre_autodiff.steps.blocks import Blocks
from vyre_autodiff.steps.context import Context, Snapshot, params_of, size_of
from vyre_autodiff.steps.reader import Reader, parts
from vyre_autodiff.steps.series import Series
from vyre_autodiff.steps.tree import arrays_of
from vyre_core.plugin import Param, shown, uncleared

_DEFAULT_MEMORY = 1 << 30
# By default, large arrays get room for this many times what they need at the least.
_DEFAULT_FACTOR = 4
# The stack of the lanes' loops takes at most one part in so many.
_STACK_SHARE = 4
_WORD_BYTES = 8


class Gradient:
    """What `gradient` returns. Call it to run the steps, and to get an array for each of `wrt`."""

    def __init__(
        self,
        backend: vy.Backend,
        steps: Iterable[Any],
        of: vy.Array,
        wrt: Sequence[vy.Array | Param],
        memory: int | None = None,
    ) -> None:
        check_arguments(backend, of, wrt, memory)
        steps = listed(steps)
        self.backend, self.of, self.wrt = backend, of, tuple(wrt)
        self._run, self._lock = backend.prepare(steps), threading.Lock()
        self._reader = Reader(backend)
        trees = self._reader.trees(steps)
        arrays = [each for each in self.wrt if isinstance(each, vy.Array)]
        self._names = {each.name for each in params_of(steps)}
        check_used(trees, of, self.wrt, self._names)
        self._params = {
            each.name: param_type(trees, each) for each in wrt if isinstance(each, Param)
        }

        trees = activity.relevant(trees, of)
        blocks = Blocks([of, *arrays, *arrays_of(trees)])
        blocks.check_apart(backend)
        inputs: set[Holder] = {*blocks.under(arrays), *self._params}
        active = activity.active(trees, blocks, of, inputs)
        adjoints: dict[Holder, vy.Array] = {
            block: backend.zeros_like(block.array) for block in blocks.all() if block in active
        }
        for name, (shape, dtype) in self._params.items():
            adjoints[name] = parts(backend.zeros(shape, dtype)).reshape(-1)
        self._context = context = Context(backend, trees, blocks, adjoints)
        self._series, written = Series(context, trees, frozenset(), 0), context.writes(trees)
        self._allot(memory and int(memory), 2 * size_of(written))
        self._start, self._end = (Snapshot(backend, written) for _ in range(2))

    def _allot(self, memory: int | None, ends: int) -> None:
        """Share out the memory, of which the arrays as the steps start and end take `ends`."""
        series, context = self._series, self._context
        least = ends + series.least
        if memory is None:
            memory = max(_DEFAULT_MEMORY, _DEFAULT_FACTOR * least)
        words = min(
            series.stack_words, max(memory // _STACK_SHARE // _WORD_BYTES, 1), (1 << 32) - 1
        )
        if least + words * _WORD_BYTES > memory:
            needed = least + min(
                series.stack_words * _WORD_BYTES, least // (_STACK_SHARE - 1) + _WORD_BYTES
            )
            raise vy.OutOfMemory(
                f"This gradient needs {needed:,} bytes of checkpoints, but memory is {memory:,}.",
                "give it more. If the steps are a long list, put those that recur in vy.repeat.",
            )
        context.stack = uncleared(self.backend, words, vy.u64)
        series.allot(memory - ends - words * _WORD_BYTES)

    def __call__(self, seed: Any = None, /, **params: Any) -> list[vy.Array]:
        """`seed` weighs the elements of `of`. `params` has a value for each `vy.param`.

        The keyword `seed=` goes to a parameter of that name, if the steps have one.
        """
        context, backend = self._context, self.backend
        if seed is None and "seed" not in self._names:
            seed = params.pop("seed", None)
        check_given(self._names, params)
        seeding = self._seeding(seed)
        with self._lock:
            pending = (array for key, array in context.scratch.items() if key[0] == "pending")
            backend.run([*(vy.fill(a, 0) for a in (*context.adjoints.values(), *pending)), seeding])
            for array, host in self._reader.uploads.values():
                array.upload(host)
            # The steps first run as they are, so that their errors and prints are the user's own.
            self._start.save()
            self._run(**params)
            backend.synchronize()
            self._end.save()
            try:
                self._differentiate(params)
            finally:
                self._end.restore()
            results = [*map(self._result, self.wrt)]
            backend.synchronize()
        return results

    def _differentiate(self, params: dict[str, Any]) -> None:
        self._context.params = dict(params)
        self._start.restore()
        try:
            self._series.forward()
            self._series.backward()
            self.backend.synchronize()
        except vy.CheckFailed as error:
            if (needed := stack.shortage(error)) is None:
                raise
            raise vy.OutOfMemory(
                f"To run a kernel's loops backwards, one lane needs {needed:,} bytes, which is "
                "more than a quarter of the gradient's memory.",
                f"give gradient a memory= of at least {_STACK_SHARE * needed:,}.",
            ) from None

    def _seeding(self, seed: Any) -> vy.Step:
        of, adjoint = self.of, self._context.adjoint(self.of)
        assert adjoint is not None
        if seed is None:
            if of.size != 1 or of.dtype.is_complex:
                raise vy.InvalidInput(
                    f"of is {shown(of)}, which is not one real number.",
                    "sum it into a one-element array, or weigh its elements: grad(weights).",
                )
            return vy.fill(adjoint, 1)
        seed = seed if isinstance(seed, vy.Array) else self.backend.array(seed, of.dtype)
        if seed.dtype is not of.dtype or (seed.shape != of.shape and {seed.size, of.size} != {1}):
            raise vy.InvalidInput(
                f"The seed is {shown(seed)}, but of is {shown(of)}.",
                "give a seed of that shape and type.",
            )
        return vy.copy(seed.copy(), adjoint)

    def _result(self, wanted: vy.Array | Param) -> vy.Array:
        if isinstance(wanted, Param):
            shape, dtype = self._params[wanted.name]
            return self._context.adjoints[wanted.name].view(dtype).reshape(shape).copy()
        adjoint = self._context.adjoint(wanted)
        return self.backend.zeros_like(wanted) if adjoint is None else adjoint.copy()


def gradient(
    backend: vy.Backend,
    steps: Iterable[Any],
    *,
    of: vy.Array,
    wrt: Sequence[vy.Array | Param],
    memory: int | None = None,
) -> Gradient:
    """The derivatives of `of` after the steps, by the values that `wrt` has before them.

        grad = gradient(backend, steps, of=loss, wrt=[k, u0])
        dk, du0 = grad()

    Every array then is as `backend.run(steps)` would leave it. `memory` bounds the bytes of the
    checkpoints, and changes no bit of the result. Steps that cannot be differentiated raise
    `vy.Unsupported`, with their line.
    """
    return Gradient(backend, steps, of, wrt, memory)
