"""`vyre conform` and pytest, run as users run them, on a backend that misbehaves on request."""

import json
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
import time
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

VYRE = str(Path(sysconfig.get_path("scripts"), "vyre"))
NUL, QUOTES, COMMENTS, KEYWORDS, NEWLINES, LOOKALIKES, TEMPLATES, NON_ASCII = (
    f"names.any_string_is_a_safe_name[{kind}]"
    for kind in "nul quotes comments keywords newlines lookalikes templates non_ascii".split()  # noqa: SIM905
)
HOSTILE = "<script>alert(1)</script>[bold]\x1b[2J\ud800"

# Each case of the area "names" puts its own strings in its program's name, so a fault can
# strike one case alone.
PLUGIN = f"""
import os, signal, subprocess, sys, time
from dataclasses import replace
from pathlib import Path
from pydantic import BaseModel
import vyre_core as vy
from vyre_conformance.recording import WrappedReference
from vyre_core.plugin import BackendSpec, hookimpl

class Options(BaseModel):
    fault: str = ""

class Driver(WrappedReference):
    def __init__(self, options):
        super().__init__()
        self.faults, self.lost, self.wrong = options.fault.split("+"), False, False
        self.device = replace(self.device, name={HOSTILE!a}, capabilities=frozenset())
        if "unopenable" in self.faults:
            os.kill(os.getpid(), signal.SIGKILL)

    def strikes(self, fault, program, mark):
        return fault in self.faults and mark in program.name

    def compile(self, program):
        print("compiling", ascii(program.name[:9]))
        if self.lost or self.strikes("lost", program, "#error line"):
            self.lost = True
            raise vy.DeviceLost({HOSTILE!a}, "start again.")
        if self.strikes("crash", program, "??/"):
            os.kill(os.getpid(), signal.SIGKILL)
        if self.strikes("exit", program, "threadIdx"):
            sys.exit(0)
        if self.strikes("unsupported", program, "A_B"):
            raise vy.Unsupported("Not today.", "ask again.")
        if self.strikes("hang", program, "a\\0c"):
            compiler = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(99)"])
            Path("pids.draft").write_text(f"{{os.getpid()}} {{compiler.pid}}")
            os.rename("pids.draft", "pids")
            compiler.wait()
        return self.strikes("wrong", program, "*/"), super().compile(program)

    def launch(self, kernel, launch):
        for _ in range(2 if kernel[0] else 1):
            super().launch(kernel[1], launch)

    def write(self, memory, byte_offset, data):
        super().write(memory, 0 if "upload" in self.faults else byte_offset, data)

@hookimpl
def vyre_backends():
    return [BackendSpec("moody", 1, None, Options, Driver)]
"""


@pytest.fixture(autouse=True)
def moody_is_installed(tmp_path, monkeypatch):
    (tmp_path / "moody.py").write_text(PLUGIN)
    info = tmp_path / "moody-4.5.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: moody\nVersion: 4.5\n")
    (info / "entry_points.txt").write_text("[vyre]\nmoody = moody\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)


def conform(fault, *options):
    usual = [f"--backend=moody:fault={fault}", "--level=full", "--jobs=1", "--json=r.json"]
    result = run(VYRE, "conform", *usual, *options)
    assert "Traceback" not in result.stderr
    return result, json.loads(Path("r.json").read_text()) if result.returncode < 2 else None


def under_pytest(fault, *options):
    suite = ["--pyargs", "vyre_conformance", f"--vyre-backend=moody:fault={fault}"]
    suite += ["--vyre-level=full", "--junitxml=r.xml"]
    result = run(sys.executable, "-m", "pytest", "-q", *suite, *options)
    tests = ElementTree.parse("r.xml").iter("testcase")
    return result, {
        test.get("name")[len("test_case[") : -1]: "".join(child.tag for child in test)
        for test in tests
    }


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def hung_processes_are_gone():
    pids = Path("pids").read_text().split()
    assert len(pids) == 2
    stats = [Path("/proc", pid, "stat") for pid in pids]
    try:
        return not any(stat.exists() and stat.read_text().split()[2] != "Z" for stat in stats)
    except OSError:
        return False


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_each_way_of_failing_costs_one_case_and_is_reported_as_text():
    faults = "lost+crash+exit+unsupported+hang+wrong"
    result, report = conform(faults, "-k", "names.any", "--timeout=3", "--html=r.html")
    cases = {case["id"]: case for case in report["cases"]}
    assert result.returncode == 1
    assert (report["passed"], report["failed"], report["skipped"]) == (2, 6, 0)
    assert cases[TEMPLATES]["status"] == cases[NON_ASCII]["status"] == "passed"
    assert "signal 9" in cases[QUOTES]["message"]
    assert "compiling" in cases[QUOTES]["message"]
    assert HOSTILE in cases[NEWLINES]["message"]
    assert "SystemExit" in cases[KEYWORDS]["message"]
    assert "Unsupported" in cases[LOOKALIKES]["message"]
    assert "timeout of 3 s" in cases[NUL]["message"]
    assert "--timeout" in cases[NUL]["message"]
    assert "moody.py" in cases[NUL]["message"]
    assert "first lane 0" in cases[COMMENTS]["message"]
    wait_until(hung_processes_are_gone)

    shown = r"<script>alert(1)</script>[bold]\x1b[2J\ud800"
    page = Page(Path("r.html").read_text("utf-8"))
    assert not page.tags & {"script", "link", "img"}
    for text in (result.stdout, page.text):
        assert text.count(shown) == 2
        assert "\x1b" not in text
        assert "does not conform: 6 cases failed" in text
        assert cases[COMMENTS]["reproduce"] in text
        assert cases[COMMENTS]["replay"] in text


def test_stale_entries_are_reported_and_the_printed_commands_show_a_failure_again():
    Path("xfail").write_text(f"{QUOTES}\n{TEMPLATES}\nnames.gone\n")
    options = ["--fail-fast", "--save-jobs=my jobs", "--xfail=xfail"]
    result, report = conform("wrong", "-k", "names.any", *options)
    assert report["stale_xfail"].keys() == {QUOTES, "names.gone"}
    assert result.stdout.count("Stale xfail entry") == 2
    (failure,) = [case for case in report["cases"] if case["status"] == "failed"]
    assert (result.returncode, report["passed"], report["not_run"]) == (1, 2, 5)
    assert Path(failure["job"]).parent == Path("my jobs")
    # What a backend prints may name the user's folders, and a job is made to be sent away.
    assert "compiling" in failure["message"]
    assert b"compiling" not in Path(failure["job"]).read_bytes()
    for command, says in (("reproduce", "1 case failed"), ("replay", "differ from reference")):
        again = run(VYRE, *shlex.split(failure[command])[1:])
        assert again.returncode == 1
        assert says in again.stdout


def test_skips_and_expected_failures_are_counted_and_exit_0():
    Path("xfail").write_text(f"{QUOTES}  # trigraphs\n")
    options = ["--seed=7", "--jobs=2", "--xfail=xfail"]
    result, report = conform("crash", "-k", NUL, "-k", QUOTES, "-k", "workgroups.", *options)
    skipped = [case for case in report["cases"] if case["status"] == "skipped"]
    assert (result.returncode, report["xfailed"], report["conforms"]) == (0, 1, False)
    assert "does not conform yet" in result.stdout
    assert "trigraphs" in result.stdout
    assert report["skipped"] == len(skipped) > 0
    assert all("lacks" in case["message"] for case in skipped)
    # Four buffers of 70 lanes.
    assert [case["lanes_compared"] for case in report["cases"] if case["id"] == NUL] == [280]
    assert report["lanes_compared"] == sum(case["lanes_compared"] for case in report["cases"])
    assert report["seed"] == 7
    assert report["versions"]["backend"] == "moody 4.5"
    assert report["versions"]["device"] == HOSTILE


def test_a_broken_upload_stops_the_run_even_if_it_was_not_selected():
    result, report = conform("upload", "-k", "names.any")
    assert (result.returncode, report["passed"], report["failed"]) == (1, 0, 1)
    assert report["not_run"] == 8
    assert "Upload or download is broken" in result.stdout


def test_a_backend_that_dies_while_opening_exits_2_and_leaves_the_old_report():
    Path("r.json").write_text("old")
    result, _ = conform("unopenable")
    assert result.returncode == 2
    assert "cannot be opened" in result.stderr
    assert Path("r.json").read_text() == "old"


@pytest.mark.skipif(sys.platform != "linux", reason="it looks for processes in /proc")
@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -15)])
def test_ending_the_command_leaves_no_process_and_no_report(ending, status):
    command = [VYRE, "conform", "--backend=moody:fault=hang", "--level=full", "-k", NUL]
    command += ["--json=r.json"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        wait_until(Path("pids").exists)
        os.kill(process.pid, ending)
    assert process.returncode == status
    wait_until(hung_processes_are_gone)
    assert not Path("r.json").exists()


def test_pytest_survives_a_crash_and_honours_the_xfail_file():
    Path("xfail").write_text(f"{COMMENTS}\n{NUL}\nnames.any_gone\n")
    result, tests = under_pytest("crash+wrong", "-k", "names.any", "--vyre-xfail=xfail")
    assert result.returncode == 1
    assert len(tests) == 9
    assert {name: tag for name, tag in tests.items() if tag} == {
        QUOTES: "failure",
        COMMENTS: "skipped",
        NUL: "failure",
        "names.any_gone": "failure",
    }


def test_a_broken_upload_stops_pytest_under_xdist():
    result, tests = under_pytest("upload", "-k", "names.any", "-n1")
    assert result.returncode != 0
    assert list(tests.values()) == ["failure"]
    assert "an_upload_at_an_offset" in result.stdout


def test_the_command_is_listed_without_loading_the_suite_and_is_no_backend():
    script = (
        "import sys, vyre_core, vyre_conformance.runner.command\n"
        "assert not {'pytest', 'vyre_conformance.cases'} & sys.modules.keys()\n"
        "print([backend.name for backend in vyre_core.list_backends()])"
    )
    listed = run(sys.executable, "-c", script).stdout
    assert "reference" in listed
    assert "conform" not in listed
