"""New CSV files, and edits to their cells, rows and columns."""

from collections.abc import Sequence

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.files.changes import Saved, drafting, publish, writable_store
from tod_dagster.engine.rows import rows_of
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.types import TEXT
from tod_dagster.layouts.delimited import Delimited
from tod_dagster.layouts.delimited.editing import Edits, check_names, edit
from tod_dagster.layouts.delimited.rewriting import settings_to_pin
from tod_dagster.layouts.faults import explained
from tod_dagster.layouts.file import File
from tod_dagster.layouts.reading import layout_for, layout_for_name, read_files
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError, counted
from tod_dagster.project.messages import Command, Option


class Stale(TodError):
    """The file has changed since the caller read it."""


def create_csv(catalog: Catalog, address: Address, columns: Sequence[str]) -> Saved:
    """A file with a header and no rows."""
    check_names(columns)
    with drafting(catalog, address) as draft:
        if catalog.holder(address).entry(address.path):
            raise TodError(f"{address} already exists. Choose another name, or delete it first.")
        layout = layout_for_name(address.name, catalog.settings(address))
        if not isinstance(layout, Delimited):
            raise TodError(f"{address.name} would be {layout.type}. End the name with .csv or .tsv.")
        layout.write(rows_of(Schema(tuple(Column(name, TEXT) for name in columns))), draft, None)
        return publish(catalog, address, draft, "replaced")


def edit_csv(catalog: Catalog, address: Address, edits: Edits, stamp: str | None = None) -> Saved:
    """Make all the edits or none. `stamp` is that of the file's `Entry` when the caller read its rows."""
    store = writable_store(catalog, address)
    with drafting(catalog, address) as draft:
        entry, file = store.entry(address.path), store.file(address.path)
        if entry is None or file is None:
            raise store.missing(address.path)
        stale = Stale(
            f"{address} has changed since it was read, so nothing is saved. Read it again, and redo the edits."
        )
        if stamp not in (None, entry.stamp):
            raise stale
        settings = catalog.settings(address)
        layout = layout_for(file, settings)
        if not isinstance(layout, Delimited):
            raise TodError(
                f"{address} is {layout.type}, and only CSV can be edited. Convert it with ", Command("migrate"), "."
            )
        if layout.selection:
            raise TodError(f"{address} is read through a selection, so its rows are not the file's. Unset selection.")
        with explained(file.name):
            rows, layout = edit(file, layout, edits, draft)
            pinned = settings_to_pin(File.local(draft), layout, settings)
        before, after = catalog.study(entry).schema, _proven(File.local(draft), settings | pinned, rows)
        if store.entry(address.path) != entry:
            raise stale
        saved = publish(catalog, address, draft, "edited", catalog.saved.layout(address) | pinned)
    types = {column.name: column.type for column in before or ()}
    saved.notices += [
        f"Column {each.name} was {types[each.name]}, and is now text."
        for each in after
        if each.type == TEXT != types.get(each.name, TEXT)
    ]
    return saved


def _proven(draft: File, settings: dict[str, object], expected: int) -> Schema:
    try:
        rows = read_files([draft], settings, prove=True)
        found = sum(map(len, rows.data))
    except TodError as error:
        raise TodError("Nothing is saved, as the edited file could not be read. ", error) from None
    if found != expected:
        raise TodError(
            f"Nothing is saved, as the edited file would read as {counted(found, 'row')}, not {expected:,}. "
            "Rows without a value are the usual cause: give them one, or upload the file with ",
            Option("upload --repair"),
            ".",
        )
    return rows.schema
