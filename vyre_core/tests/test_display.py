"""Arrays at the prompt, and in messages."""

import numpy as np
import pytest

import vyre_core as vy


@vy.kernel
def stray(x: vy.Write[vy.f32], at: vy.i32):
    x[at] = 1.0


@pytest.mark.parametrize(
    ("shape", "shown"), [((), 1), ((0, 3), 0), ((2, 3), 6), ((5000,), 6), ((40, 5, 7), 180)]
)
@pytest.mark.parametrize("dtype", [np.float32, np.bool_])
def test_an_array_shows_and_reads_what_numpy_would_print(backend, shape, shown, dtype):
    host = np.random.default_rng(0).normal(size=shape).round(1).astype(dtype)
    head, values = repr(backend.array(host)).split("\n", 1)
    assert head.endswith(f"{list(shape)} on reference>")
    assert values == np.array2string(np.asarray(host))
    assert backend.stats().bytes_downloaded == 4 * shown


def test_a_slice_follows_numpys_print_options(backend):
    host = np.arange(600, dtype=np.int32).reshape(20, 30)
    with np.printoptions(threshold=10, edgeitems=2):
        assert str(backend.array(host)[::-1, 3::2]).endswith(f">\n{host[::-1, 3::2]}")


def test_an_array_that_is_gone_says_so(backend):
    freed, closed = backend.zeros(3, vy.f32), backend.zeros(3, vy.f32)
    freed.free()
    assert "freed" in repr(freed)
    backend.close()
    assert "closed" in repr(closed)


def test_a_display_leaves_a_kernels_failure_to_be_raised(backend):
    x = backend.zeros(3, vy.f32)
    stray(x, 7, shape=1)
    assert "OutOfBounds" in repr(x)
    assert "OutOfBounds" in repr(x[::2])
    with pytest.raises(vy.OutOfBounds):
        backend.synchronize()
    assert repr(x).endswith("[0. 0. 0.]")


def test_a_display_leaves_a_drivers_failure_to_be_raised(mock, driver):
    driver.fail("read", RuntimeError("overheated"))
    assert "overheated" in repr(mock.zeros(3, vy.f32))
    driver.before.clear()
    with pytest.raises(vy.DispatchFailed, match="overheated"):
        mock.synchronize()


@pytest.mark.parametrize(
    "misuse",
    [
        float,
        lambda x: x[x],
        lambda x: x[1:].free(),
        lambda x: stray(x, x),
        lambda x: stray(x, 0, shape=x),
        lambda x: x.backend.zeros([vy.fill(x, 0)], vy.f32),
    ],
)
def test_messages_read_nothing(mock, driver, misuse):
    with pytest.raises(vy.BackendError):
        misuse(mock.zeros(3, vy.f32))
    assert not driver.calls("read")
