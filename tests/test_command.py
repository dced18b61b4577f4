import re
from importlib.metadata import version

import numpy as np
import pytest
from click.testing import CliRunner

import vyre_core as vy
from vyre_core.cli import main

MARKUP = "[bold]odd[/nothing] :smile:"

IDLE_BACKEND = f"""
    from pydantic import BaseModel
    from vyre_core.plugin import BackendSpec, DeviceInfo, hookimpl

    class Options(BaseModel): ...

    class Idle:
        device = DeviceInfo({MARKUP!r}, capabilities=frozenset({{"exact_floats"}}))
        def __init__(self, options): ...
        def allocate(self, nbytes): return bytearray(nbytes)
        def free(self, memory): ...
        def write(self, memory, at, data): memory[at : at + len(data)] = data
        def read(self, memory, at, into): into[:] = memory[at : at + len(into)]
        def compile(self, program): return program
        def launch(self, kernel, launch): ...
        def wait(self): ...

    @hookimpl
    def vyre_backends():
        return [BackendSpec("idle", 1, None, Options, Idle)]
"""

RENAMED_REFERENCE = """
    from dataclasses import replace
    from vyre_core.plugin import hookimpl
    from vyre_reference import plugin

    @hookimpl
    def vyre_backends():
        return [replace(plugin.vyre_backends()[0], name="twin", priority=None)]
"""


def command_plugin(name, body='click.echo("hello from a plugin")'):
    return f"""
        import click
        import vyre_core as vy
        from vyre_core.plugin import hookimpl

        @click.command({name!r})
        def command():
            {body}

        @hookimpl
        def vyre_commands():
            return [command]
    """


def test_version_is_that_of_the_installed_distribution(vyre):
    assert vyre("--version").stdout == f"vyre {version('vyre-core')}\n"


@pytest.mark.slow
def test_help_imports_no_device_library(vyre, tmp_path):
    for library in ("cupy", "llvmlite", "pyopencl"):
        (tmp_path / f"{library}.py").touch()
    result = vyre("--help", PYTHONPROFILEIMPORTTIME="1")
    imported = set(re.findall(r"\| +(\w+)", result.stderr))
    assert "demo" in result.stdout
    assert "click" in imported
    assert not imported & {"cupy", "llvmlite", "pyopencl"}


def test_backends_shows_devices_and_capabilities_without_reading_markup(vyre, install_plugin):
    install_plugin("idle", IDLE_BACKEND)
    result = vyre("backends")
    assert result.returncode == 0
    assert re.search(r"^reference +available .*f64", result.stdout, re.MULTILINE)
    assert re.search(rf"idle +available +{re.escape(MARKUP)} +1 +exact_floats", result.stdout)


@pytest.mark.slow
def test_backends_says_why_one_is_unavailable_and_exits_0(vyre, install_plugin):
    install_plugin("broken", f"raise ImportError({MARKUP!r})")
    result = vyre("backends")
    assert result.returncode == 0
    assert re.search(r"^broken +unavailable", result.stdout, re.MULTILINE)
    assert MARKUP in result.stdout


def test_demo_on_the_reference_is_checked_against_numpy(vyre):
    result = vyre("demo", "--backend", "reference")
    assert result.returncode == 0
    assert re.search(r"second call +[\d.]+ ms", result.stdout)
    assert "match plain NumPy bit for bit" in result.stdout


@pytest.mark.slow
def test_demo_on_another_backend_is_checked_against_the_reference(vyre, install_plugin):
    install_plugin("twin", RENAMED_REFERENCE)
    result = vyre("demo", VYRE_BACKEND="twin")
    assert result.returncode == 0
    assert "match the reference bit for bit" in result.stdout


@pytest.mark.slow
def test_demo_needs_no_reference(vyre, install_plugin, tmp_path):
    install_plugin("twin", RENAMED_REFERENCE)
    # This hides the installed distribution of that name, and offers no backend.
    install_plugin("vyre_reference_stub", "")
    (tmp_path / "vyre_reference_stub-1.0.dist-info").rename(
        tmp_path / "vyre_reference-1.0.dist-info"
    )
    result = vyre("demo", "--backend", "twin")
    assert result.returncode == 0
    assert "match plain NumPy bit for bit" in result.stdout
    assert "the reference" not in result.stdout


@pytest.mark.slow
def test_demo_exits_1_on_a_backend_that_computes_nothing(vyre, install_plugin):
    install_plugin("idle", IDLE_BACKEND)
    result = vyre("demo", "--backend", "idle")
    assert result.returncode == 1
    assert "differ from the reference" in result.stdout


@pytest.mark.slow
def test_demo_exits_1_if_the_reference_itself_is_one_bit_off(monkeypatch):
    download = vy.Array.numpy

    def one_bit_off(array):
        values = download(array)
        values.view(np.uint32).flat[-1] ^= 1
        return values

    monkeypatch.setattr(vy.Array, "numpy", one_bit_off)
    result = CliRunner().invoke(main, ["demo", "--backend", "reference"])
    assert result.exit_code == 1
    assert "FAILED: 1 of" in result.output


@pytest.mark.slow
@pytest.mark.parametrize("name", ["absent", "reference:colour=red", "reference:[", ""])
def test_a_bad_backend_name_exits_2_with_a_fix_and_no_traceback(vyre, name):
    result = vyre("demo", "--backend", name)
    assert result.returncode == 2
    assert "\nFix: " in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.slow
def test_the_automatic_choice_warns_of_a_broken_plugin_and_goes_on(vyre, install_plugin):
    install_plugin("broken", "raise ImportError('no such luck')")
    result = vyre("demo")
    assert result.returncode == 0
    assert re.search("^Warning: Passed over .*no such luck", result.stderr, re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize(
    "broken",
    [
        "raise ImportError('no such luck')",
        "raise SystemExit(3)",
        command_plugin("other").replace("return [command]", "return [7]"),
    ],
    ids=["raises", "exits", "offers a number"],
)
def test_a_plugin_adds_a_command_whatever_another_does(vyre, install_plugin, broken):
    install_plugin("broken", broken)
    install_plugin("greeter", command_plugin("greet"))
    result = vyre("greet")
    assert (result.returncode, result.stdout) == (0, "hello from a plugin\n")
    assert "broken failed to load" in result.stderr
    assert "greet" in vyre("--help").stdout


@pytest.mark.slow
def test_an_error_in_a_plugins_command_prints_like_any_other(vyre, install_plugin):
    install_plugin("failing", command_plugin("fail", "raise vy.InvalidInput('Bad.', 'mend it.')"))
    result = vyre("fail")
    assert (result.returncode, result.stderr) == (2, "InvalidInput: Bad.\nFix: mend it.\n")


@pytest.mark.slow
def test_a_plugin_cannot_replace_a_built_in_command(vyre, install_plugin):
    install_plugin("usurper", command_plugin("backends"))
    assert "Capabilities" in vyre("backends").stdout


@pytest.mark.slow
def test_a_command_claimed_twice_is_left_out_and_both_claimants_are_named(vyre, install_plugin):
    install_plugin("first", command_plugin("greet"))
    install_plugin("second", command_plugin("greet"))
    result = vyre("greet")
    assert result.returncode == 2
    assert "first and second" in result.stderr
