"""Many parsed values as one Arrow array, before they have types.

Objects are structs, in which a key that is left out looks like a null one. Everything else is text as it was written,
with `MARK` before a number or a truth value.
"""

import re

import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.engine.rows import Widened
from tod_dagster.layouts.nested.values import Value

MARK = "\x7f"
_NO_NAME = re.compile(f"[\0{MARK}\ud800-\udfff]")


def can_name_field(key: str) -> bool:
    return type(key) is str and not _NO_NAME.search(key)


def scalars(values: pa.Array) -> tuple[pa.Array, dict[type, pa.Array]]:
    """The text of all, and for each kind that occurs, which values have it."""
    marked = pc.starts_with(values, MARK)
    kinds: dict[type, pa.Array] = {str: pc.invert(marked)}
    if marked.true_count:
        truths = pc.or_(pc.equal(values, f"{MARK}true"), pc.equal(values, f"{MARK}false"))
        kinds |= {bool: truths, bytes: pc.and_not(marked, truths)}
        values = pc.ascii_ltrim(values, MARK)
    return values, {kind: mask for kind, mask in kinds.items() if mask.true_count}


def members(objects: pa.Array) -> dict[str, pa.Array]:
    return dict(zip(objects.type.names, objects.flatten(), strict=True))


def one_by_one(values: pa.Array) -> list[Value]:
    """Raises `Widened` at an object, as the order of its keys is lost."""

    def plain(value: Value) -> Value:
        if type(value) is list:
            return list(map(plain, value))
        if type(value) is dict and value:
            raise Widened
        if type(value) is str and value.startswith(MARK):
            return {"true": True, "false": False}.get(value[1:], value[1:].encode())
        return value

    return list(map(plain, values.to_pylist()))
