"""An e-graph taken from egglog merges and extracts as egglog's own does."""

from __future__ import annotations

import json
import math
import random
import re

import pytest

import vyre_core as vy
from vyre_algorithms.egraph import HostEGraph, Rule

egglog = pytest.importorskip("egglog")


class Num(egglog.Expr):
    def __init__(self, value: egglog.i64Like) -> None: ...

    def __add__(self, other: Num) -> Num: ...

    @egglog.method(unextractable=True)
    def __neg__(self) -> Num: ...


def test_unions_give_egglogs_classes_nodes_and_costs(vyre_backend):
    theirs, rng = egglog.bindings.EGraph(), random.Random(0)

    def run(program):
        return theirs.run_program(*theirs.parse_program(program))

    def term(depth):
        if depth == 0:
            return f"(Leaf {rng.randrange(4)})"
        return (
            f"(Neg {term(depth - 1)})"
            if rng.random() < 0.6
            else f"(Add {term(depth - 1)} {term(0)})"
        )

    run("(datatype T (Leaf i64) (Neg T :cost 2) (Add T T :cost 3))")
    terms = list(dict.fromkeys(["(Leaf 0)", "(Leaf 1)", "(Neg (Leaf 2))", *map(term, [4] * 60)]))
    run("".join(f"(let $t{k} {text})" for k, text in enumerate(terms)))
    host = HostEGraph.from_egglog(theirs)
    classes = [host.eclass(class_named(host, f"$t{k}")) for k in range(len(terms))]

    run("(union $t0 $t1) (union $t1 $t2)")
    costs = [run(f"(extract $t{k})")[0].cost for k in range(len(terms))]
    with host.upload(vyre_backend) as ours:
        ours.union([classes[:2], classes[1:3]])
        ours.rebuild()
        assert ours.view == HostEGraph.from_egglog(theirs).view
        assert ours.view.row_count < host.view.row_count - 20
        assert ours.extract().costs.numpy()[classes].tolist() == costs


def test_a_python_egraph_brings_its_named_terms_as_roots(vyre_backend):
    theirs = egglog.EGraph()
    total = theirs.let("total", Num(1) + Num(2))
    theirs.register(egglog.union(total).with_(Num(3)))
    host = HostEGraph.from_egglog(theirs)
    with host.upload(vyre_backend) as ours:
        best = ours.extract()
    assert best.tree_cost == theirs.extract(total, include_cost=True)[1] == 2
    assert best.term(*host.roots).endswith(" 3)")


LANGUAGE = """
(with-dynamic-cost
  (datatype T (X :cost 9) (Y :cost 5) (Lit i64) (Neg T) (Add T T) (Hole i64 :unextractable)))
(sort Terms (Vec T)) (sort Numbers (Vec i64)) (sort Table (Map i64 T))
(constructor Sum (Terms) T) (constructor Shape (Numbers) T) (constructor Switch (Table) T)
(constructor Hidden (T) T :unextractable)
(function memo (i64) T :merge old) (function best (T) T :merge old)
(function size (T) i64 :merge (min old new))
(relation seen (T))
"""


class Program:
    """An e-graph of egglog's in LANGUAGE."""

    def __init__(self, text):
        self.egraph = egglog.bindings.EGraph()
        self.run(LANGUAGE + text)

    def run(self, text):
        return self.egraph.run_program(*self.egraph.parse_program(text))

    def best(self, name):
        (found,) = self.run(f"(extract {name})")
        return found.cost, found.termdag.to_string(found.term)


def class_named(host, name):
    data = json.loads(host.to_json())["class_data"]
    return next(root for root in host.root_ids if name in data[root]["let"].split(", "))


@pytest.mark.parametrize(
    ("text", "term"),
    [
        ("(let $a (X)) (union $a (Hole 1))", "X"),
        ("(let $a (X)) (union $a (Hidden (Lit 1)))", "X"),
        ("(let $a (X)) (set (memo 1) $a)", "X"),
        ("(let $a (Lit 7)) (set (size (Lit 1)) 7) (seen $a)", "(Lit 7)"),
        ("(let $a (Lit 3)) (union $a (Y)) (set-cost (Lit 3) 50)", "Y"),
        ("(let $a (X)) (union $a (Y)) (set-cost (X) 0)", "X"),
        ("(let $a (Add (Lit 1) (Lit 2))) (set-cost (Lit 2) 4)", "(Add (Lit 1) (Lit 2))"),
        ("(let $a (Sum (vec-of (X) (Y))))", "(Sum (vec-of X Y))"),
        ("(let $a (Shape (vec-empty))) (Sum (vec-empty))", "(Shape vec-of)"),
        ("(let $a (Switch (map-insert (map-empty) 1 (Y))))", "(Switch (Table 1 Y))"),
        ("(let $a (Neg (Y))) (union $a (X)) (subsume (Neg (Y)))", "X"),
        ("(let $a (Neg (Y))) (union $a (X)) (set (memo 1) (Y)) (delete (Y))", "X"),
        ("(let $a (Neg (Y))) (union $a (X)) (delete (Y))", "X"),
    ],
)
def test_extraction_costs_what_egglogs_does(vyre_backend, text, term):
    theirs = Program(text)
    host = HostEGraph.from_egglog(theirs.egraph)
    with HostEGraph.from_json(host.to_json()).upload(vyre_backend) as ours:
        ours.rebuild()
        best = ours.extract()
    assert (best.tree_cost, best.term(*host.root_ids)) == (theirs.best("$a")[0], term)


@pytest.mark.parametrize(
    "text",
    [
        "(let $a (Neg (Hole 1))) (let $b (Hole 1)) (let $c (Y))",
        "(let $a (Hidden (Hole 1))) (union $a (X)) (let $b (Hole 1)) (let $c (Y))",
        "(let $b (X)) (let $c (Y)) (set (size $b) 1) (set (size $c) 2) (Lit 1) (let $a (Lit 2))",
        "(let $b (X)) (let $c (Y)) (let $a (Neg (Lit 1))) "
        "(set (best $b) $a) (set (best $c) (Lit 1))",
    ],
)
def test_extraction_still_agrees_after_a_union(vyre_backend, text):
    theirs = Program(text)
    host = HostEGraph.from_egglog(theirs.egraph)
    a, b, c = (class_named(host, name) for name in ("$a", "$b", "$c"))
    theirs.run("(union $b $c)")
    cost, term = theirs.best("$a")
    with host.upload(vyre_backend) as ours:
        ours.union([(b, c)])
        best = ours.extract([a])
    assert (best.tree_cost, best.term(a)) == (cost, re.sub(r"\((\w)\)", r"\1", term))


@pytest.mark.parametrize("seed", range(5))
def test_random_programs_cost_what_they_do_in_egglog(vyre_backend, seed):
    rng, terms = random.Random(seed), ["(X)", "(Y)", "(Lit 1)", "(Lit 2)"]
    for _ in range(20):
        a, b = rng.choices(terms, k=2)
        terms.append(rng.choice([f"(Neg {a})", f"(Add {a} {b})", f"(Sum (vec-of {a} {b}))"]))
    theirs = Program("".join(f"(let $t{k} {term})" for k, term in enumerate(terms)))
    for k, term in enumerate(terms):
        other = f"$t{rng.randrange(len(terms))}"
        steps = [f"(union {term} (Hole {k}))", f"(union {term} (Hidden $t{k}))"]
        steps += [f"(set (memo {k}) {term})", f"(set (size {term}) {k})"]
        theirs.run(rng.choice([*steps, f"(union {term} (Add {other} (Lit {100 + k})))"]))
        theirs.run(f"(set-cost (Lit {100 + k}) {rng.randrange(4)})")
    host = HostEGraph.from_egglog(theirs.egraph)
    with host.upload(vyre_backend) as ours:
        costs = ours.extract().costs.numpy()
    names = [f"$t{k}" for k in range(len(terms))]
    found = [costs[host.eclass(class_named(host, name))] for name in names]
    assert found == [theirs.best(name)[0] for name in names]


def test_a_class_that_egglog_cannot_extract_has_no_term(vyre_backend):
    theirs = Program("(let $a (Neg (Hole 1)))")
    with pytest.raises(egglog.bindings.EggSmolError):
        theirs.best("$a")
    with HostEGraph.from_egglog(theirs.egraph).upload(vyre_backend) as ours:
        assert ours.extract().tree_cost == math.inf


def test_egglogs_egraph_is_left_as_it_was():
    theirs = Program("(let $a (Neg (Hole 1))) (set (best $a) (X))").egraph
    before = theirs.serialize([]).to_json(), list(theirs.freeze().functions)
    HostEGraph.from_egglog(theirs)
    assert (theirs.serialize([]).to_json(), list(theirs.freeze().functions)) == before


def test_a_python_egraph_keeps_its_set_costs_and_unextractable_methods(vyre_backend):
    theirs, shared = egglog.EGraph(), Num(1) + Num(2)
    total = theirs.let("total", shared + shared)
    theirs.register(egglog.set_cost(Num(1), 5), egglog.union(total).with_(-Num(2)))
    with HostEGraph.from_egglog(theirs).upload(vyre_backend) as ours:
        assert ours.extract().tree_cost == theirs.extract(total, include_cost=True)[1] == 19


def test_anything_else_is_refused():
    with pytest.raises(vy.InvalidInput, match="A dict is not an e-graph"):
        HostEGraph.from_egglog({})


class Values(egglog.Expr):
    def __init__(
        self,
        text: egglog.StringLike,
        real: egglog.f64Like,
        flag: egglog.BoolLike,
        terms: egglog.Vec[Num],
        none: egglog.Vec[egglog.i64],
        table: egglog.Map[egglog.i64, Num],
        members: egglog.Set[Num],
        ratio: egglog.BigRat,
        big: egglog.BigInt,
    ) -> None: ...


def test_a_term_comes_back_as_the_expression_that_egglog_extracts(vyre_backend):
    theirs, table = (
        egglog.EGraph(),
        egglog.Map[egglog.i64, Num].empty().insert(egglog.i64(1), Num(3)),
    )
    containers = egglog.Vec(Num(2)), egglog.Vec[egglog.i64].empty(), table, egglog.Set(Num(-1))
    numbers = egglog.BigRat(-1, 2), egglog.BigInt(5)
    root = theirs.let("root", Values('a "b"\n\\\x1f é', 1e30, True, *containers, *numbers))
    host = HostEGraph.from_egglog(theirs)
    with host.upload(vyre_backend) as ours:
        found = ours.extract().expression(*host.roots)
    assert egglog.expr_parts(found) == egglog.expr_parts(theirs.extract(root))


def test_a_saturated_term_comes_back_with_its_new_numbers(vyre_backend):
    theirs = egglog.EGraph()
    theirs.let("total", Num(1) + Num(2))
    host = HostEGraph.from_egglog(theirs)
    num, add = (next(op for op in host.operators if word in op) for word in ("init", "add"))
    with host.upload(vyre_backend) as ours:
        ours.saturate([Rule(f"({add} ({num} 1) ({num} 2))", f"({num} 3)")])
        assert egglog.expr_parts(ours.extract().expression(*host.roots)) == egglog.expr_parts(
            Num(3)
        )


def test_rules_match_an_unextractable_constructor_and_add_rows_that_no_term_uses(vyre_backend):
    theirs = Program("(let $a (Neg (X))) (let $b (Hidden (Lit 1)))")
    host = HostEGraph.from_egglog(theirs.egraph)
    with host.upload(vyre_backend) as ours:
        rules = [Rule("(Hidden ?x)", "(Neg ?x)"), Rule("(Neg (X))", "(Hidden (Lit 2))")]
        ours.saturate(rules, iterations=1)
        best = ours.extract()
    a, b = (best.expression(class_named(host, name)) for name in ("$a", "$b"))
    assert (str(a).replace(" )", ")"), str(b)) == ("(Neg (X))", "(Neg (Lit 1))")


def test_an_egraph_from_elsewhere_has_no_expressions(vyre_backend):
    with HostEGraph.from_terms(["x"]).upload(vyre_backend) as ours:
        best = ours.extract()
    with pytest.raises(vy.InvalidInput, match="did not come from egglog"):
        best.expression(0)


def test_constructors_without_rows_keep_what_egglog_declares(vyre_backend):
    theirs = egglog.bindings.EGraph()
    program = """
        (datatype T (X :cost 4) (Dear i64 String f64 :cost 9) (Hid :unextractable) (Y :cost 3))
        (sort Ts (Vec T))
        (constructor Many (Ts BigRat bool) T :cost 7)
        (function unset (T) i64 :no-merge)
        (let $root (X))
    """
    theirs.run_program(*theirs.parse_program(program))
    host = HostEGraph.from_egglog(theirs)
    with host.upload(vyre_backend) as ours:
        ours.saturate([Rule("X", right) for right in ('(Dear 1 "a" 2.0)', "Hid", "Y")])
        best = ours.extract()
        assert (best.term(*host.roots), best.tree_cost) == ("Y", 3)
        assert ours.extract(ours.add(["(Many Y Y Y)"])).tree_cost == 16


def test_a_set_cost_does_not_spread_to_new_rows(vyre_backend):
    theirs = egglog.EGraph()
    theirs.register(Num(1), egglog.set_cost(Num(1), 50))
    host = HostEGraph.from_egglog(theirs)
    num = next(op for op in host.operators if "init" in op)
    with host.upload(vyre_backend) as ours:
        assert ours.extract(ours.add([f"({num} 2)"])).tree_cost == 2


def test_an_operator_that_egglog_lacks_needs_a_cost(vyre_backend):
    host = HostEGraph.from_egglog(Program("(let $a (Neg (X)))").egraph)
    with host.upload(vyre_backend) as ours:
        with pytest.raises(vy.InvalidInput, match=r"no constructor 'neg'.* are: 'Neg'"):
            ours.saturate([Rule("(neg ?a)", "?a")])
        ours.saturate([Rule("(Neg ?a)", "new")], costs={"new": 0})
        assert ours.extract().term(*host.roots) == "new"
