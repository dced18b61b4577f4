"""Lines of generated code, and the names in them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager


def identifier(prefix: str, name: str) -> str:
    """A C name that recalls a user's. Only the prefix makes it unique: the rest is a hint."""
    return "_".join([prefix, *re.findall("[A-Za-z0-9]+", name[:32])])


class Writer:
    """Collects indented lines."""

    def __init__(self, depth: int = 1) -> None:
        self._lines: list[str] = []
        self._depth = depth
        self._names = 0

    def __str__(self) -> str:
        return "\n".join(self._lines)

    def line(self, text: str) -> None:
        """Add a line, unless it is empty."""
        if text:
            self._lines.append("  " * self._depth + text)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        """Put the lines that follow in braces."""
        self.line(f"{head} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def name(self, prefix: str, hint: str = "") -> str:
        """A name that is new in this function."""
        self._names += 1
        return identifier(f"{prefix}{self._names}", hint)

    def constant(self, dtype: object, value: str) -> str:
        """Evaluate `value` here, and return its name."""
        name = self.name("t")
        self.line(f"const {dtype} {name} = {value};")
        return name
