"""All that is known of what is at an address, short of its rows."""

from dataclasses import dataclass

from tod_dagster.actions.references import users
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.schema_cache import Remembered
from tod_dagster.connections.base import Entry
from tod_dagster.flows.library import Library
from tod_dagster.project.address import Address


@dataclass(frozen=True)
class Description:
    entry: Entry
    known: Remembered
    read_by: list[str]
    """`KIND:NAME` of flows and repositories."""
    written_by: list[str]


def describe(catalog: Catalog, address: Address) -> Description | None:
    """None if nothing is there, and no flow will put anything there."""
    library = Library.load(catalog.project)
    entry = catalog.holder(address).entry(address.path)
    if entry and not entry.is_container:
        known = catalog.study(entry)
    elif entry or address.is_glob or address in library.writers:
        entry = entry or Entry(address, "pattern" if address.is_glob else "planned")
        known = Remembered(address, entry.kind)
    else:
        return None
    read_by = [
        f"flow:{name}"
        for name, flow in library.flows.items()
        if any(each.matches(address) for source in flow.sources.values() for each in source.datasets)
    ]
    read_by += [each for each in users(catalog.project, address) if each.startswith("repository:")]
    written_by = [f"flow:{name}" for target in library.written_in(address) for name in library.writers[target]]
    return Description(entry, known, read_by, list(dict.fromkeys(written_by)))
