"""What `explain` and `print` show of programs, and the source lines that fused ones keep."""

import numpy as np
import pytest

import vyre_core as vy


@vy.kernel
def decay(field: vy.ReadWrite2[vy.f32], rate: vy.f32):
    x, y = vy.gid_x(), vy.gid_y()
    if x > 0:
        field[y, x] *= vy.exp(-rate)


@vy.kernel
def slide(old: vy.Read2[vy.f32], new: vy.Write2[vy.f32]):
    x, y = vy.gid_x(), vy.gid_y()
    new[y, x] = old[y, (x + 1) % old.shape[1]]


@pytest.fixture
def gpu():
    with vy.open_backend("reference", optimize=True, lower="gpu") as opened:
        yield opened


def test_a_program_prints_with_its_names_axes_and_calls():
    text = str(decay.program)
    assert text.startswith("def decay(field: read_write f32[:, :], rate: f32):")
    assert "    if x > 0:  # test_explain.py:12\n" in text
    assert "field[y, x] = " in text
    assert "exp" in text
    assert len(text.splitlines()) < 10
    assert "old[y, (x + 1) % " in str(slide.program)


def test_a_long_call_is_explained_on_one_screen(gpu):
    a, b = (gpu.zeros((4, 8), vy.f32) for _ in "ab")
    steps = [slide.step(a, b), slide.step(b, a)] * 500
    text = gpu.explain(steps)
    assert len(text.splitlines()) <= 24
    assert "988 more lines" in text
    assert "'old' is written, and also used across lanes. So too for 998 more." in text
    assert "step 999 (slide): 8 x 4 lanes" in gpu.explain(steps, most_lines=None)


def test_the_program_after_any_pass_comes_on_request(gpu):
    steps = [decay.step(gpu.zeros((4, 8), vy.f32), 0.5)]
    assert "def " not in gpu.explain(steps)
    assert "field: read_write f32[:, :]" in gpu.explain(steps, after="schedule")
    assert "field: read_write f32[:]" in gpu.explain(steps, after="flatten")
    with pytest.raises(vy.InvalidInput, match="no pass 'spans'") as caught:
        gpu.explain(steps, after="spans")
    assert "widen" in caught.value.fix


@vy.kernel
def clear(x: vy.Write[vy.u32]):
    x[vy.gid_x()] = 0


def first():
    @vy.kernel
    def peek(a: vy.Read[vy.u32], b: vy.Write[vy.u32]):
        b[vy.gid_x()] = a[vy.gid_x() + 1]  # the first

    return peek


def second():
    @vy.kernel
    def peek(a: vy.Read[vy.u32], b: vy.Write[vy.u32]):
        b[vy.gid_x()] = a[vy.gid_x() + 1]  # the second

    return peek


def test_a_fused_kernel_reports_its_own_line_and_not_an_equal_kernels():
    assert first().program == second().program
    with vy.open_backend("reference", optimize=True, bounds=True) as backend:
        a, b = (backend.array(np.arange(4, dtype=np.uint32)) for _ in "ab")
        for make in (first, second):
            steps = [clear.step(b), make().step(a, b)]
            assert "fused" in backend.explain(steps)
            with pytest.raises(vy.CheckFailed, match=f"# the {make.__name__}"):
                backend.run(steps)
