"""Memory that the backend shares with the host."""

import numpy as np
import pytest

import vyre_core as vy


@pytest.fixture
def cpu():
    with vy.open_backend("cpu") as backend:
        yield backend


@vy.kernel
def double(x: vy.Read[vy.u32], y: vy.Write[vy.u32]):
    i = vy.index()
    y[i] = 2 * x[i]
    assert x[i] < 100


def test_numpy_shares_memory_both_ways(cpu):
    theirs, ours = np.arange(5, dtype=np.uint32), cpu.zeros(5, vy.u32)
    seen = np.from_dlpack(ours)
    shared = cpu.from_dlpack(theirs)
    theirs += 1
    double(shared, ours)
    assert seen.tolist() == [2, 4, 6, 8, 10]


@pytest.mark.parametrize("library", ["jax.numpy", "torch"])
def test_another_library_shares_memory_both_ways(library, cpu):
    other = pytest.importorskip(library)
    ours = cpu.array(np.arange(100_000, dtype=np.float32))
    theirs = other.from_dlpack(ours)
    back = cpu.from_dlpack(theirs)
    assert np.shares_memory(np.from_dlpack(back), np.from_dlpack(ours))
    assert np.array_equal(cpu.from_dlpack(theirs + 1).numpy(), np.arange(1, 100_001))


def unaligned(values):
    memory = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype)
    memory[:] = values
    return memory


@pytest.mark.parametrize(
    ("layout", "copied"),
    [
        (lambda x: x, 0),
        (lambda x: x.tobytes(), 0),
        (lambda x: np.repeat(x, 2)[::2], 20),
        (lambda x: x.astype(">u4"), 20),
        (unaligned, 20),
    ],
)
def test_a_borrowed_input_is_copied_only_if_its_layout_needs_that(layout, copied, cpu):
    y = cpu.zeros(5, vy.u32)
    (found,) = cpu.run([double.step(layout(np.arange(5, dtype=np.uint32)), y, shape=5)], read=[y])
    assert found.tolist() == [0, 2, 4, 6, 8]
    assert cpu.stats().bytes_uploaded == copied


def test_a_borrowed_input_that_the_call_writes_through_dlpack_is_copied_first(cpu):
    x, y = np.arange(5, dtype=np.uint32), cpu.zeros(5, vy.u32)
    steps = [vy.fill(cpu.from_dlpack(x), 9), double.step(x, y)]
    assert cpu.run(steps, read=[y])[0].tolist() == [0, 2, 4, 6, 8]
    assert x.tolist() == [9] * 5


def test_a_failed_call_leaves_a_borrowed_output_as_it_was(cpu):
    x, y = np.array([1, 2, 300], np.uint32), np.full(3, 7, np.uint32)
    with pytest.raises(vy.CheckFailed):
        cpu.run([double.step(x, y)])
    assert y.tolist() == [7, 7, 7]
