"""Backend names with options: `name:key=value,key=[nested:key=value]`."""

from __future__ import annotations

from vyre_core.errors import InvalidInput, shown

_FORM = "write it as name or name:key=value,key=value, with a nested name in [brackets]."


def parse_name(text: str) -> tuple[str, dict[str, str]]:
    """The backend's name, in lower case, and its options as text."""
    if not isinstance(text, str):
        raise InvalidInput(f"A backend's name is {shown(text)}.", _FORM)
    name, _, rest = text.partition(":")
    options: dict[str, str] = {}
    for item in _items(rest, text):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not key or not equals:
            raise InvalidInput(f"The option {item.strip()!r} in {text!r} is not key=value.", _FORM)
        if key in options:
            raise InvalidInput(f"The option {key!r} is given twice in {text!r}.", "give it once.")
        options[key] = value[1:-1] if value.startswith("[") and value.endswith("]") else value
    return name.strip().lower(), options


def _items(options: str, text: str) -> list[str]:
    """Split at the commas that no bracket encloses."""
    items, start, depth = [], 0, 0
    for place, char in enumerate(options):
        depth += (char == "[") - (char == "]")
        if depth < 0:
            break
        if char == "," and depth == 0:
            items.append(options[start:place])
            start = place + 1
    if depth:
        raise InvalidInput(f"The brackets in {text!r} do not pair up.", _FORM)
    return [item for item in (*items, options[start:]) if item.strip()]
