"""Making folders, and moving, deleting and restoring what is in a connection, along with all that refers to it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from tod_dagster.actions.references import moved, nested_connections, repoint, repoint_connection, users
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.files.changes import check_new_name, drafting, locked, publish, writable_store
from tod_dagster.catalog.files.trash import Trash, Trashed
from tod_dagster.catalog.scratch import Scratch
from tod_dagster.connections.base import Entry
from tod_dagster.connections.files.store import FileStore
from tod_dagster.connections.files.tree import UNLISTED
from tod_dagster.connections.sql.embedded import JOURNALS
from tod_dagster.flows.edges.pivoted import move_names
from tod_dagster.flows.edges.updating import update_edges
from tod_dagster.flows.library import Library
from tod_dagster.flows.writing.ledger import Ledger, load_ledger, save_ledger
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import Command, Option, joined
from tod_dagster.project.saving import save_text


@dataclass(frozen=True)
class Moved:
    source: Address
    target: Address
    updated: list[str]
    """The documents that now name the new address."""
    notices: list[str]


@dataclass(frozen=True)
class Deletion:
    """What deleting would do."""

    entry: Entry
    affected: list[str]
    """`KIND:NAME` of the connections, flows, repositories and sequences that use it."""
    is_final: bool
    """A table is dropped. Only files and folders go to the trash."""


@dataclass(frozen=True)
class Restored:
    address: Address
    trashed: list[Trashed] = field(default_factory=list)
    """The file that had taken its name."""
    notices: list[str] = field(default_factory=list)


def make_folder(catalog: Catalog, address: Address) -> None:
    connection = catalog.holder(address)
    connection.require_writable()
    if isinstance(connection, FileStore):
        check_new_name(connection, address)
    if entry := connection.entry(address.path):
        raise TodError(f"The {entry.kind} {address} already exists. Choose another name.")
    connection.make_folder(address.path)


def move(catalog: Catalog, source: Address, target: Address, *, into: bool | None = None) -> Moved:
    """Rename, or move `into` the target, as by default if that is a container. Nothing is overwritten."""
    project, connection = catalog.project, catalog.holder(source)
    source = _changeable(catalog, source).address
    if target.connection != source.connection:
        raise TodError(
            f"{source} can be moved only within {source.connection}. Copy it with ",
            Command("migrate", source, "--to", target.connection),
            ", then delete it.",
        )
    if into is None:
        into = getattr(connection.entry(target.path), "is_container", False)
    if source != target and into:
        target = target.child(source.name)
    if source.contains(target):
        raise TodError(f"{source} cannot be moved {'onto' if source == target else 'into'} itself. Name another place.")
    if isinstance(connection, FileStore):
        check_new_name(connection, target)
    project.rights.require_write(target)
    project.rights.require_move(source, target)
    settled = [each for each in catalog.saved.names if source.contains(each)]
    for each in settled:
        if twin := catalog.saved.names.get(moved(each, source, target)):
            raise TodError(f"{project.where('dataset', twin)} has other settings for the new name. Remove it first.")
    written, nested = _written_in(catalog, source), nested_connections(project, connection, source)
    with locked(catalog, source, target, *written, *nested.values()):
        if (taken := connection.entry(target.path)) and taken.address != source:
            raise TodError(f"{target} already exists. Choose another name, or delete it first.")
        move_names(project, source, target)
        connection.rename(source.path, target.path, Scratch(project))
        notices: list[str] = []
        updated = repoint(project, source, target, notices)
        updated += [catalog.saved.move(each, moved(each, source, target)) for each in settled]
        for name, each in nested.items():
            location = writable_store(catalog, target).location(moved(each, source, target).path)
            updated.append(repoint_connection(project.whole, name, location))
        Trash(project).follow(source, target)
        for each in written:
            save_ledger(catalog, moved(each, source, target), load_ledger(catalog, each))
            save_ledger(catalog, each, Ledger())
    catalog.schemas.forget(source)
    _remember(catalog, target)
    _look_inside(catalog, source.connection)
    update_edges(catalog, Library.load(project))
    return Moved(source, target, updated, notices)


def plan_deletion(catalog: Catalog, address: Address) -> Deletion:
    entry = _changeable(catalog, address)
    is_final = not catalog.holder(address).holds_files
    if is_final and entry.is_container:
        raise TodError(f"{address} is a {entry.kind}, and tod drops only tables and views. Name each.")
    nested = nested_connections(catalog.project, catalog.holder(address), entry.address)
    affected = {each for gone in (entry.address, *map(Address, nested)) for each in users(catalog.project, gone)}
    return Deletion(entry, sorted({*affected, *(f"connection:{name}" for name in nested)}), is_final)


def delete(catalog: Catalog, deletion: Deletion) -> Trashed | None:
    """Saved settings go with a file, unless a flow will write it again. Those of a dropped table stay."""
    entry, project, item = deletion.entry, catalog.project, None
    address, trash = entry.address, Trash(project)
    written = _written_in(catalog, address)
    nested = nested_connections(project, catalog.holder(address), address)
    with locked(catalog, address, *written, *nested.values()):
        if deletion.is_final:
            catalog.holder(address).drop(address.path)
        else:
            names = [
                name for each, name in catalog.saved.names.items() if address.contains(each) and each not in written
            ]
            documents = {name: project.file("dataset", name).read_text(encoding="utf-8") for name in names}
            with trash.receiving(catalog, address, entry.kind, entry.size, "deleted", documents) as item:
                writable_store(catalog, address).move_out(address.path, trash.content(item))
            for name in names:
                project.file("dataset", name).unlink()
            catalog.reload_settings()
    catalog.schemas.forget(address)
    _look_inside(catalog, address.connection)
    return item


def delete_all(catalog: Catalog, deletions: Sequence[Deletion]) -> Iterator[tuple[Deletion, Trashed | None]]:
    """A table or view that another of them depends on is refused at first, so it is tried again after the rest."""
    while deletions:
        refused: list[tuple[Deletion, TodError]] = []
        for deletion in deletions:
            try:
                item = delete(catalog, deletion)
            except TodError as error:
                if not deletion.is_final:
                    raise
                refused.append((deletion, error))
            else:
                yield deletion, item
        if len(refused) == len(deletions):
            raise TodError(joined(dict.fromkeys(str(error) for _, error in refused), "\n"))
        deletions = [deletion for deletion, _ in refused]


def restore(catalog: Catalog, item: Trashed, to: Address | None = None) -> Restored:
    """Put an item back, or at `to`. A file that has taken its name goes to the trash; a folder is in the way."""
    address, trash = to or item.address, Trash(catalog.project)
    if to is None and item.place != catalog.place(address.connection):
        raise TodError(
            f"{address} was deleted while the variable of {address.connection} named another place. Set that "
            "again, or say where it goes with ",
            Option("restore --to ADDRESS"),
            ".",
        )
    store, content = writable_store(catalog, address), trash.content(item)
    check_new_name(store, address)
    catalog.project.rights.require_write(address)
    restored = Restored(address)
    if store.info(address.path).is_file and content.is_file() and not content.is_symlink():
        with drafting(catalog, address) as draft:
            with content.open("rb") as old, draft.open("wb") as new:
                new.writelines(iter(lambda: old.read(1 << 20), b""))
            saved = publish(catalog, address, draft, "replaced", item.layout)
        restored = Restored(address, saved.trashed, saved.notices)
    else:
        with locked(catalog, address, *_written_in(catalog, address)):
            if taken := store.entry(address.path):
                raise TodError(
                    f"There is now a {taken.kind} at {address}. Restore it elsewhere with ",
                    Option("restore --to ADDRESS"),
                    ".",
                )
            store.move_in(content, address.path, Scratch(catalog.project))
        if item.layout is not None and item.layout != catalog.saved.layout(address):
            catalog.saved.save(address, item.layout)
    _restore_settings(catalog, item, restored)
    trash.forget(item)
    _remember(catalog, address)
    return restored


def _restore_settings(catalog: Catalog, item: Trashed, restored: Restored) -> None:
    for name, text in item.documents.items():
        if not catalog.saved.adopt(name, text, lambda each: moved(each, item.first or item.address, restored.address)):
            aside = catalog.project.file("dataset", name).with_suffix(f".{item.id}.old")
            save_text(aside, text)
            restored.notices.append(
                f"Newer read settings stay in force. The old ones are in {aside.name}, beside them."
            )


def _changeable(catalog: Catalog, address: Address) -> Entry:
    connection = catalog.holder(address)
    connection.require_writable()
    if not address.path:
        raise TodError(f"{address} is a whole connection. Name a file, folder or table in it.")
    catalog.project.rights.require_write(address)
    entry = connection.entry(address.path)
    if entry is None or (connection.holds_files and any(name.startswith(UNLISTED) for name in address.path)):
        raise connection.missing(address.path)
    if isinstance(connection, FileStore):
        connection.refuse_part_of_table(address.path[:-1])
    for suffix in JOURNALS if entry.kind == "file" else ():
        if getattr(connection.entry((*address.path[:-1], address.name + suffix)), "size", 0):
            raise TodError(
                f"{address} is a database whose latest rows may be in {address.name}{suffix}. "
                "Close the programs that use it, or name its whole folder."
            )
    if entry.kind == "sheet":
        raise TodError(f"{address} is a sheet, which tod cannot move or delete. Name its workbook, {address.parent}.")
    return entry


def _written_in(catalog: Catalog, address: Address) -> list[Address]:
    return [each for each in Library.load(catalog.project.whole).writers if address.contains(each)]


def _look_inside(catalog: Catalog, connection: str) -> None:
    """A database's views follow a table that is renamed, and its routines do not."""
    with suppress(TodError):
        catalog.catch_up(connection)


def _remember(catalog: Catalog, address: Address) -> None:
    # The change stands, whatever becomes of the cache.
    with suppress(TodError):
        connection = catalog.holder(address)
        entry = connection.entry(address.path)
        for each in connection.walk(address.path) if entry and entry.is_container else filter(None, [entry]):
            if each.kind != "other":
                catalog.study(each)
