"""Errors and notices as data: prose, with typed remedies in it that each door words in its own way."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, SupportsIndex

OptionName = Literal[
    "connect --password-env",
    "connect --read-only",
    "diff --key",
    "download --exact",
    "download --force",
    "download --visible-rows",
    "download -o",
    "flow preview --partition",
    "lineage --force",
    "lineage --overview",
    "lineage --run",
    "lineage --save NAME",
    "migrate --as",
    "migrate --changes",
    "migrate --cursor",
    "migrate --exclude",
    "migrate --follow",
    "migrate --ignore",
    "migrate --key",
    "migrate --leave-out",
    "migrate --mask",
    "migrate --mode",
    "migrate --name",
    "migrate --names",
    "migrate --schedule",
    "migrate --structure",
    "migrate --target-name",
    "migrate --timezone",
    "migrate --to",
    "migrate --triggers",
    "preview --paths",
    "restore --to ADDRESS",
    "run --failed",
    "run --force",
    "run --full-refresh",
    "run --missing",
    "run --param",
    "run --partition",
    "serve --host",
    "serve --no-dagster",
    "serve --port",
    "upload --repair",
]
"""With its command, since one flag can mean several things. `web/src/ui/controls.ts` has the app's side of each."""
CommandName = Literal[
    "check", "configure", "connect", "init", "lineage", "ls", "migrate", "refresh", "run", "serve", "trash", "worker"
]


@dataclass(frozen=True)
class Option:
    """A flag on the command line, and a control in the app."""

    name: OptionName
    value: str | None = None
    kind: Literal["option"] = "option"

    def __str__(self) -> str:
        flag = self.name[self.name.index("-") :]
        return flag if self.value is None else f"{flag} {self.value}"


@dataclass(frozen=True)
class Command:
    """A command of tod, and a page in the app."""

    name: CommandName
    arguments: tuple[str, ...]
    kind: Literal["command"] = "command"

    def __init__(self, name: CommandName, *arguments: object) -> None:
        vars(self).update(name=name, arguments=tuple(map(str, arguments)), kind="command")

    def __str__(self) -> str:
        return f"`{' '.join(('tod', self.name, *self.arguments))}`"


@dataclass(frozen=True)
class Setting:
    """A key in a file, and a field of a form: one of a dataset's read settings, or of the node in question."""

    name: str
    of: Literal["layout", "node"] = "layout"
    kind: Literal["setting"] = "setting"

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Code:
    """What is typed as it stands, whatever the door."""

    text: str
    kind: Literal["code"] = "code"

    def __str__(self) -> str:
        return f"`{self.text}`"


@dataclass(frozen=True)
class Place:
    """Where in a flow to look."""

    file: str | None = None
    node: str | None = None
    setting: str | None = None
    """A path into the node's settings, such as `steps.2.cast`. Lists count from 0."""
    kind: Literal["place"] = "place"

    def __str__(self) -> str:
        node = ", ".join(filter(None, (self.file, self.node and f"node {self.node}")))
        return ": ".join(filter(None, (node, self.setting)))


Remedy = Option | Command | Setting | Code | Place
Part = str | Remedy


class Message(str):
    """The command line's wording, which knows its parts: `Message("Run with ", Option("run --force"), ".")`.

    `+`, slices and `removeprefix` keep them. Any other change gives plain text, so they never say more than it does.
    """

    parts: tuple[Part, ...]

    def __new__(cls, *pieces: Part | BaseException) -> "Message":
        parts: list[Part] = []
        for part in (each for piece in pieces for each in parts_of(piece)):
            if isinstance(part, str) and parts and isinstance(parts[-1], str):
                parts[-1] += part
            else:
                parts.append(part)
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(parts)
        return message

    def __str__(self) -> str:
        return self

    def __add__(self, other: str) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)

    def __getitem__(self, key: SupportsIndex | slice) -> str:
        if not isinstance(key, slice) or key.step:
            return super().__getitem__(key)
        start, stop, _ = key.indices(len(self))
        kept: list[Part] = []
        for part in self.parts:
            text = str(part)
            within = text[max(start, 0) : max(stop, 0)]
            kept.append(part if within == text else within)
            start, stop = start - len(text), stop - len(text)
        return Message(*kept)

    def removeprefix(self, prefix: str, /) -> str:
        return self[len(prefix) :] if self.startswith(prefix) else self


def parts_of(piece: Part | BaseException) -> tuple[Part, ...]:
    if isinstance(piece, Remedy):
        return (piece,)
    text = str(piece)
    return text.parts if isinstance(text, Message) else (text,) * bool(text)


def joined(messages: Iterable[str | BaseException], between: str = " ") -> str:
    """As `str.join`, which would lose their parts."""
    return Message(*[piece for each in messages for piece in (between, each)][1:])
