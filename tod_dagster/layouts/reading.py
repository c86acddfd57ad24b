"""The door to the layouts: files and raw settings in, rows out."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from tod_dagster.engine.rows import Rows, settled
from tod_dagster.engine.scan import MEMBERS
from tod_dagster.layouts.base import Layout, Places
from tod_dagster.layouts.compression import SUFFIXES, split_suffix
from tod_dagster.layouts.faults import explained, explaining
from tod_dagster.layouts.file import File, TableFolder
from tod_dagster.layouts.registry import LAYOUTS, layout_class
from tod_dagster.layouts.stacking import TABLE, Source, selection_sql, stacked
from tod_dagster.layouts.text.decoding import head_text
from tod_dagster.project.errors import TodError, listed, nearest
from tod_dagster.project.messages import Command, Message, Setting
from tod_dagster.project.models import validated
from tod_dagster.project.registry import blaming_plugins

_PLAIN = ("delimited", "line")
"""Layouts that any text may pass for. They are tried last."""
_VAGUE_SUFFIXES = (".txt", ".dat")
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype\s+)?html\b", re.IGNORECASE)
_ESCAPES = {"tab": "\t", "space": " ", r"\t": "\t", r"\n": "\n", r"\r": "\r"}


def read_files(
    files: Sequence[File], given: Mapping[str, object], *, limit: int | None = None, prove: bool = False
) -> Rows:
    """The files as one dataset. Without `prove`, the stream may raise `Widened`."""
    notices: list[str] = []
    sources = _sources(files, given, notices)
    selection = str(given.get("selection") or "")
    where = listed((file.name for file, _ in sources), 3)
    with explained(where):
        rows = stacked(sources, None if selection else limit, prove, selection)
    rows.notices[:0] = notices
    rows = replace(rows, settings={**_shared_settings(sources), **rows.settings})
    if selection:
        from tod_dagster.engine.sql.query import query

        rows = query(rows, selection_sql(selection), TABLE, limit=limit)
    return explaining(rows.head(limit), where)


def has_selection(given: Mapping[str, object]) -> bool:
    """Whether a query stands between the files and the rows, so that these have no places."""
    return any(each.get("selection") for each in (given, *_members(given).values()))


def count_rows(files: Sequence[File], given: Mapping[str, object]) -> int:
    def counted(prove: bool) -> int:
        return sum(map(len, read_files(files, given, prove=prove).data))

    sources = _sources(files, given, [])
    if any(layout.selection for _, layout in sources):
        return settled(counted)
    return sum(_count(file, layout) for file, layout in sources)


def _count(file: File, layout: Layout) -> int:
    with explained(file.name):
        stated = layout.count(file)
        return settled(lambda prove: sum(map(len, layout.read(file, None, prove).data))) if stated is None else stated


def places(files: Sequence[File], given: Mapping[str, object]) -> Iterator[tuple[str, Places]]:
    """The file and the place of each row of `read_files`, unless it has a selection."""
    for file, layout in _sources(files, given, []):
        with explained(file.name):
            yield from ((file.name, each) for each in layout.places(file))


def layout_for(file: File, given: Mapping[str, object]) -> Layout:
    """The file's layout, with the settings that were not given detected."""
    return _source(file, given, [])[1]


def layout_for_name(name: str, given: Mapping[str, object]) -> Layout:
    """The layout in which to write a file of this name."""
    kind = given.get("type") or _named(name)
    if kind is None:
        raise TodError(
            f"The name {name} does not tell its format. End it with one such as .parquet or .csv, or set ",
            Setting("type", "node"),
            ".",
        )
    codec = split_suffix(name)[1]
    if codec == "zip":
        raise TodError(f"tod cannot write {name}. End the name with .gz, .zst or .bz2 in place of .zip.")
    found = layout_class(str(kind))
    implied = {"type": kind, "compression": codec, **found.implied_by(_suffix(name))}
    return validated(found, {**implied, **_own(given)}, name)


def parts(file: File, given: Mapping[str, object]) -> list[str]:
    """The datasets inside the file, if it is a container such as a workbook."""
    with explained(file.name):
        file, layout = _undetected(file, given, [])
        return layout.parts(file)


def undetected_layout(file: File, given: Mapping[str, object]) -> Layout:
    """The file's layout with only the settings that were given, for where detection cannot choose."""
    with explained(file.name):
        return _undetected(file, given, [])[1]


def has_parts(name: str) -> bool:
    """Whether a file's name suggests a container such as a workbook."""
    kind = _named(name)
    return kind is not None and layout_class(kind).parts is not Layout.parts


def may_be_cut(file: File) -> bool:
    """Whether the file ends inside a line, in a format where nothing else would show that the rest is missing."""
    if not file.size or _named(file.name) not in (None, *_PLAIN) or file.codec:
        return False
    with file.open() as stored:
        end = stored.read_at(4, max(file.size - 4, 0))
    # In UTF-16 and UTF-32, zeros may follow a line break.
    return not end.rstrip(b"\0").endswith((b"\n", b"\r"))


def is_data_file(name: str) -> bool:
    return _named(name) is not None or split_suffix(name)[1] == "zip"


def stem(name: str) -> str:
    """A file's name without its folder and its format: `orders` for `2024/orders.csv.gz`."""
    path = PurePosixPath(split_suffix(name)[0])
    return path.stem if _named(name) else path.name


def formats() -> list[str]:
    """Those that new files can have."""
    return [layout_class(each).suffixes[0][1:] for each in LAYOUTS if each != "line"]


def suffix_for(format: str) -> str:
    """The suffix of new files in a format such as `parquet`, `excel` or `csv.gz`."""
    written = format.lower().lstrip(".")
    name, codec = split_suffix(written)
    suffixes = layout_class(name).suffixes if name in LAYOUTS else (f".{name}",)
    if codec == "zip" or not _named(f"file{suffixes[0]}"):
        known = formats()
        raise TodError(
            f"{format} is not a format. Use one of {', '.join(known)}, optionally with "
            f"{', '.join(each for each in SUFFIXES if len(each) < 5 and each != '.zip')}.{nearest(name, known)}"
        )
    return suffixes[0] + written[len(name) :]


def parse_setting(key: str, text: str) -> object:
    """The value of `--set key=text`: a text setting as it is typed, any other as YAML."""
    if key.endswith("delimiter"):
        return _ESCAPES.get(text.lower()) or re.sub(r"\\[tnr]", lambda found: _ESCAPES[found[0]], text)
    if key == "null_values" and not text.startswith("["):
        return [text]
    settings = (layout_class(name).model_fields.get(key) for name in _tried_first())
    setting = next((each for each in settings if each), None)
    if setting is None or _is_text(setting.annotation):
        return text
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    from tod_dagster.project.composer import limited
    from tod_dagster.project.documents import plain_yaml

    try:
        # Among the spellings of no value, NULL and true are words like any other.
        return (limited(YAML(typ="base", pure=True)) if key == "null_values" else plain_yaml()).load(text)
    except (YAMLError, ValueError, KeyError, TypeError):
        raise TodError(f"{key}: {text} is not valid YAML. Write lists as [a, b] and mappings as {{name: a}}.") from None


def _is_text(annotation: object) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return all(each is NoneType or _is_text(each) for each in arguments)
    if origin is Literal:
        return all(isinstance(each, str) for each in arguments)
    return _is_text(arguments[0]) if origin is Annotated else annotation is str


def _tried_first() -> Iterator[str]:
    """The layouts, with the commonest first, so that a CSV file loads no other."""
    yield from _PLAIN
    yield from (name for name in LAYOUTS if name not in _PLAIN)


def _suffix(name: str) -> str:
    return PurePosixPath(split_suffix(name)[0]).suffix.lower()


def _named(name: str) -> str | None:
    if not _suffix(name):
        return None
    return next((kind for kind in _tried_first() if _suffix(name) in layout_class(kind).suffixes), None)


def _kind(file: File, notices: list[str]) -> str:
    """The layout that the content shows, or else the one that the name suggests."""
    named = None if _suffix(file.name) in _VAGUE_SUFFIXES else _named(file.name)
    if named and (layout_class(named).recognizes(file.head) or layout_class(named).passes_for(file.head)):
        return named
    others = [*(kind for kind in LAYOUTS if kind not in _PLAIN), *([] if named in _PLAIN else ["delimited"])]
    evident = next((kind for kind in others if _is_evident(kind, file, notices)), None)
    if named == "excel" and not evident and re.match(r"[^\0]*[\r\n][^\0]*\Z", (head_text(file.head) or "")[:4096]):
        evident = "delimited"
    if named == "line":
        return named if evident in (None, "delimited") else str(evident)
    if named and evident == "xml" and _WEB_PAGE.match(file.head):
        raise TodError(
            f"{file.name} holds a web page, whatever its name says. "
            "If a download failed, fetch it again. If the page is the data, save it as .csv or .xlsx."
        )
    if named and evident:
        notices.append(f"{file.name} is read as {evident}, which is what it holds, whatever its name says.")
    return evident or named or "line"


def _is_evident(kind: str, file: File, notices: list[str]) -> bool:
    """Every layout is asked about most files, so one that another package has broken must not fail them."""
    head = file.head
    try:
        with blaming_plugins():
            return layout_class(kind).recognizes(head)
    except TodError as error:
        notices.append(Message(f"{file.name} was not tried as {kind}. ", error))
        return False


def table_kind(table: TableFolder, given: Mapping[str, object]) -> str:
    if (kind := table.format.lower()) not in LAYOUTS:
        raise TodError(
            f"{table.name} is an Apache {table.format} table, which tod neither reads nor writes. Its files alone "
            "would give deleted rows too. Export it as Parquet or Delta, or connect a database that serves it."
        )
    if given.get("type") not in (None, kind):
        raise TodError(f"{table.name} is a {table.format} table, not {given['type']}. Remove the setting type.")
    return kind


def _undetected(file: File, given: Mapping[str, object], notices: list[str]) -> Source:
    kind = table_kind(file, given) if isinstance(file, TableFolder) else str(given.get("type") or _kind(file, notices))
    layout = validated(layout_class(kind), {**_own(given), "type": kind}, file.name)
    if layout.max_expansion != file.max_expansion:
        file = replace(file, max_expansion=layout.max_expansion)
    return file, layout


def _source(file: File, given: Mapping[str, object], notices: list[str]) -> Source:
    with explained(file.name):
        file, layout = _undetected(file, given, notices)
        if not (isinstance(file, TableFolder) or file.head or layout.may_be_empty):
            raise TodError(f"{file.name} is empty. Export it again.")
        layout = layout.detect(file)
        notices += layout.guesses({key for key, value in given.items() if value is not None})
        return file, layout


def _own(given: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in given.items() if key != MEMBERS}


def _members(given: Mapping[str, object]) -> Mapping[str, Mapping[str, object]]:
    members = given.get(MEMBERS, {})
    if not isinstance(members, Mapping) or not all(isinstance(each, Mapping) for each in members.values()):
        raise TodError(
            f"{MEMBERS} is not a setting. Save a file's own settings with ", Command("configure", "FILE"), "."
        )
    return members


def _with_settings(file: File, given: Mapping[str, object], is_alone: bool) -> list[tuple[File, Mapping[str, object]]]:
    """The file under its own settings, or each chosen sheet of it, if one of those has some."""
    members = _members(given)
    settings = {**given, **members.get(file.name, {})}
    may_be_set = any(is_alone or name.startswith(f"{file.name}/") for name in members)
    if not may_be_set or file.part or not has_parts(file.name):
        return [(file, settings)]
    with explained(file.name):
        sheets = dict.fromkeys(each.sheet for each in layout_for(file, settings).places(file))
    own = {sheet: members.get(f"{file.name}/{sheet}") or (is_alone and members.get(str(sheet))) for sheet in sheets}
    if not any(own.values()):
        return [(file, settings)]
    return [(replace(file, part=sheet), {**settings, **(each or {})}) for sheet, each in own.items()]


def _sources(files: Sequence[File], given: Mapping[str, object], notices: list[str]) -> list[Source]:
    if not files:
        raise TodError("There is no file to read. Check the folder or the pattern.")
    if given.get("files") == "latest":
        files = [max(files, key=lambda file: (file.modified, file.name))]
    elif len(files) > 1 and 0 < len(empty := [file.name for file in files if not file.size]) < len(files):
        notices.append(f"Empty files were passed over: {listed(empty)}.")
        files = [file for file in files if file.size]
    sources = []
    for file, settings in (pair for each in files for pair in _with_settings(each, given, len(files) == 1)):
        own: list[str] = []
        sources.append(_source(file, settings, own))
        notices += [
            each if len(files) == 1 or each.startswith(file.name) else Message(f"{file.name}: ", each) for each in own
        ]
        (first, ours), theirs = sources[0], sources[-1][1]
        if theirs.type != ours.type:
            raise TodError(
                f"{first.name} is {ours.type} but {file.name} is {theirs.type}, so they are not one dataset. "
                f"Pick like files with a pattern such as *{_suffix(first.name)}."
            )
    return sources


def _shared_settings(sources: Sequence[Source]) -> dict[str, object]:
    """The settings that hold for every file, without the defaults that nobody chose."""
    first, *others = (
        layout.model_dump(mode="json", exclude_unset=True, exclude_none=True, by_alias=True) for _, layout in sources
    )
    shared = {key: value for key, value in first.items() if all(each.get(key) == value for each in others)}
    return {"type": shared.pop("type"), **shared}
