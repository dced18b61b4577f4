"""Names from outside a kernel: they have one value in it, and a launch notices a change."""

import pickle
import sys
from types import ModuleType

import pytest

import vyre_core as vy

HEAD = """\
import dataclasses, enum, math, types
import numpy as np
import vyre_core as vy
"""
KERNEL = """
@vy.kernel
def kernel(out: vy.Write[vy.f64]):
    out[0] = {}
"""
HELPER = "@vy.func\ndef helper():\n    return {}\n"
DT_OF = "@vy.func\ndef dt_of(s):\n    return s.dt\n"
SETTINGS = "settings = types.SimpleNamespace(dt=0.5, other=1)\n"
GRID = """
class Grid:
    n = 2
    dx = property(lambda self: 1 / self.n)
    fresh = property(lambda self: object())
grid = Grid()
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Runs text as a module, with a kernel after it that stores `value`."""

    def load(text, value=None):
        file, module = tmp_path / "user.py", ModuleType("user")
        file.write_text(HEAD + text + (KERNEL.format(value) if value else ""))
        monkeypatch.setitem(sys.modules, "user", module)
        exec(compile(file.read_text(), file, "exec"), vars(module))
        return module

    return load


@pytest.fixture
def out(backend):
    return backend.zeros(1, vy.f64)


@pytest.fixture
def result(out):
    def result(kernel):
        kernel(out)
        return float(out)

    return result


def test_a_global_has_one_value_in_a_kernel_and_its_helper(load, result):
    module = load(f"RATE = 2\n{HELPER.format('RATE')}RATE = 3", "helper() * 10 + RATE")
    assert result(module.kernel) == 33


@pytest.mark.parametrize(
    ("text", "value", "change", "named"),
    [
        ("dt = 0.5", "dt", "dt = 0.25", "dt was 0.5, but it is now 0.25"),
        ("dt = 0.0", "dt + 0.5", "dt = -0.0", "dt was 0.0"),
        ("dt = vy.f32(0.5)", "vy.f64(dt)", "dt = vy.f64(0.5)", "dt"),
        ("dt = np.float32(0.5)", "dt", "dt = np.float32(2)", "dt"),
        ("dt = 0.5\n" + HELPER.format("dt"), "helper()", "dt = 0.25", "dt"),
        (HELPER.format(0.5) + DT_OF, "helper()", "helper = dt_of", "helper"),
        ("op = vy.min", "op(0.5, 1.0)", "op = vy.max", "op"),
        ("n = 1", "n.bit_length() / 2", "n = 2", "n was 1"),
        ("w = (0.5, 1.0)", "w[0]", "w = (0.25, 1.0)", "w"),
        ("w = [0.25, 0.25]", "sum(w)", "w[0] = 1", r"w was \[0.25, 0.25\]"),
        ("w = np.full(2, 0.25)", "sum(w) * w.ndim", "w[0] = 1", "w"),
        ("w = np.zeros(2)", "1 / w.shape[0]", "w = np.zeros(3)", "w.shape"),
        ("E = enum.Enum('E', 'A B')\ne = E.A", "0.5 if e is E.A else 1.0", "e = E.B", "e was"),
        (SETTINGS, "settings.dt", "settings.dt = 0.25", "settings.dt"),
        (SETTINGS, "settings.dt", "settings = types.SimpleNamespace(dt=1)", "settings.dt"),
        (SETTINGS + DT_OF, "dt_of(settings)", "settings.dt = 0.25", "settings.dt"),
        (SETTINGS + "every = (settings,)", "every[0].dt", "settings.dt = 1", r"\w+\.dt"),
        ("class Config:\n    DT = 0.5", "Config.DT", "Config.DT = 1", "Config.DT"),
        ("m = types.ModuleType('m')\nm.DT = 0.5", "m.DT", "m.DT = 1", "m.DT"),
        (GRID, "grid.dx", "grid.n = 4", "grid.dx"),
        ("for dt in (1, 0.5):\n    pass", "dt", "dt = 2", "dt"),
    ],
)
def test_a_launch_after_a_change_is_refused_by_name(load, out, result, text, value, change, named):
    module = load(text, value)
    assert result(module.kernel) == result(module.kernel) == 0.5
    exec(change, vars(module))
    for launch in (module.kernel, module.kernel.step):
        with pytest.raises(vy.InvalidLaunch, match=f"kernel was compiled when {named}"):
            launch(out)


@pytest.mark.parametrize(
    ("text", "value", "change"),
    [
        ("dt = 0.5", "dt", "dt = 2; dt = float('0.5')"),
        ("dt = 0.5", "dt", "dt = np.float64(0.5)"),
        ("dt = 0.5", "dt", "del dt"),
        ("dt = 0.5\n" + HELPER.format("dt") + "del dt", "helper()", ""),
        ("x = math.nan", "0.5 if math.isnan(x) else 1.0", "x = float('nan')"),
        ("w = (0.5, (1, 2))", "w[0]", "w = (w[0], (1, 1 + len(w) // 2))"),
        ("w = np.zeros(2)", "1 / w.shape[0]", "w[0] = 1"),
        ("real = vy.f32", "vy.f64(real(16)) / real.bits", "real = vy.f64"),
        ("dt, unused = 0.5, 1", "dt if dt else unused", "unused = 2"),
        (SETTINGS, "settings.dt", "settings.other = 2"),
        (SETTINGS, "settings.dt", "settings = types.SimpleNamespace(dt=0.5)"),
        (GRID, "1.0 if grid.fresh is None else grid.dx", ""),
    ],
)
def test_a_change_that_leaves_the_kernel_as_it_is_passes(load, result, text, value, change):
    module = load(text, value)
    exec(change, vars(module))
    assert result(module.kernel) == 0.5


LOOP = """
@vy.func
def outside():
    return n

kernels, helpers = [], []
for n in (1, 2):
    scale = 10 * n

    @vy.func
    def helper():
        return scale + n

    @vy.kernel
    def kernel(out: vy.Write[vy.f64]):
        out[0] = 100 * outside() + helper()

    kernels.append(kernel)
    helpers.append(helper)
first = helpers[0]
"""


def test_what_a_loop_defines_keeps_the_values_of_its_own_iteration(load, result):
    module = load(LOOP, "first()")
    assert [*map(result, module.kernels), result(module.kernel)] == [111, 222, 11]


def test_a_name_that_a_loop_changes_after_the_definition_is_refused(load, out):
    text = "for _ in (1,):\n    dt = 1" + KERNEL.format("dt").replace("\n", "\n    ") + "dt = 2"
    with pytest.raises(vy.InvalidLaunch, match="dt was 1"):
        load(text).kernel(out)


def test_helpers_from_a_loop_in_a_function_keep_their_values(result):
    helpers = []
    for n in (1, 2):
        scale = 10 * n

        @vy.func
        def helper():
            return scale + n  # noqa: B023

        helpers.append(helper)
    first, second = helpers

    @vy.kernel
    def kernel(out: vy.Write[vy.f64]):
        out[0] = first() * 100 + second()

    assert result(kernel) == 1122


def test_a_factorys_argument_stays_fixed_but_its_attribute_is_checked(result):
    def make(dt, settings):
        @vy.kernel
        def kernel(out: vy.Write[vy.f64]):
            out[0] = dt + settings.dt

        dt = 100
        return kernel

    settings = ModuleType("settings")
    settings.dt = 2
    kernel = make(1, settings)
    assert result(kernel) == 3
    settings.dt = 4
    with pytest.raises(vy.InvalidLaunch, match=r"settings\.dt was 2, but it is now 4"):
        result(kernel)


def test_steps_and_unpickled_kernels_stay_as_they_were(load, backend, out, result):
    module = load("dt = 0.5", "dt")
    step, copy = module.kernel.step(out), pickle.loads(pickle.dumps(module.kernel))
    module.dt = 0.25
    assert backend.run([step], read=[out])[0] == result(copy) == 0.5
