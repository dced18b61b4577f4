"""Vyre beside its peers on a GPU with 16 GiB free, with every output checked.

The rows on conjugate gradients need examples/ on PYTHONPATH.

The exit status is 1 if a row or a rival fails. A missed target is shown in the table.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from suite.results import Report
from suite.table import table


def main() -> int:
    """Measure the rows, or load them, and print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--rows",
        nargs="+",
        metavar="NAME",
        help="measure only these rows; main is the ten on grids, and sums those on sums",
    )
    source.add_argument("--from-json", type=Path, metavar="FILE", help="show an earlier run")
    parser.add_argument(
        "--peers",
        choices=("all", "basic"),
        default="all",
        help="basic leaves out JAX, Triton, numba-cuda and torch.compile",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the results")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw them, as .svg or .png")
    options = parser.parse_args()

    # Only measuring needs CuPy, and only drawing needs matplotlib.
    if options.from_json:
        report = Report.load(options.from_json)
        print(table(report))
    else:
        from suite.rows import MAIN_ROWS, ROWS, SUM_ROWS, measure

        groups = {"main": MAIN_ROWS, "sums": SUM_ROWS}
        names = [each for name in options.rows or ROWS for each in groups.get(name, [name])]
        if unknown := [name for name in names if name not in ROWS]:
            parser.error(f"no row is named {unknown[0]}; choose from {', '.join(ROWS)}")
        report = measure(names, all_peers=options.peers == "all")
    if options.json:
        report.save(options.json)
    if options.chart:
        from suite.chart import draw

        draw(report, options.chart)
    return 1 if any(result.errors for result in report.rows.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
