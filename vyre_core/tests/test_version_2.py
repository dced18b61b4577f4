"""Files of format version 2 keep their meaning. The samples are never written again."""

import math
from pathlib import Path

import numpy as np

import vyre_core as vy

DATA = Path(__file__).parent / "data"

GRID = np.array([[-7, 7, 0], [5, -5, 3]], np.int32)
# The sample's planes: Python's // and % by -3, by way of a local array of two axes; the next
# element of each row, which past its end is 0; the shapes; and a call of exp.
PLANES = [
    GRID // -3,
    GRID % -3,
    [[7, 0, 0], [-5, 3, 0]],
    np.full((2, 3), 523),
    np.float32([[1, math.e, math.e**2]] * 2),
]


def test_axes_shapes_floors_and_calls_keep_their_meaning(backend):
    program = vy.Program.from_json((DATA / "axes_v2.json").read_bytes())
    cube = backend.zeros((5, 2, 3), vy.f64)
    step = vy.ResidentDispatchStep(program, [backend.array(GRID), cube], lanes=(3, 2), scalars=[-3])
    assert np.array_equal(backend.run([step], read=[cube])[0], PLANES)
    assert program.ops >= {"shape", "floor_div", "floor_mod", "call"}


def test_a_job_keeps_the_shapes_of_its_arrays(backend):
    (cube,) = vy.Job.load(DATA / "axes_v2.job").run(backend)
    assert np.array_equal(cube, PLANES)
