"""A flow's design without the values that its settings quote, for someone who may see no data."""

import re
from collections.abc import Collection, Mapping
from functools import cache, partial
from typing import Any

from tod_dagster.flows.nodes.registry import NODES

HIDDEN = "…"
_LINKS = ("input", "repository", "function")
_COLUMNS = ("column", "donor_column")
_OPEN = ("type", "description", "dataset")
_QUOTES_A_VALUE = re.compile(r"['$]|\b\d|--|/\*")
_MAY_QUOTE_A_VALUE = re.compile(rf'{_QUOTES_A_VALUE.pattern}|["#]|//')
"""In the SQL of any database."""


@cache
def node_schema(kind: str) -> dict[str, Any]:
    return NODES[kind].model_json_schema()


def outline(document: Mapping[str, Any], nameless: Collection[str]) -> dict[str, Any]:
    """Names, links and choices stay, and so does SQL without a literal. `document` is as forms take it.

    The nodes that are `nameless` show no column's name either, and so no SQL.
    """
    nodes = {}
    for name, settings in document["nodes"].items():
        root = node_schema(settings["type"]) if str(settings.get("type")) in NODES else {}
        has_names = name not in nameless
        kept = {key: settings[key] for key in (*_OPEN, *["columns"] * has_names) if key in settings}
        nodes[name] = _masked(settings, root, root, has_names) | kept
    return {"description": document.get("description"), "nodes": nodes}


def _masked(value: Any, schema: Any, root: Mapping[str, Any], has_names: bool) -> Any:
    variants, masked = _variants(schema, root), partial(_masked, root=root, has_names=has_names)
    if isinstance(value, list):
        return [masked(each, {"anyOf": [one.get("items") for one in variants]}) for each in value]
    if isinstance(value, dict):
        own = max(variants, key=lambda each: len(value.keys() & each.get("properties", {})), default={})
        if "propertyNames" in own:
            inner = own.get("additionalProperties")
            return {key if has_names else HIDDEN: masked(each, inner) for key, each in value.items()}
        known = own.get("properties", {})
        return {key: masked(each, known[key]) for key, each in value.items() if key in known}
    for each in variants:
        kind = each.get("x-tod")
        is_bare_sql = kind in ("expression", "query") and not _QUOTES_A_VALUE.search(str(value))
        is_bare_sql |= kind == "database_query" and not _MAY_QUOTE_A_VALUE.search(str(value))
        if (has_names and (is_bare_sql or kind in _COLUMNS)) or kind in _LINKS or value in each.get("enum", ()):
            return value
    return value if value is None or isinstance(value, bool) else HIDDEN


def _variants(schema: Any, root: Mapping[str, Any]) -> list[dict[str, Any]]:
    if not isinstance(schema, dict):
        return []
    if "$ref" in schema:
        return [root["$defs"][schema["$ref"].rpartition("/")[2]]]
    return [each for one in schema["anyOf"] for each in _variants(one, root)] if "anyOf" in schema else [schema]
