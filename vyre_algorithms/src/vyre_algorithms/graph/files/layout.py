"""Which line of an edge table is its heading, and which columns are the ends of an edge."""

import re
from itertools import dropwhile, takewhile
from typing import Any

from vyre_algorithms.graph.files.lines import COMMENT, Line, Text, letters, lines, top
from vyre_algorithms.graph.files.table import NUMBER, cells, separator_of

NAME_COLUMNS = "give --columns SOURCE TARGET (names, or numbers from 1), --heading or --format."
NAME_HEADING = "give --heading LINE for the line that names the columns, or --heading none."
_TWO_NUMBERS = rf'"?{NUMBER}"?[\s,;|]+"?{NUMBER}([\s",;|]|$)'
_QUOTES_CLOSED = r'(?=(?:[^"\n]*"[^"\n]*")*[^"\n]*(?:\n|$))'
_SOURCE = r"(source|src|from)(node)?(id)?|startid.*"
_TARGET = r"(target|tgt|dst|dest|destination|to)(node)?(id)?|endid.*"
is_number = re.compile(NUMBER).fullmatch


class Layout:
    """What the options and a table's first `rows` say. `grid` has those rows' filled cells."""

    def __init__(self, data: Text, columns: Any, separator: str | None, heading: int | None):
        head, self._wanted = list(top(data)), [c.lower() for c in columns if isinstance(c, str)]
        self.heading = next(lines(data, heading), head[-1]) if heading else None
        if heading is None:
            self.heading = self._find_heading(head, separator)
        self.may_have_heading = heading is None and not self.heading
        if not (below := list(top(data, self.heading.number + 1, 10)) if self.heading else head):
            raise head[-1].refused("has no edges below it", NAME_HEADING)
        self.rows = [line for line in below if line.is_content] or below
        if self.heading and self.heading.is_content:
            self._model = self.heading
        else:
            self.rows = _below_titles(self.rows, separator)
            self._model = self.rows[0]
        self.separator = separator or separator_of(self._model)
        if self.rows[0].match(_TWO_NUMBERS) and self.separator not in self.rows[0].text:
            self.separator = separator or separator_of(self.rows[0])
        self.names = _names_in(self.heading, self.separator) if self.heading else []
        self.grid = [list(filter(None, cells(line, self.separator))) for line in self.rows]
        self.row = cells(self.rows[0], self.separator)
        if self.rows[0].text.count('"') % 2:  # The first row goes on over more lines.
            self.row += [""] * (len(self.names) - len(self.row))
        self.ends = [column - 1 for column in columns if not self._wanted] or [0, 1]
        if self.heading and (self._wanted or not columns):
            self.ends = self._ends_under(self.heading)
        elif self._wanted or max(self.ends) >= len(self.row) or not (columns or self._is_edge()):
            why = f"does not show which columns are {columns or 'an edge'}"
            raise self.rows[0].refused(why, NAME_COLUMNS)
        self.comment = self._comment_pattern()
        has_title = any(line.is_content and line < self.rows[0] for line in below)
        below = self.rows if self.comment == COMMENT or has_title else below
        self.first = next((line for line in below if not line.match(self.comment)), self.rows[0])

    def _find_heading(self, head: list[Line], separator: str | None) -> Line | None:
        """A line that names the ends, or words above numbers, or a comment that names columns."""
        rows = [line for line in head if line.is_content] or head
        for line in takewhile(lambda line: not line.match(_TWO_NUMBERS), rows):
            mark = separator or separator_of(line)
            if self._named_ends(names := cells(line, mark)):
                titles = rows[: rows.index(line)]
                if full := [n for n in titles if sum(map(bool, cells(n, mark))) == len(names)]:
                    raise full[0].refused("may be an edge, or a title", NAME_HEADING)
                return line
        rows = _below_titles(rows, separator)
        mark = separator or separator_of(rows[0])
        first, *rest = (cells(line, mark) for line in rows[:10])
        columns = [list(filter(None, column)) for column in zip(*rest, strict=False)]
        is_words = not any(is_number(name) or any(name in c for c in columns) for name in first)
        if is_words and any(column and all(map(is_number, column)) for column in columns):
            return rows[0]
        for comment in reversed([n for n in head if n < rows[0] and not n.is_content]):
            names = _names_in(comment, mark)
            is_as_wide = len(names) == len(first) or sum(map(bool, names)) == sum(map(bool, first))
            is_like_a_row = mark in ",;|" and comment.text.count(mark) > 1 and all(names)
            if is_as_wide and (is_like_a_row or self._named_ends(names)):
                return comment
        return None

    def _is_edge(self) -> bool:
        """Two numbers may have a weight and a time after them, and two names a weight."""
        shape = "".join("1" if is_number(c) else "a" if c else " " for c in self.row if c != "{}")
        is_record = self.rows[0].match(r"[(\[{].*[)\]}],?\s*$")  # JSON, or a printed tuple
        return not is_record and bool(re.fullmatch(r"(11.?.?|aa1|..) *", shape))

    def _ends_under(self, heading: Line) -> list[int]:
        names, row = self.names, self.row
        if any(names[len(row) :]) or any(row[len(names) :]):
            why = f"names {len(names)} columns, and the first row has {len(row)}"
            raise heading.refused(why, "give --columns by number, or another --heading LINE.")
        if ends := self._named_ends(names):
            return ends
        first, second, *_ = (re.findall("[A-Z]?[a-z]+|[A-Z]+", name) for name in (*names, ""))
        is_turned = bool(_places("(target|dest|dst).*|to", first))  # as in "to_user,from_user"
        names_agree = is_turned == bool(_places(f"({_SOURCE}).*", second))
        if self._wanted or len(row) < 2 or any(names[2:] + row[2:]) or not names_agree:
            why = f"does not say which columns are {self._wanted or 'the ends of an edge'}"
            raise heading.refused(why, NAME_COLUMNS)
        return [1, 0] if is_turned else [0, 1]

    def _named_ends(self, names: list[str]) -> list[int]:
        """The places of the wanted names, or of the usual ones unless the line is a sentence."""
        found = [[k for k, name in enumerate(names) if name.lower() == w] for w in self._wanted]
        found = found or [_places(_SOURCE, names), _places(_TARGET, names)]
        ends = [places[0] for places in found if len(places) == 1]
        joints = [] if self._wanted else _places("from|to|and|vs", names)  # "from users to items"
        is_prose = bool(joints) and (joints != sorted(ends) or joints[-1] - joints[0] > 1)
        return ends if len(set(ends)) == 2 and not is_prose else []

    def _comment_pattern(self) -> str:
        """Under a heading or among names, a line with all its cells, as "#1002,20,30", is a row."""
        if self._model == self.rows[0] and self._model.match(_TWO_NUMBERS):
            return COMMENT
        gap = r" \t" if self.separator == " " else re.escape(self.separator)
        lacks_cells = rf"(?!(?:[^\n{gap}]*[{gap}]){{{len(self.row) - 1}}})"
        or_space_follows = r"|(?=[#%/]*( |\n|$))" if 0 in self.ends or self.separator == " " else ""
        return f"{COMMENT}{_QUOTES_CLOSED}(?:{lacks_cells}{or_space_follows})"


def _below_titles(rows: list[Line], separator: str | None) -> list[Line]:
    """Only above numbers can a title be told from a row: it has another count of cells, or one."""
    model = next((line for line in rows if line.match(r'"?[-+]?\d')), rows[0])
    if not model.match(_TWO_NUMBERS):
        return rows
    mark = separator or separator_of(model)
    width = len(cells(model, mark))

    def is_title(line: Line) -> bool:
        row = cells(line, mark)  # R's heading is one name short.
        return line != model and (len(row) not in (width, width - 1) or sum(map(bool, row)) < 2)

    return list(dropwhile(is_title, rows))


def _names_in(heading: Line, separator: str) -> list[str]:
    """A heading that is a comment, as SNAP and `numpy.savetxt` write, has its own separator."""
    bare = heading._replace(text=re.sub(rf"^\s*{COMMENT}", "", heading.text))
    return cells(bare, separator if bare == heading else separator_of(bare))


def _places(pattern: str, names: list[str]) -> list[int]:
    return [place for place, name in enumerate(names) if re.fullmatch(pattern, letters(name))]
