import os
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy import integrate, sparse

import frames
import heat
import histogram
import matmul
import nbody
import vyre_core as vy


@pytest.fixture(params=["reference", "reference:check=true"])
def backend(request):
    with vy.open_backend(request.param) as opened:
        yield opened


def run(example, *args):
    arguments = [*map(str, args), "--backend", "reference"]
    result = CliRunner().invoke(example.main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("example", [heat, histogram, matmul, nbody])
def test_an_error_exits_2_with_a_fix_and_keeps_the_old_picture(example, tmp_path):
    (tmp_path / "old.png").write_text("old")
    picture = [str(tmp_path / "old.png")] if example is heat else []
    result = CliRunner().invoke(example.main, [*picture, "--backend", "absent"])
    assert (result.exit_code, "Fix: " in result.output) == (2, True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_picture_that_does_not_fit_on_the_disk_leaves_the_old_one(tmp_path, monkeypatch):
    def save_a_part(picture, path, format):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Image.Image, "save", save_a_part)
    monkeypatch.setattr(heat, "MOST_ROUNDS", 1)
    (tmp_path / "old.png").write_text("old")
    result = CliRunner().invoke(heat.main, [str(tmp_path / "old.png"), "--backend", "reference"])
    assert (result.exit_code, "No space left" in result.output) == (2, True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def steady_state(start, held):
    """Solves Laplace's equation on the grid directly."""
    down, across = (sparse.csgraph.laplacian(np.eye(n, k=1) + np.eye(n, k=-1)) for n in held.shape)
    laplacian = sparse.kronsum(sparse.csr_array(across), sparse.csr_array(down)).toarray()
    system = np.where(held.reshape(-1, 1), np.eye(held.size), laplacian)
    return np.linalg.solve(system, (start * held).ravel()).reshape(held.shape)


def test_heat_settles_at_the_solution_of_laplaces_equation(backend):
    plate, (rounds,), (moving,) = heat.compute(backend, height=14)
    np.testing.assert_allclose(plate, steady_state(*heat.initial_plate(14)), atol=1e-3)
    assert 10 < rounds < 1000
    assert not moving


def test_heat_draws_hot_discs_red_and_cold_ones_blue(tmp_path):
    assert run(heat, tmp_path / "plate.png", "--height", 24).startswith("settled after")
    with Image.open(tmp_path / "plate.png", formats=["PNG"]) as picture:
        for x, y, _, temperature in heat.DISCS:
            red, _, blue = picture.getpixel((int(x * picture.height), int(y * picture.height)))
            assert (red > blue) == (temperature == 1)


def test_heat_does_not_claim_to_have_settled_when_its_rounds_run_out(tmp_path, monkeypatch):
    monkeypatch.setattr(heat, "MOST_ROUNDS", 3)
    assert run(heat, tmp_path / "plate.png").startswith("still moving after 6 sweeps")


@pytest.mark.parametrize(("steps", "every"), [(7, 3), (6, 3), (2, 5)])
def test_frames_are_the_states_of_numpys_simulation(backend, steps, every):
    def laplacian(x):
        return sum(np.roll(x, by, axis) for by in (1, -1) for axis in (0, 1)) - 4 * x

    (u, v), expected = frames.seeded(16).astype(np.float64), {}
    for step in range(1, steps + 1):
        reaction = u * v * v
        u, v = (
            u + frames.SPREAD_U * laplacian(u) - reaction + frames.FEED * (1 - u),
            v + frames.SPREAD_V * laplacian(v) + reaction - (frames.FEED + frames.KILL) * v,
        )
        if step % every == 0 or step == steps:
            expected[step] = v
    found = dict(frames.simulate(backend, 16, steps, every))
    assert list(found) == list(expected)
    np.testing.assert_allclose([*found.values()], [*expected.values()], atol=1e-6)


def test_frames_saves_a_picture_for_each_frame_and_shows_no_bar_in_a_pipe(tmp_path):
    folder = tmp_path / "new" / "frames"
    printed = run(frames, folder, "--size", 16, "--steps", 25, "--every", 10)
    assert printed == f"saved 3 frames in {folder}\n"
    files = sorted(folder.iterdir())
    assert [file.name for file in files] == ["10.png", "20.png", "25.png"]
    assert len({file.read_bytes() for file in files}) == 3
    with Image.open(files[0], formats=["PNG"]) as picture:
        assert picture.size == (16, 16)


def test_frames_shows_a_bar_on_a_terminal(tmp_path):
    ours, theirs = pytest.importorskip("pty").openpty()
    options = ["--backend", "reference", "--size", "16", "--steps", "4", "--every", "2"]
    with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb") as stderr:
        command = [sys.executable, frames.__file__, tmp_path, *options]
        subprocess.run(command, stderr=stderr, check=True, timeout=100)
        os.set_blocking(ours, False)
        shown = terminal.read(1 << 16)
    assert b"100%" in shown


def test_frames_says_why_it_cannot_make_its_folder(tmp_path):
    (tmp_path / "file").write_text("")
    result = CliRunner().invoke(frames.main, [str(tmp_path / "file" / "frames")])
    assert (result.exit_code, "Not a directory" in result.output) == (2, True)


@pytest.mark.parametrize("size", [(1, 1, 1), (16, 32, 16), (17, 15, 33), (35, 50, 3)])
def test_matmul_gives_numpys_product_whether_or_not_tiles_fit(backend, size):
    a, b = matmul.factors(*size)
    (product,) = matmul.compute(backend, size)
    np.testing.assert_allclose(product, np.matmul(a, b, dtype=np.float64), rtol=2e-6)


def test_matmul_prints_a_small_error():
    assert 0 < float(run(matmul).split()[-1]) < 1e-5


def numpy_histogram(values):
    # The kernel rounds its subtraction to f32, which can carry a value over an edge.
    above = values[values < histogram.HIGH] - np.float32(histogram.LOW)
    return np.histogram(above, histogram.BINS, (0, histogram.HIGH - histogram.LOW))[0].tolist()


@pytest.mark.parametrize("count", [1, 257, 2 * histogram.LANES + 5])
def test_histogram_gives_numpys_counts(backend, count):
    (counts,) = histogram.compute(backend, count)
    assert counts.tolist() == numpy_histogram(histogram.samples(count))


def test_histogram_keeps_the_ends_of_its_range_and_nothing_beyond(backend):
    just_inside = np.nextafter(np.float32(4), np.float32(0))
    values = backend.array([-4, just_inside, 4, -4.1, np.nan, np.inf, -np.inf], vy.f32)
    counts = backend.zeros(histogram.BINS, vy.u32)
    histogram.histogram(values, counts, shape=histogram.LANES)
    assert counts.numpy().tolist() == [1, *[0] * 30, 1]


def test_histogram_prints_each_bins_count():
    printed = [int(line.split()[1]) for line in run(histogram).splitlines()]
    assert printed == numpy_histogram(histogram.samples(histogram.COUNT))


def test_nbody_follows_scipys_orbits(backend):
    def rates(_, state):
        position, velocity = state.reshape(2, -1, 3)
        apart = position[None] - position[:, None]
        square = (apart**2).sum(axis=2, keepdims=True) + nbody.SOFTENING**2
        return np.ravel([velocity, (apart / square**1.5).mean(axis=1)])

    orbits = integrate.solve_ivp(rates, (0, 25 * nbody.DT), np.ravel(nbody.cloud(12)), rtol=1e-9)
    found = nbody.compute(backend, bodies=12, steps=25)
    np.testing.assert_allclose(np.ravel(found), orbits.y[:, -1], atol=1e-4)


def test_nbody_prints_a_checksum_that_repeats_and_follows_the_motion():
    first, again, later = (run(nbody, "--bodies", 5, "--steps", n).split()[-1] for n in (2, 2, 3))
    assert first == again != later
