import csv
import errno
import gzip
import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from click.testing import CliRunner

from vyre_core.cli import main

EDGES = "source,target\n30,10\n10,20\n5,30\n70,40\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text(EDGES)
    return tmp_path


def run(line):
    return CliRunner().invoke(main, ["graph", *line.split()], env={"VYRE_BACKEND": "reference"})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--source 30", (3, 2, 3)),
        ("--source 20 --backend reference", (1, 0, 0)),
        ("--source 20 --undirected", (4, 3, 6)),
        ("--source 30 --source 70", (5, 2, 4)),
    ],
)
def test_bfs_sums_up_the_search_as_json(options, expected):
    summary = json.loads(run(f"bfs edges.csv --json {options}").stdout)
    assert (summary["reached"], summary["max_depth"], summary["sum_depths"]) == expected


def test_bfs_writes_each_depth_under_the_files_id():
    result = run("bfs edges.csv --source 30 --out depths.csv")
    assert "reached: 3\nmax_depth: 2\nsum_depths: 3\n" in result.stdout
    assert Path("depths.csv").read_text() == "id,depth\n5,-1\n10,1\n20,2\n30,0\n40,-1\n70,-1\n"


def test_a_table_is_compressed_as_its_name_says():
    run("bfs edges.csv --source 30 --out depths.csv.gz")
    assert gzip.decompress(Path("depths.csv.gz").read_bytes()).startswith(b"id,depth\n5,-1\n")


def test_components_are_named_by_their_least_id():
    summary = json.loads(run("components edges.csv --json --out parts.csv").stdout)
    assert (summary["nodes"], summary["components"], summary["largest"]) == (6, 2, 4)
    assert Path("parts.csv").read_text() == "id,component\n5,5\n10,5\n20,5\n30,5\n40,40\n70,40\n"


def rows_in(name):
    with open(name, encoding="utf-8", newline="") as stream:
        return list(csv.reader(stream))[1:]


def test_names_go_from_the_file_through_source_to_out():
    Path("a.csv").write_text('from,to\n007,NA\nNA,"São Paulo, SP"\n7,007\n', "utf-8")
    run("bfs a.csv --source 007 --out b.csv")
    assert rows_in("b.csv") == [["007", "0"], ["7", "-1"], ["NA", "1"], ["São Paulo, SP", "2"]]


def test_a_name_that_a_spreadsheet_would_run_is_written_as_text():
    Path("a.csv").write_text("from,to\n=1+1,@x\n@x,'=1+1\n-a,+b\n-5,'s\n")
    run("components a.csv --out b.csv")
    assert dict(rows_in("b.csv")) == {
        **dict.fromkeys(["'=1+1", "'@x", "''=1+1"], "''=1+1"),
        **dict.fromkeys(["'-a", "'+b"], "'+b"),
        **dict.fromkeys(["-5", "'s"], "'s"),
    }


@pytest.mark.parametrize(
    "options", ["--columns PAYER payée", "--columns 2 3 --heading 2", "--columns payer payée"]
)
def test_the_options_settle_a_table(options):
    Path("a.txt").write_text("Paid\nid:payer:payée\n1:10:20\n2:20:30\n(2 rows)\n", "utf-16")
    run(f"bfs a.txt --source 10 --out b.csv --separator : --encoding utf-16 --footer 1 {options}")
    assert rows_in("b.csv") == [["10", "0"], ["20", "1"], ["30", "2"]]


def test_a_table_may_be_said_to_have_no_heading_and_ids_that_are_text():
    Path("a.txt").write_text("New York\tOslo\n1\t2\n3\t1.0\n")
    run("components a.txt --out b.csv --heading none --separator tab --text-ids")
    assert [name for name, _ in rows_in("b.csv")] == ["1", "1.0", "2", "3", "New York", "Oslo"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("bfs edges.csv --source 11 --out a.csv", "No node has the id '11'"),
        ("bfs absent.csv --source 1", "Cannot read absent.csv"),
        ("bfs edges.csv --source 5 --backend nonesuch", "nonesuch"),
        ("components edges.csv --columns source 2", "two names, or two numbers"),
        ("components edges.csv --heading 0", "heading is 0"),
        ("components edges.csv --encoding nonesuch", "nonesuch"),
        ("components edges.csv --format mtx", "line 1"),
        ("components edges.csv --out absent/a.csv", "cannot be written"),
        ("components edges.csv --out absent/", "it names a folder"),
        ("components edges.csv --out .", "cannot be written"),
        ("components edges.csv --out ./edges.csv", "is the graph itself"),
    ],
)
def test_bad_input_exits_2_with_a_fix_and_writes_nothing(folder, line, cause):
    result = run(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert "Fix: " in result.stderr
    assert {file.name: file.read_text() for file in folder.iterdir()} == {"edges.csv": EDGES}


def test_a_write_that_fails_midway_leaves_the_old_file(folder, monkeypatch):
    def failing_writer(stream, **_):
        stream.write("id,")
        return Mock(writerows=Mock(side_effect=OSError(errno.ENOSPC, "No space left")))

    monkeypatch.setattr(csv, "writer", failing_writer)
    Path("parts.csv").write_text("old")
    assert "No space left" in run("components edges.csv --out parts.csv").stderr
    assert Path("parts.csv").read_text() == "old"
    assert len(list(folder.iterdir())) == 2


def test_help_lists_the_command_without_importing_scipy():
    script = (
        "import sys; from vyre_core.cli import main; main(['--help'], standalone_mode=False); "
        "print('scipy' in sys.modules, 'vyre_algorithms.graph' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "Search a graph file" in output
    assert output.endswith("False False\n")
