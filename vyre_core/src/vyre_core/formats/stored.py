"""What the stored formats share: versioned JSON, read strictly into a model."""

from __future__ import annotations

import json
from collections import Counter
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from vyre_core.errors import InvalidInput, shown
from vyre_core.ir.types import DataType

VERSION = 4

TypeName = Annotated[DataType, Field(strict=False)]


class Strict(BaseModel):
    """A part of a document. It converts no value, and has no unknown key."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, defer_build=True)


class Stored(Strict):
    """A whole document, whose "format" is `vyre-KIND`. `RESAVE` is the fix for a damaged one."""

    KIND: ClassVar[str]
    RESAVE: ClassVar[str]

    @classmethod
    def parse(cls, text: str | bytes) -> Self:
        """Read the JSON, or say where it is damaged."""
        try:
            decoded = text if isinstance(text, str) else text.decode()
            cls._check_text(decoded)
            fields = json.loads(decoded.removeprefix("\ufeff"), object_pairs_hook=cls._object)
        except (ValueError, RecursionError) as error:
            raise cls.damaged(f"it is not valid UTF-8 JSON: {error}") from None
        cls._check_header(fields)
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise cls.damaged(f"at {place!r:.200}, {first['msg']!r:.200}") from None

    @classmethod
    def damaged(cls, cause: str) -> InvalidInput:
        """The error for a file that breaks the format."""
        return InvalidInput(f"The {cls.KIND} is damaged: {cause}.", cls.RESAVE)

    @classmethod
    def _check_text(cls, text: str) -> None:
        """A format's chance to refuse what would take much memory to parse."""

    @classmethod
    def _object(cls, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise cls.damaged(f"an object repeats the key {shown(key)}")
        return members

    @classmethod
    def _check_header(cls, fields: object) -> None:
        if not isinstance(fields, dict) or fields.get("format") != f"vyre-{cls.KIND}":
            raise InvalidInput(
                f'This JSON is not a Vyre {cls.KIND}: it lacks "format": "vyre-{cls.KIND}".',
                cls.RESAVE,
            )
        version = fields.get("version")
        if isinstance(version, int) and version > VERSION:
            raise InvalidInput(
                f"The {cls.KIND} has format version {shown(version)}; "
                f"this Vyre reads up to {VERSION}.",
                "upgrade Vyre: run `python -m pip install .` in a newer clone of it.",
            )
