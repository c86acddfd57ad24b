"""What every change to a connection's files has in common: the checks, the lock, and a trashed copy of the old."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.files.trash import Reason, Trash, Trashed
from tod_dagster.catalog.scratch import Scratch
from tod_dagster.connections.files.store import FileStore
from tod_dagster.connections.files.tree import UNLISTED
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError, excerpt, listed
from tod_dagster.project.messages import Command, Message


@dataclass
class Saved:
    """A file with new content."""

    address: Address
    size: int
    stamp: str
    trashed: list[Trashed] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def writable_store(catalog: Catalog, address: Address) -> FileStore:
    connection = catalog.holder(address)
    connection.require_writable()
    if not isinstance(connection, FileStore):
        raise TodError(
            f"{connection.name} holds tables, not files. Put the file in the workspace, then load it with ",
            Command("migrate", "workspace/FILE", "--to", connection.name),
            ".",
        )
    return connection


def check_new_name(store: FileStore, address: Address) -> None:
    """Refuse an address that would be hidden, lead elsewhere, or lie inside a file."""
    for depth, name in enumerate(address.path):
        if not name.strip() or {*name} & {*"/\\"} or any(each < " " or "\ud800" <= each <= "\udfff" for each in name):
            raise TodError(f"{excerpt(name)} cannot name a file or folder. Leave out slashes and control characters.")
        if name.startswith(UNLISTED):
            raise TodError(f"{excerpt(name)} would be hidden from the catalog. Choose a name that starts otherwise.")
        if store.info(address.path[:depth]).is_file:
            raise TodError(f"{store.address(address.path[:depth])} is a file, not a folder. Choose another place.")
    store.location(address.path)
    store.refuse_part_of_table(address.path[:-1])


@contextmanager
def locked(catalog: Catalog, *addresses: Address) -> Iterator[None]:
    """Wait for the runs that write these, and keep others out. One order for all callers rules out a deadlock."""
    with ExitStack() as held:
        for subject in sorted({catalog.holder(each).lock_subject(each.path) for each in addresses}):
            held.enter_context(catalog.project.lock(subject))
        yield


@contextmanager
def drafting(catalog: Catalog, address: Address) -> Iterator[Path]:
    """Where to write a file's new content, under its lock."""
    store = writable_store(catalog, address)
    check_new_name(store, address)
    with locked(catalog, address):
        if not store.info(address.path).is_file and store.entry(address.path):
            raise TodError(f"{address} is a folder. Give the file another name.")
        with store.reaching(), store.draft(address.path, Scratch(catalog.project)) as draft:
            yield draft


def publish(
    catalog: Catalog, address: Address, draft: Path, reason: Reason, layout: Mapping[str, object] | None = None
) -> Saved:
    """Make a draft the file, whose old content goes to the trash. `layout` is to be its saved read settings."""
    store, trash, trashed, notices = writable_store(catalog, address), Trash(catalog.project), [], []
    before = None if layout is None or layout == (saved := catalog.saved.layout(address)) else saved
    if old := store.entry(address.path):
        with trash.receiving(catalog, address, "file", old.size, reason, layout=before) as item:
            store.copy_out(address.path, trash.content(item))
        trashed.append(item)
    store.put(draft, address.path)
    if layout is not None and before is not None:
        where = catalog.saved.save(address, layout)
        keys = sorted(key for key in {*layout, *before} if layout.get(key) != before.get(key))
        notices.append(f"So that {address} reads as it should, {where} has changed: {listed(keys)}.")
    new = store.entry(address.path)
    assert new
    if error := catalog.study(new).error:
        notices.append(Message(f"{address} is saved, but cannot be read as it is. ", error))
    return Saved(address, new.size or 0, new.stamp or "", trashed, notices)
