"""Finding and choosing backends, among real distributions in a temporary folder."""

import subprocess
import sys
import uuid
import warnings
from importlib.metadata import entry_points

import pytest

import vyre_core as vy
from vyre_core.plugins import discovery, selection

PLUGIN = """
from pydantic import BaseModel
from vyre_core.plugin import BackendSpec, DeviceInfo, hookimpl

class Options(BaseModel):
    device: int = 0
    inner: str = ""

class Driver:
    allocate = bytearray

    def __init__(self, options):
        {on_open}
        self.device = DeviceInfo(f"{{options.device}} {{options.inner}}".strip())

@hookimpl
def vyre_backends():
    return [BackendSpec({name!r}, {api_version}, {priority!r}, Options, Driver)]
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a plugin. Those of the surrounding environment are hidden."""
    modules = []

    def own_points(group):
        return [point for point in entry_points(group=group) if point.module in modules]

    def install(name, priority=1, api_version=1, on_open="", source=None, distribution=None):
        module, distribution = f"plugin_{uuid.uuid4().hex}", distribution or f"dist_{name}"
        fields = {"name": name, "priority": priority, "api_version": api_version}
        (tmp_path / f"{module}.py").write_text(source or PLUGIN.format(on_open=on_open, **fields))
        info = tmp_path / f"{distribution}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {distribution}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[vyre]\n{name} = {module}\n")
        modules.append(module)
        monkeypatch.syspath_prepend(tmp_path)

    monkeypatch.delenv("VYRE_BACKEND", raising=False)
    monkeypatch.setattr(discovery, "entry_points", own_points)
    monkeypatch.setattr(selection, "_warned", set())
    yield install
    for module in modules:
        sys.modules.pop(module, None)


def reasons():
    return {status.name: status.reason for status in vy.list_backends() if not status.available}


def test_the_highest_priority_is_chosen_and_an_opt_out_only_by_name(install):
    install("low", -5)
    install("high", 0)
    install("aside", None)
    assert vy.open_backend().name == "high"
    assert vy.open_backend("aside").name == "aside"
    assert [status.name for status in vy.list_backends()] == ["high", "low", "aside"]


@pytest.mark.parametrize(
    ("cores", "other", "order"),
    [(0, "", ["any", "host"]), (4, "", ["host", "any"]), (4, "raise OSError", ["any"])],
)
def test_a_backend_for_any_device_gives_way_if_its_device_is_a_cpu(cores, other, order, install):
    source = PLUGIN.format(name="any", priority=50, api_version=2, on_open="")
    source = source.replace(".strip())", f".strip(), cpu_cores={cores})")
    install("any", source=source.replace("Driver)]", "Driver, cpu_priority=30)]"))
    install("host", 40, on_open=other)
    with warnings.catch_warnings(action="ignore"):
        assert vy.open_backend().name == order[0]
    assert [status.name for status in vy.list_backends() if status.available] == order


def test_listing_calls_a_probe_in_place_of_opening(install):
    for name, probe in (("far", "lambda: None"), ("gone", "lambda: 1 / 0")):
        source = PLUGIN.format(name=name, priority=None, api_version=1, on_open="raise OSError")
        install(name, source=source.replace("Driver)]", f"Driver, probe={probe})]"))
    far, gone = vy.list_backends()
    assert (far.available, far.device) == (True, None)
    assert not gone.available
    assert "ZeroDivisionError" in gone.reason


def test_with_nothing_to_choose_the_fix_says_what_to_install(install):
    install("aside", None)
    with pytest.raises(vy.BackendUnavailable, match=r"pip install \.` in a clone"):
        vy.open_backend()


def test_passing_over_a_backend_warns_once_with_the_reason(install):
    install("fast", 9, on_open="raise OSError('no device')")
    install("slow", 1)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        assert [vy.open_backend().name for _ in range(2)] == ["slow", "slow"]
    (warning,) = seen
    assert "no device" in str(warning.message)
    assert warning.filename == __file__


@pytest.mark.parametrize(
    ("flaw", "cause"),
    [
        ({"source": "import a_missing_library"}, "a_missing_library"),
        ({"source": "def broken(:"}, "SyntaxError"),
        ({"source": "raise SystemExit(3)"}, "SystemExit"),
        ({"api_version": 3}, "api_version 3"),
        ({"on_open": "self.prepare = print"}, "its driver's prepare has changed"),
        ({"on_open": "self.compile_variant = print"}, "its driver's compile_variant has changed"),
        ({"priority": "high"}, "priority"),
        ({"on_open": "raise OSError('no device')"}, "no device"),
        ({"on_open": "return"}, "not a driver"),
    ],
)
def test_a_broken_plugin_gives_its_cause_never_falls_back_and_harms_no_other(install, flaw, cause):
    install("broken", **flaw)
    install("good")
    assert list(reasons()) == ["broken"]
    assert cause in reasons()["broken"]
    with pytest.raises(vy.BackendUnavailable, match=cause):
        vy.open_backend("broken")
    assert vy.open_backend("good").name == "good"


def test_a_broken_entry_point_does_not_displace_a_backend_of_its_name(install):
    install("good")
    install("good", source="import a_missing_library", distribution="other")
    assert vy.open_backend("good").name == "good"
    assert "a_missing_library" in reasons()["good@other"]


@pytest.mark.parametrize("second", ["twin", "Twin"])
def test_a_name_claimed_twice_is_unavailable_and_names_both(install, second):
    install("twin", distribution="first")
    install(second, distribution="second")
    assert "first and second" in reasons()["twin"]
    with pytest.raises(vy.BackendUnavailable, match="first and second"):
        vy.open_backend("twin")


@pytest.mark.parametrize(
    ("name", "options", "device"),
    [
        ("mine", {"device": 1}, "1"),
        ("mine:device=1", {}, "1"),
        (" Mine: device = 2 ,", {"inner": "x"}, "2 x"),
        ("mine:inner=[cuda:device=1,k=v],device=3", {}, "3 cuda:device=1,k=v"),
        ("mine:inner=[a:inner=[b:x=1,y=2]]", {}, "0 a:inner=[b:x=1,y=2]"),
    ],
)
def test_options_reach_the_plugin(install, name, options, device):
    install("mine")
    assert vy.open_backend(name, **options).device.name == device


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("mine:devise=1", {}, "no option 'devise'.*\n.*device, inner"),
        ("mine:device=one", {}, "integer"),
        ("mine:device", {}, "key=value"),
        ("mine:device=1,device=2", {}, "twice"),
        ("mine:device=1", {"device": 1}, "twice"),
        ("mine:inner=[a", {}, "brackets"),
        ("mine:inner=]a[", {}, "brackets"),
        (None, {"device": 1}, "without a backend's name"),
    ],
)
def test_bad_options_are_invalid_input(install, name, options, cause):
    install("mine")
    with pytest.raises(vy.InvalidInput, match=cause):
        vy.open_backend(name, **options)


def test_the_environment_names_the_backend_unless_the_caller_does(install, monkeypatch):
    install("high", 9)
    install("low", 1)
    monkeypatch.setenv("VYRE_BACKEND", "low:device=4")
    assert vy.open_backend().device.name == "4"
    assert vy.open_backend("high").device.name == "0"
    monkeypatch.setenv("VYRE_BACKEND", "")
    assert vy.open_backend().name == "high"
    monkeypatch.setenv("VYRE_BACKEND", "gone")
    with pytest.raises(vy.BackendUnavailable, match="Installed: high, low"):
        vy.open_backend()


def test_importing_core_imports_no_plugin_and_no_device_library():
    code = "import sys, vyre_core; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    roots = {name.partition(".")[0] for name in loaded}
    assert {root for root in roots if root.startswith(("vyre", "cupy", "pyopencl"))} == {
        "vyre_core"
    }
