"""Rows of cells, one row to an edge. PyArrow parses them."""

import csv
import io
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from vyre_algorithms.graph.files.lines import Line, Text, lines

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_ATTRIBUTES = r"(?m)^([^{\n]*+)(?<=[ \t,;|])\{'.*\} *$"  # as NetworkX writes them after an edge
_REMARK = r'#(?<=[ \t]#) [^"}#\n]*+(?=\n|$)'  # after a row whose separator is white space
_UNEVEN = "correct that line, or give the --heading, --footer, --separator or --format."


def separator_of(line: Line) -> str:
    """What parts the first two numbers, or else the likeliest mark. A space is any white space."""
    text = re.sub('"[^"]*"', "0", re.sub(_ATTRIBUTES, r"\1{}", line.text))
    if re.match(rf"[-+.\deE\s]*$| *{NUMBER} +{NUMBER}\s", text):
        return " "
    between = re.match(rf" *{NUMBER} *([,;|]) *{NUMBER}", text)
    return between[1] if between else next((mark for mark in "\t;|," if mark in text), " ")


def cells(line: Line, separator: str) -> list[str]:
    """The cells of one line."""
    text = re.sub(_ATTRIBUTES, r"\1{}", line.text)
    text = " ".join(re.sub(_REMARK, "", text).split()) if separator == " " else text
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=separator))]
    except csv.Error as error:
        raise line.refused(f"is not a row of a table ({error})") from None


class Table:
    """The rows from line `first` on. An empty cell is null, as are all those of a comment."""

    def __init__(self, data: Text, first: Line, separator: str, width: int) -> None:
        self._data, self._first, self._separator, self._width = data, first, separator, width
        self._starts: Any = range(len(data))  # Each row's line, counted from `first`.

    def read(self, places: list[int], comment: str, marks: bytes = b"#%/") -> list[pa.Array]:
        """Some of the columns, as bytes. A line that matches `comment` starts with a mark."""
        body = self._data[self._first.start :]
        pieces = (bytes(body[start : start + 2**18]) for start in range(0, len(body), 2**18))
        present = {mark for piece in pieces for mark in marks + b'"' if mark in piece}
        if present.intersection(marks):
            text = re.sub(rf"\n[ \t]*{comment}.*".encode(), b"\n", body)
            is_spaced = self._separator == " "
            body = memoryview(re.sub(_REMARK.encode(), b"", text) if is_spaced else text)
        mark = "\t" if self._separator == " " and "\t" in self._first.text else self._separator
        with suppress(pa.ArrowInvalid):  # Tidying takes longer than parsing, and few files need it.
            return self._parse(body, mark, places, ord('"') in present)
        tidy = self._tidied(bytes(body))
        with suppress(pa.ArrowInvalid):
            return self._parse(tidy, self._separator, places, ord('"') in present)
        self._number_rows(tidy, self._separator)
        raise self._first.refused("starts a table with a row of over 4 MiB")

    def line(self, row: int | np.integer) -> Line:
        """The line on which a row starts."""
        return next(lines(self._data, self._first.number + self._starts[row]))

    def _parse(self, body: Any, mark: str, places: list[int], has_quotes: bool) -> list[pa.Array]:
        blocks = ReadOptions(column_names=list(map(str, range(self._width))), block_size=4 << 20)
        rows = ParseOptions(delimiter=mark, newlines_in_values=has_quotes, ignore_empty_lines=False)
        types = {str(place): pa.binary() for place in places}
        cells = ConvertOptions(column_types=types, include_columns=types, null_values=[""])
        cells.strings_can_be_null = True
        table = read_csv(pa.py_buffer(body), blocks, rows, cells)
        if has_quotes and len(table) != np.count_nonzero(np.frombuffer(body, "u1") == ord("\n")):
            self._number_rows(body, mark)
        return [table[str(place)] for place in places]

    def _tidied(self, body: bytes) -> bytes:
        """The same lines without attributes or surplus white space."""
        body = re.sub(_ATTRIBUTES.encode(), rb"\1{}", body) if b"{" in body else body
        if self._separator != " ":
            return re.sub(rb"\n[ \t,;|]+(?=\n)", b"\n", body)
        codes = np.frombuffer(b"\n" + body, np.uint8)
        is_blank = ((codes == 9) | (codes == 32)) & ~np.logical_xor.accumulate(codes == ord('"'))
        is_surplus = is_blank & np.roll(is_blank | (codes == ord("\n")), -1)
        return bytes(np.where(is_blank, 32, codes)[~is_surplus].data).replace(b"\n ", b"\n")[1:]

    def _number_rows(self, body: bytes | memoryview, mark: str) -> None:
        """Find each row's line, and refuse a bad row. PyArrow lets an open quote swallow rows."""
        rows = csv.reader(io.StringIO(str(body, "latin-1")), delimiter=mark, strict=True)
        self._starts = [0]
        try:
            for row in rows:
                if len(row) not in (0, self._width):
                    raise self.line(-1).refused(f"does not have {self._width} cells", _UNEVEN)
                self._starts.append(rows.line_num)
        except csv.Error:
            fix = 'close it at the end of its cell, and write "" for one inside a cell.'
            raise self.line(-1).refused("leaves a quotation mark open", fix) from None
