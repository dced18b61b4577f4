"""Handles and arrays, and how long their memory lives."""

import copy
import gc

import numpy as np
import pytest

import vyre_core as vy
from vyre_core.plugin import Limits


def test_a_handle_starts_as_zeros_and_takes_uploads_at_any_offset(mock):
    handle = mock.allocate_resident(8)
    mock.upload_resident(handle, np.array([0x0201], "<u2"), byte_offset=3)
    mock.upload_resident(handle, b"", byte_offset=8)
    assert mock.download_resident(handle) == b"\0\0\0\1\2\0\0\0"
    assert mock.download_resident(mock.allocate_resident(0)) == b""


@pytest.mark.parametrize(
    ("data", "offset", "error"),
    [
        (b"123456789", 0, vy.InvalidResource),
        (b"12", 7, vy.InvalidResource),
        (b"1", -1, vy.InvalidResource),
        ("text", 0, vy.InvalidInput),
        (np.ones(8, np.uint8)[::2], 0, vy.InvalidInput),
        (np.ones((2, 2), np.uint8).T, 0, vy.InvalidInput),
        (np.array([None]), 0, vy.InvalidInput),
        (np.zeros(1, [("field", object)]), 0, vy.InvalidInput),
    ],
)
def test_a_refused_upload_changes_nothing(mock, data, offset, error):
    handle = mock.allocate_resident(8)
    with pytest.raises(error):
        mock.upload_resident(handle, data, offset)
    assert mock.download_resident(handle) == bytes(8)


USES = {
    "upload": lambda b, h, add: b.upload_resident(h, b"1"),
    "download": lambda b, h, add: b.download_resident(h),
    "free": lambda b, h, add: b.free_resident(h),
    "bind": lambda b, h, add: b.run([add(h, h)]),
    "prepare": lambda b, h, add: b.prepare([add(h, h)]),
    "fill": lambda b, h, add: b.run([vy.fill(h, 1)]),
    "empty range": lambda b, h, add: b.run([], [vy.ResidentReadRange(h, 0, 0)]),
    "no rounds": lambda b, h, add: b.run([vy.repeat([add(h, h)], 0)]),
    "flag": lambda b, h, add: b.run([vy.repeat([], 1, while_set=h)]),
}


@pytest.mark.parametrize("use", USES)
def test_a_freed_handle_is_refused_even_by_a_call_seen_before(mock, add, use):
    handle = mock.allocate_resident(4)
    if use != "free":
        USES[use](mock, handle, add)
    mock.free_resident(handle)
    with pytest.raises(vy.InvalidResource, match="freed"):
        USES[use](mock, handle, add)


@pytest.mark.parametrize("use", USES)
def test_a_foreign_handle_is_refused(mock, make_driver, add, use):
    with pytest.raises(vy.InvalidResource, match="another backend"):
        USES[use](mock, vy.Backend(make_driver()).allocate_resident(4), add)


def test_a_dropped_array_is_freed_although_a_cached_call_used_it(mock, driver, add):
    x = mock.zeros(4, vy.u32)
    mock.run([vy.copy(x[:3], x[1:]), add(x, x)], [x])
    view = x[1:]
    del x
    assert mock.stats().live_bytes == 16
    del view
    assert mock.stats().live_bytes == 0
    assert not driver.live


def test_a_prepared_sequence_keeps_dropped_arrays_alive(backend, add):
    x, y = backend.array([1, 2], vy.u32), backend.zeros(2, vy.u32)
    prepared = backend.prepare([add(x, y, 10)], [y])
    del x
    gc.collect()
    other = backend.array([99, 99], vy.u32)
    assert [prepared()[0].tolist() for _ in range(2)] == [[11, 12]] * 2
    assert other.numpy().tolist() == [99, 99]
    del prepared
    assert backend.stats().live_bytes == 16


def test_a_prepared_sequence_raises_once_its_memory_is_freed(mock, driver, add):
    x = mock.zeros(2, vy.u32)
    prepared = mock.prepare([add(bytes(8), x)])
    x.free()
    with pytest.raises(vy.InvalidResource, match="freed"):
        prepared()
    assert not driver.live


def test_owners_of_device_memory_cannot_be_copied(mock):
    for owner in (mock.allocate_resident(1), mock.prepare([])):
        with pytest.raises(vy.InvalidResource, match="copied"):
            copy.copy(owner)


def test_an_allocation_that_cannot_fit_leaves_the_backend_working(make_driver):
    driver = make_driver(limits=Limits(max_allocation_bytes=100))
    backend = vy.Backend(driver)
    with pytest.raises(vy.OutOfMemory, match="100"):
        backend.allocate_resident(101)
    driver.fail("allocate", MemoryError())
    with pytest.raises(vy.OutOfMemory):
        backend.zeros(2, vy.u8)
    driver.before.clear()
    assert backend.stats().live_bytes == 0
    assert backend.allocate_resident(100).nbytes == 100


def test_closing_frees_everything_once_and_refuses_later_calls(mock, driver, add):
    with mock:
        x = mock.zeros(2, vy.u32)
        prepared = mock.prepare([add(bytes(8), x)])
    mock.close()
    assert not driver.live
    assert driver.calls("close") == ["close"]
    for call in (x.numpy, prepared, mock.synchronize, lambda: mock.allocate_resident(1)):
        with pytest.raises(vy.BackendUnavailable, match="closed"):
            call()


def test_the_driver_is_closed_even_if_freeing_fails(mock, driver):
    x = mock.zeros(1, vy.u8)
    driver.fail("free", vy.DeviceLost("Gone.", "start again."))
    with pytest.raises(vy.DeviceLost):
        x.backend.close()
    assert driver.calls("close") == ["close"]


@pytest.mark.parametrize(
    "name", ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8", ">u4", ">f8"]
)
@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (5,), (2, 3)])
def test_an_array_returns_what_it_was_given(mock, name, shape):
    host = np.random.default_rng(0).integers(0, 100, shape).astype(name)
    back = mock.array(host).numpy()
    np.testing.assert_array_equal(back, host.astype(host.dtype.newbyteorder("=")), strict=True)


def test_a_strided_array_is_stored_in_row_major_order(mock):
    array = mock.array(np.array([[1, 3], [2, 4]], np.uint8).T)
    assert mock.download_resident(array) == b"\1\2\3\4"


def test_a_bool_takes_four_bytes_and_any_set_bit_is_true(mock):
    assert mock.download_resident(mock.array([True, False])) == b"\1\0\0\0\0\0\0\0"
    assert mock.array([256, 0], vy.u32).view(vy.bool_).numpy().tolist() == [True, False]


def test_uploads_and_downloads_keep_the_payload_of_a_nan(mock):
    bits = np.array([0xFF800001], np.uint32)
    assert mock.array(bits.view(np.float32)).numpy().view(np.uint32) == bits


@pytest.mark.parametrize("rows", [np.s_[1:3], np.s_[-2:], np.s_[3:1], np.s_[2:99], 2, -1])
def test_rows_are_chosen_as_in_numpy(mock, rows):
    host = np.arange(12, dtype=np.int16).reshape(4, 3)
    np.testing.assert_array_equal(mock.array(host)[rows].numpy(), host[rows], strict=True)


def test_slices_views_and_reshapes_share_memory(mock):
    array = mock.zeros((3, 2), vy.u32)
    array[1:].reshape(-1)[2:].view(vy.u64).upload([(7 << 32) + 5])
    assert array.numpy().tolist() == [[0, 0], [0, 0], [5, 7]]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda a: a[5],
        lambda a: a[0, 0],
        lambda a: a[0][0],
        lambda a: a[1:].view(vy.u64),
        lambda a: a.view(vy.u64),
        lambda a: a.reshape(2, -1),
        lambda a: a[1:].free(),
    ],
)
def test_a_view_that_cannot_exist_is_refused(mock, misuse):
    with pytest.raises(vy.InvalidResource):
        misuse(mock.zeros(5, vy.u32))


@pytest.mark.parametrize(
    "host", [np.ones(2, np.int32), np.ones(3, np.uint32), [1.5, 2], [-1, 2], [[1], [2, 3]]]
)
def test_host_data_is_never_reinterpreted_or_cut_to_fit(mock, host):
    array = mock.zeros(2, vy.u32)
    with pytest.raises(vy.InvalidInput):
        array.upload(host)
    assert not array.numpy().any()
