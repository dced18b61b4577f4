"""Saturates a sum of n variables under commutativity and associativity, and checks the counts.

python benchmarks/egraphs_saturation.py
python benchmarks/egraphs_saturation.py --backend cpu --large 0 --egglog 6 7 8 9 10 12

"Cold" is the process's first saturation, which plans its sequences and compiles or loads its
kernels. "Warm" is the median of later ones. Both go from the terms to a saturated e-graph on the
device. The digests cover the numbering of every row and class, and are the same on every backend.
"""

from __future__ import annotations

import argparse
import hashlib
import random
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from importlib import import_module
from typing import Any
from unittest.mock import patch

import vyre_core as vy
from timing import require
from vyre_algorithms.egraph import HostEGraph, Rule, SaturationReport

SUM_RULES = [
    Rule("(Add ?a ?b)", "(Add ?b ?a)"),
    Rule("(Add ?a (Add ?b ?c))", "(Add (Add ?a ?b) ?c)"),
]
RING_RULES = [
    Rule("(Mul ?a ?b)", "(Mul ?b ?a)"),
    Rule("(Mul ?a (Mul ?b ?c))", "(Mul (Mul ?a ?b) ?c)"),
    Rule("(Mul ?a (Add ?b ?c))", "(Add (Mul ?a ?b) (Mul ?a ?c))", both_ways=True),
    Rule("(Add ?a (Neg ?a))", "(X0)"),
    Rule("(Mul ?a (X1))", "?a"),
]


def sum_of(n: int) -> str:
    """The term, which egglog can read too."""
    return reduce(lambda rest, k: f"(Add (X{k}) {rest})", range(1, n), "(X0)")


def saturate(backend: vy.Backend, n: int) -> tuple[float, SaturationReport, int]:
    """The seconds, the report and the most device memory after any iteration."""
    sizes = [0]
    start = time.perf_counter()
    with HostEGraph.from_terms([sum_of(n)]).upload(backend) as egraph:
        report = egraph.saturate(
            SUM_RULES,
            node_limit=10**9,
            progress=lambda _: sizes.append(backend.stats().live_bytes),
        )
        seconds = time.perf_counter() - start
    expected = True, 2**n - 1, 3**n - 2 ** (n + 1) + 1 + n
    require((report.saturated, report.classes, report.nodes) == expected, f"the sum of {n}")
    return seconds, report, max(sizes)


def print_run(title: str, backend: vy.Backend, n: int, runs: int = 1) -> None:
    """Print the median time of some runs, and what the last one took."""
    times = []
    for _ in range(runs):
        before = backend.stats()
        seconds, report, peak = saturate(backend, n)
        times.append(seconds)
    after, matches = backend.stats(), sum(each.matches for each in report.iterations)
    print(
        f"n = {n}, {title}: {statistics.median(times):.3f} s, {report.nodes:,} nodes, "
        f"{report.classes:,} classes, {matches:,} matches, {peak / 2**20:,.0f} MiB, "
        f"{after.launches - before.launches:,} launches, {after.waits - before.waits} waits, "
        f"{after.compiles - before.compiles} compiles",
        flush=True,
    )


def print_phases(backend: vy.Backend, n: int) -> None:
    """Print the wall time of planning and of each sequence, with a wait after every call."""
    seconds: dict[str, float] = defaultdict(float)
    calls: Counter[str] = Counter()
    prepare = backend.prepare

    def timed(name: str, call: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any, **keywords: Any) -> Any:
            start = time.perf_counter()
            result = call(*arguments, **keywords)
            backend.synchronize()
            seconds[name] += time.perf_counter() - start
            calls[name] += 1
            return result

        return run

    def timed_prepare(steps: Sequence[Any], read: Sequence[vy.Array] = ()) -> Any:
        names = [step.program.name for step in steps if hasattr(step, "program")]
        return timed(f"{names[0]} ... {names[-1]}", timed("(prepare)", prepare)(steps, read))

    with patch.object(backend, "prepare", timed_prepare):
        total, _, _ = saturate(backend, n)
    seconds["(the rest: memory, and the host)"] = total - sum(seconds.values())
    _print_table("Phase", seconds, calls)


def print_kernels(backend: vy.Backend, n: int) -> None:
    """Print each kernel's device time, from a run that goes a launch at a time."""
    seconds: dict[str, float] = defaultdict(float)
    launches: Counter[str] = Counter()

    def profiled(steps: Sequence[Any], read: Sequence[vy.Array] = ()) -> Callable[..., Any]:
        def run(**values: Any) -> Any:
            for row in backend.profile([_given(step, values) for step in steps]).rows:
                name = row.label.partition("(")[2].rstrip(")") or row.label
                seconds[name] += row.seconds
                launches[name] += row.launches
            return backend.run([], read=read)

        return run

    with patch.object(backend, "prepare", profiled):
        saturate(backend, n)
    _print_table("Kernel", seconds, launches)


def _given(step: Any, values: dict[str, Any]) -> Any:
    """A step with values in place of its params, which `profile` does not take."""

    def given(scalar: Any) -> Any:
        return values[scalar.name] if isinstance(scalar, type(vy.param("any"))) else scalar

    if hasattr(step, "scalars"):
        return replace(step, scalars=tuple(map(given, step.scalars)))
    return vy.fill(step.array, given(step.value)) if hasattr(step, "value") else step


def _print_table(title: str, seconds: dict[str, float], counts: Counter[str]) -> None:
    print(f"\n{'ms':>9} {'Times':>6}  {title}")
    for name in sorted(seconds, key=seconds.__getitem__, reverse=True)[:20]:
        print(f"{seconds[name] * 1e3:9.2f} {counts[name]:6}  {name}")
    print(f"{sum(seconds.values()) * 1e3:9.2f} {counts.total():6}  in all\n", flush=True)


def digest(backend: vy.Backend, term: str, rules: list[Rule]) -> str:
    """The sizes and a hash of an e-graph that has run into a limit or is saturated."""
    with HostEGraph.from_terms([term]).upload(backend) as egraph:
        report = egraph.saturate(rules, iterations=10, node_limit=250_000, progress=False)
        columns = egraph.download().columns
        leaders = egraph.find(range(int(columns.classes.max()))).numpy()
    code = hashlib.sha256(b"".join(each.tobytes() for each in (*vars(columns).values(), leaders)))
    return f"{code.hexdigest()[:16]} {report.nodes:,} nodes, {report.stop_reason}"


def print_digests(backend: vy.Backend) -> None:
    """Print a digest for a sum, and for some seeded terms under most of a ring's axioms."""

    def term(depth: int) -> str:
        if depth == 0:
            return f"(X{rng.randrange(8)})"
        op = rng.choice(["Add", "Add", "Mul", "Mul", "Neg"])
        return f"({op} {' '.join(term(depth - 1) for _ in range(1 if op == 'Neg' else 2))})"

    print("digest of the sum of 10:", digest(backend, sum_of(10), SUM_RULES))
    for seed in range(4):
        rng = random.Random(seed)
        print(
            f"digest of seed {seed}:",
            digest(backend, term(6), SUM_RULES + rng.sample(RING_RULES, 4)),
        )


def egglog_seconds(n: int) -> float:
    """The time that egglog takes to saturate the sum."""
    egraph = import_module("egglog.bindings").EGraph()
    leaves = "".join(f"(X{k})" for k in range(n))
    rules = "".join(f"(rewrite {rule.left} {rule.right})" for rule in SUM_RULES).replace("?", "")
    start = time.perf_counter()
    program = f"(datatype T (Add T T) {leaves}) {rules} {sum_of(n)} (run 100) (print-size Add)"
    *_, size = egraph.run_program(*egraph.parse_program(program))
    seconds = time.perf_counter() - start
    require(size.size == 3**n - 2 ** (n + 1) + 1, f"egglog's sum of {n}")
    return seconds


def main() -> None:
    """Print the figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="cuda")
    parser.add_argument("--size", type=int, default=12, help="the n to time; 0 for none")
    parser.add_argument("--large", type=int, default=14, help="a second n; 0 for none")
    parser.add_argument("--egglog", type=int, nargs="*", default=[], help="each n to race it at")
    options = parser.parse_args()
    with vy.open_backend(options.backend) as backend:
        print(backend.device.name)
        if options.size:
            print_run("cold", backend, options.size)
            print_run("warm", backend, options.size, runs=3)
        if options.large:
            print_run("first", backend, options.large)
            print_run("warm", backend, options.large)
        print_digests(backend)
        for n in options.egglog:
            saturate(backend, n)
            pairs = [(saturate(backend, n)[0], egglog_seconds(n)) for _ in range(3)]
            ours, theirs = map(statistics.median, zip(*pairs, strict=True))
            print(f"n = {n}: {ours:.3f} s, egglog {theirs:.3f} s, {theirs / ours:.2f}x", flush=True)
        if options.size:
            print_phases(backend, options.size)
            print_kernels(backend, options.size)


if __name__ == "__main__":
    main()
