"""`reduce`, `scan` and `sort` of u32 beside CuPy and PyTorch, on a GPU with 12 GiB free.

Each is timed as prepared steps, and as a plain call, which also allocates and plans. The
first call on an array plans more than later ones; a new view of it stands for a new array.
A missed target is shown in the table; a wrong output ends the run.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import cupy
import torch

import vyre_core as vy
from timing import race, require
from vyre_algorithms import primitives
from vyre_core.plugin import uncleared

LENGTH = 1 << 28
SORT_LENGTH = 1 << 26
ROUNDS = 15


def compare(
    work: str,
    target: float,
    rivals: Mapping[str, Callable[[], Any]],
    is_right: Callable[[Any], object],
) -> None:
    """Check each rival's result, race them, and print their times against the first one's."""
    wait = cupy.cuda.runtime.deviceSynchronize

    def waited(rival: Callable[[], Any]) -> Callable[[], Any]:
        def run() -> Any:
            result = rival()
            wait()
            return result

        return run

    timed = {name: waited(rival) for name, rival in rivals.items()}
    times = race(timed, ROUNDS, before=wait)
    for name, rival in timed.items():
        require(is_right(rival()), f"{work} by {name}")
    peer = next(iter(times))
    print(f"{work} (target: within {target}x of {peer})")
    for name, seconds in times.items():
        print(f"  {name:<18}{seconds * 1e3:8.3f} ms{seconds / times[peer]:7.2f}x", flush=True)


def prepared(steps: list[vy.Step], out: vy.Array) -> Callable[[], vy.Array]:
    """A function that runs the steps, and gives their output."""
    call = out.backend.prepare(steps)

    def run() -> vy.Array:
        call()
        return out

    return run


def race_reduce(ours: vy.Array, theirs: cupy.ndarray) -> None:
    """Every rival brings the sum to the host. The plain calls give all 64 bits of it."""
    expected = int(torch.from_dlpack(theirs.view(cupy.int32)).sum()) % 2**32
    out = ours.backend.zeros(1, vy.u32)
    call = ours.backend.prepare(primitives.reduce_steps(ours, out), read=[out])
    rivals = {
        "CuPy": lambda: int(theirs.sum(dtype=cupy.uint32)),
        "Vyre, prepared": lambda: call()[0][0],
        "Vyre, plain": lambda: primitives.reduce(ours),
        "Vyre, first call": lambda: primitives.reduce(ours[:]),
    }
    compare("reduce, 2^28", 1.1, rivals, lambda total: int(total) % 2**32 == expected)


def race_scan(ours: vy.Array, theirs: cupy.ndarray) -> None:
    """All but the last two write to an array that they have. PyTorch sums the same bits as i32."""
    expected = cupy.cumsum(theirs, dtype=cupy.uint32)
    tensor = torch.from_dlpack(theirs.view(cupy.int32))
    tensor_out = torch.empty_like(tensor)
    first, second = (ours.backend.zeros(len(ours), vy.u32) for _ in range(2))
    new_array = partial(uncleared, ours.backend, len(ours), vy.u32)
    rivals = {
        "PyTorch": lambda: torch.cumsum(tensor, 0, dtype=torch.int32, out=tensor_out),
        "Vyre, prepared": prepared(primitives.scan_steps(ours, first), first),
        "Vyre, plain": lambda: primitives.scan(ours, out=second),
        "Vyre, new array": lambda: primitives.scan(ours, out=new_array()),
        "Vyre, first call": lambda: primitives.scan(ours[:], out=new_array()),
    }
    compare("scan, 2^28", 1.25, rivals, lambda found: is_equal(found, expected))


def race_sort(ours: vy.Array, theirs: cupy.ndarray) -> None:
    """Every rival leaves the keys as they were."""
    expected = cupy.sort(theirs)
    out = ours.backend.zeros(len(ours), vy.u32)
    rivals = {
        "CuPy": lambda: cupy.sort(theirs),
        "Vyre, prepared": prepared(primitives.sort_steps(ours, out), out),
        "Vyre, plain": lambda: primitives.sort(ours),
    }
    compare("sort, 2^26", 2, rivals, lambda found: is_equal(found, expected))


def is_equal(found: Any, expected: cupy.ndarray) -> bool:
    """Compare any library's array with CuPy's, on the device."""
    return bool((cupy.from_dlpack(found).view(cupy.uint32) == expected).all())


def main() -> None:
    """Race the three."""
    torch.manual_seed(0)
    noise = torch.randint(0, 256, (4 * LENGTH,), dtype=torch.uint8, device="cuda")
    theirs = cupy.from_dlpack(noise).view(cupy.uint32)
    with vy.open_backend("cuda") as backend:
        # A copy, since every call on shared memory is ordered against the other library's stream.
        ours = backend.zeros(LENGTH, vy.u32)
        backend.run([vy.copy(backend.from_dlpack(theirs), ours)])
        backend.synchronize()
        race_reduce(ours, theirs)
        race_scan(ours, theirs)
        race_sort(ours[:SORT_LENGTH], theirs[:SORT_LENGTH])


if __name__ == "__main__":
    main()
