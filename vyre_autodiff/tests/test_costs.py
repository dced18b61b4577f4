"""Common kernels get their cheap adjoints, and those agree with the oracle."""

import numpy as np
import pytest

import vyre_core as vy
from vyre_autodiff import gradient
from vyre_autodiff.kernels import partial_sums, trace
from vyre_autodiff.kernels.adjoint import adjoint_of
from vyre_autodiff.steps import operands

from .cases import assert_agrees, differentiate, least_memory
from .oracle import evaluate
from .random_steps import Case

HEAD = (
    "@vy.kernel\ndef k(a: vy.Read2[vy.f64], b: vy.Read2[vy.f64], c: vy.ReadWrite2[vy.f64], n: int):"
)
ONE_AXIS = HEAD.replace("Read2", "Read").replace("Write2", "Write")
# Each has the lanes of its launch.
SHARED_LOADS = {
    "matrix product": (
        (5, 5),
        """
    i, j = vy.index()
    total = 0.0
    for m in range(n):
        total += a[i, m] * b[m, j]
    c[i, j] = vy.tanh(0.1 * total)""",
    ),
    "all pairs": (
        (5,),
        """
    i, total = vy.index(), 0.0
    for j in range(n):
        if j == i:
            continue
        d = a[j, 0] - a[i, 0]
        if d > -0.3:
            if j > 0:
                total += b[j, 1] * d / (1 + d * d)
    c[i, 0] *= total""",
    ),
    "nested loops": (
        (5,),
        """
    i, total = vy.index(), 0.0
    scale = vy.sin(c[i, 1])
    for j in range(n - 1, -1, -1):
        for m in range(1, n):
            total += vy.sin(scale * a[j, m]) * b[m, j]
    c[i, 1] = total * total""",
    ),
    "a weight for each column": (
        (5, 5),
        """
    i, j = vy.index()
    c[i, j] = vy.sin(c[i, j] * a[0, j]) * b[i, 1]""",
    ),
}
STENCILS = {
    "flat": """
    i, j = vy.index()
    if 0 < i < n - 1:
        at = i * n + j
        c[at] = a[at - 1] * a[(i + 1) * n + j] + a[j + n * (i - 1)] * b[at + 1] * c[at]""",
    "flat, by columns": """
    i, j = vy.index()
    c[j * n + i] = vy.padded(a)[j * n + i + 2] * vy.padded(a)[j * n + i - n] * b[i * n + j]""",
    "wrapped by hand": """
    i, j = vy.index()
    c[i, j] = a[(i + n - 1) % n, j] * a[i, (j + 1) % n] * b[(i + 2 * n + 1) % n, j]""",
}


@pytest.fixture
def adjoints(monkeypatch):
    """Those that are made. Loops stay loops, and few terms make several partial sums."""
    made = []

    def spy(setting):
        made.append(adjoint_of.__wrapped__(setting))
        return made[-1]

    monkeypatch.setattr(operands, "adjoint_of", spy)
    monkeypatch.setattr(trace, "_MOST_TRIPS", 1)
    for name, value in {"_FEWEST_TERMS": 2, "_MOST_TERMS": 3, "_MOST_ROWS": 3}.items():
        monkeypatch.setattr(partial_sums, name, value)
    return made


def case_of(kernel, steps, shape=(5, 5)):
    *start, seed = np.random.default_rng(0).uniform(0.5, 1.5, (4, *shape))
    source = f"{kernel}\n\ndef steps(a, b, c):\n    return [{steps}]"
    return Case(source, dict(zip("abc", start, strict=True)), {}, "c", seed, [*"abc"], set())


def scatters(adjoints):
    launches = [each.program for adjoint in adjoints for each in adjoint.launches]
    return {program.name for program in launches if "sum" in program.ops}


@pytest.mark.parametrize("name", SHARED_LOADS)
def test_what_many_lanes_load_gets_partial_sums(vyre_backend, adjoints, name):
    lanes, body = SHARED_LOADS[name]
    case = case_of(HEAD + body, f"vy.repeat([k.step(a, b, c, 5, shape={lanes})], 2)")
    assert_agrees(vyre_backend, case, *evaluate(case))
    assert "k's adjoint, in partial sums" in scatters(adjoints)
    # A lane's own `a[i, 0]` is one term, which is scattered as it is.
    assert len(scatters(adjoints)) == 1 + (name == "all pairs")


@pytest.mark.parametrize("name", STENCILS)
@pytest.mark.parametrize("lanes", [(5, 5), (4, 3)])
def test_other_spellings_of_a_stencil_are_gathers(vyre_backend, adjoints, name, lanes):
    head, shape = (ONE_AXIS, (25,)) if "flat" in name else (HEAD, (5, 5))
    case = case_of(head + STENCILS[name], f"k.step(a, b, c, 5, shape={lanes})", shape)
    assert_agrees(vyre_backend, case, *evaluate(case))
    assert (scatters(adjoints), adjoints[0].survey) == (set(), None)


def test_flat_indices_that_lanes_share_are_scattered(vyre_backend, adjoints):
    body = "\n    i, j = vy.index()\n    c[5 * i + j] = a[n * i + j] * b[2 * i + 9 * j // 3]"
    case = case_of(ONE_AXIS + body, "k.step(a, b, c, 4, shape=(5, 5))", (25,))
    assert_agrees(vyre_backend, case, *evaluate(case))
    assert scatters(adjoints)


def test_a_loop_that_one_lane_runs_is_not_run_for_all(vyre_backend, adjoints):
    body = """
    i, total = vy.index(), 0.0
    if i == 0:
        for j in range(n):
            total += a[j, 0] * b[0, j]
    c[i, 0] *= total"""
    case = case_of(HEAD + body, "k.step(a, b, c, 5, shape=(5,))")
    assert_agrees(vyre_backend, case, *evaluate(case))
    assert scatters(adjoints) == {"k's adjoint"}


HISTORY = """
    i, t, total = vy.index(), vy.round_index(), 0.0
    for j in range(n):
        total += a[0, j] * vy.sin(c[t, j] - c[t // 2, i])
    c[t + 1, i] = c[t, i] + b[t, i] * total"""


def test_an_array_with_a_row_for_each_time_costs_only_the_rows_in_use(vyre_backend, adjoints):
    case = case_of(HEAD + HISTORY, "vy.repeat([k.step(a, b, c, 3, shape=(3,))], 5)", (6, 3))
    assert_agrees(vyre_backend, case, *evaluate(case), spare=1.5)
    roles = {buffer.role for each in adjoints[0].launches for buffer in each.buffers}
    assert ("row" in roles, "saved" in roles, len(adjoints[0].settled)) == (True, False, 1)


@vy.kernel
def swing(x: vy.ReadWrite2[vy.f32], rate: vy.f32, n: int):
    value = x[vy.index()]
    for _ in range(n):
        value += rate * vy.sin(value)
    x[vy.index()] = value


def test_a_stack_with_room_for_every_lane_needs_no_survey_and_changes_no_bit(
    vyre_backend, adjoints
):
    def bits(memory):
        x, rate = vyre_backend.array(start), vy.param("rate")
        steps = [swing.step(x, rate, 9)]
        memory += least_memory(vyre_backend, steps, of=x, wrt=[x, rate])
        found = gradient(vyre_backend, steps, of=x, wrt=[x, rate], memory=memory)(start, rate=0.1)
        return [each.numpy().tobytes() for each in found]

    start = np.random.default_rng(0).random((3, 7), np.float32)
    assert bits(500) == bits(1 << 20)
    assert (adjoints[0].stack_words, adjoints[0].roomy.survey) == (9 * 21, None)


def test_steps_with_a_time_in_each_share_one_adjoint(adjoints):
    case = case_of(
        HEAD + "\n    i = vy.index()\n    c[n + 1, i] = c[n, i] * a[n, i] * b[0, i]",
        "k.step(a, b, c, n, shape=(5,)) for n in range(4)",
    )
    with vy.open_backend("reference") as backend:
        differentiate(backend, case)
    assert len({each.launches[-1].program for each in adjoints}) == 1 < len(adjoints)
