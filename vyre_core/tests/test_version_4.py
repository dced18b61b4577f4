"""Files of format version 4 keep their meaning. The samples are never written again.

The sample's lane (0, j, 0, 0) multiplies `z[j]` by the complex number whose parts are
`m[0, j, 0, 0] @ v`. It stores a third of the real part in `h[j]` if `keep[j]`, and else 0.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import vyre_core as vy

DATA = Path(__file__).parent / "data"
PRODUCTS, THIRDS = [-32 + 10j, 108 + 152j], np.float16([-32 / 3, 0]).tolist()


def step(z, h, columns=2):
    program = vy.Program.from_json((DATA / "values_v4.json").read_bytes())
    m = np.arange(4 * columns, dtype=np.float32).reshape(1, 2, 1, 1, 2, columns)
    resources = [m, z, h, np.array([True, False])]
    return vy.ResidentDispatchStep(program, resources, lanes=(1, 1, 2), scalars=[1, 10, 2])


def test_elements_keep_their_shapes_and_encodings(backend):
    z, h = np.complex64([1j, 2]), np.ones(2, np.float16)
    backend.run([step(z, h)])
    assert (z.tolist(), h.tolist()) == (PRODUCTS, THIRDS)
    with pytest.raises(vy.OutOfBounds, match=r"z\[1\] is outside 'z', whose shape is \(1,\)"):
        backend.run([step(z[:1], h)])
    with pytest.raises(vy.InvalidResource, match=r"elements of shape \(2, 2\)"):
        backend.run([step(z, h, columns=3)])


def test_a_job_keeps_the_types_of_its_arrays(backend):
    results = vy.Job.load(DATA / "values_v4.job").run(backend)
    names = ["complex64", "float16", "bool", "complex128", "bfloat16"]
    assert [each.dtype.name for each in results] == names
    values = [PRODUCTS, THIRDS, [True, False], [1 - 2j] * 2, [1.5] * 2]
    assert [each.tolist() for each in results] == values


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda d: d.update(version=3), "what version 3 does not have"),
        (lambda d: d["buffers"][0].update(element_shape=[1] * 6), "element_shape"),
        (lambda d: d["buffers"][0].update(element_shape=[0]), "element_shape"),
        (lambda d: d["buffers"][1].update(encoding="f16"), "encoding"),
        (lambda d: d["buffers"][2].update(type="f16"), "not of a built program"),
        (lambda d: d["scalars"][0].update(type="c64"), "not of a built program"),
    ],
)
def test_a_damaged_element_is_refused(change, said):
    change(document := json.loads((DATA / "values_v4.json").read_bytes()))
    with pytest.raises((vy.InvalidInput, vy.InvalidProgram), match=said):
        vy.Program.from_json(json.dumps(document))
