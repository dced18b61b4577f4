import pytest

from vyre_conformance.cases import all_cases


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.id)
def test_the_gpu_conforms(case, gpu):
    assert not case.lacking(gpu)
    case.check(gpu)
