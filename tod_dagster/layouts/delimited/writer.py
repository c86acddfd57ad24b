"""Rows of text as a delimited file that reads back exactly."""

import codecs
from dataclasses import replace
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.engine.fit import Landing, as_text, text_of
from tod_dagster.engine.inference.proof import Declared, MisfitAt
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.schema import Column
from tod_dagster.engine.sql.database import evaluate
from tod_dagster.engine.sql.quoting import literal
from tod_dagster.layouts.delimited.settings import DelimitedSettings
from tod_dagster.project.errors import TodError, excerpt
from tod_dagster.project.messages import Message, Setting


def landing(column: Column, layout: DelimitedSettings) -> Landing:
    """The column as text, with the decimal mark and the date formats that were given."""
    arrow = column.arrow
    form = layout.date_format if pa.types.is_date(arrow) else layout.timestamp_format
    if (layout.decimal == "," or layout.thousands == ".") and (
        pa.types.is_decimal(arrow) or pa.types.is_floating(arrow)
    ):
        return replace(as_text(column), convert=lambda values: pc.replace_substring(text_of(values), ".", ","))
    if not form or not (pa.types.is_date(arrow) or pa.types.is_timestamp(arrow)):
        return as_text(column)

    def formatted(values: pa.Array) -> pa.Array:
        (text,) = evaluate([values], [f"strftime(c0, {literal(form)})"])
        try:
            at = pc.index(pc.equal(Declared(column.type, layout).convert(text), values), False).as_py()
        except MisfitAt as misfit:
            at = misfit.index
        if at >= 0:
            raise _refusal(column.name, text_of(values)[at].as_py(), f"in the format {form}. Choose a fuller one")
        return text

    return replace(as_text(column), convert=formatted)


def write(rows: Rows, layout: DelimitedSettings, stream: BinaryIO) -> None:
    dialect, names = layout.dialect, rows.schema.names
    encoding = layout.encoding or "utf-8"
    encoder = codecs.getincrementalencoder(encoding)()
    separator, end = dialect.delimiter + " " * dialect.padded, dialect.record_delimiter or "\n"

    def put(columns: list[pa.Array], header: bool) -> None:
        cells = [_cells(values, name, layout, header) for values, name in zip(columns, names, strict=True)]
        null = layout.null_values[0] if layout.null_values else ""
        lines = pc.binary_join_element_wise(*cells, separator, null_handling="replace", null_replacement=null)
        whole = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), end)[0]
        if encoding == "utf-8":
            stream.write(whole.as_buffer())
            stream.write(end.encode())
            return
        try:
            stream.write(encoder.encode(whole.as_py() + end))
        except UnicodeEncodeError as error:
            _refuse(
                columns,
                names,
                _any_of(error.object[error.start]),
                Message(f"in {encoding}. Set ", Setting("encoding", "node"), " to utf-8"),
            )
            raise TodError(f"The delimiter cannot be written in {encoding}. Choose another.") from None

    if (layout.header_row or 1) > 1:
        stream.write(encoder.encode(end * ((layout.header_row or 1) - 1)))
    if layout.header is not False:
        put([pa.array([name], pa.string()) for name in names], header=True)
    for batch in rows.data:
        if len(batch):
            put(batch.columns, header=False)


def _cells(values: pa.Array, name: str, layout: DelimitedSettings, header: bool) -> pa.Array:
    dialect = layout.dialect
    structure = dialect.delimiter + (dialect.record_delimiter or "\r\n") + dialect.escape
    if not layout.multiline:
        _refuse([values], [name], "[\r\n]", Message("on one line. Set ", Setting("multiline", "node"), " to true"))
    if layout.null_values and not header:
        nulls = "|".join("".join(map(_any_of, each)) for each in layout.null_values)
        _refuse([values], [name], f"^(?:{nulls})$", "as it stands for NULL. Remove it from null_values")
    if not dialect.quote:
        _refuse([values], [name], f"^$|{_any_of(structure)}", Message("without quotes. Set ", Setting("quote", "node")))
        return values
    # Other delimiters and quotes are quoted too, and names always, so that no reader has to guess the dialect.
    special = _any_of(f'{structure}{dialect.quote},;\t|\x01\x1f"\r\n\ufeff')
    needed = pc.match_substring_regex(values, "" if header else f"^$|^[ ']| $|{special}")
    if not needed.true_count:
        return values
    inside = pc.replace_substring(values, dialect.escape, dialect.escape * 2) if dialect.escape else values
    inside = pc.replace_substring(inside, dialect.quote, (dialect.escape or dialect.quote) + dialect.quote)
    return pc.if_else(needed, pc.binary_join_element_wise(dialect.quote, inside, dialect.quote, ""), values)


def _any_of(characters: str) -> str:
    return "[" + "".join(rf"\x{{{ord(each):x}}}" for each in characters) + "]"


def _refuse(columns: list[pa.Array], names: list[str], pattern: str, why: str) -> None:
    for values, name in zip(columns, names, strict=True):
        found = pc.match_substring_regex(values, pattern)
        if found.true_count:
            raise _refusal(name, values.filter(found)[0].as_py(), why)


def _refusal(column: str, value: str, why: str) -> TodError:
    return TodError(f"{excerpt(value)} in column {column} cannot be written ", why, ".")
