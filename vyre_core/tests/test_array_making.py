"""`full`, `zeros_like`, `copy`, `astype`, and floats that convert on their way to the device."""

import numpy as np
import pytest

import vyre_core as vy


def same(array, expected):
    np.testing.assert_array_equal(array.numpy(), expected, strict=True)


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_new_arrays_are_numpys(backend, shape):
    full = backend.full(shape, -7, vy.i16)
    same(full, np.full(shape, -7, np.int16))
    same(full.astype(vy.f32), np.full(shape, -7, np.float32))
    same(backend.zeros_like(full), np.zeros(shape, np.int16))
    same(backend.zeros_like(np.ones(shape), vy.bool_), np.zeros(shape, bool))


@pytest.mark.parametrize(("value", "dtype"), [(1.5, vy.i32), (256, vy.u8), (1e39, vy.f32)])
def test_full_refuses_a_value_that_does_not_fit(backend, value, dtype):
    with pytest.raises(vy.InvalidLaunch, match="Bad value"):
        backend.full(3, value, dtype)


def test_a_copy_has_its_own_memory_and_the_same_bits(backend):
    bits = np.array([0xFF800001, 1], np.uint32)
    array = backend.array(bits).view(vy.f32)
    copies = array.copy(), array.astype(vy.f32), array[::-1].copy()[::-1].copy()
    array.upload([0, 0])
    for each in copies:
        same(each.view(vy.u32), bits)


@pytest.mark.parametrize("source", vy.DataType)
def test_astype_agrees_with_numpy_where_that_is_defined(backend, source):
    host = np.array([0, 1, 2.75, 127] if source.is_float else [0, 1, -3, 70_000])
    host = host.astype(source.numpy)
    for target in vy.DataType:
        same(backend.array(host).astype(target), host.astype(target.numpy))


def test_astype_clamps_floats_and_stays_on_the_device(backend):
    converted = backend.array([np.nan, 1e9, -1e9, -2.9], vy.f32).astype(vy.i8)
    assert backend.stats().bytes_downloaded == 0
    assert converted.numpy().tolist() == [0, 127, -128, -2]


@pytest.mark.parametrize(
    ("host", "dtype"),
    [
        (np.array([0.1, np.inf, np.nan, 1e-60, 3.4028235e38]), vy.f32),
        (np.array([0.1], np.float16), vy.f64),
        (np.array([[-(2.0**63), -0.0]], ">f8"), vy.i64),
        (np.float32(255), vy.u8),
        ([1.0, 2], vy.u32),
        (np.array([-(2**31), 2**31 - 1]), vy.i32),
        (np.array([0, 2**63 - 1], ">u8"), vy.i64),
        (np.int16([-3, 30_001]), vy.f32),
        (np.array([2**60 + 2**36 + 1]), vy.f32),
    ],
)
def test_numbers_convert_when_asked(mock, host, dtype):
    same(mock.array(host, dtype), np.asarray(host).astype(dtype.numpy))


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1e39, vy.f32),
        (0.5, vy.i32),
        (np.nan, vy.i32),
        (np.inf, vy.u8),
        (-1.0, vy.u8),
        (2.0**63, vy.i64),
        (2.0**64, vy.u64),
        (2**31, vy.i32),
        (-1, vy.u64),
        (256, vy.u8),
    ],
)
def test_a_number_that_would_be_lost_is_refused(mock, value, dtype):
    with pytest.raises(vy.InvalidInput, match=r"at \[0, 1\]"):
        mock.array(np.array([[0, value]]), dtype)
    with pytest.raises(vy.InvalidInput):
        mock.array([value], dtype)


def test_assigning_an_element_names_the_way_to_do_it(mock):
    array = mock.zeros(3, vy.f32)
    with pytest.raises(TypeError, match=r"a\[0\]\.upload"):
        array[0] = 1
    array[0].upload(1)
    assert array.numpy().tolist() == [1, 0, 0]
