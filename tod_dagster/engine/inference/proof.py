"""Types for a stream of text: proposed from a sample, and proven on every value."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from copy import copy
from dataclasses import replace
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.engine.backlog import Backlog, Piece
from tod_dagster.engine.budget import checkpoint
from tod_dagster.engine.inference.evidence import Declared, Evidence, MisfitAt, TextRules, which_mark
from tod_dagster.engine.inference.spellings import Formatted, Number, matches
from tod_dagster.engine.prefetch import prefetched
from tod_dagster.engine.rows import SAMPLE_ROWS, Rows, Widened
from tod_dagster.engine.types import INSTANT, TEXT
from tod_dagster.project.errors import TodError, changed, excerpt, listed
from tod_dagster.project.messages import Message, Setting

__all__ = ["Declared", "Evidence", "MisfitAt", "TextRules", "misfit_error", "typed"]

_TYPED_LOOK = r"[-+−]?[.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?|[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}(?:[ T][0-9:.]+)?"
_OFFSET = ":[0-9]{2}(?:[.][0-9]+)? ?(?:Z|UTC|[-+][0-9:]+)$"
_DATE_LOOK = (
    "(?:[0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2}|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4})"
    "(?:[ T][0-9:.]+ ?(?:Z|UTC|[AP]M|[-+][0-9:]+)?)?"
)
_AMOUNT = "-?[$€£¥] ?-?[0-9][0-9.,]*|-?[0-9][0-9., ]*[$€£¥%]"
_BOOKKEEPING = r"\([0-9][0-9.,]*\)|[0-9][0-9.,]*-"
_NO_VALUE = r"[^\pL\pN]+|(?i:#?n/?a|null|none)"
_SHORT_YEAR = "[0-9]{1,2}[-/](?:[0-9]{1,2}|[A-Za-z]{3})[-/][0-9]{2}(?: [0-9:]+)?|[0-9]{2}[.][0-9]{2}[.][0-9]{2}"


def typed(
    text: Callable[[], Rows],
    rules: TextRules,
    *,
    declared: Mapping[str, str],
    where: str,
    locate: Callable[[int], str],
    limit: int | None,
    prove: bool,
    comma_likely: bool = False,
    backlog: Backlog | None = None,
) -> Rows:
    """The rows of `text()`, with types for their VARCHAR columns. `locate` words a row's index, as in `line 7`.

    With `comma_likely`, 1.234 is taken for a fraction only if another column has a decimal point. With a `backlog`,
    the text is read to its end at once, and the types are final.
    """
    rows, size = text(), max(limit or 0, SAMPLE_ROWS)
    found: dict[int, Evidence | Declared] = {
        index: Declared(wanted, rules) if (wanted := declared.get(column.name)) else Evidence(rules)
        for index, column in enumerate(rows.schema)
        if column.type == TEXT
    }
    inferred = {index: each for index, each in found.items() if isinstance(each, Evidence)}
    names = rows.schema.names
    sample, rest = _split(rows, size)
    sampled, notices = sum(map(len, sample)), list[str]()
    for index, evidence in inferred.items():
        values = pa.chunked_array([batch.column(index) for batch in sample], pa.string()).combine_chunks()
        evidence.add(values)
        if rules.detect_types and evidence.is_text and (why := _near_miss(rules.bare(values), rules)):
            notices.append(Message(f"Column {names[index]} is text: ", why))

    def converted(index: int, values: pa.Array, position: int) -> pa.Array:
        reader = found[index]
        if isinstance(reader, Evidence) and reader.type == TEXT and not is_final and position >= sampled:
            # A column that was empty or ambiguous in the sample may yet prove a type.
            reader.add(values)
            if reader.type != TEXT:
                raise Widened(names[index])
        try:
            return reader.convert(values)
        except MisfitAt as misfit:
            if isinstance(reader, Declared):
                raise refusal(index, misfit, position) from None
            raise (changed(where) if prove else Widened(names[index])) from None

    def refusal(index: int, misfit: MisfitAt, position: int) -> TodError:
        place = f"{where}, {locate(position + misfit.index)}"
        return misfit_error(place, names[index], misfit.value, found[index].type, found[index].doubt)

    proposed = {index: each.type for index, each in inferred.items()}
    is_open = not all(each.is_text for each in inferred.values())
    causes: dict[int, object] = {}
    kept = None
    if prove and is_open:
        causes = _prove(rest, inferred)
        rows = text()
        sample, rest = _split(rows, size)
    elif backlog and is_open and limit is None and sampled == size:
        kept = _Kept(backlog, found, _outvoted(inferred, comma_likely))
        with closing(rows), closing(prefetched(rest)) as later:
            causes = kept.take(chain(sample, later), refusal)
    is_final = prove or bool(kept)
    notices += [
        f"Column {names[index]} is {inferred[index].type}, not {proposed[index]} as its first {sampled:,} rows "
        f"suggest, because it holds {excerpt(cause)}."
        for index, cause in sorted(causes.items())
        if inferred[index].type != proposed[index]
    ]
    doubts = {index: each.doubt for index, each in inferred.items() if each.doubt}
    for index in _outvoted(inferred, comma_likely):
        doubts[index] = which_mark(inferred.pop(index).example)
        found[index] = Declared(TEXT, rules)
    notices += [Message(f"Column {names[index]} stays text: ", doubt) for index, doubt in sorted(doubts.items())]
    settings, remarks = _spelled({names[index]: each for index, each in inferred.items()}, bool(doubts))
    rows.notices.extend(notices + remarks)
    columns = (replace(each, type=found[at].type) if at in found else each for at, each in enumerate(rows.schema))
    schema = replace(rows.schema, columns=tuple(columns))

    def batches() -> Iterator[pa.RecordBatch]:
        position, arrow = 0, schema.arrow
        left = found.keys() - (kept.ready if kept else ())
        with closing(rows), closing(prefetched(rest)) as later:
            texts = (batch.columns for batch in chain(sample, later if limit is None else ()))
            for given in kept.columns(len(schema)) if kept else texts:
                arrays = [converted(at, each, position) if at in left else each for at, each in enumerate(given)]
                yield (batch := pa.RecordBatch.from_arrays(arrays, schema=arrow))
                position += len(batch)

    return Rows(schema, batches(), rows.notices, {**rows.settings, **settings})


class _Kept:
    """Each column's text, and its values for as long as they fit. One that widens is proven on its kept text."""

    def __init__(self, backlog: Backlog, found: Mapping[int, Evidence | Declared], outvoted: list[int]) -> None:
        self._backlog, self._found = backlog, found
        self._pieces: list[Piece] = []
        self.ready = {index for index, each in found.items() if each.type != TEXT and index not in outvoted}
        """The columns whose values have all fitted."""

    def take(
        self, batches: Iterable[pa.RecordBatch], refusal: Callable[[int, MisfitAt, int], TodError]
    ) -> dict[int, object]:
        """Completes the evidence. The result is each column's first misfit."""
        inferred = {index: each for index, each in self._found.items() if isinstance(each, Evidence)}
        proposed = {index: each.type for index, each in inferred.items()}
        # The piece from which on each column goes into its evidence.
        since = {index: 0 for index, type in proposed.items() if type == TEXT}
        causes, position = {}, 0
        for batch in batches:
            columns = {f"text {index}": each for index, each in enumerate(batch.columns)}
            for index in sorted(self.ready):
                try:
                    columns[f"value {index}"] = self._found[index].convert(batch.column(index))
                except MisfitAt as misfit:
                    if index not in inferred:
                        raise refusal(index, misfit, position) from None
                    self.ready.remove(index)
                    since[index], causes[index] = len(self._pieces), misfit.value
            for index in since:
                inferred[index].add(batch.column(index))
            self._pieces.append(self._backlog.keep(columns, len(batch)))
            position += len(batch)
        if causes or any(each.type != proposed[index] for index, each in inferred.items()):
            # What 1.234 means depends on the other columns, unless its own column tells.
            since = {index: len(self._pieces) for index, each in inferred.items() if each.point_may_group} | since
        self.ready -= since.keys()
        for number, piece in enumerate(self._pieces):
            if behind := [index for index, start in since.items() if number < start and not inferred[index].is_text]:
                checkpoint()
                for index, values in zip(behind, piece.read([f"text {each}" for each in behind]), strict=True):
                    inferred[index].add(values)
        return causes

    def columns(self, width: int) -> Iterator[list[pa.Array]]:
        """The values of those that are `ready`, and the text of the others."""
        names = [f"{'value' if index in self.ready else 'text'} {index}" for index in range(width)]
        return (piece.read(names) for piece in self._pieces)


def misfit_error(place: str, column: str, value: object, type: str, doubt: str | None = None) -> TodError:
    if doubt:
        return TodError(f"{place}: in column {column}, ", doubt)
    remedy = Message("Set ", Setting("date_format"), ", add") if type.startswith(("DATE", "TIMESTAMP")) else "Add"
    return TodError(
        f"{place}: {excerpt(value)} in column {column} is not {'an' if type[0] == 'I' else 'a'} {type}. ",
        remedy,
        " it to ",
        Setting("null_values"),
        ", or make the column text.",
    )


def _split(rows: Rows, size: int) -> tuple[list[pa.RecordBatch], Iterator[pa.RecordBatch]]:
    """The first rows, and the others."""
    sample: list[pa.RecordBatch] = []
    for batch in rows.data:
        sample.append(batch[:size])
        if len(batch) >= size:
            return sample, chain([batch[size:]] if len(batch) > size else [], rows.data)
        size -= len(batch)
    return sample, iter(())


def _prove(rest: Iterator[pa.RecordBatch], inferred: dict[int, Evidence]) -> dict[int, object]:
    """Add the rest of the input to the evidence. The result is the first misfit of each column that widened."""
    proposed = {index: each.type for index, each in inferred.items() if each.type != TEXT}
    causes: dict[int, object] = {}
    for batch in rest:
        for index, evidence in inferred.items():
            values = batch.column(index)
            if index in proposed and index not in causes:
                before = copy(evidence)
                evidence.add(values)
                if evidence.type != proposed[index]:
                    causes[index] = _first_misfit(before, values)
            else:
                evidence.add(values)
    return causes


def _first_misfit(evidence: Evidence, values: pa.Array) -> object:
    try:
        evidence.convert(values)
    except MisfitAt as misfit:
        return misfit.value
    return None


def _near_miss(values: pa.Array, rules: TextRules) -> str | None:
    """Why a column is text, where most of it looks like numbers or dates."""
    values = values.drop_null()
    if not matches(values, _SHORT_YEAR).false_count and not rules.date_format:
        first = values[0].as_py()
        form = re.sub("[0-9]+(.)(\\w+)(.).*", rf"%d\1{'%b' if re.search('[A-Za-z]', first) else '%m'}\3%y", first)
        return Message(
            f"{excerpt(first)} has no century. Set ", Setting("date_format"), f", such as {form}, to read it as a date."
        )
    if not matches(values, _DATE_LOOK).false_count:
        return _odd_date(values, rules)
    if not matches(values, _AMOUNT).false_count:
        return (
            f"{excerpt(values[0].as_py())} has a unit, which a number would lose. Remove it with SQL to get a number."
        )
    looks = matches(values, _TYPED_LOOK)
    strays = values.filter(pc.invert(looks))
    if not len(strays) or (looks.true_count <= len(strays) and matches(strays, _NO_VALUE).false_count):
        return None
    if not matches(strays, _BOOKKEEPING).false_count:
        return f"{excerpt(strays[0].as_py())} may be a negative number as ledgers write it. Convert it with SQL."
    evidence = Evidence(rules)
    evidence.add(values.filter(looks))
    if evidence.type == TEXT:
        return None
    others = listed(map(excerpt, pc.unique(strays).to_pylist()), 3)
    return Message(
        f"it would be {evidence.type} but for {others}. List in ", Setting("null_values"), " what stands for no value."
    )


def _odd_date(values: pa.Array, rules: TextRules) -> str | None:
    """What is in the way, where every value looks like a date."""
    zoned = pc.match_substring_regex(values, _OFFSET)
    if zoned.true_count and zoned.false_count:
        having, lacking = (excerpt(values[pc.index(zoned, each).as_py()].as_py()) for each in (True, False))
        return f"{having} has a time zone, but {lacking} has none. Convert them with SQL."
    reader = Declared(INSTANT if zoned.true_count else "TIMESTAMP", rules)
    try:
        reader.convert(values)
    except MisfitAt as misfit:
        return reader.doubt or (
            Message(
                f"{excerpt(misfit.value)} is not a date, or is spelled unlike the others. List it in ",
                Setting("null_values"),
                ", or set ",
                Setting("date_format"),
                " or ",
                Setting("timestamp_format"),
                ".",
            )
        )
    return None


def _outvoted(inferred: dict[int, Evidence], comma_likely: bool) -> list[int]:
    """The columns of values like 1.234, where the rest of the table suggests that a point groups thousands."""
    sure = (each.spelling for each in inferred.values() if not each.point_may_group)
    marks = {each.decimal for each in sure if isinstance(each, Number) and each.scale}
    if "." in marks or not (marks or comma_likely):
        return []
    return [index for index, each in inferred.items() if each.point_may_group and each.spelling]


def _spelled(inferred: dict[str, Evidence], doubts: bool) -> tuple[dict[str, str], list[str]]:
    """The spellings that were detected: as settings where all columns agree, and otherwise as notices."""
    used: dict[str, dict[str, list[str]]] = {"decimal": {}, "date_format": {}}
    for name, evidence in inferred.items():
        spelling = evidence.spelling
        if isinstance(spelling, Number) and (spelling.scale or spelling.floating or set(spelling.grouped) & set(".,")):
            used["decimal"].setdefault(spelling.decimal, []).append(name)
        elif isinstance(spelling, Formatted) and spelling.form != evidence.rules.timestamp_format:
            used["date_format"].setdefault(spelling.form, []).append(name)
    settings: dict[str, str] = {}
    notices = []
    for setting, columns in used.items():
        unusual = {value: names for value, names in columns.items() if value != "."}
        if len(columns) == 1 and not doubts:
            settings.update((setting, value) for value in unusual)
        else:
            notices += [f'Read with {setting} "{value}": {listed(names)}.' for value, names in unusual.items()]
    return settings, notices
