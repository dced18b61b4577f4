"""Which line of an edge table is its heading, and which columns are the ends of an edge."""

import re
from itertools import dropwhile, takewhile

from vyre_algorithms.graph.files.lines import COMMENT, Line
from vyre_algorithms.graph.files.table import NUMBER, cells, separator_of

TWO_NUMBERS = rf'"?{NUMBER}"?[\s,;|]+"?{NUMBER}([\s",;|]|$)'
_SOURCE = r"(source|src|from)(node)?(id)?|startid.*"
_TARGET = r"(target|tgt|dst|dest|destination|to)(node)?(id)?|endid.*"
is_number = re.compile(NUMBER).fullmatch


def rows_in(head: list[Line], given: str | None, heading: Line | None) -> tuple[list[Line], str]:
    """The rows and their separator. Only above numbers can a title be told from a row."""
    rows = [line for line in head if line.is_content] or head
    if heading and heading.is_content:
        is_other = rows[0].match(TWO_NUMBERS) and separator_of(heading) not in rows[0].text
        return rows, given or separator_of(rows[0] if is_other else heading)
    model = next((line for line in rows if line.match(r'"?[-+]?\d')), rows[0])
    model = model if model.match(TWO_NUMBERS) else rows[0]
    width = len(cells(model, mark := given or separator_of(model)))

    def is_title(line: Line) -> bool:
        row = cells(line, mark)  # R's heading is one name short.
        return line != model and (len(row) not in (width, width - 1) or sum(map(bool, row)) < 2)

    return list(dropwhile(is_title, rows)), mark


def find_heading(head: list[Line], wanted: list[str], separator: str | None) -> Line | None:
    """A line that names the ends, or words above numbers, or a comment that names the columns."""
    content = [line for line in head if line.is_content]
    for place, line in enumerate(takewhile(lambda line: not line.match(TWO_NUMBERS), content)):
        if _named_ends(names := cells(line, mark := separator or separator_of(line)), wanted):
            for title in content[:place]:
                if sum(map(bool, cells(title, mark))) == len(names):
                    raise title.refused(f"may be an edge, or a title above line {line.number}")
            return line
    rows, mark = rows_in(head, separator, None)
    first, *rest = (cells(line, mark) for line in rows[:10])
    columns = [list(filter(None, column)) for column in zip(*rest, strict=False)]
    is_words = not any(is_number(name) or any(name in c for c in columns) for name in first)
    if is_words and any(column and all(map(is_number, column)) for column in columns):
        return rows[0]
    for line in reversed(head[: head.index(rows[0])]):
        names = [] if line.is_content else names_in(line, mark)
        is_as_wide = len(names) == len(first) or sum(map(bool, names)) == sum(map(bool, first))
        is_like_a_row = mark in ",;|" and line.text.count(mark) > 1 and all(names)
        if is_as_wide and (is_like_a_row or _named_ends(names, wanted)):
            return line
    return None


def names_in(heading: Line, separator: str) -> list[str]:
    """A heading that is a comment, as SNAP and `numpy.savetxt` write, has its own separator."""
    bare = heading._replace(text=re.sub(rf"^\s*{COMMENT}", "", heading.text))
    return cells(bare, separator if bare == heading else separator_of(bare))


def ends_of(heading: Line, names: list[str], row: list[str], wanted: list[str]) -> list[int]:
    """The places of the source and the target, in a table with this heading and first row."""
    if any(names[len(row) :]) or any(row[len(names) :]) or len(row) < 2:
        raise heading.refused(f"names {len(names)} columns, and the first row has {len(row)}")
    if ends := _named_ends(names, wanted):
        return ends
    first, last, *_ = (re.findall("[A-Z]?[a-z]+|[A-Z]+", name) for name in (*names, ""))
    is_turned = bool(_places("(target|dest|dst).*|to", first))  # as in "to_user,from_user"
    if wanted or any(names[2:] + row[2:]) or is_turned != bool(_places(f"({_SOURCE}).*", last)):
        raise heading.refused(f"does not say which columns are {wanted or 'the ends of an edge'}")
    return [1, 0] if is_turned else [0, 1]


def _named_ends(names: list[str], wanted: list[str]) -> list[int]:
    """The places of the wanted names, or of the usual ones unless the line reads as a sentence."""
    found = [[k for k, name in enumerate(names) if name.lower() == w.lower()] for w in wanted]
    found = found or [_places(_SOURCE, names), _places(_TARGET, names)]
    ends = [places[0] for places in found if len(places) == 1]
    joints = [] if wanted else _places("from|to|and|vs", names)  # as in "from users to items"
    is_prose = bool(joints) and (joints != sorted(ends) or joints[-1] - joints[0] > 1)
    return ends if len(set(ends)) == 2 and not is_prose else []


def _places(pattern: str, names: list[str]) -> list[int]:
    plain = (re.sub(r"[\W_]", "", name.lower()) for name in names)
    return [place for place, name in enumerate(plain) if re.fullmatch(pattern, name)]
