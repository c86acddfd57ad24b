"""A dataset's first rows, or a plain file's, as values that JSON carries exactly."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.base import Connection
from tod_dagster.connections.files.store import FileStore
from tod_dagster.connections.folder import Folder
from tod_dagster.connections.registry import connection_names
from tod_dagster.engine.fit import text_of
from tod_dagster.engine.rows import Rows, settled
from tod_dagster.engine.scan import Scan
from tod_dagster.layouts.faults import explained
from tod_dagster.layouts.reading import layout_for
from tod_dagster.project.address import Address, refuse_url
from tod_dagster.project.errors import TodError, nearest
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Option

if TYPE_CHECKING:
    from tod_dagster.layouts.nested.reshaping import FoundPath

PREVIEW_ROWS = 100


def locate(project: Project | None, typed: str, layout: Mapping[str, object]) -> tuple[Connection, Scan]:
    """A dataset by its address, or else by a local path, which needs no project."""
    refuse_url(typed)
    names = connection_names(project) if project else []
    path = Path(typed).expanduser()
    present = next(each for each in (path, *path.parents) if each.exists())
    rest = path.relative_to(present).parts
    is_local = not rest or present.is_file() or Address("", rest).is_glob
    if project:
        catalog = Catalog(project)
        if typed.partition("/")[0] in names:
            address = catalog.address(typed)
            if not is_local or address.is_glob or catalog.holder(address).entry(address.path):
                return catalog.holder(address), catalog.scan(address, layout)
        elif is_local and (held := catalog.address_of(present)):
            return catalog.holder(held), catalog.scan(held.child(*rest), layout)
    if not is_local:
        hint = nearest(rest[0], [*names, *(each.name for each in present.iterdir())])
        connections = f", and no connection named {path.parts[0]}" if project and not path.is_absolute() else ""
        raise TodError(f"There is no file {typed}{connections}.{hint or ' Check the name.'}")
    real = present.resolve()
    inside = (real.name, *rest) if real.is_file() else rest
    folder = real.parent if real.is_file() else real
    limits = project.settings.limits.model_dump(exclude_unset=True) if project else {}
    connection = Folder(path=str(folder)).bound(folder.name, Project(folder))
    return connection, Scan(connection.address(inside), {**limits, **layout})


def preview_rows(connection: Connection, scan: Scan, limit: int | None) -> Rows:
    """Rows whose types hold to the end. A limited number are read at once, so that any error comes first."""
    scan = replace(scan, visible_rows=True)
    if limit is None:
        return connection.read(scan, prove=True)

    def attempt(prove: bool) -> Rows:
        rows = connection.read(scan, limit, prove)
        return replace(rows, data=iter(rows.table().combine_chunks().to_batches()))

    return settled(attempt)


def found_paths(connection: Connection, scan: Scan) -> list["FoundPath"]:
    """The paths in a file of nested data, as its settings spell them."""
    from tod_dagster.layouts.nested.reshaping import Reshaping

    if isinstance(connection, FileStore):
        file = connection.files(scan)[0][0]
        if isinstance(layout := layout_for(file, scan.settings), Reshaping):
            with explained(file.name):
                return layout.paths(file)
    raise TodError(
        f"{scan.address} has no paths, as it is no file of nested data. Leave out ", Option("preview --paths"), "."
    )


def json_rows(batch: pa.RecordBatch) -> list[tuple[Any, ...]]:
    return list(zip(*map(json_values, batch.columns), strict=True))


def json_values(array: pa.Array) -> list[Any]:
    """Dates in ISO 8601. Decimals, non-finite floats and integers beyond 2^53 as strings."""
    arrow = array.type
    if pa.types.is_nested(arrow):
        return [
            value if valid else None for value, valid in zip(_nested(array), array.is_valid().to_pylist(), strict=True)
        ]
    if pa.types.is_integer(arrow):
        return [str(each) if each and abs(each) > 2**53 else each for each in array.to_pylist()]
    if pa.types.is_boolean(arrow):
        return list(array.to_pylist())
    if pa.types.is_floating(arrow):
        spelled = array.cast(pa.string()).to_pylist()
        return [each and (float(each) if math.isfinite(float(each)) else _NOT_FINITE[each]) for each in spelled]
    text = text_of(array)
    if pa.types.is_timestamp(arrow):
        text = pc.replace_substring_regex(pc.replace_substring_regex(text, r"(\d) (\d)", r"\1T\2"), r"\+00$", "+00:00")
    return list(text.to_pylist())


_NOT_FINITE = {"nan": "NaN", "-nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def _nested(array: pa.Array) -> list[Any]:
    if pa.types.is_struct(array.type):
        fields = {field.name: json_values(values) for field, values in zip(array.type, array.flatten(), strict=True)}
        return [{name: values[index] for name, values in fields.items()} for index in range(len(array))]
    offsets = array.offsets.to_pylist()
    items = json_values(array.values.slice(offsets[0], offsets[-1] - offsets[0]))
    lists = [items[start - offsets[0] : end - offsets[0]] for start, end in pairwise(offsets)]
    if pa.types.is_map(array.type) and pa.types.is_string(array.type.key_type):
        return [dict(pair.values() for pair in pairs) for pairs in lists]
    return lists
