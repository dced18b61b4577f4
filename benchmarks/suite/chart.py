"""A report as a chart: a bar for every peer of every row."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from suite.results import VYRE, Report, Result, duration

FASTER, SLOWER, RULE = "#2b6cb0", "#dd6b20", "#d0d0d0"
GAP = 0.6
INCHES_A_BAR = 0.16
# Text stays text, and ids are fixed, so that an SVG is small and changes only with its figures.
STYLE = {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "vyre"}


def draw(report: Report, path: Path) -> None:
    """Write the chart in the format that the suffix names."""
    with matplotlib.rc_context(STYLE):
        figure = Figure(layout="constrained")
        axes = figure.subplots()
        top = 0.0
        for result in report.rows.values():
            top += _draw_row(axes, result, top) + GAP
        ratios = [1.0, *(ratio for row in report.rows.values() for ratio in row.ratios().values())]
        axes.set_xscale("log")
        axes.set(xlim=(min(ratios) / 1.5, max(ratios) * 12), ylim=(top - GAP, -1), yticks=[])
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.tick_params(which="minor", labelbottom=False)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.spines[["left", "right", "top"]].set_visible(False)
        axes.set_xlabel("A peer's wall time over Vyre's. Blue: Vyre is faster. Orange: slower.")
        figure.suptitle(report.machine)
        figure.set_size_inches(8.5, 1 + top * INCHES_A_BAR)
        figure.savefig(path, dpi=110, metadata={"Date": None})


def _draw_row(axes: Any, result: Result, top: float) -> int:
    """Draw one row's bars from `top` down, and return how many lines they take."""
    ours = duration(result.times[VYRE]) if VYRE in result.times else "failed"
    margin = axes.get_yaxis_transform()
    axes.text(-0.01, top, f"{result.title}: {ours}", transform=margin, ha="right", va="center")
    axes.axhline(top - 0.5 - GAP / 2, color=RULE, linewidth=0.5)
    ratios = result.ratios()
    peers = [name for name in {**result.times, **result.errors} if name != VYRE]
    for line, peer in enumerate(peers):
        ratio = ratios.get(peer, 1.0)
        axes.barh(top + line, ratio - 1, left=1, color=FASTER if ratio >= 1 else SLOWER)
        label = f"{ratio:.3g}x  {peer}" if peer in ratios else f"{peer}: no ratio"
        axes.text(max(ratio, 1) * 1.05, top + line, label, va="center", fontsize=8)
    return max(len(peers), 1)
