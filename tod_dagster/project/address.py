"""`CONNECTION/PATH`: the one name of a dataset, and its Dagster asset key."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Self

from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import Command, Message

_ESCAPES = {"%": "%25", "/": "%2F", "#": "%23"}
_ENCODE = str.maketrans(_ESCAPES)
_DECODE = {code: character for character, code in _ESCAPES.items()}

Names = tuple[str, ...]
"""A path inside a connection, one decoded name a level."""


@dataclass(frozen=True, order=True)
class Address:
    connection: str
    path: Names = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        refuse_url(text)
        names = [re.sub("%(25|2F|23)", lambda m: _DECODE[m[0].upper()], part, flags=re.I) for part in text.split("/")]
        if len(names) > 1 and not names[-1]:
            names.pop()
        if not all(names) or {".", ".."} & set(names):
            raise TodError(
                f"{text!r} is not an address. An address is CONNECTION/PATH, as in workspace/orders.csv. To reach "
                "another folder, add it with ",
                Command("connect", "NAME", "FOLDER"),
                ".",
            )
        return cls(names[0], tuple(names[1:]))

    @property
    def key(self) -> Names:
        """The encoded parts, which are also those of the asset key."""
        return tuple(name.translate(_ENCODE) for name in (self.connection, *self.path))

    @property
    def name(self) -> str:
        return self.path[-1] if self.path else self.connection

    @property
    def parent(self) -> "Address":
        return Address(self.connection, self.path[:-1])

    def child(self, *names: str) -> "Address":
        return Address(self.connection, (*self.path, *names))

    def contains(self, other: "Address") -> bool:
        return self.connection == other.connection and other.path[: len(self.path)] == self.path

    @property
    def is_glob(self) -> bool:
        return any(_is_pattern(name) for name in self.path)

    @property
    def fixed(self) -> "Address":
        """The address up to its first wildcard."""
        depth = next((index for index, name in enumerate(self.path) if _is_pattern(name)), len(self.path))
        return Address(self.connection, self.path[:depth])

    def matches(self, other: "Address") -> bool:
        """Whether this glob names `other` or something that holds it. Only `**` crosses levels."""
        return self.connection == other.connection and _matches(self.path, other.path)

    def about(self, message: str) -> str:
        """A message that starts with this address, in place of the file's name if it started with that."""
        is_named = message.startswith(tuple(self.name + mark for mark in (": ", ", line ", " is ")))
        return Message(str(self), message.removeprefix(self.name)) if is_named else Message(f"{self}: ", message)

    def __str__(self) -> str:
        return "/".join(self.key)

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: object, _handler: object) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(
            cls._from_setting,
            json_schema_input_schema=core_schema.str_schema(),
            serialization=core_schema.to_string_ser_schema(),
        )

    @classmethod
    def _from_setting(cls, value: object) -> Self:
        try:
            return cls.parse(str(value))
        except TodError as error:
            raise ValueError(str(error)) from None


def refuse_url(typed: str) -> None:
    # It is not echoed, as it may hold a password.
    if "://" in typed:
        raise TodError(
            "A URL is not an address. Add it with ", Command("connect", "NAME", "URL"), ", and then use NAME/PATH."
        )


def _is_pattern(name: str) -> bool:
    return any(wildcard in name for wildcard in "*?[")


def _matches(pattern: Names, path: Names) -> bool:
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches(pattern[1:], path[skip:]) for skip in range(len(path) + 1))
    if not path or not (path[0] == pattern[0] or fnmatchcase(path[0], pattern[0])):
        return False
    return _matches(pattern[1:], path[1:])
