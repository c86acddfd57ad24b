"""What the nodes' SQL calls and DuckDB lacks. No user's SQL may call these, and no key stands in their arguments."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa

from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project

if TYPE_CHECKING:
    from tod_dagster.engine.masking.cipher import Cipher

PREFIX = "tod_"
LEADERS, MASK = f"{PREFIX}leaders", f"{PREFIX}mask"
REFUSAL = "<tod refuses>"
"""Stands on both sides of the message with which a function stops its query. That quotes no value."""

_SIGNATURES = {
    LEADERS: (
        ("STRUCT(id BIGINT, block BIGINT, texts VARCHAR[])[]", "INTEGER[]", "DOUBLE", "BOOLEAN"),
        "STRUCT(id BIGINT, leader BIGINT)[]",
    ),
    MASK: (("VARCHAR", "VARCHAR", "VARCHAR"), "VARCHAR"),
}


def declare_functions(database: duckdb.DuckDBPyConnection) -> None:
    """For a database that only binds SQL."""
    for name, (parameters, result) in _SIGNATURES.items():
        names = ", ".join(f"p{at}" for at in range(len(parameters)))
        database.execute(f"CREATE MACRO {name}({names}) AS NULL::{result}")


def define_functions(database: duckdb.DuckDBPyConnection, project: Project | None) -> None:
    bodies: dict[str, Callable[..., Any]] = {LEADERS: _leaders, MASK: _masking(project)}
    create: Callable[..., object] = database.create_function
    for name, (parameters, result) in _SIGNATURES.items():
        create(name, bodies[name], list(parameters), result, type="arrow", null_handling="special")


def _leaders(keys: pa.ChunkedArray, edits: pa.ChunkedArray, slack: pa.ChunkedArray, chains: pa.ChunkedArray) -> Any:
    """Its one row has all keys, in no order."""
    from tod_dagster.engine.near_groups import Nearness, leaders
    from tod_dagster.project.garbage_collector import not_collecting

    given = keys.combine_chunks().flatten().sort(by="id")
    nearness = Nearness(edits[0].as_py(), slack[0].as_py(), chains[0].as_py())
    with not_collecting():
        found = leaders(list(map(tuple, given.field("texts").to_pylist())), given.field("block").to_pylist(), nearness)
    ids = given.field("id")
    pairs = pa.StructArray.from_arrays([ids, ids.take(pa.array(found, pa.int64()))], ["id", "leader"])
    return pa.ListArray.from_arrays([0, len(pairs)], pairs)


def _masking(project: Project | None) -> Callable[..., pa.Array]:
    @cache
    def cipher() -> "Cipher":
        from tod_dagster.engine.masking.cipher import Cipher
        from tod_dagster.engine.masking.key import masking_key

        assert project
        return Cipher(masking_key(project))

    def mask(values: pa.ChunkedArray, kind: pa.ChunkedArray, where: pa.ChunkedArray) -> pa.Array:
        from tod_dagster.engine.masking.pseudonyms import Unmaskable, pseudonyms

        coded = values.combine_chunks().dictionary_encode()
        try:
            found = pseudonyms(cipher(), coded.dictionary.to_pylist(), kind[0].as_py()) if len(coded.dictionary) else []
        except Unmaskable:
            cause = "a value is no plain number, or no time of the years 1 to 9999. Cast the column to VARCHAR first."
            raise TodError(f"{REFUSAL}{where[0]}: {cause}{REFUSAL}") from None
        except TodError as error:
            raise TodError(f"{REFUSAL}{where[0]}: ", error, f"{REFUSAL}") from None
        return pa.array(found, pa.string()).take(coded.indices)

    return mask
