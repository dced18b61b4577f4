"""A device has no masks, so masked elements are refused at every door."""

import numpy as np
import pytest

import vyre_core as vy


def masked(*mask):
    return np.ma.masked_array(np.array([1, 2, 3], np.uint32), mask or [0, 1, 0])


class Variable:
    """Reads as a masked array, as a variable of a netCDF file does."""

    def __array__(self, dtype=None, copy=None):
        return masked()


@vy.kernel
def scale(x: vy.ReadWrite[vy.u32], factor: vy.u32):
    x[vy.gid_x()] *= factor


DOORS = {
    "array": lambda b, x: b.array(masked()),
    "array of rows": lambda b, x: b.array([[masked(0, 0, 0)], [masked()]]),
    "converted rows": lambda b, x: b.array([masked()], vy.u32),
    "converted elements": lambda b, x: b.array(list(masked()), vy.f32),
    "array-like": lambda b, x: b.array(Variable()),
    "upload": lambda b, x: x.upload(masked()),
    "upload of bytes": lambda b, x: b.upload_resident(x, masked()),
    "upload of records": lambda b, x: b.upload_resident(x, np.ma.masked_all(1, "u4,u4,u4")),
    "step": lambda b, x: b.run([vy.fill(x, 9), scale.step(masked(), 2)]),
    "from_dlpack": lambda b, x: b.from_dlpack(masked()),
    "job": lambda b, x: vy.Job.capture(b, [vy.copy(masked(), x)]),
    "expected result": lambda b, x: vy.Job.capture(b, [], [x]).expecting([masked()]),
}


@pytest.mark.parametrize("door", DOORS)
def test_masked_elements_are_refused_and_nothing_changes(backend, door):
    x = backend.zeros(3, vy.u32)
    with pytest.raises((vy.InvalidInput, vy.InvalidResource), match=r"(?s)masked.*\.filled"):
        DOORS[door](backend, x)
    assert x.numpy().tolist() == [0, 0, 0]


@pytest.mark.parametrize("value", [np.ma.masked, np.ma.masked_array(np.uint32(2), True)])
def test_a_masked_scalar_is_refused(backend, value):
    x = backend.zeros(3, vy.u32)
    with pytest.raises(vy.InvalidLaunch):
        scale(x, value)
    with pytest.raises(vy.InvalidLaunch):
        backend.run([vy.fill(x.view(vy.f32), value)])


def test_a_prepared_call_refuses_an_array_that_has_been_masked_since(backend):
    host = masked(0, 0, 0)
    double = backend.prepare([scale.step(host, 2)])
    double()
    host[1] = np.ma.masked
    with pytest.raises(vy.InvalidResource, match="masked"):
        double()
    assert host.data.tolist() == [2, 4, 6]


def test_an_array_that_masks_nothing_or_is_filled_is_taken(backend):
    assert backend.array(np.ma.masked_array([1, 2])).numpy().tolist() == [1, 2]
    assert backend.array(masked(0, 0, 0)).numpy().tolist() == [1, 2, 3]
    assert backend.array(masked().filled(7)).numpy().tolist() == [1, 7, 3]
