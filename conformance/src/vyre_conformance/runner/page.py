"""The report as one web page. It is built as a tree, so no text can turn into markup."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.resources import files
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, tostring

from vyre_conformance.runner.outcome import Outcome, Status
from vyre_conformance.runner.report import HEADINGS, Report, facts, figures
from vyre_conformance.runner.text import printable

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_MARKS = {Status.FAILED: "!", Status.XFAILED: "x", Status.SKIPPED: "-"}


def to_html(report: Report) -> str:
    """The page that `--html` writes. It has no script and loads nothing."""
    page = Element("html", lang="en")
    head, body = _add(page, "head"), _add(page, "body")
    _add(head, "meta", charset="utf-8")
    _add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "meta", content=_POLICY).set("http-equiv", "Content-Security-Policy")
    _add(head, "title", f"Vyre conformance: {report.settings.backend}")
    _add(head, "style", files(__package__).joinpath("page.css").read_text("utf-8"))
    _heading(body, report)
    _matrix(body, report)
    _failures(body, "Failures", report, Status.FAILED)
    _list(body, "Stale xfail entries", [f"{entry}: {why}" for entry, why in report.stale.items()])
    _failures(body, "Expected failures", report, Status.XFAILED)
    _list(body, "Skipped", report.skips())
    return f"<!DOCTYPE html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _heading(body: Element, report: Report) -> None:
    _add(body, "h1", "Vyre conformance")
    tone = "passed" if report.conforms else "xfailed" if report.as_expected else "failed"
    _add(body, "p", report.verdict, f"verdict {tone}")
    stopped = {"Stopped early": report.stopped} if report.stopped else {}
    shown = facts(report.settings, report.identity) | {"Time": f"{report.seconds:.1f} s"} | stopped
    terms = _add(body, "dl")
    for name, value in shown.items():
        _add(terms, "dt", name)
        _add(terms, "dd", value)


def _matrix(body: Element, report: Report) -> None:
    _add(body, "h2", "Matrix")
    legend = _add(body, "p", kind="legend")
    for status in Status:
        _add(legend, "span", _MARKS.get(status, ""), f"case {status}").tail = status.label
    table = _add(_add(body, "div", kind="scrolls"), "table")
    headings = _add(table, "tr")
    for heading in ("Area", *HEADINGS, "Cases"):
        _add(headings, "th", heading, scope="col")
    for area, outcomes in report.by_area().items():
        squares = _add(_row(table, area, outcomes), "td")
        for outcome in outcomes:
            _square(squares, outcome)
    _add(_row(table, "Total", report.outcomes), "td")


def _row(table: Element, name: str, outcomes: Sequence[Outcome]) -> Element:
    row = _add(table, "tr")
    _add(row, "th", name, scope="row")
    for heading, figure in zip(HEADINGS, figures(outcomes), strict=True):
        _add(row, "td", figure, "zero" if figure == "0" else "bad" if heading == "Failed" else "")
    return row


def _square(cell: Element, outcome: Outcome) -> None:
    status = outcome.status
    title = f"{outcome.id}: {status.label}"
    square = _add(cell, "a", _MARKS.get(status, ""), f"case {status}", title=title)
    if status in (Status.FAILED, Status.XFAILED):
        square.set("href", f"#{quote(outcome.id)}")


def _failures(body: Element, heading: str, report: Report, status: Status) -> None:
    if outcomes := report.having(status):
        _add(body, "h2", heading)
    for outcome in outcomes:
        section = _add(body, "section", id=outcome.id)
        _add(section, "h3", outcome.id)
        if reason := report.settings.expected.get(outcome.id):
            _add(section, "p", reason)
        _add(section, "pre", outcome.message)
        for verb, command in outcome.commands(report.settings).items():
            _add(_add(section, "p", f"To {verb}: "), "code", command)


def _list(body: Element, heading: str, lines: Sequence[str]) -> None:
    if lines:
        _add(body, "h2", heading)
        items = _add(body, "ul")
        for line in lines:
            _add(items, "li", line)


def _add(parent: Element, tag: str, text: str = "", kind: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, attributes | ({"class": kind} if kind else {}))
    element.text = printable(text)
    return element
