"""What the `vyre egraph` commands do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import click

import vyre_core as vy
from vyre_algorithms._commands import check_output, print_summary
from vyre_algorithms._text_files import format_suffix, read_text, reading
from vyre_algorithms.egraph.host import HostEGraph, read_egraph
from vyre_algorithms.egraph.rule_files import RuleFile, terms_in
from vyre_algorithms.egraph.terms import atom


def run_extract(
    file: Path,
    roots: Sequence[str],
    cost: Literal["tree", "dag"],
    backend: str | None,
    as_json: bool,
) -> None:
    """Extract the terms of the classes with these ids, or else of the file's roots, and report."""
    host = read_egraph(file)
    tops = [host.eclass(root) for root in roots] or host.roots
    with vy.open_backend(backend) as opened:
        best = host.upload(opened).extract(tops, cost=cost)
        terms = {host.class_ids[top]: best.term(top) for top in dict.fromkeys(tops)}
        costs = {"tree_cost": best.tree_cost, "dag_cost": best.dag_cost}
    summary: dict[str, object] = {
        "nodes": host.view.row_count,
        "classes": host.view.eclass_group_count,
        "backend": opened.name,
    }
    if as_json:
        # JSON has no infinity, which is what a cost too large for an f64 becomes.
        for key, total in costs.items():
            summary[key] = total if tops and math.isfinite(total) else None
        print_summary({**summary, "terms": terms}, as_json)
    elif tops:
        lines = {f"root {atom(root)}": term for root, term in terms.items()}
        print_summary({**summary, **costs, **lines}, as_json)
    else:
        print_summary(summary, as_json)
        click.echo("The file lists no roots. Name a class with --root.", err=True)


def run_rebuild(file: Path, backend: str | None, as_json: bool, out: str | None) -> None:
    """Close the file's e-graph under congruence, and report its sizes afterwards and before."""
    check_output(out, file)
    host = read_egraph(file)
    with vy.open_backend(backend) as opened:
        egraph = host.upload(opened)
        egraph.rebuild()
        view = egraph.view
        if out:
            egraph.download().save(out)
    summary = {
        "nodes": view.row_count,
        "classes": view.eclass_group_count,
        "nodes_before": host.view.row_count,
        "classes_before": host.view.eclass_group_count,
        "backend": opened.name,
    }
    print_summary(summary, as_json)


def run_saturate(
    file: Path,
    rules: Sequence[Path],
    backend: str | None,
    as_json: bool,
    out: str | None,
    **limits: Any,
) -> None:
    """Run files of rules on an e-graph or on terms, and report why that stopped, and the sizes."""
    check_output(out, file)
    declared, forms = RuleFile(), {}
    for path in rules:
        check_output(out, path, "the file of rules")
        with reading(path):
            forms[path] = declared.read(read_text(path))
    with reading(rules[-1]):
        declared.check_has_rules()
    with reading(file):
        text = read_text(file)
        if format_suffix(file) == ".json" or text.lstrip().startswith("{"):
            host = HostEGraph.from_json(text)
        else:
            terms = terms_in(text, declared)
            host = HostEGraph._from_terms(terms, declared.costs, declared.unextractable)
    rewrites = []
    for path, own in forms.items():
        with reading(path):
            rewrites += declared.rules(own, host)
    with vy.open_backend(backend) as opened:
        egraph = replace(host, _unextractable=declared.unextractable).upload(opened)
        report = egraph.saturate(rewrites, costs=declared.costs, **limits)
        if out:
            egraph.download().save(out)
    summary = {
        "stop_reason": report.stop_reason,
        "iterations": len(report.iterations),
        "nodes": report.nodes,
        "classes": report.classes,
        "nodes_before": host.view.row_count,
        "classes_before": host.view.eclass_group_count,
        "backend": opened.name,
    }
    print_summary(summary, as_json)
