"""A launch's shape, and whether it suits the kernel."""

import numpy as np
import pytest

import vyre_core as vy


@vy.kernel
def number(out: vy.Write2[vy.i32]):
    i, j = vy.index()
    out[i, j] = 10 * i + j + 1


@vy.kernel
def drift(x: vy.ReadWrite2[vy.f32]):
    i = vy.gid_x()
    for c in range(3):
        x[i, c] += 1.0


@vy.kernel
def serial(x: vy.ReadWrite[vy.u32]):
    for i in range(len(x)):
        x[i] += 1


@vy.kernel
def count(total: vy.ReadWrite[vy.u32]):
    vy.atomic_add(total, 0, 1)


@vy.kernel
def add_first_row(x: vy.Read2[vy.u32], total: vy.ReadWrite[vy.u32]):
    vy.atomic_add(total, 0, x[0, vy.gid_x()])


def test_a_shape_is_in_the_arrays_order_and_each_call_has_its_own(backend):
    out = backend.zeros((2, 3), vy.i32)
    number(out, shape=(1, 2))
    assert out.numpy().tolist() == [[1, 2, 0], [0, 0, 0]]
    number(out, shape=[2, 1])
    number(out, shape=(0, 3))
    assert out.numpy().tolist() == [[1, 2, 0], [11, 0, 0]]
    number(out, shape=out.shape)
    assert out.numpy().tolist() == [[1, 2, 3], [11, 12, 13]]


@pytest.mark.parametrize("size", [{"shape": 6}, {"lanes": 6}, {"shape": (1, 2, 3)}, {"shape": ()}])
def test_a_kernel_with_an_index_refuses_another_number_of_axes(backend, size):
    with pytest.raises(vy.InvalidLaunch, match=r"(?s)i, j = vy.index.*shape=\(rows, columns\)"):
        number(backend.zeros((2, 3), vy.i32), **size)


@pytest.mark.parametrize("shape", [-1, 2.0, (1, 1, 1, 1), (2, None), "ab", 2**32])
def test_a_bad_shape_is_refused(backend, shape):
    with pytest.raises(vy.InvalidLaunch, match="shape"):
        number(backend.zeros((2, 3), vy.i32), shape=shape)


def test_only_one_keyword_sizes_a_launch(backend):
    out = backend.zeros((2, 3), vy.i32)
    with pytest.raises(vy.InvalidLaunch, match="both shape= and over="):
        number(out, shape=(2, 3), over=out)


def test_a_kernel_for_rows_refuses_a_lane_for_each_element(backend):
    x = backend.zeros((1000, 3), vy.f32)
    for size in ({}, {"over": x}, {"shape": x.shape}, {"lanes": x.shape}, {"lanes": (1000, 2)}):
        for launch in (drift, drift.step):
            with pytest.raises(vy.InvalidLaunch, match=r"(?s)never reads.*shape=len\(a\)"):
                launch(x, **size)
    drift(x, shape=len(x))
    drift(x, lanes=(1000, 1, 1))
    assert np.array_equal(x.numpy(), np.full((1000, 3), 2))


@pytest.mark.parametrize("kernel", [serial, count])
def test_a_kernel_with_no_place_is_not_repeated_for_each_element(backend, kernel):
    x = backend.zeros(4, vy.u32)
    for size in ({}, {"over": x}):
        with pytest.raises(vy.InvalidLaunch, match=r"(?s)never reads.*lanes=1"):
            kernel(x, **size)
    kernel(x, lanes=1)
    assert x[0] == 1


def test_atomics_are_repeated_as_often_as_the_caller_says(backend):
    x, total = backend.array(np.ones((2, 3), np.uint32)), backend.zeros(1, vy.u32)
    count(total, lanes=100)
    count(total, shape=(5, 4))
    add_first_row(x, total, lanes=(3, 1000))
    assert total == 3120
    for size in ({"lanes": x.shape}, {"shape": x.shape}, {"over": x}):
        with pytest.raises(vy.InvalidLaunch, match="never reads"):
            add_first_row(x, total, **size)


def test_a_place_in_the_workgroup_counts_as_read(backend):
    @vy.kernel(workgroup=(2, 1))
    def mark(out: vy.ReadWrite2[vy.i32]):
        out[vy.workgroup_id_y(), vy.local_id_x()] += 1

    mark(out := backend.zeros((3, 2), vy.i32))
    assert out.numpy().tolist() == [[1, 1]] * 3


@vy.kernel
def named(
    over: vy.Write[vy.i32], limit: vy.i32, shape: vy.i32, workgroup: vy.i32, lanes: vy.i32 = 9
):
    over[vy.index()] = 1000 * limit + 100 * shape + 10 * workgroup + lanes


def test_a_keyword_goes_to_the_parameter_of_that_name(backend):
    out = backend.zeros(3, vy.i32)
    named(over=out, limit=1, shape=0, workgroup=3, lanes=1)
    assert out.numpy().tolist() == [1031] * 3
    backend.run([named.step(out, 1, 2, 3, lanes=2)])
    assert out.numpy().tolist() == [1232] * 3


def test_a_keyword_goes_to_the_launch_if_its_parameter_was_given_by_position(backend):
    out = backend.zeros(3, vy.i32)
    named(out, 1, 2, 3, 4, lanes=2)
    named(out, 5, 6, workgroup=7, shape=1)
    assert out.numpy().tolist() == [5679, 1234, 0]


def test_an_axis_that_is_unpacked_but_not_used_is_not_read(backend):
    @vy.kernel
    def rows(x: vy.ReadWrite2[vy.f32]):
        i, _ = vy.index()
        for c in range(3):
            x[i, c] += 1.0

    x = backend.zeros((2, 3), vy.f32)
    with pytest.raises(vy.InvalidLaunch, match=r"(?s)never reads.*`i = vy.index\(\)` with shape"):
        rows(x)
    rows(x, shape=(2, 1))
    assert x.numpy().tolist() == [[1, 1, 1]] * 2


def test_an_arrays_shape_is_refused_as_the_lanes_of_a_kernel_with_an_index(backend):
    out = backend.zeros((2, 3), vy.i32)
    with pytest.raises(vy.InvalidLaunch, match=r"give shape=\(2, 3\)"):
        number(out, lanes=out.shape)
    number(out, lanes=(3, 2))
    assert out.numpy().tolist() == [[1, 2, 3], [11, 12, 13]]


def test_a_launch_in_brackets_is_told_of_shape():
    with pytest.raises(vy.InvalidLaunch, match=r"serial\(\.\.\., shape="):
        serial[1, 4]
