"""One thread's share of the mixed load."""

from __future__ import annotations

import random

import numpy as np

import vyre_core as vy
from load_checks.expect import expect_equal, expect_error
from load_checks.kernels import Words, after_spread, after_stir, shrink, spread, stir
from vyre_algorithms import primitives

# The last is past what CUDA reads through its mailbox.
_LENGTHS = (64, 1000, 20_000)


class Client:
    """Keeps an array on the device and its twin in NumPy, and does things at random to both.

    Each action returns the number of calls that it has made. `shared` holds 0, 1, 2 and so on,
    outlives every client, and is read by all of them.
    """

    _twin: Words

    def __init__(self, shared: vy.Array, seed: int) -> None:
        self._backend = shared.backend
        self._shared = shared
        self._dice = random.Random(seed)
        self._numbers = np.random.default_rng(seed)
        self._flag, self._rounds = (self._backend.zeros(1, vy.u32) for _ in range(2))
        self._renew()

    def work(self, calls: int) -> int:
        """Make at least that many calls, and return how many."""
        weights = {
            self._renew: 2,
            self._free: 1,
            self._upload: 3,
            self._run: 6,
            self._launch: 4,
            self._call_prepared: 8,
            self._read_slice: 2,
            self._repeat_with_flag: 1,
            self._use_shared: 1,
            self._borrow: 2,
            self._use_primitives: 1,
            self._be_refused: 1,
        }
        made = 0
        while made < calls:
            (action,) = self._dice.choices(list(weights), list(weights.values()))
            made += action()
        return made

    def _random(self, length: int) -> Words:
        return self._numbers.integers(0, 1 << 32, length, np.uint32)

    def _stir_twin(self) -> int:
        k = self._dice.getrandbits(32)
        self._twin = after_stir(self._twin, k)
        return k

    def _renew(self) -> int:
        """Drop the array, with its prepared and cached calls, for a new one."""
        self._twin = self._random(self._dice.choice(_LENGTHS))
        self._x = x = self._backend.array(self._twin)
        self._prepared = self._backend.prepare([stir.step(x, vy.param("k"))], read=[x])
        return 2

    def _free(self) -> int:
        self._x.free()
        with expect_error(vy.InvalidResource):
            self._prepared(k=1)
        return 2 + self._renew()

    def _upload(self) -> int:
        self._twin = self._random(len(self._x))
        self._x.upload(self._twin)
        expect_equal(self._x.numpy(), self._twin, "an upload")
        return 2

    def _run(self) -> int:
        (got,) = self._backend.run([stir.step(self._x, self._stir_twin())], read=[self._x])
        expect_equal(got, self._twin, "a run")
        return 1

    def _launch(self) -> int:
        stir(self._x, self._stir_twin())
        expect_equal(self._x.numpy(), self._twin, "a launch")
        return 2

    def _call_prepared(self) -> int:
        (got,) = self._prepared(k=self._stir_twin())
        expect_equal(got, self._twin, "a prepared call")
        return 1

    def _read_slice(self) -> int:
        start = self._dice.randrange(len(self._x))
        expect_equal(self._x[start:].numpy(), self._twin[start:], "a slice")
        return 1

    def _repeat_with_flag(self) -> int:
        y, bits = self._backend.empty(len(self._x), vy.u32), self._dice.randint(6, 16)
        step = shrink.step(y, self._flag, bits, shape=y.shape)
        loop = vy.repeat([step], while_set=self._flag, rounds=self._rounds)
        left, rounds = self._backend.run([vy.copy(self._x, y), loop], read=[y, self._rounds])
        wanted = -(-int(self._twin.max()).bit_length() // bits)
        expect_equal([left.max(), rounds[0]], [0, wanted], "a repeat with a flag")
        return 2

    def _use_shared(self) -> int:
        y = self._backend.zeros(len(self._shared), vy.u32)
        (got,) = self._backend.run([spread.step(self._shared, y)], read=[y])
        expect_equal(got, after_spread(np.arange(len(y), dtype=np.uint32)), "a shared array")
        return 2

    def _borrow(self) -> int:
        host = np.zeros_like(self._twin)
        self._backend.run([spread.step(self._x, host)])
        expect_equal(host, after_spread(self._twin), "borrowed memory")
        return 1

    def _use_primitives(self) -> int:
        sums = np.cumsum(self._twin)
        if self._dice.getrandbits(1):
            expect_equal(primitives.reduce(self._x), sums[-1], "reduce")
            return 1
        expect_equal(primitives.scan(self._x).numpy(), sums, "scan")
        return 2

    def _be_refused(self) -> int:
        """The step that is wrong comes last, after one that has borrowed memory."""
        x, backend = self._x, self._backend
        with expect_error(vy.InvalidResource):
            backend.run([stir.step(x, 1), vy.copy(self._twin, x), stir.step(x.view(vy.f32), 1)])
        with expect_error(vy.InvalidLaunch):
            backend.run([stir.step(x, vy.param("k"))])
        expect_equal(x.numpy(), self._twin, "refused calls")
        return 3
