"""DLPack on the reference, where the other library is NumPy."""

import gc
import weakref

import numpy as np
import pytest

import vyre_core as vy


def test_an_imported_array_is_the_same_memory(backend):
    host = np.arange(12, dtype=np.float32).reshape(3, 4)
    shared = backend.from_dlpack(host)
    assert (shared.shape, shared.dtype) == ((3, 4), vy.f32)
    backend.run([vy.fill(shared[1], 9.0)])
    host[2] = -1
    assert host[:, 0].tolist() == shared.numpy()[:, 0].tolist() == [0, 9, -1]
    assert backend.stats().bytes_uploaded == 0


def test_an_exported_slice_is_the_same_memory(backend):
    array = backend.array([1, 2, 3, 4], vy.i16)
    np.from_dlpack(array[1:3])[:] = 7
    assert array.numpy().tolist() == [1, 7, 7, 4]


def test_an_import_keeps_its_owner_alive_until_it_is_dropped(backend):
    host = np.ones(4, np.uint32)
    owner, shared = weakref.ref(host), backend.from_dlpack(host)
    del host
    gc.collect()
    assert shared.numpy().tolist() == [1, 1, 1, 1]
    assert owner() is not None
    del shared
    backend.synchronize()
    gc.collect()
    assert owner() is None


def test_an_export_outlives_the_array_and_the_backend(backend):
    array = backend.array([5, 6], vy.u64)
    host = np.from_dlpack(array)
    array.free()
    backend.close()
    assert host.tolist() == [5, 6]


def test_two_imports_of_overlapping_memory_are_known_to_overlap(backend):
    host = np.arange(300_001, dtype=np.uint32)
    backend.run([vy.copy(backend.from_dlpack(host[:-1]), backend.from_dlpack(host[1:]))])
    assert np.array_equal(host[1:], np.arange(300_000))


def test_read_only_memory_is_read_but_never_written(backend):
    shared = backend.from_dlpack(np.frombuffer(b"\x01\x02", np.uint8))
    assert shared.numpy().tolist() == [1, 2]
    for write in (lambda: backend.run([vy.fill(shared, 0)]), lambda: shared.upload([0, 0])):
        with pytest.raises(vy.InvalidResource, match="read-only"):
            write()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.ones(4, ">f4"), "byte order"),
        (np.ones((2, 3), np.uint32).T, "contiguous"),
        ([1, 2], "list"),
    ],
)
def test_memory_that_vyre_would_misread_is_refused(backend, source, cause):
    with pytest.raises(vy.InvalidResource, match=cause):
        backend.from_dlpack(source)
    assert backend.stats().live_bytes == 0


def test_a_freed_array_is_not_exported(backend):
    freed = backend.zeros(2, vy.u8)
    freed.free()
    with pytest.raises(vy.InvalidResource, match="freed"):
        np.from_dlpack(freed)


def test_asarray_gives_a_copy_of_the_values(backend):
    array = backend.array(np.array([[True, False]]))
    assert np.asarray(array).tolist() == [[True, False]]
    assert np.asarray(array, np.int8).dtype == np.int8
    assert not hasattr(backend.zeros(1, vy.u8), "__cuda_array_interface__")
    with pytest.raises(ValueError, match="copied"):
        np.asarray(array, copy=False)


def test_a_driver_that_cannot_share_says_so(driver):
    with pytest.raises(vy.Unsupported, match="cannot share"):
        vy.Backend(driver).from_dlpack(np.ones(1))
