"""Rows to and from the server as text, spelled and parsed a column at a time."""

import re
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pymysql
from pymysql.constants import FIELD_TYPE

from tod_dagster.connections.mysql import charsets, json_values, types
from tod_dagster.connections.mysql.dialect import Dialect
from tod_dagster.engine.fit import text_of
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.sql.database import evaluate
from tod_dagster.engine.values.arrow import bounded
from tod_dagster.engine.values.casts import Misfit, exactly
from tod_dagster.project.errors import TodError

_MOMENTS = {FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP}
_REALS = {FIELD_TYPE.FLOAT, FIELD_TYPE.DOUBLE}
_BY_NUMBER = {FIELD_TYPE.BIT, FIELD_TYPE.YEAR}
"""As text, 5 would be the character's code to a bit, and 0 the year 2000."""
_NO_BULK_LOAD = (1148, 3948, 4166)
_ABOUT_THE_LOG = 1592
_STATEMENT_BYTES = 1024 * 1024
_PLACE = re.compile(r"column (?:'(.*)'|`.*`\.`(.*)`) at row (\d+)$", re.S)


def read(session: Dialect, schema: Schema, source: str, doubts: Mapping[str, str]) -> Iterator[pa.RecordBatch]:
    """`doubts` has an expression for some columns. Where that is not NULL, the value is a misfit."""
    fields = session.driver.field_types(f"SELECT {session.column_list(schema.names)} FROM {source}")
    cells = [_cell(session.quote(column.name), column, field) for column, field in zip(schema, fields, strict=True)]
    for raw in session.driver.raw_batches(f"SELECT {', '.join([*cells, *doubts.values()])} FROM {source}"):
        for name, examples in zip(doubts, raw[len(cells) :], strict=True):
            if examples.null_count < len(examples):
                raise Misfit(examples.drop_null()[0].as_py().decode(), name)
        arrays = list(map(_parsed, raw, schema, fields))
        yield pa.RecordBatch.from_arrays(arrays, schema=schema.arrow)


def _cell(name: str, column: Column, field: int) -> str:
    if column.type == charsets.WITH_BYTES:
        text = f"if({charsets.loses_characters(name)}, '', concat(' ', convert({name} USING utf8mb4)))"
        return f"concat(hex({name}), {text})"
    if column.type == "BLOB" and types.is_collated(types.own(column)):
        return f"cast({name} AS binary)"
    # A float prints with six digits only, and a bit as bytes.
    return name + (" * 1e0" if field in _REALS else " + 0" if field in _BY_NUMBER else "")


def _parsed(raw: pa.Array, column: Column, field: int) -> pa.Array:
    if pa.types.is_binary(column.arrow):
        return raw
    try:
        text = raw.cast(pa.string())
    except pa.ArrowInvalid:
        raise Misfit("bytes that are not text", column.name) from None
    if column.type == charsets.WITH_BYTES:
        characters = "CASE WHEN contains(c0, ' ') THEN substr(c0, strpos(c0, ' ') + 1) END"
        parts = evaluate([text], [characters, "unhex(split_part(c0, ' ', 1))"])
        return pa.StructArray.from_arrays(parts, fields=list(column.arrow))
    if pa.types.is_temporal(column.arrow):
        # Arrow has a year 0, which most other systems lack.
        if len(yearless := text.filter(pc.starts_with(text, "0000"))):
            raise Misfit(yearless[0].as_py(), column.name)
        if field in _MOMENTS and getattr(column.arrow, "tz", None):
            text = pc.binary_join_element_wise(text, "+00", "")
    return exactly(text, column.type, column.name)


def write(session: Dialect, table: str, rows: Rows) -> None:
    """Any warning fails it, since LOAD DATA LOCAL cuts values and skips rows even in strict mode."""
    names = rows.schema.names
    fields = session.driver.field_types(f"SELECT {session.column_list(names)} FROM {table}")
    forms = [
        "unhex({})" if pa.types.is_binary(column.arrow) else "cast({} AS unsigned)" if field in _BY_NUMBER else "{}"
        for column, field in zip(rows.schema, fields, strict=True)
    ]
    is_bulk = True
    for batch in (part for whole in rows.data for part in bounded(whole)):
        texts = [_spelled(*pair) for pair in zip(batch.columns, fields, strict=True)]
        is_bulk = is_bulk and _loaded(session, table, batch, texts, forms)
        if not is_bulk:
            _insert(session, table, batch, texts, forms)


def _spelled(array: pa.Array, field: int) -> pa.Array:
    if pa.types.is_binary(array.type):
        return evaluate([array], ["hex(c0)"])[0]
    if pa.types.is_boolean(array.type):
        array = array.cast(pa.int8())
    elif pa.types.is_float32(array.type) and field in _REALS:
        # The shortest text of the greatest float is, as a double, out of range.
        array = array.cast(pa.float64())
    elif pa.types.is_timestamp(array.type) and field in _MOMENTS:
        array = array.cast(pa.timestamp(array.type.unit))
    elif field == FIELD_TYPE.JSON:
        return json_values.respelled(text_of(array))
    is_plain = pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
    return array.cast(pa.string()) if is_plain else text_of(array)


def _escaped(text: pa.Array, characters: str) -> pa.Array:
    for character in "\\" + characters:
        text = pc.replace_substring(text, character, {"\t": r"\t", "\n": r"\n"}.get(character, "\\" + character))
    return text


def _loaded(
    session: Dialect, table: str, batch: pa.RecordBatch, texts: Sequence[pa.Array], forms: Sequence[str]
) -> bool:
    """False if the server allows no bulk load."""
    pairs = zip(texts, batch.columns, strict=True)
    cells = [(_escaped(text, "\t\n") if array.type == pa.string() else text).fill_null(r"\N") for text, array in pairs]
    lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*cells, "\t"), "", "\n")
    content = memoryview(lines.buffers()[2])[: pc.sum(pc.binary_length(lines)).as_py()]
    names = [session.quote(name) for name in batch.schema.names]
    computed = {index: form.format(f"@c{index}") for index, form in enumerate(forms) if form != "{}"}
    if computed:
        # After any SET, MariaDB takes a counter's 0 for its next value, unless that is set there too.
        computed = {at: f"@c{at}" for at, each in enumerate(batch.schema.types) if pa.types.is_integer(each)} | computed
    into = ", ".join(f"@c{index}" if index in computed else name for index, name in enumerate(names))
    settings = ", ".join(f"{names[index]} = {value}" for index, value in computed.items())
    statement = f"LOAD DATA LOCAL INFILE 'tod' INTO TABLE {table} CHARACTER SET utf8mb4 ({into})"
    try:
        session.driver.load(f"{statement} SET {settings}" if settings else statement, content)
    except pymysql.Error as error:
        if error.args[0] in _NO_BULK_LOAD:
            return False
        raise _located(error, batch) from None
    refuse_warnings(session, batch)
    return True


def _insert(
    session: Dialect, table: str, batch: pa.RecordBatch, texts: Sequence[pa.Array], forms: Sequence[str]
) -> None:
    cells = []
    for text, form in zip(texts, forms, strict=True):
        before, after = form.split("{}")
        cells.append(pc.binary_join_element_wise(f"{before}'", _escaped(text, "'"), f"'{after}", "").fill_null("NULL"))
    tuples = pc.binary_join_element_wise(*cells, ",")
    start = f"INSERT INTO {table} ({session.column_list(batch.schema.names)}) VALUES "
    room = session.packet_bytes - len(start.encode()) - 16
    for first, count in _runs(pc.binary_length(tuples).to_pylist(), room):
        part = batch.slice(first, count)
        try:
            session.execute(f"{start}({'),('.join(tuples.slice(first, count).to_pylist())})")
        except pymysql.Error as error:
            raise _located(error, part) from None
        refuse_warnings(session, part)


def _runs(sizes: list[int], room: int) -> Iterator[tuple[int, int]]:
    """The first row and the row count of each statement."""
    first = used = 0
    for index, size in enumerate(sizes):
        if size > room:
            raise TodError(f"A row of {size:,} bytes is too long for the server. Raise its max_allowed_packet.")
        if used and used + size > min(room, _STATEMENT_BYTES):
            yield first, index - first
            first, used = index, 0
        used += size + 3
    yield first, len(sizes) - first


def refuse_warnings(session: Dialect, batch: pa.RecordBatch | None = None) -> None:
    """Fail on a warning or a note from the last statement, which wrote `batch`."""
    for _, code, message in session.execute("SHOW WARNINGS"):
        if code != _ABOUT_THE_LOG:
            raise _located(pymysql.DataError(code, message), batch)


def _located(error: pymysql.Error, batch: pa.RecordBatch | None) -> Exception:
    """The server names a row by its number. The user needs its value."""
    place = _PLACE.search(str(error.args[-1]))
    if not place or batch is None or not 0 < int(place[3]) <= batch.num_rows:
        return error
    name = place[1] or place[2].replace("``", "`")
    if name not in batch.schema.names:
        return error
    return Misfit(text_of(batch.column(name).slice(int(place[3]) - 1, 1))[0].as_py(), name)
