"""An array as a number, a truth value, a key and something to copy."""

import copy
import operator
import weakref

import numpy as np
import pytest

import vyre_core as vy

COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]
ELEMENTS = [np.uint32(0), np.uint64(2**64 - 1), np.int8(-3), np.float32(0.1), np.True_, np.False_]


def test_a_flag_that_holds_0_is_false_until_a_step_sets_it(backend):
    flag = backend.zeros(1, vy.u32)
    assert (bool(flag), flag[0] == 0, flag == 0) == (False, True, True)
    backend.run([vy.fill(flag, 1)])
    assert (bool(flag), flag[0] == 0, flag == 0) == (True, False, False)


@pytest.mark.parametrize("shape", [(), (1,), (1, 1)])
@pytest.mark.parametrize("element", ELEMENTS, ids=repr)
def test_one_element_converts_as_numpys_scalar_does(backend, element, shape):
    array = backend.array(np.full(shape, element))
    assert (bool(array), int(array), float(array)) == (bool(element), int(element), float(element))


@pytest.mark.parametrize("element", [*ELEMENTS, np.float64("nan")], ids=repr)
def test_one_element_compares_as_numpys_scalar_does(backend, element):
    array = backend.array(np.full(1, element))
    for compare in COMPARISONS:
        for number in (0, -3, 0.1, True, np.float32(0.1), np.True_):
            assert compare(array, number) == compare(element, number)
            assert compare(number, array[0]) == compare(number, element)


def test_elements_of_arrays_compare_by_value(backend):
    a, b = backend.array([1, 2], vy.u32), backend.array([2], vy.i32)
    assert (a[1] == b[0], a[0] == b[0], a[0] != b, a[:1] < b) == (True, False, True, True)


def test_arrays_of_one_element_are_equal_if_their_values_are(backend):
    x, y, z = (backend.array([value], vy.u32) for value in (0, 0, 1))
    assert (x == y, x != y, x == z, x != z, x == y.reshape(1, 1)) == (
        True,
        False,
        False,
        True,
        True,
    )


def test_one_element_takes_a_format(backend):
    error = backend.array([2.5], vy.f32)
    assert f"{error:.2f} {error[0]:.0e} {error}" == f"2.50 2e+00 {error!r}"


@pytest.mark.parametrize("length", [0, 2])
@pytest.mark.parametrize("use", [bool, int, float, lambda a: a == 0, lambda a: a > 0.5])
def test_any_other_number_of_elements_is_refused(backend, length, use):
    with pytest.raises(vy.InvalidResource, match=rf"(?s)has {length} elements.*a\.numpy\(\)"):
        use(backend.zeros(length, vy.f32))


@pytest.mark.parametrize("length", [1, 4])
def test_containers_find_an_array_by_identity_and_read_nothing(backend, length):
    a, b = backend.zeros(length, vy.u32), backend.zeros(length, vy.u32)
    assert [None, "a", backend.zeros(4, vy.u32), a].index(a) == 3
    assert {a: 1, b: 2}[b] == weakref.WeakKeyDictionary({a: 1, b: 2})[b] == 2
    assert backend.stats().bytes_downloaded == 0


@pytest.mark.parametrize("duplicate", [copy.copy, lambda a: copy.deepcopy({"u": a})["u"]])
@pytest.mark.parametrize("rows", [slice(None), slice(1, 2), slice(0, 0), 2])
@pytest.mark.parametrize("dtype", ["i2", "bool"])
def test_a_copy_is_made_on_the_device_and_has_its_own_memory(backend, duplicate, rows, dtype):
    host = np.arange(9).reshape(3, 3).astype(dtype)
    array = backend.array(host)
    copied = duplicate(array[rows])
    assert (copied.backend, backend.stats().bytes_downloaded) == (backend, 0)
    backend.run([vy.fill(array, 0)])
    array.free()
    np.testing.assert_array_equal(copied.numpy(), host[rows], strict=True)


def test_a_deep_copy_copies_an_array_once(backend):
    first, second = copy.deepcopy([backend.zeros(2, vy.u32)] * 2)
    assert first is second


def test_what_has_been_planned_for_an_array_cannot_be_deep_copied(backend):
    array = backend.zeros(2, vy.u32)
    step, read = vy.fill(array, 1), vy.ResidentReadRange(array, 0, 4)
    backend.run([step], [read])
    for planned in (step, read):
        with pytest.raises(vy.InvalidResource, match="cannot be deep-copied"):
            copy.deepcopy(planned)
