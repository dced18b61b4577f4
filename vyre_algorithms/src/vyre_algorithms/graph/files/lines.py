"""A file's lines, which keep their numbers so that every refusal can name one."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy

STARTS_WITH_NUMBER = r"""["']?[-+]?\d"""

_COMMENT_MARKS = ("#", "%", "//")
# A spreadsheet's error value, such as #N/A or #REF!, or its heading of a column of row numbers.
_CELL = re.compile(r"#(N/A|[A-Z/0]+[!?])([\s,;|]|$)|#[,;]\w")


class Parsed(NamedTuple):
    """What a parser finds. Each row of `edges` is a pair of positions in `ids`."""

    ids: Sequence[int]
    edges: NDArray[np.int64]
    undirected: bool


@dataclass(frozen=True)
class Lines:
    """Some of a file's lines, without the white space at their ends."""

    texts: list[str]
    numbers: NDArray[np.int64]

    @classmethod
    def of(cls, text: str) -> Lines:
        """All the lines of a text."""
        texts = [line.strip() for line in text.split("\n")]
        return cls(texts, np.arange(1, len(texts) + 1))

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, part: slice) -> Lines:
        return Lines(self.texts[part], self.numbers[part])

    def where(self, keep: Callable[[str], bool]) -> Lines:
        """The lines that pass a test."""
        kept = [keep(text) for text in self.texts]
        return Lines(list(compress(self.texts, kept)), self.numbers[np.array(kept, np.bool_)])

    def content(self) -> Lines:
        """Without comments, blank lines and a spreadsheet's empty rows."""
        return self.where(lambda text: bool(text.strip(',; "')) and not is_comment(text))

    def find(self, pattern: str) -> int | None:
        """The position of the first line that starts with a pattern."""
        matches = map(re.compile(pattern).match, self.texts)
        return next((place for place, match in enumerate(matches) if match), None)

    def preamble(self) -> Lines:
        """The lines above the first that starts with a number."""
        return self[: self.find(STARTS_WITH_NUMBER)]

    def refused(self, place: int | np.integer, why: str, fix: str) -> vy.InvalidInput:
        """The error that blames the line at this position."""
        return vy.InvalidInput(
            f"line {self.numbers[place]}, {self.texts[place][:60]!r}, {why}.", fix
        )


def is_comment(text: str) -> bool:
    """Whether a line is a comment in every format."""
    return text.startswith(_COMMENT_MARKS) and not _CELL.match(text)
