"""A YAML document's text under new values. The lines of what has not changed stay as they are, and so do comments."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.tokens import ScalarToken

from tod_dagster.project.documents import plain_yaml
from tod_dagster.project.errors import TodError

_WIDTH = 120
_ITEM = object()
"""In place of a key, for an item of a list."""


@dataclass
class _Entry:
    key: Any
    value: Any
    above: list[str]
    """The comments and blank lines before it."""
    lines: list[str]


def revised(text: str, values: dict[str, Any]) -> str:
    """`text` must be valid YAML. A comment goes only if the entry that it belongs to does."""
    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
    attempts: tuple[Callable[[], list[str] | None], ...] = (
        lambda: _block(lines, plain_yaml().load(text) or {}, values, 0),
        # Anchors tie entries together, so that one cannot always change alone.
        lambda: [*_comments(lines).values(), *(line for each in values.items() for line in _fresh(*each, 0, 0))],
    )
    for attempt in attempts:
        with suppress(YAMLError):
            result = "".join(f"{line}\n" for line in attempt() or ())
            if plain_yaml().load(result) == values:
                return result.replace("\n", "\r\n") if "\r\n" in text else result
    raise TodError("A setting cannot be written as YAML without changing it. Remove any control characters.")


def _block(lines: list[str], old: Any, new: Any, depth: int) -> list[str] | None:
    """None unless the lines hold a mapping or a list with one entry under the other."""
    indent = next((_indent(line) for line in lines if not _is_aside(line)), 0)
    is_list = isinstance(old, list)
    starts = [
        number
        for number, line in enumerate(lines)
        if _indent(line) == indent and not _is_aside(line) and bool(re.match(r" *-( |$)", line)) == is_list
    ]
    starts = [number for number in starts if lines[number].strip() not in ("]", "}")]
    if len(starts) != len(old) or any(lines[number].lstrip()[0] in "{[" for number in starts):
        return None
    entries, taken = [], 0
    for (key, value), start, limit in zip(_pairs(old), starts, [*starts[1:], len(lines)], strict=False):
        end = limit
        while _is_aside(lines[end - 1]) and (_indent(lines[end - 1]) <= indent or not lines[end - 1].strip()):
            end -= 1
        entries.append(_Entry(key, value, lines[taken:start], lines[start:end]))
        taken = end
    result: list[str] = []
    if not depth:
        # What opens the file is about the whole of it.
        result, taken = (entries[0].above, taken) if entries else (list(lines), len(lines))
        entries[:1] = [_Entry(each.key, each.value, [], each.lines) for each in entries[:1]]
    for (key, value), entry in zip(_pairs(new), _matches(entries, _pairs(new)), strict=True):
        result += entry.above + _entry(entry, key, value, indent, depth) if entry else _fresh(key, value, indent, depth)
    return result + lines[taken:]


def _matches(entries: list[_Entry], wanted: list[tuple[Any, Any]]) -> list[_Entry | None]:
    """The entry that each wanted one was: the same, or the one of its name, or one that it resembles."""
    left = list(entries)
    found: list[_Entry | None] = [None] * len(wanted)
    for fits in (
        lambda entry, key, value: entry.key == key and (key is not _ITEM or entry.value == value),
        lambda entry, _, value: entry.value == value,
        lambda entry, key, value: _resembles(entry.value, value, key is _ITEM),
    ):
        for index, (key, value) in enumerate(wanted):
            if found[index] is None and (entry := next((each for each in left if fits(each, key, value)), None)):
                found[index] = entry
                left = [each for each in left if each is not entry]
    return found


def _resembles(old: Any, new: Any, is_item: bool) -> bool:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return is_item
    if is_item:
        return list(old)[:1] == list(new)[:1]
    return old.get("type") == new.get("type") and sum(new.get(key) == each for key, each in old.items()) > 1


def _entry(entry: _Entry, key: Any, value: Any, indent: int, depth: int) -> list[str]:
    first, *rest = entry.lines
    if entry.key == key and _is_same(entry.value, value):
        return entry.lines
    if value and type(value) is type(entry.value) and isinstance(value, dict | list):
        if key is _ITEM:
            inner = _block([first.replace("-", " ", 1), *rest], entry.value, value, depth + 1)
            if inner and not _is_aside(inner[0]):
                return [f"{' ' * indent}-{inner[0][indent + 1 :]}", *inner[1:]]
        elif (opening := re.fullmatch(r"[^#]*:(\s+#.*|\s*)", first)) and (
            inner := _block(rest, entry.value, value, depth + 1)
        ):
            return [f"{' ' * indent}{_inline({key: 0})[1:-3].rstrip()}{opening[1]}", *inner]
    comments = _comments(entry.lines)
    first, *rest = _fresh(key, value, indent, depth)
    beside = f"  {comments.pop(0)}" if 0 in comments else ""
    return [*(" " * indent + each for each in comments.values()), first + beside, *rest]


def _fresh(key: Any, value: Any, indent: int, depth: int) -> list[str]:
    """On one line where that reads well."""
    margin = " " * indent
    lead = f"{margin}-" if key is _ITEM else margin + _inline({key: 0})[1:-3].rstrip()
    if isinstance(value, dict | list) and value:
        line = f"{lead} {_inline(value)}"
        inner = [each for _, each in _pairs(value)]
        lists_parts = any(isinstance(each, list) and any(isinstance(part, dict) for part in each) for each in inner)
        has_parts = isinstance(value, list) and any(isinstance(each, dict) for each in inner)
        if depth and key is not _ITEM and len(line) <= _WIDTH and "\\n" not in line and not (lists_parts or has_parts):
            return [line]
        below = [line for each in _pairs(value) for line in _fresh(*each, indent + 2, depth + 1)]
        return [f"{lead} {below[0].lstrip()}", *below[1:]] if key is _ITEM else [lead, *below]
    first, *rest = _dumped({"_": value}, False).split("\n")
    return [lead + first.removeprefix("_:"), *(line and margin + line for line in rest)]


class _Readable(SafeRepresenter):
    def represent_text(self, text: str) -> ScalarNode:
        # The project's reader keeps 007, 1.50 and 2024-01-31 as text, so they need no quotes.
        number = re.fullmatch(r"0\d+|-?\d+(\.)\d+0", text)
        kind = ("float" if number[1] else "int") if number and text.isascii() else "str"
        with suppress(ValueError):
            kind = "timestamp" if str(date.fromisoformat(text)) == text else kind
        is_literal = "\n" in text and all(line.isprintable() for line in text.split("\n")) and text[-2:] != "\n\n"
        style = "|" if is_literal and text.strip() else '"' if "\n" in text else None
        node: ScalarNode = self.represent_scalar(f"tag:yaml.org,2002:{kind}", text, style)
        return node

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Readable.add_representer(str, _Readable.represent_text)


def _dumped(value: Any, is_inline: bool) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer, yaml.default_flow_style, yaml.width = _Readable, is_inline, 2**30
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(value, text)
    return text.getvalue().removesuffix("\n")


def _inline(value: Any) -> str:
    return _dumped(value, True)


def _comments(lines: list[str]) -> dict[int, str]:
    """By line. A `#` inside a value starts none."""
    text = "\n".join(lines)
    for token in list(YAML(typ="safe", pure=True).scan(text)) if "#" in text else ():
        if isinstance(token, ScalarToken):
            start, end = token.start_mark.index, token.end_mark.index
            # A block of text may have a comment on its opening line.
            start = text.find("\n", start) if token.style in ("|", ">") else start
            text = text[:start] + text[start:end].replace("#", "_") + text[end:]
    return {number: line[line.index("#") :] for number, line in enumerate(text.split("\n")) if "#" in line}


def _is_same(old: Any, new: Any) -> bool:
    """The order of a mapping can be that of columns, so it counts."""
    return list(_keys(old)) == list(_keys(new)) and bool(old == new)


def _keys(value: Any) -> Iterator[Any]:
    for key, each in _pairs(value) if isinstance(value, dict | list) else ():
        yield key
        yield from _keys(each)


def _pairs(value: Any) -> list[tuple[Any, Any]]:
    return list(value.items()) if isinstance(value, dict) else [(_ITEM, each) for each in value]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _is_aside(line: str) -> bool:
    return line.strip() in ("", "---") or line.lstrip().startswith("#")
