"""`vyre egraph`, from a file to its summary."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from vyre_core.cli import main

NODES = {
    "x": {"op": "x", "eclass": "a"},
    "f1": {"op": "f", "children": ["x"], "eclass": "b", "cost": 4},
    "f2": {"op": "f", "children": ["x"], "eclass": "c", "cost": 2},
    "g": {"op": "g", "children": ["f1", "f1"], "eclass": "d"},
}


def write(roots, **nodes):
    Path("e.json").write_text(json.dumps({"nodes": NODES | nodes, "root_eclasses": roots}))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(["d", "c", "d"])


def run(line):
    return CliRunner().invoke(main, ["egraph", *line.split()], env={"VYRE_BACKEND": "reference"})


def test_extract_sums_the_roots_as_listed_without_a_rebuild():
    assert json.loads(run("extract e.json --json --backend reference").stdout) == {
        "nodes": 4,
        "classes": 4,
        "backend": "reference",
        "tree_cost": 25,
        "dag_cost": 8,
        "terms": {"d": "(let* (($0 (f x))) (g $0 $0))", "c": "(f x)"},
    }


def test_extract_prints_the_terms_of_the_roots_that_are_asked_for():
    write(["gone"])
    assert run("extract e.json --root c").stdout.endswith("dag_cost: 3.0\nroot c: (f x)\n")


def test_without_roots_there_are_no_costs():
    write([])
    summary = json.loads(run("extract e.json --json").stdout)
    assert summary["tree_cost"] is summary["dag_cost"] is None
    assert "no roots" in run("extract e.json").stderr


def test_a_cost_that_overflows_is_null_in_json():
    write(["d"], x={**NODES["x"], "cost": 1e308})
    summary = json.loads(run("extract e.json --json").stdout)
    assert (summary["tree_cost"], summary["dag_cost"]) == (None, 1e308)


def test_rebuild_writes_an_egraph_that_extract_reads():
    summary = json.loads(run("rebuild e.json --json --out closed.json.gz").stdout)
    assert (summary["nodes"], summary["classes"], summary["nodes_before"]) == (3, 3, 4)
    assert json.loads(run("extract closed.json.gz --json").stdout)["tree_cost"] == 17


@pytest.mark.parametrize(
    ("line", "roots", "node", "text"),
    [
        ("extract e.json", ["gone"], {}, "'gone' has no nodes"),
        ("extract e.json --root f1", [], {}, "the id 'f1'"),
        ("extract e.json", ["d"], {"eclass": "a", "cost": -1}, "'a' is on a cycle"),
        ("extract e.json", ["e"], {"subsumed": True}, "'e' has no finite term"),
        ("rebuild e.json", [], {"children": ["a"]}, '["h"]["children"][0]'),
        ("rebuild absent.json", [], {}, "absent.json"),
        ("rebuild e.json --out e.json", [], {}, "itself"),
        ("rebuild e.json --out no/folder.json", [], {}, "cannot be written"),
        ("rebuild e.json --backend abacus", [], {}, "abacus"),
    ],
)
def test_a_refusal_names_its_cause_and_exits_with_2(line, roots, node, text):
    write(roots, h={"op": "h", "children": ["x"], "eclass": "e", **node})
    result = run(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert text in result.stderr
    assert "Fix: " in result.stderr


def test_help_lists_the_command_without_compiling_its_kernels():
    script = (
        "import sys; from vyre_core.cli import main; main(['--help'], standalone_mode=False); "
        "print('vyre_algorithms.egraph' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "Saturate or rebuild an e-graph file" in output
    assert output.endswith("False\n")


RULES = """; Doubling, in egglog's syntax.
(datatype Math (Num i64) (Var String) (Add Math Math) (Mul Math Math :cost 4))
(constructor Shl (Math Math) Math :unextractable)
(birewrite (Mul a (Num 2)) (Add a a))
(rewrite (Mul a (Num 2)) (Shl a (Num 1)) :name "shift")
(rewrite (Mul _ (Num 0)) (Num 0))
"""


def saturate(rules, terms='(Mul (Var "x y") (Num 2))', options=""):
    Path("r.egg").write_text(rules)
    Path("t.txt").write_text(terms, "utf-8")
    return run(f"saturate t.txt --rules r.egg --json {options}")


def test_saturate_takes_terms_and_the_declared_costs():
    assert json.loads(saturate(RULES, options="--out s.json").stdout) == {
        "stop_reason": "saturated",
        "iterations": 2,
        "nodes": 9,
        "classes": 7,
        "nodes_before": 5,
        "classes_before": 5,
        "backend": "reference",
    }
    best = json.loads(run("extract s.json --cost dag --json").stdout)
    assert best["terms"] == {"4": '(let* (($0 (Var "x y"))) (Add $0 $0))'}


def test_saturate_takes_an_egraph_and_a_limit():
    Path("r.egg").write_text("(rewrite (f a) (f (h a)))")
    summary = json.loads(run("saturate e.json --rules r.egg --iterations 1 --json").stdout)
    assert (summary["stop_reason"], summary["nodes"], summary["classes"]) == ("iterations", 5, 4)


def test_signs_are_operators_if_the_terms_have_them():
    result = saturate("(rewrite (+ a a) (* 2.50 a))", "(+ x x) ; twice\n2.5")
    assert json.loads(result.stdout)["nodes"] == 4


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        ("(rewrite (Num a) (Num 0) :when ((< a 0)))", "a condition"),
        ("(rewrite (Add (Num a) (Num b)) (Num (+ a b)))", "'+' is a primitive"),
        ("(rewrite (Add a b) (Sum (vec-of a b)))", "'vec-of' is a primitive"),
        ("(rewrite (Add a b) (Add a c))", "?c is unbound"),
        ("(birewrite (Add a (Num 0)) a)", "lone variable"),
        ("(rewrite (Add a b) a :subsume)", "':subsume' cannot be run"),
        ("(rewrite (Add a $zero) a)", "'$zero' is no variable"),
        ("(rewrite (Var 'x') (Num 1))", "is no variable"),
        ("(rewrite (Add a, a) a)", "'a,' is no variable"),
        ("(rewrite (Add a) a)", "declared with 2 children"),
        ("(rewrite (Ad a b) a)", "'Ad' is neither declared"),
        ("(rewrite (Add a b))", "two sides"),
        ("(rule ((= a (Num 1))) ((union a a)))", "'rule' cannot be run"),
        ("(rewrite (Add a b) a", "never closed"),
        ("(constructor Neg (Math) Math :cost much)", "bad option"),
    ],
)
def test_a_rule_that_cannot_be_run_is_refused_with_its_line(rule, text):
    result = saturate(RULES + rule)
    assert result.exit_code == 2
    assert "r.egg: line 7: " in result.stderr
    assert text in result.stderr


def test_a_constant_is_not_taken_for_a_variable():
    result = saturate("(rewrite (+ a zero) a)", "(+ a b) (+ a zero)")
    assert "line 1: 'zero' would match anything" in result.stderr
    for zero, classes in (("(zero)", 4), ("?zero", 3)):
        result = saturate(f"(rewrite (+ a {zero}) a)", "(+ a b) (+ a zero)")
        assert json.loads(result.stdout)["classes"] == classes


def test_a_sign_is_a_primitive_where_the_terms_have_only_numbers():
    result = saturate("(rewrite (+ (Num a) (Num b)) (Num (+ a b)))", "(+ (Num 1) (Num 2))")
    assert "line 1: '+' is a primitive" in result.stderr


@pytest.mark.parametrize(
    ("terms", "text"),
    [
        ("a + b", "line 1: 'a' stands beside"),
        (RULES, "line 2: (datatype"),
        ("", "no terms"),
        ("(Num 1)\n(Add x y z)", "line 2: 'Add' is declared with 2 children, not 3"),
        ("(Add x, y)", "'x,' has a comma"),
        ("(Var \u201cx\u201d)", "a curly quote"),
        ("(\u200bAdd x y)", r"'\u200bAdd' has"),
    ],
)
def test_a_file_that_is_not_terms_is_refused(terms, text):
    assert text in saturate(RULES, terms).stderr


def test_saturate_does_not_write_over_its_rules():
    assert "the file of rules" in saturate(RULES, options="--out r.egg").stderr
    assert Path("r.egg").read_text() == RULES


@pytest.mark.parametrize(
    ("rules", "text"),
    [
        ("(rewrite (mul ?a e) ?a)", "other variables start with ?"),
        ("(rewrite (inv (inv ?a)) ?a) (rewrite (mul one e) one)", "other variables start with ?"),
        ("(rewrite (mul a e) a) (rewrite (mul a (inv a)) (e))", "a rule has the constant (e)"),
        ("(let e (mul (p) (q)))", "the file of terms"),
        ("(run 10)", "--iterations"),
        ("(mul ?a ?b) => (mul ?b ?a)", "(rewrite LEFT RIGHT)"),
    ],
)
def test_rules_from_egg_and_whole_programs_are_told_what_to_change(rules, text):
    assert text in saturate(rules, "(mul p q) (mul p e)").stderr


def test_a_misspelt_constructor_in_the_terms_is_refused():
    assert "line 2: 'Mull' is neither" in saturate(RULES, "(opaque x)\n(Mull x (Num 2))").stderr


def test_every_file_of_rules_is_run_and_shares_its_declarations():
    Path("more.egg").write_text("(rewrite (Var s) (Num 7))")
    assert json.loads(saturate(RULES, options="--rules more.egg").stdout)["nodes"] == 11
    Path("more.egg").write_text("(rewrite (Add a) a)")
    assert (
        "more.egg: line 1: 'Add' is declared" in saturate(RULES, options="--rules more.egg").stderr
    )
