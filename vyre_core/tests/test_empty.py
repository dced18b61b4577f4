"""`backend.empty` is cleared exactly when its old contents could be seen."""

import numpy as np
import pytest

import vyre_core as vy
from vyre_core.plugin import uncleared
from vyre_reference.driver import ReferenceDriver


@pytest.fixture
def cleared(monkeypatch):
    sizes, clear = [], ReferenceDriver.clear

    def noted(self, memory, nbytes):
        sizes.append(nbytes)
        clear(self, memory, nbytes)

    monkeypatch.setattr(ReferenceDriver, "clear", noted)
    return sizes


@vy.kernel
def ones(y: vy.Write[vy.u32]):
    y[vy.gid_x()] = 1


@vy.kernel
def guarded(y: vy.Write[vy.u32]):
    i = vy.gid_x()
    if i >= len(y):
        return
    y[i] = 1


@vy.kernel
def both_arms(y: vy.Write[vy.u32], k: vy.i32):
    i = vy.gid_x()
    if i < k:
        y[i] = 1
    else:
        y[i] = 1


@vy.kernel
def plane(y: vy.Write2[vy.u32]):
    y[vy.gid_y(), vy.gid_x()] = 1


@vy.kernel
def before(y: vy.Write[vy.u32], k: vy.i32):
    if vy.gid_x() < k:
        y[vy.gid_x()] = 1


@vy.kernel
def all_but_last(y: vy.Write[vy.u32]):
    if vy.gid_x() < len(y) - 1:
        y[vy.gid_x()] = 1


@vy.kernel(outside="zero")
def shifted(y: vy.Write[vy.u32]):
    y[vy.gid_x() + 1] = 1


@vy.kernel(outside="zero")
def transposed(y: vy.Write2[vy.u32]):
    y[vy.gid_x(), vy.gid_y()] = 1


@vy.kernel
def plus_one(x: vy.Read[vy.u32], y: vy.Write[vy.u32]):
    y[vy.gid_x()] = x[vy.gid_x()] + 1


@pytest.mark.parametrize(
    "use",
    [
        ones,
        guarded,
        lambda y: both_arms(y, 2),
        lambda y: plane(y.reshape(2, 3)),
        lambda y: y.upload([1] * 6),
        lambda y: y.backend.run([vy.repeat([vy.fill(y, 1)], 2)]),
        lambda y: y.backend.prepare([ones.step(y)])(),
    ],
)
def test_an_array_that_is_overwritten_is_never_cleared(backend, cleared, use):
    for _ in range(3):
        use(y := backend.empty(6, vy.u32))
        assert (y.numpy().tolist(), cleared) == ([1] * 6, [])


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        (lambda y: before(y, 2), [1, 1, 0, 0, 0, 0]),
        (all_but_last, [1, 1, 1, 1, 1, 0]),
        (shifted, [0, 1, 1, 1, 1, 1]),
        (lambda y: ones(y[:4]), [1, 1, 1, 1, 0, 0]),
        (lambda y: transposed(y.reshape(2, 3)), [1, 1, 0, 1, 1, 0]),
        (lambda y: plane(y.reshape(2, 3), lanes=3), [1, 1, 1, 0, 0, 0]),
        (lambda y: plus_one(y, y), [1] * 6),
        (lambda y: y.backend.run([vy.repeat([ones.step(y)], 0)]), [0] * 6),
    ],
)
def test_elements_that_nothing_has_written_are_zero(backend, use, expected):
    for _ in range(3):
        use(y := backend.empty(6, vy.u32))
        assert y.numpy().tolist() == expected


def test_a_plan_that_overwrites_one_array_clears_a_longer_one(backend):
    ones(backend.empty(4, vy.u32))
    ones((y := backend.empty(6, vy.u32))[:4])
    assert y.numpy().tolist() == [1, 1, 1, 1, 0, 0]


def test_an_array_is_cleared_before_it_is_shared_and_not_after(backend):
    theirs = np.from_dlpack(y := backend.empty(2, vy.u32))
    assert theirs.tolist() == [0, 0]
    theirs[0] = 5
    assert y.numpy().tolist() == [5, 0]


def test_a_call_that_fails_before_its_launch_leaves_no_old_bytes(backend, monkeypatch):
    y = backend.empty(2, vy.u32)
    with monkeypatch.context() as patch:
        patch.setattr(ReferenceDriver, "launch", None)
        with pytest.raises(vy.DispatchFailed):
            ones(y)
    assert y.numpy().tolist() == [0, 0]


def test_a_promise_saves_the_clearing_only_if_a_store_comes_first(backend, cleared):
    before(y := uncleared(backend, 3, vy.u32), 3)
    assert (y.numpy().tolist(), cleared) == ([1, 1, 1], [])
    assert (uncleared(backend, 2, vy.u32).numpy().tolist(), cleared) == ([0, 0], [8])
