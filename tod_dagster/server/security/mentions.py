"""What a document touches, from its plain values, so that one which is unfinished or broken is judged too."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ruamel.yaml.error import YAMLError

from tod_dagster.lineage.ids import kind_of, name_of
from tod_dagster.project.address import Address
from tod_dagster.project.composer import MAX_BYTES
from tod_dagster.project.documents import plain_yaml
from tod_dagster.project.errors import TodError
from tod_dagster.project.rights import PRIVATE, RUNS_CODE, Content, Governed, Touched

ANY = "*"
"""For a repository that a parameter may choose."""


@dataclass(frozen=True)
class Mentions:
    touched: Touched
    strays: frozenset[Address] = frozenset()
    """Any other text that looks like an address. It counts if its connection exists, whichever setting holds it."""
    gives_parameters: bool = False


def mentions(kind: Governed, content: Content) -> Mentions:
    return _of_file(kind, content) if isinstance(content, bytes) else _of_values(kind, content)


@lru_cache(maxsize=20_000)
def _of_file(kind: Governed, content: bytes) -> Mentions:
    try:
        if kind == "graph":
            return _of_graph(json.loads(content))
        if len(content) <= MAX_BYTES and isinstance(document := plain_yaml().load(content) or {}, dict):
            return _of_values(kind, document)
    except (YAMLError, TodError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    words = content.decode(errors="replace").replace('"', " ").replace("'", " ").split()
    return Mentions(Touched(is_unbounded=True), frozenset(_address(w) for w in words if w.startswith(PRIVATE)))


def _of_values(kind: Governed, document: Mapping[str, Any]) -> Mentions:
    nodes = [each for each in _part(document, "nodes").values() if isinstance(each, Mapping)]
    migration, every = _part(document, "migration"), list(_settings(document))
    reads = [each.get("dataset") for each in nodes if each.get("type") == "source"]
    reads += [_part(document, key).get("files") for key in ("partitions", "when")]
    reads += [
        *_many(migration.get("sources")),
        *(str(each).partition("#")[0] for each in _many(document.get("columns"))),
    ]
    writes = [each.get("dataset") for each in (document, *nodes) if each.get("type") != "source" or each is document]
    writes += [migration.get("to")]
    # Following a log makes a slot in the source.
    writes += reads if any(each.get("changes") not in (None, "compare") for each in (migration, *nodes)) else []
    # A migration's flows are loaded together, and under its masks, whichever sequence runs them.
    steps = _many([*_many(document.get("steps")), *_part(migration, "flows").values()])
    lookups = _settings([[{"repository": each.get("repository")}, each.get("rules")] for each in nodes])
    touched = Touched(
        frozenset(map(_address, filter(None, reads))),
        frozenset(map(_address, filter(None, writes))),
        frozenset(map(str, steps if kind == "sequence" else ())),
        frozenset(
            ANY if "$" in f"{key}{value}" else str(value)
            for key, value in lookups
            if "$" in str(key) or (key == "repository" and value)
        ),
        any(each.get("type") in RUNS_CODE for each in nodes),
    )
    texts = (each for pair in every for each in pair if isinstance(each, str) and "/" in each)
    # Read settings must not be hidden by a path in them, or their dataset would be read without them.
    strays = frozenset(map(_address, texts if kind in ("flow", "sequence") else ()))
    return Mentions(touched, strays - touched.reads - touched.writes, bool(document.get("parameters")))


def _of_graph(graph: Mapping[str, Any]) -> Mentions:
    ids = {each for node in graph["nodes"] for each in (node["id"], node.get("parent")) if each}
    ids |= {*graph.get("start", ()), *(edge["by"] for edge in graph["edges"] if edge.get("by"))}
    ids = {each for each in ids if not each.startswith("node:")}
    places = (each.removeprefix("procedure:") for each in ids if kind_of(each) in ("dataset", "column", "procedure"))
    touched = Touched(
        reads=frozenset(_address(each.partition("#")[0]) for each in places),
        steps=frozenset(name_of(each) for each in ids if kind_of(each) in ("flow", "sequence")),
        repositories=frozenset(name_of(each) for each in ids if kind_of(each) == "repository"),
    )
    return Mentions(touched)


def _settings(value: object, key: object = None) -> Iterator[tuple[object, object]]:
    """Each plain value at any depth, after the key that holds it or its list."""
    if isinstance(value, Mapping):
        for name, each in value.items():
            yield name, None
            yield from _settings(each, name)
    elif isinstance(value, list | tuple | set):
        for each in value:
            yield from _settings(each, key)
    else:
        yield key, value.decode(errors="replace") if isinstance(value, bytes) else value


def _address(value: object) -> Address:
    """What does not parse stands for the whole of the connection that it starts with."""
    try:
        return Address.parse(str(value))
    except TodError:
        return Address(str(value).partition("/")[0])


def _many(value: object) -> list[object]:
    values = list(value) if isinstance(value, list | tuple | set | Mapping) else [value] if value else []
    return [each.decode(errors="replace") if isinstance(each, bytes) else each for each in values]


def _part(mapping: Mapping[str, Any], key: str) -> Mapping[Any, Any]:
    return part if isinstance(part := mapping.get(key), Mapping) else {}
