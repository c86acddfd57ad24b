"""The documents that name a dataset: finding them, and pointing them at its new address."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ruamel.yaml.comments import CommentedMap

from tod_dagster.connections.base import Connection
from tod_dagster.connections.paths import real_path, saved_path
from tod_dagster.flows.document import draft_from
from tod_dagster.flows.nodes.query_tables import Named
from tod_dagster.layouts.reading import stem
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Kind, Project

_KINDS: tuple[Kind, ...] = ("flow", "repository", "sequence", "term")


def moved(address: Address, old: Address, new: Address) -> Address:
    return new.child(*address.path[len(old.path) :]) if old.contains(address) else address


def users(project: Project, address: Address) -> list[str]:
    """`KIND:NAME` of all that names the address, something in it, or a folder or glob that takes it in."""
    found, documents = [], list(_documents(project))
    for kind, name, document in documents:
        queries = _queries(project, name, document) if kind == "flow" else {}
        # A query reads its own tables, and not all of its schema.
        others = {
            **document,
            "nodes": {key: each for key, each in _part(document, "nodes").items() if key not in queries},
        }
        is_queried = any(_is_named_by(each, address) for each in queries.values())
        if is_queried or any(address.contains(each) or each.matches(address) for _, _, each in _places(others)):
            found.append(f"{kind}:{name}")
    through = [
        f"flow:{name}"
        for kind, name, document in documents
        if kind == "flow" and any(f"repository:{each}" in found for each in _repositories(document))
    ]
    return sorted({*found, *through})


def nested_connections(project: Project, holder: Connection, address: Address) -> dict[str, Address]:
    """The connections whose own file or folder is at the address or in it, such as a SQLite file in the workspace."""
    found = {}
    for name in project.names("connection"):
        with suppress(TodError):
            saved = project.read("connection", name).get("path")
            path = holder.path_of(real_path(saved, project)) if isinstance(saved, str) else None
            if path and address.contains(holder.address(path)):
                found[name] = holder.address(path)
    return found


def repoint_connection(project: Project, name: str, location: str) -> str:
    with project.edit("connection", name) as document:
        document["path"] = saved_path(location, project)
    return project.where("connection", name)


def repoint(project: Project, old: Address, new: Address, notices: list[str]) -> list[str]:
    """Change every mention of `old`, or of something in it, keeping comments. Gives the documents that changed."""
    changed, readable = [], set()
    # Those that the account may not see follow too, untold.
    seen, project = {(kind, name) for kind in _KINDS for name in project.names(kind)}, project.whole
    for kind, name, plain in _documents(project):
        readable.add((kind, name))
        named = [address for _, _, address in _places(plain)]
        for whole in dict.fromkeys(each for each in named if not old.contains(each)):
            if kind in ("flow", "repository") and (kind, name) in seen and whole.matches(old) != whole.matches(new):
                effect = f"no longer takes in {old.name}" if whole.matches(old) else f"now takes in {new.name}"
                notices.append(f"The {kind} {name} reads {whole}, which {effect}.")
        for node, query in _queries(project, name, plain).items() if kind == "flow" and (kind, name) in seen else ():
            if _is_named_by(query, old):
                notices.append(f"The query of node {node} in the flow {name} still names {old.name}. Change it.")
        if any(map(old.contains, named)):
            with project.edit(kind, name) as document:
                _repoint(document, old, new)
            changed += [project.where(kind, name)] if (kind, name) in seen else []
    for kind, name in sorted(seen - readable):
        if str(old).encode() in project.file(kind, name).read_bytes():
            notices.append(f"{project.where(kind, name)} is not valid YAML, so it still names {old}. Change it.")
    return changed


def _repoint(document: dict[str, Any], old: Address, new: Address) -> None:
    for holder, key, address in list(_places(document)):
        if not old.contains(address):
            continue
        text = str(moved(address, old, new))
        if isinstance(holder, CommentedMap) and key not in ("dataset", "files", "to", "columns"):
            # The address is the key itself.
            position, comment = list(holder).index(key), holder.ca.items.pop(key, None)
            holder.insert(position, text, holder.pop(key))
            if comment:
                holder.ca.items[text] = comment
        else:
            # A term's column keeps its name.
            is_column = key == "columns" or holder is document.get("columns")
            holder[key] = f"{text}#{holder[key].partition('#')[2]}" if is_column else text
    # A migration's keys and cursors are `TABLE=COLUMNS`.
    tables = {str(old): str(new), old.name: new.name, stem(old.name): stem(new.name)}
    for choices in (each.get(setting) for each in _migrations(document) for setting in ("keys", "cursors")):
        for index, choice in enumerate(choices if isinstance(choices, list) else ()):
            table, _, columns = str(choice).rpartition("=")
            if table in tables:
                choices[index] = f"{tables[table]}={columns}"  # type: ignore[index]


def _documents(project: Project) -> Iterator[tuple[Kind, str, dict[str, Any]]]:
    """As plain YAML, so that an unfinished or broken flow follows a renaming too."""
    for kind in _KINDS:
        for name in project.names(kind):
            try:
                yield kind, name, project.read(kind, name)
            except TodError:
                continue


def _queries(project: Project, name: str, document: dict[str, Any]) -> dict[str, Named]:
    """By node, what a flow's sound queries name."""
    nodes = _part(document, "nodes")
    own = {key: nodes[key] for key in nodes if _part(nodes, key).get("type") == "source" and "query" in nodes[key]}
    with suppress(TodError):
        sources = draft_from(project, name, {**document, "nodes": own}).sources if own else {}
        return {key: each.named for key, each in sources.items() if each.named}
    return {}


def _is_named_by(query: Named, address: Address) -> bool:
    if address.contains(query.container):
        return True
    return any(address.contains(each) or query.is_same(each, address) for each in query.datasets)


def _places(document: dict[str, Any]) -> Iterator[tuple[Any, Any, Address]]:
    """Each address, after the mapping or list that holds it and its key there."""
    nodes = _part(document, "nodes")
    holders = (document, *(_part(nodes, name) for name in nodes))
    places: list[tuple[Any, Any, object]] = [(each, "dataset", each.get("dataset")) for each in holders]
    places += [(each, "files", each.get("files")) for each in (_part(document, "partitions"), _part(document, "when"))]
    for migration in _migrations(document):
        sources, flows = migration.get("sources"), _part(migration, "flows")
        places += [(migration, "to", migration.get("to")), *((flows, key, key) for key in flows)]
        places += [(sources, index, each) for index, each in enumerate(sources)] if isinstance(sources, list) else []
    columns = document.get("columns")
    if isinstance(columns, list):
        places += [(columns, index, str(each).partition("#")[0]) for index, each in enumerate(columns)]
    elif isinstance(columns, str):
        places.append((document, "columns", columns.partition("#")[0]))
    for holder, key, text in places:
        if isinstance(text, str):
            with suppress(TodError):
                yield holder, key, Address.parse(text)


def _migrations(document: dict[str, Any]) -> list[dict[str, Any]]:
    """A sequence's migration, and its earlier states for the datasets that have left it."""
    migration = _part(document, "migration")
    left = migration.get("left")
    return [migration, *(each for each in (left if isinstance(left, list) else ()) if isinstance(each, dict))]


def _repositories(value: object) -> Iterator[object]:
    if isinstance(value, dict):
        yield value.get("repository")
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from _repositories(each)


def _part(mapping: dict[str, Any], key: str) -> dict[str, Any]:
    part = mapping.get(key)
    return part if isinstance(part, dict) else {}
