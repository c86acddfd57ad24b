"""What a glob stands for in a move or a deletion."""

from collections.abc import Iterable, Iterator

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.base import Entry
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import Command


def is_pattern(catalog: Catalog, address: Address) -> bool:
    """A name such as `a[1].csv` is no pattern where something has that very name."""
    return address.is_glob and catalog.holder(address).entry(address.path) is None


def expanded(catalog: Catalog, address: Address) -> list[Address]:
    """A folder that matches stands for all that it holds."""
    if not is_pattern(catalog, address):
        return [address]
    connection = catalog.holder(address)

    def matching(container: Address) -> Iterator[Entry]:
        for child in connection.children(container.path):
            if address.matches(child.address):
                yield child
            elif child.is_container and ("**" in address.path or len(child.address.path) < len(address.path)):
                yield from matching(child.address)

    top = connection.entry(address.fixed.path)
    found = list(matching(address.fixed)) if top and top.is_container else []
    if not found:
        raise TodError(f"Nothing matches {address}. See what is there with ", Command("ls", address.fixed), ".")
    return [each.address for each in found]


def outermost(addresses: Iterable[Address]) -> list[Address]:
    """Each once, without those inside another of them."""
    named = dict.fromkeys(addresses)
    return [
        each
        for each in named
        if not any(Address(each.connection, each.path[:depth]) in named for depth in range(len(each.path)))
    ]


def movable(catalog: Catalog, pattern: Address, folder: Address, is_folder: bool) -> list[Address]:
    """What to move into a folder. It is refused whole if a name there would be taken twice."""
    connection = catalog.holder(folder)
    if is_pattern(catalog, folder):
        raise TodError(f"A glob cannot give new names, as {folder} would. Name a folder to move into.")
    if not (is_folder or getattr(connection.entry(folder.path), "is_container", False)):
        raise TodError(f"What a glob matches moves into a folder, and {folder} is none. To make it, write {folder}/.")
    # A glob that starts above the folder also matches what has been put there. One that starts in it moves files up.
    is_upward = folder.contains(pattern.fixed)
    sources = [
        each
        for each in expanded(catalog, pattern)
        if not (each.contains(folder) or (each.parent == folder if is_upward else folder.contains(each)))
    ]
    if not sources:
        raise TodError(f"Nothing outside {folder} matches {pattern}. Name another folder.")
    named: dict[str, Address] = {}
    for source in sources:
        if (twin := named.setdefault(source.name, source)) != source:
            raise TodError(f"{twin} and {source} would get one name, so nothing is moved. Rename one of them first.")
        if connection.entry(folder.child(source.name).path):
            raise TodError(f"{folder.child(source.name)} already exists, so nothing is moved. Move or delete it first.")
    return sources
