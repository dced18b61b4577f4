"""A report as one compact table."""

from __future__ import annotations

from collections.abc import Iterator

from suite.results import VYRE, Report, Result, duration


def table(report: Report) -> str:
    """The heading, and every row."""
    rows = (line for name, result in report.rows.items() for line in lines_of(name, result))
    return "\n".join([heading(report), *rows])


def heading(report: Report) -> str:
    """The machine, and the names of the columns."""
    columns = _line("row", "rival", "time", "ratio", "target")
    return f"{report.machine}; wall times, and each as a multiple of Vyre's\n{columns}"


def lines_of(name: str, result: Result) -> Iterator[str]:
    """A line for each rival of a row."""
    ratios = result.ratios()
    for place, rival in enumerate({**result.times, **result.errors, **result.targets}):
        time = duration(result.times[rival]) if rival in result.times else "FAILED"
        ratio = f"{ratios[rival]:.2f}x" if rival in ratios else ""
        yield _line("" if place else name, rival, time, ratio, _verdict(result, rival))


def _verdict(result: Result, rival: str) -> str:
    if result.targets.get(rival):
        target = f"{result.targets[rival]:g}x"
        is_met = result.ratios().get(rival, 0) >= result.targets[rival]
    elif rival == VYRE and result.most_seconds is not None:
        target = f"under {duration(result.most_seconds)}"
        is_met = VYRE in result.times and result.times[VYRE] < result.most_seconds
    else:
        return ""
    return f"{target} {'met' if is_met else 'MISSED'}"


def _line(row: str, rival: str, time: str, ratio: str, target: str) -> str:
    return f"{row:<16}{rival:<15}{time:>9}{ratio:>9}  {target}".rstrip()
