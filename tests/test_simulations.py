"""The gallery's examples give known physics. They are seeded, so each result always repeats."""

import math
from itertools import islice

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy import special

import ising
import lattice_boltzmann as lbm
import lennard_jones as lj
import options
import vyre_core as vy

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cpu():
    with vy.open_backend("cpu") as backend:
        yield backend


def test_ising_has_onsagers_critical_temperature(cpu):
    # Lattices of 8 and 16 cross a little below the limit for large ones.
    assert ising.critical_temperature(cpu, 20_000) == pytest.approx(2.269, abs=0.025)


def test_ising_has_the_exact_magnetisation_and_energy(cpu):
    temperatures = np.array([1.8, 2.0, 3.0])
    lattices, m = ising.simulate(cpu, temperatures, 128, 500)
    yang = (1 - np.sinh(2 / temperatures[:2]) ** -4) ** (1 / 8)
    np.testing.assert_allclose(m.mean(axis=0), [*yang, 0], atol=0.005)
    k = 2 / temperatures
    integral = special.ellipk((2 * np.sinh(k) / np.cosh(k) ** 2) ** 2)
    onsager = -(1 + 2 / np.pi * (2 * np.tanh(k) ** 2 - 1) * integral) / np.tanh(k)
    bonds = lattices * (np.roll(lattices, 1, 1) + np.roll(lattices, 1, 2))
    np.testing.assert_allclose(-bonds.mean(axis=(1, 2)), onsager, atol=0.04)


def test_options_have_the_prices_of_the_closed_forms(cpu):
    found, errors = options.prices(cpu, 400_000)
    assert options.black_scholes() == pytest.approx(10.4506, abs=1e-4)  # the textbook case
    # A barrier that is watched only at each step acts like a lower one that is always watched.
    barrier = options.BARRIER * math.exp(-0.5826 * options.VOLATILITY * options.DT**0.5)
    weight = (barrier / options.SPOT) ** (2 * options.RATE / options.VOLATILITY**2 - 1)
    knocked = 10.4506 - weight * options.black_scholes(barrier**2 / options.SPOT)
    assert (abs(found - [10.4506, knocked]) < 3 * errors).all()
    assert errors.max() < 0.025


def test_the_drawn_paths_are_the_priced_ones(cpu):
    paid = np.maximum(options.first_paths(cpu, 50)[:, -1] - 100, 0) * math.exp(-0.05)
    assert options.prices(cpu, 50)[0][0] == pytest.approx(paid.mean(), rel=1e-5)


def test_lennard_jones_conserves_energy_through_a_crash_and_repeats_its_bits(cpu):
    states, again = (list(lj.simulate(cpu, 5, 250, 12)) for _ in range(2))
    energies = [energy.mean(dtype=float) for _, _, energy in states]
    assert np.ptp(energies) < 1e-3 * abs(energies[0])
    assert states[-1][0].tobytes() == again[-1][0].tobytes()


def test_cell_lists_find_the_forces_of_all_pairs_across_the_edges_too(cpu, monkeypatch):
    monkeypatch.setattr(lj, "SPEED", 5.0)  # They turn to gas, which fills the box.
    *_, (x, a, _) = lj.simulate(cpu, 5, 5000, 2)
    box = lj.crystals(5)[2] * lj.CUTOFF
    apart = x[:, None].astype(float) - x
    d = apart - box * np.round(apart / box)
    r = np.linalg.norm(d, axis=2, keepdims=True) + 9 * np.eye(len(x))[..., None]
    assert ((r < 2.5) & (d != apart)).any()
    forces = np.where(r < 2.5, (48 / r**14 - 24 / r**8) * d, 0).sum(axis=1)
    np.testing.assert_allclose(a, forces, atol=0.01)


def test_lattice_boltzmann_conserves_mass_around_a_wall(cpu):
    kinds, start = lbm.tunnel(10)
    kinds[:, 0] = lbm.FLUID
    first, *_, last = islice(lbm.simulate(cpu, kinds, start, 0.01, 100), 6)
    masses = [f[:, kinds == lbm.FLUID].sum(dtype=float) for f in (first, last)]
    assert masses[1] == pytest.approx(masses[0], rel=2e-5)


def test_a_shear_wave_fades_at_the_rate_that_the_viscosity_sets(cpu):
    start, k = np.zeros((64, 8, 2)), 2 * np.pi / 64
    start[..., 0] = 0.01 * np.sin(k * np.arange(64))[:, None]
    f = next(lbm.simulate(cpu, np.zeros((64, 8), np.uint8), start, 0.1, 1000))
    np.testing.assert_allclose(lbm.velocity(f), start * np.exp(-0.1 * k**2 * 1000), atol=2e-5)


def test_the_cylinder_sheds_vortices_at_the_known_rate(cpu):
    # It is 0.164 in open water. The cylinder fills a tenth of this tunnel, which speeds it up.
    assert 0.164 < lbm.wake(cpu, 10, 200)[0] < 0.164 / 0.9


@pytest.mark.parametrize(
    "simulate",
    [
        lambda b: ising.simulate(b, [2.0, 3.0], 6, 3)[0],
        lambda b: options.prices(b, 20)[0],
        lambda b: list(lj.simulate(b, 2, 2, 2))[-1][1],
        lambda b: next(lbm.simulate(b, *lbm.tunnel(2), 0.1, 3)),
    ],
    ids=["ising", "options", "lennard_jones", "lattice_boltzmann"],
)
def test_the_checker_finds_no_race_and_gets_the_same_bits(cpu, simulate):
    with vy.open_backend("reference", check=True) as reference:
        assert simulate(reference).tobytes() == simulate(cpu).tobytes()


@pytest.mark.parametrize(
    ("example", "sizes", "said", "frames"),
    [
        (ising, "--size 16 --sweeps 50", "Onsager's is 2.269", 1),
        (options, "--paths 100", "Black-Scholes is 10.451", 1),
        (lj, "--radius 3 --every 50", "energy an atom", 24),
        (lbm, "--diameter 10 --frames 5", "Strouhal number", 5),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_command_writes_its_picture_and_keeps_it_after_an_error(
    tmp_path, example, sizes, said, frames
):
    arguments = [str(tmp_path / "picture"), *sizes.split(), "--backend"]
    result = CliRunner().invoke(example.main, [*arguments, "cpu"], catch_exceptions=False)
    assert (result.exit_code, said in result.output) == (0, True)
    failed = CliRunner().invoke(example.main, [*arguments, "absent"])
    assert (failed.exit_code, "Fix: " in failed.output) == (2, True)
    with Image.open(tmp_path / "picture") as picture:
        assert picture.n_frames == frames
        assert len(picture.convert("RGB").getcolors()) > 2
