"""A file's lines, which keep their numbers so that every refusal can name one."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple
from unicodedata import normalize

import vyre_core as vy

COMMENT = r"(?:#(?!N/A\b|[A-Z/0]+[!?])|%|//)"  # but not a spreadsheet's #N/A or #REF!
_EMPTY = r'[\s,;|"]*$|(?=.*---)[-+|:\s]*$'  # or a rule under a heading, as in Markdown
RECOUNT = "fetch the file again if it was cut short, or else correct that line."

Text = memoryview  # UTF-8, with a line feed at the end of every line
# The ids, a pair of places in them for each edge, and whether the edges go both ways.
Parsed = tuple[Sequence[Any], Any, bool]


class Line(NamedTuple):
    """A line without its line end. `start` is its offset in the file's bytes."""

    number: int
    start: int
    text: str

    def match(self, pattern: str) -> re.Match[str] | None:
        """Match the line's start, whatever its indent and letter case."""
        return re.match(pattern, self.text.lstrip(), re.IGNORECASE)

    @property
    def is_content(self) -> bool:
        """Whether it is more than a comment, a blank line or a spreadsheet's empty row."""
        return not self.match(rf'"?{COMMENT}|{_EMPTY}')

    def refused(self, why: str, fix: str = "correct or remove that line.") -> vy.InvalidInput:
        """The error that blames this line."""
        return vy.InvalidInput(f"line {self.number}, {self.text.strip()[:100]!r}, {why}.", fix)


def lines(data: Text, first: int = 1) -> Iterator[Line]:
    """The lines from the one with this number on."""
    for number, found in enumerate(islice(re.finditer(b"(.*)\n", data), first - 1, None), first):
        yield Line(number, found.start(), str(found[1], "utf-8", "surrogateescape"))


def top(data: Text, first: int = 1, room: int = 1000) -> Iterator[Line]:
    """The filled lines that show how a file is laid out. Comments take no `room`."""
    for line in filter(lambda line: not line.match(_EMPTY), lines(data, first)):
        yield line
        if not (room := room - (line.is_content and not line.match(r"c\s"))):
            return


def letters(text: str) -> str:
    """A keyword's letters and digits, whatever their case, width and accents."""
    return re.sub(r"[\W_]", "", normalize("NFKD", text).lower())
