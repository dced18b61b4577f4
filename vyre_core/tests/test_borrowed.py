"""Host memory that stands in for a resource."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import vyre_core as vy


def words(*values):
    return np.array(values, np.uint32)


def test_borrowed_and_resident_resources_mix(backend, add):
    middle, out = backend.zeros(2, vy.u32), bytearray(8)
    backend.run([add(b"\1\0\0\0\2\0\0\0", middle), add(middle, out, 5)])
    assert out == b"\7\0\0\0\10\0\0\0"


def test_only_written_memory_is_copied_back(mock, add):
    mock.run([add(words(1, 2, 3), words(0))])
    assert (mock.stats().bytes_uploaded, mock.stats().bytes_downloaded) == (16, 4)


def test_an_output_keeps_what_no_lane_writes(backend, add):
    out = words(9, 9, 9)
    backend.run([add(words(1, 2, 3), out, lanes=1)])
    assert out.tolist() == [2, 9, 9]


def test_the_same_address_and_length_are_one_buffer(backend, add):
    host = words(1, 2)
    raw = memoryview(host).cast("B")
    backend.run([add(raw.toreadonly(), host), add(host.reshape(1, 2), raw), add(host, host[:])])
    assert host.tolist() == [4, 5]


def test_strided_and_byte_swapped_arrays_go_by_value(backend, add):
    src = np.array([[1, 3], [2, 4]], ">u4").T
    dst = np.zeros(8, ">u4")
    backend.run([add(src, dst[::-2], 10)])
    assert dst.tolist() == [0, 14, 0, 13, 0, 12, 0, 11]


def test_bool_arrays_go_by_value(backend):
    mask = np.array([True, False, True])
    flags, wide = np.zeros(3, bool), backend.array([0, 256, 1], vy.u32)
    backend.run([vy.copy(wide.view(vy.bool_), flags), vy.copy(mask, wide.view(vy.bool_))])
    assert flags.view(np.uint8).tolist() == [0, 1, 1]
    assert wide.numpy().tolist() == [1, 0, 1]


@pytest.mark.parametrize("dst", [bytes(8), np.broadcast_to(np.uint32(0), 2)])
def test_read_only_memory_is_refused_where_it_could_be_written(mock, add, dst):
    for step in (add(words(1, 2), dst), vy.fill(dst, 1), vy.copy(words(1, 2), dst)):
        with pytest.raises(vy.InvalidResource, match="read-only"):
            mock.run([step])


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.uint8, np.float16, object])
def test_an_array_of_another_type_is_refused(mock, add, dtype):
    with pytest.raises(vy.InvalidResource):
        mock.run([add(np.zeros(4, dtype), words(0))])


@pytest.mark.parametrize(
    ("src", "dst"),
    [
        (np.s_[:3], np.s_[2:]),
        (np.s_[:], np.s_[:2]),
        (np.s_[::-1], np.s_[:]),
        (np.s_[2:3], np.s_[::2]),
    ],
)
def test_an_overlap_that_involves_a_write_is_refused(mock, driver, add, src, dst):
    host = words(1, 2, 3, 4)
    with pytest.raises(vy.InvalidResource, match="overlap"):
        mock.run([add(host[src], host[dst])])
    assert not driver.live


def test_a_written_array_whose_elements_share_memory_is_refused(mock):
    with pytest.raises(vy.InvalidResource, match="overlap"):
        mock.run([vy.fill(as_strided(words(0, 0, 0), (2, 2), (4, 4)), 1)])


def test_reads_may_overlap_and_writes_may_interleave(backend, add):
    src, dst = words(1, 2, 3), words(0, 0, 0, 0)
    backend.run([add(src[:2], dst[::2], 10), add(src[1:], dst[1::2], 20)])
    assert dst.tolist() == [11, 22, 12, 23]


def test_all_the_columns_of_a_matrix_can_be_written_but_not_beside_a_row(mock, add):
    matrix = np.zeros((3, 3000), np.uint32)
    steps = [vy.fill(column[::-1], 1) for column in matrix.T]
    mock.run(steps)
    with pytest.raises(vy.InvalidResource, match="overlap"):
        mock.run([*steps[:40], add(matrix[1, 39:], words(0))])
    mock.run([*steps[:40], add(matrix[1, 40:], words(0)), add(matrix[1, 41:], words(0))])


@pytest.mark.parametrize(
    ("raised", "seen"), [(RuntimeError, vy.DispatchFailed), (KeyboardInterrupt, KeyboardInterrupt)]
)
@pytest.mark.parametrize("stage", ["launch", "wait", "read"])
def test_a_failure_leaves_host_memory_untouched(mock, driver, add, raised, seen, stage):
    x, host, output = mock.zeros(2, vy.u32), words(1, 2), bytearray(b"old")
    driver.before["launch"] = lambda launch: launch.bindings[1].memory.fill(255)
    driver.fail(stage, raised())
    with pytest.raises(seen):
        mock.dispatch_resident_repeated_sequence_read_ranges_into(
            [], [add(x, host)], 3, [x], [output]
        )
    assert (host.tolist(), output, len(driver.live)) == ([1, 2], b"old", 1)
    driver.before.clear()
    assert x.numpy().tolist() == [0, 0]


def test_a_call_is_done_with_host_memory_when_it_returns(mock, driver, add):
    host = bytearray(8)
    step = add(host, host)
    mock.run([step])
    host.extend(b"1234")
    assert not driver.live
    mock.run([step])
    assert driver.calls("launch")[-1].bindings[0].length == 3


def test_a_prepared_sequence_reads_borrowed_memory_afresh(backend, add):
    src, dst = words(1, 0, 2, 0), words(0, 0)
    prepared = backend.prepare([add(src[::2], dst)])
    assert dst.tolist() == [0, 0]
    src[2] = 40
    prepared()
    assert dst.tolist() == [2, 41]


def test_a_prepared_call_does_not_write_an_array_that_has_become_read_only(backend):
    out = np.zeros(4, np.uint32)
    call = backend.prepare([vy.fill(out, 7)])
    out.flags.writeable = False
    with pytest.raises(vy.InvalidResource, match="read-only"):
        call()
    assert not out.any()
