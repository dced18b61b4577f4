"""Files of format version 3 keep their meaning. The samples are never written again.

The sample's lane i asserts that `shift` is not 7, adds `a[i + shift]`, a padded `a[i - 1]` and
`(100, 200)[shift // 8]` to `out[i]`, sets a flag, and prints i / 4 if `shift` is negative.
"""

from pathlib import Path

import numpy as np
import pytest

import vyre_core as vy

DATA = Path(__file__).parent / "data"


def run(backend, shift, length=3):
    program = vy.Program.from_json((DATA / "checks_v3.json").read_bytes())
    out, resources = np.zeros(3, np.int32), [np.arange(1, length + 1, dtype=np.int32)]
    resources += [out, np.zeros(1, np.uint32)]
    backend.run([vy.ResidentDispatchStep(program, resources, lanes=3, scalars=[shift])])
    return out.tolist()


def test_checked_and_padded_loads_keep_their_meaning(backend):
    assert run(backend, 0) == [101, 103, 105]
    with pytest.raises(vy.OutOfBounds, match=r"(?s)a\[3\] is outside.*sample.py:6"):
        run(backend, 1)


def test_failures_keep_their_meaning(backend):
    with pytest.raises(vy.CheckFailed, match="07 is unlucky"):
        run(backend, 7)
    with pytest.raises(vy.OutOfBounds, match="Index 2 is outside a tuple of 2"):
        run(backend, 16, length=20)


def test_a_print_keeps_its_meaning(backend, capsys):
    program = vy.Program.from_json((DATA / "checks_v3.json").read_bytes())
    alone = vy.Program.wrapped([], 1, [program.body[0], *program.body[-1].blocks[0]])
    backend.run([vy.ResidentDispatchStep(alone, [], lanes=2)])
    assert capsys.readouterr().out == "0: 0.00\n1: 0.25\n"


def test_a_job_keeps_which_of_its_repeats_may_run_out(backend):
    with pytest.raises(vy.NotSettled, match=r"step 1 .* all 3 rounds"):
        vy.Job.load(DATA / "checks_v3.job").run(backend)


def test_sums_swaps_whens_and_counts_on_the_device_keep_their_meaning(backend):
    """Two outer rounds of three add `x`, which is in turn [1e8, 1, -1e8, 2] and [0, 0, 0, 10].

    Twice its sum goes to the outer round's total, and its first three and its last to two bins.
    """
    totals, bins = vy.Job.load(DATA / "sums_v3.job").run(backend)
    assert (totals.tolist(), bins.tolist()) == ([2 * (3 + 10 + 3), 2 * (10 + 3 + 10)], [3, 36])
