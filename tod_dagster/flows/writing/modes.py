"""What a sink's mode asks of its target. A mirror and a history are written as merges of their changes."""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.structure.model import Design
from tod_dagster.connections.writes import NoKey, Write, WriteMode
from tod_dagster.engine.fit import Fit
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.slice import Slice
from tod_dagster.engine.types import INSTANT
from tod_dagster.flows.nodes.sink import VALID_FROM, VALID_TO, Sink
from tod_dagster.flows.writing import cursor
from tod_dagster.flows.writing.ledger import load_ledger
from tod_dagster.project.errors import TodError, listed
from tod_dagster.project.messages import Code, Option

Fitted = Callable[[Schema], tuple[Write, Fit]]


def fit_of(
    catalog: Catalog,
    sink: Sink,
    schema: Schema,
    prune: bool = False,
    design: Design | None = None,
    slice: Slice | None = None,
    is_resident: bool = False,
) -> tuple[Write, Fit]:
    """What a sink would do with rows of this schema. It writes nothing. With `prune`, a mirror gets all rows."""
    if not schema.columns:
        raise TodError(
            f"The input of {sink.dataset} has no rows and so no columns. Declare its fields, or leave it out."
        )
    schema.select([*sink.key, *sink.types, *sink.ignore], f"The input of {sink.dataset}")
    if slice:
        (column,) = schema.select([slice.column], f"The input of {sink.dataset}")
        slice.tests(column.arrow)
    if sink.cursor:
        cursor.check_cursor(sink, *schema.select([sink.cursor], f"The input of {sink.dataset}"))
    target, ledger = catalog.holder(sink.dataset), load_ledger(catalog, sink.dataset)
    if sink.names == "lower" and target.holds_files:
        raise TodError(
            Code("names"), f" is for tables, and {sink.dataset} is a file. Rename its columns in a prepare node."
        )

    def fitted(mode: WriteMode, own: Schema = schema, key: tuple[str, ...] = sink.key) -> tuple[Write, Fit]:
        settings = catalog.settings(sink.dataset, sink.layout)
        write = Write(sink.dataset, mode, key, prune, sink.types, settings, ledger.types, ledger.required)
        write = replace(write, triggers=sink.triggers, names=sink.names, design=design)
        write = replace(write, slice=slice if mode == "slice" else None)
        return write, target.fit(write, own)

    if sink.mode == "history":
        write, fit = fitted("merge", _versioned(sink, schema), (*(sink.key or schema.key), VALID_FROM))
        if target.holds_files and not pa.types.is_timestamp(fit.landings[-1].stored.arrow):
            raise TodError(f"A history needs a table or a typed file, and {sink.dataset} holds text. Use Parquet.")
        return write, fit
    if sink.mode != "mirror":
        return fitted("slice" if slice and sink.mode == "replace" else sink.mode)
    keyed = replace(schema, key=sink.key or schema.key)
    if not target.entry(sink.dataset.path):
        # Where no primary key would refuse a repeated one, a merge does.
        return fitted("merge" if keyed.key and not target.removes_rows else "replace", keyed)
    if prune and not is_resident and (target.holds_files or target.removes_rows):
        return fitted("replace", keyed)
    try:
        return fitted("merge")
    except NoKey:
        return fitted("replace" if prune else "append")


def _versioned(sink: Sink, schema: Schema) -> Schema:
    key = sink.key or schema.key
    if taken := [name for name in schema.names if name.lower() in (VALID_FROM, VALID_TO)]:
        raise TodError(f"A history adds the column {taken[0]}, which its input has already. Rename that one.")
    if not key:
        raise TodError(
            f"A history in {sink.dataset} needs a key, and there is no primary key. Name one with ",
            Option("migrate --key"),
            ", or give its flow's sink another mode.",
        )
    if both := [name for name in sink.ignore if name in key]:
        raise TodError(
            f"{listed(both)} is the history's key, so it cannot be ignored. Take it out of ", Code("ignore"), "."
        )
    return Schema((*schema, Column(VALID_FROM, INSTANT, False), Column(VALID_TO, INSTANT)), (*key, VALID_FROM))
