from functools import cache
from math import comb

import pytest

from vyre_autodiff.steps.revolve import revolve


def advances(stages, checkpoints):
    """Follows the schedule, and counts the stages that it advances over."""
    kept, now, done, count = {}, 0, [], 0
    for kind, at, to in revolve(stages, checkpoints):
        if kind == "save":
            assert now is not None
            assert at < checkpoints
            kept[at] = now
        elif kind == "restore":
            now = kept[at]
        else:
            assert at == now
            count += to - at if kind == "advance" else 0
            done += [at] * (kind == "reverse")
            now = to if kind == "advance" else None
    assert done == list(reversed(range(stages)))
    return count


@cache
def fewest(stages, checkpoints):
    """By trying every place for the next checkpoint."""
    if stages <= 1 or checkpoints == 1:
        return stages * (stages - 1) // 2
    return min(
        k + fewest(stages - k, checkpoints - 1) + fewest(k, checkpoints) for k in range(1, stages)
    )


@pytest.mark.parametrize("checkpoints", [1, 2, 3, 4, 7, 100])
def test_no_schedule_has_fewer_advances(checkpoints):
    for stages in range(60):
        assert advances(stages, checkpoints) == fewest(stages, checkpoints)


@pytest.mark.parametrize(("stages", "checkpoints"), [(10, 3), (500, 2), (20_000, 30)])
def test_the_advances_are_griewanks_binomial_bound(stages, checkpoints):
    repeats = next(r for r in range(stages) if comb(checkpoints + r, r) >= stages)
    bound = repeats * stages - comb(checkpoints + repeats, checkpoints + 1)
    assert advances(stages, checkpoints) == bound
