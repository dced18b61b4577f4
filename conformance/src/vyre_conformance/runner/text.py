"""Keeps a backend's text from being anything but text."""

from __future__ import annotations


def printable(text: str) -> str:
    """The text, with terminal controls, lone surrogates and the like spelled as escapes."""
    return "".join(
        char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text
    )


def counted(count: int, noun: str) -> str:
    """Such as "1 case" and "1,000 cases"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
