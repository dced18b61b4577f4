"""The value and the gradient of a wave's loss, beside its untiled forward run and JAX."""

from __future__ import annotations

from typing import Any

import numpy as np

import vyre_core as vy
from suite.bench import Bench, Entries, Rival, contest
from suite.results import VYRE, Result
from suite.rows.grids import JAX
from suite.waves import Wave
from vyre_autodiff import gradient

FORWARD = "untiled forward"
# JAX keeps what every step needs, so it is left out of longer runs.
_MOST_JAX_STEPS = 2000


def run(bench: Bench, result: Result, wave: Wave) -> None:
    """Vyre must give the bits that it gives on `cpu`, and JAX nearly the same numbers."""
    with vy.open_backend("cpu") as cpu:
        steps, loss, speed = wave.on(cpu)
        wanted = gradient(cpu, steps, of=loss, wrt=[speed], memory=2 << 30)()[0].numpy()
        wanted_loss = float(loss)

    def vyre() -> Rival:
        steps, loss, speed = wave.on(bench.backend)
        grad = gradient(bench.backend, steps, of=loss, wrt=[speed], memory=1 << 30)
        return lambda: (*grad(), float(loss))

    def forward() -> Rival:
        steps, loss, _ = wave.on(bench.untiled)
        return bench.untiled.prepare(steps, [loss])

    def with_jax() -> Rival:
        from suite.grids.with_jax import wave_gradient

        return wave_gradient(wave)

    def is_right(name: str, returned: Any) -> bool:
        if name == FORWARD:
            return bool(returned[0][0] == wanted_loss)
        found, value = returned
        if name == VYRE:
            return bool(found.numpy().tobytes() == wanted.tobytes() and value == wanted_loss)
        is_close = abs(np.asarray(found) - wanted).max() <= 1e-2 * abs(wanted).max()
        return bool(is_close and abs(value - wanted_loss) <= 1e-2 * wanted_loss)

    is_short = wave.steps <= _MOST_JAX_STEPS
    entries: Entries = {VYRE: vyre, FORWARD: forward}
    entries = {**entries, JAX: with_jax} if bench.all_peers and is_short else entries
    contest(result, entries, lambda: None, is_right, rounds=9 if is_short else 2)
