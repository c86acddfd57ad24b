"""The JSON layout's settings and its behaviour."""

import re
from collections.abc import Collection, Generator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import ClassVar, Literal, Self

import pyarrow as pa
from pydantic import PrivateAttr

from tod_dagster.engine.fit import Fit
from tod_dagster.engine.rows import BATCH_BYTES, Rows
from tod_dagster.engine.schema import Schema
from tod_dagster.engine.types import is_nested
from tod_dagster.layouts.compression import split_suffix
from tod_dagster.layouts.file import File
from tod_dagster.layouts.json import native, writer
from tod_dagster.layouts.json.arrays import SAMPLED, Arrays, arrays_in, as_objects
from tod_dagster.layouts.json.frames import Orient, frame_records, orient_of
from tod_dagster.layouts.json.records import Survey, Walk, survey
from tod_dagster.layouts.json.scanner import COMMENT, Scanner
from tod_dagster.layouts.nested.layout import NestedLayout
from tod_dagster.layouts.nested.paths import Steps, Wildcard, parsed, spelled
from tod_dagster.layouts.nested.reshape_records import at, paths_in, reshaped
from tod_dagster.layouts.nested.reshaping import FoundPath, JsonPath
from tod_dagster.layouts.nested.shape import Reading
from tod_dagster.layouts.nested.table import Fields, Table, stored_rows
from tod_dagster.layouts.nested.values import Record, Twin, Value, json_text
from tod_dagster.layouts.text.decoding import head_text
from tod_dagster.project.errors import TodError, listed
from tod_dagster.project.messages import Message, Setting

_LINES_SUFFIXES = (".jsonl", ".ndjson")
_OBJECT_START = r"""\{\s*(?:["'}]|\w+\s*:)"""
_ARRAY_START = r'\[\s*(?:"|(?:[-+0-9.eE]+|true|false|null)\s*,|\]\s*$)'
_START = re.compile(rf"(?:[\s\x1e]|{COMMENT}[\r\n])*+(?:\[\s*)*(?:{_OBJECT_START}|{_ARRAY_START})")
_FIRST_COLUMN = re.compile(rb'\s*\{\s*"[^"]*"\s*:\s*\{\s*"0"\s*:')
_WHOLE = Twin("value", 0)
"""The column of a record that is not an object."""
_GUESSES = {
    "columns": Message(
        "Each key of the document is a column. Set ", Setting("path"), " to * if each is a row, or to $ for one row."
    ),
    "index": Message(
        "Each key of the document is a row. Set ",
        Setting("orient"),
        " to columns if each is a column, or ",
        Setting("path"),
        " to $ for one row.",
    ),
    "either": Message(
        "The document is one row. Set ",
        Setting("orient"),
        " to columns if each key is a column, or ",
        Setting("path"),
        " to * if each is a row.",
    ),
}


class Json(NestedLayout):
    type: Literal["json"] = "json"
    lines: bool | None = None
    """Whether the file is a series of records, as in JSON Lines. By default the name and the content decide."""
    path: JsonPath | None = None
    """Where the records are, such as data.items. By default the document's main list; $ is the whole document."""
    arrays: Arrays | None = None
    """How to read records that are arrays: as `rows` of columns, the same `headed` by their names, or as `lists`."""
    orient: Orient | None = None
    """For an object that is a whole table, as pandas writes it: by its `columns`, or `split` into names and rows."""

    suffixes: ClassVar = (".jsonl", ".json", ".ndjson", ".geojson")
    may_be_empty: ClassVar = True

    _guess: str | None = PrivateAttr(default=None)

    @classmethod
    def recognizes(cls, head: bytes) -> bool:
        return (b"{" in head or b"[" in head) and bool(_START.match(head_text(head) or ""))

    @classmethod
    def implied_by(cls, suffix: str) -> Mapping[str, object]:
        return {"lines": suffix not in (".json", ".geojson")}

    def detect(self, file: File) -> Self:
        found = self._located(file)
        # These settings were written for the records as they stand.
        if self.arrays or found.orient or self.explode or self.picks or str(_WHOLE) in (f.name for f in self.fields):
            return found
        arrays = found._arrays(file)
        return found.model_copy(update={"arrays": arrays}) if arrays else found

    def guesses(self, given: Collection[str]) -> list[str]:
        if self.arrays == "rows" and "arrays" not in given:
            return [
                Message(
                    "Each array is a row. Set ",
                    Setting("arrays"),
                    " to headed if the first names the columns, or to lists for one.",
                )
            ]
        return [self._guess] if self._guess else []

    def _arrays(self, file: File) -> Arrays | None:
        # A document that is an object is one record, which need not be read to know that it is no array.
        if not parsed(self.path or "$"):
            with closing(self.pieces(file, [])) as pieces:
                if Scanner(pieces, file.name, self).peek_document() != "[":
                    return None
        sample, size = [], 0
        with closing(self._records(file, [])) as records:
            for record in islice(records, SAMPLED):
                sample.append(record.value)
                size += record.size
                if type(record.value) is not list or size > BATCH_BYTES:
                    break
        return arrays_in(sample)

    def _located(self, file: File) -> Self:
        if self.lines or self.orient or self.path is not None:
            return self
        found = self._survey(file)
        if found.lines and self.lines is None:
            return self.model_copy(update={"lines": True})
        if ("schema", "fields") in found.lists and (("data",) in found.lists or b'"pandas_version"' in file.head):
            return self.model_copy(update={"path": "data"})
        # A long document is taken whole only if it would be anyway, or starts as a table's first column does.
        if (not found.candidates or _FIRST_COLUMN.match(file.head)) and (framed := self._framed(file)):
            return framed
        return self.model_copy(update={"path": spelled(found.candidates[0])}) if len(found.candidates) == 1 else self

    def _framed(self, file: File) -> Self | None:
        """The settings for a document that is one table."""
        document = None
        with suppress(TodError), closing(self.pieces(file, [])) as pieces:
            scanner = Scanner(pieces, file.name, self)
            document = scanner.record().value if scanner.peek_document() == "{" else None
        orient = orient_of(document)
        if orient is None or self._is_for_one_record(document, orient):
            return None
        chosen = {"index": {"path": "*"}, "either": {}}.get(orient, {"orient": orient})
        framed = self.model_copy(update=chosen)
        framed._guess = _GUESSES.get(orient)
        return framed

    def _is_for_one_record(self, document: Value, orient: str) -> bool:
        """Whether the other settings name what only the document as one row has."""
        paths = [parsed(path) for path in (*self.explode, *(pick.path for pick in self.picks))]
        if orient == "columns":
            wholes = [field for field in self.fields if is_nested(field.type or "")]
            inner = any(at(document, steps[:2]) is not None for steps in paths if steps[1:])
            return self.flatten or inner or any(field.name in document for field in wholes)
        firsts = {*(steps[0] for steps in paths if steps), *(field.name for field in self.fields)}
        return self.flatten or bool(firsts & document.keys() - {"index", "name"})

    def _survey(self, file: File) -> Survey:
        named = self.lines is None and PurePosixPath(split_suffix(file.name)[0]).suffix.lower() in _LINES_SUFFIXES
        with closing(self.pieces(file, [])) as pieces:
            scanner = Scanner(pieces, file.name, self)
            if not scanner.peek_document() and not named:
                raise TodError(f"{file.name} is empty. Export it again.")
            return Survey(lines=True) if named and scanner.peek_document() != "[" else survey(scanner)

    def _rivals(self, file: File) -> list[Steps]:
        """The lists that could each be the records, where no setting chooses."""
        return [] if self.lines or self.orient or self.path is not None else self._survey(file).candidates

    def read(self, file: File, limit: int | None, prove: bool) -> Rows:
        if len(rivals := self._rivals(file)) > 1:
            raise TodError(
                f"{file.name} holds several lists of records: {listed(map(spelled, rivals))}. Set ",
                Setting("path"),
                " to one of them, or to $ to read the document as one row.",
            )
        types = {pick.column: pick.type for pick in self.picks}
        table = self.table(file, partial(self._built, file), self, types)
        if self.lines and not (parsed(self.path or "$") or self.orient or self.arrays or self.explode or self.picks):
            table = replace(table, runs=partial(self._built, file))
        if file.backlog and limit is None and not prove:
            return file.backlog.once(file.path, partial(table.settle, None, False, file.backlog))()
        return table.rows(limit, prove)

    def paths(self, file: File) -> list[FoundPath]:
        """Where several lists could be the records, the paths start at the document, as `path` takes them."""
        if len(rivals := self._rivals(file)) > 1:
            return [
                replace(found, path=spelled((*steps, *parsed(found.path))))
                for each in rivals
                for steps in [each if Wildcard.MEMBERS in each else (*each, Wildcard.ITEMS)]
                for found in [
                    FoundPath("$", "OBJECT", None),
                    *self.model_copy(update={"path": spelled(each)}).paths(file),
                ]
            ]
        reading = Reading(self, self, lambda name: None)
        shape = Table(file.name, lambda notices: self._records(file, notices), reading).sampled()
        return list(paths_in(shape))

    def _records(self, file: File, notices: list[str], fields: Fields | None = None) -> Generator[Record]:
        def parse(lines: bytes) -> pa.Array | None:
            known = fields and fields()
            return native.parsed(lines, known) if known else None

        with closing(self.pieces(file, notices)) as pieces:
            walk = Walk(Scanner(pieces, file.name, self), file.name, notices, parse if fields else None)
            records = walk.records(parsed(self.path or "$"), bool(self.lines))
            if self.orient:
                records = frame_records(records, self.orient, file.name, notices)
            is_table = self.arrays in ("rows", "headed")
            yield from as_objects(records, self.arrays == "headed", file.name, notices) if is_table else records

    def _built(self, file: File, notices: list[str], fields: Fields | None = None) -> Generator[Record]:
        with closing(reshaped(self._records(file, notices, fields), self, file.name, notices)) as records:
            for record in records:
                if isinstance(value := record.value, (dict, pa.Array)):
                    yield record
                else:
                    yield record._replace(value={} if value is None else {_WHOLE: value})

    def fit(self, schema: Schema) -> Fit:
        self.require_utf8()
        self.refuse_to_write_with("explode", "picks", "orient", *(["path"] if parsed(self.path or "$") else []))
        self.refuse_to_write_with(*(["arrays"] if self.arrays != "lists" else []))
        return writer.fit(schema)

    def write(self, rows: Rows, path: Path, previous: File | None) -> None:
        with self.output(path) as out:
            writer.write(rows, out, self.lines is not False)

    def read_back(self, file: File, fit: Fit) -> Rows:
        plain = Json(lines=self.lines is not False, encoding="utf-8", max_cell_length=2**31, max_depth=100)
        embedded = [column.name for column in fit.schema if column.type == "JSON"]

        def records(notices: list[str]) -> Generator[Record]:
            for record in plain._records(file, notices):
                # As text, the JSON value null stays apart from a key that is left out.
                record.value.update(
                    (key, json_text(record.value[key], 1000)) for key in embedded if key in record.value
                )
                yield record

        return stored_rows(file.name, records, Reading(plain, plain, lambda name: None), fit.schema)
