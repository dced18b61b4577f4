"""Whatever is typed, and whatever becomes of the output, a command ends with a plain message."""

import os
import random
import shutil
import subprocess
import sysconfig
from dataclasses import replace
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import vyre_core as vy
from vyre_core.cli import main
from vyre_core.plugins import discovery, selection
from vyre_core.plugins.names import parse_name

pytestmark = pytest.mark.filterwarnings("error")

JOB = Path(__file__).parents[1] / "vyre_core" / "tests" / "data" / "job_v1.job"
FILES = {
    "g.csv": "1,2\n2,3\n",
    "e.json": '{"nodes": {"n": {"op": "λ", "eclass": "1"}}, "root_eclasses": ["1"]}',
    "xfail": "a.b\n",
}
ODD = ["", " ", "-", "0", "1", "-1", "1/2", "nan", "1e999", "9" * 5000, "²", "\udcff", "[", "a=b"]
PATHS = [".", "absent/x", "g.csv/x", "loop", "x" * 300, "out", "out.xz", "a.job", *FILES]
# `conform` and `demo` stop where they would open the backend, since all that follows is slow.
LINES = [
    "backends",
    "demo --backend absent",
    "run a.job",
    "graph bfs g.csv --source 1",
    "graph components g.csv",
    "egraph extract e.json",
    "egraph rebuild e.json",
    "conform --backend absent",
]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VYRE_BACKEND", "reference")
    for name, text in FILES.items():
        Path(name).write_text(text, "utf-8")
    shutil.copy(JOB, "a.job")
    Path("loop").symlink_to("loop")
    return tmp_path


def unavailable(*_):
    raise vy.BackendUnavailable("It was about to open.", "nothing.")


def random_options(dice, keys, depth=0):
    """Options as text, and what they mean."""
    texts, options = [], {}
    for key in dice.sample(keys, dice.randrange(min(len(keys), 3) + 1)):
        text = value = dice.choice(["1", "8", "true", "auto", "tcp://127.0.0.1:1", "[a] [b]"])
        if depth < 3 and dice.random() < 0.3:
            value = "inner:" + random_options(dice, keys, depth + 1)[0]
            text = f"[{value}]"
        texts.append(f"{key} ={text}")
        options[key] = value
    return ", ".join(texts), options


def test_any_backend_name_reaches_its_plugin_or_is_refused(monkeypatch):
    installed = {
        name: replace(offer, spec=replace(offer.spec, open=unavailable))
        for name, offer in discovery.offers().items()
    }
    monkeypatch.setattr(selection, "offers", lambda: installed)
    dice, reached = random.Random(0), set()
    for _ in range(1600):
        name = dice.choice(sorted(installed))
        keys = ["optimize", *installed[name].spec.options.model_fields]
        text, options = random_options(dice, keys)
        text = f"{name.upper()}:{text}"
        assert parse_name(text) == (name, options)
        at = dice.randrange(len(text) + 1)
        with pytest.raises((vy.InvalidInput, vy.BackendUnavailable)) as refusal:
            vy.open_backend(text[:at] + dice.choice([*ODD, *"],:=\0"]) + text[at + 1 :])
        assert refusal.value.__cause__ is None
        if "about to open" in refusal.value.message:
            reached.add(name)
    assert reached == installed.keys()


@pytest.mark.slow
@pytest.mark.parametrize("line", LINES)
def test_any_arguments_give_a_result_or_status_2_and_lose_no_input(folder, monkeypatch, line):
    monkeypatch.setattr("vyre_conformance.runner.pool.Pool.open", unavailable)
    reference = {"reference": discovery.offers()["reference"]}
    monkeypatch.setattr(selection, "offers", lambda: reference)
    dice, command = random.Random(line), main
    for word in line.split():
        if isinstance(command, click.Group):
            command = command.get_command(click.Context(command), word)
    flags = {p.opts[0]: p.nargs for p in command.params if isinstance(p, click.Option)}
    inputs = {word: Path(word).read_bytes() for word in line.split() if Path(word).is_file()}
    for _ in range(15):
        words = line.split()
        if dice.random() < 0.3:
            words[dice.randrange(len(words))] = dice.choice(ODD + PATHS)
        else:
            flag = dice.choice(list(flags) or ["--help"])
            words += [flag, *(dice.choice(ODD + PATHS) for _ in range(flags.get(flag, 1)))]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code in (0, 2), words
        assert result.exit_code == 0 or "Fix: " in result.output or "Usage: " in result.output
        assert "Warning" not in result.output
    assert all(Path(name).read_bytes() == data for name, data in inputs.items())


@pytest.mark.parametrize(("stop", "status"), [(MemoryError, 2), (KeyboardInterrupt, 130)])
def test_a_command_that_is_stopped_does_not_exit_as_a_failed_comparison(monkeypatch, stop, status):
    def load(path):
        raise stop

    monkeypatch.setattr(vy.Job, "load", load)
    assert CliRunner().invoke(main, ["run", "a.job"]).exit_code == status


def run_printing_to(stdout, line, **variables):
    script = Path(sysconfig.get_path("scripts")) / "vyre"
    env = {**os.environ, "PYTHONUNBUFFERED": "", **variables}
    return subprocess.run([script, *line.split()], stdout=stdout, stderr=subprocess.PIPE, env=env)


def test_a_closed_pipe_exits_2_with_two_lines(folder):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        result = run_printing_to(pipe, "run a.job")
    cause, fix = result.stderr.decode().splitlines()
    assert (result.returncode, "Broken pipe" in cause, fix[:4]) == (2, True, "Fix:")


def test_a_log_that_is_printed_to_is_not_replaced(folder):
    Path("log").write_text("kept")
    with open("log", "a") as log:
        result = run_printing_to(log, "egraph rebuild e.json --out /dev/stdout")
    assert (result.returncode, Path("log").read_text()) == (2, "kept")


def test_a_letter_that_the_output_cannot_encode_is_escaped(folder):
    result = CliRunner(charset="cp1252").invoke(main, ["egraph", "extract", "e.json"])
    assert "root 1: \\u03bb" in result.output
