"""The nodes that adding datasets to a flow makes."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal, get_args

from tod_dagster.engine.parameters import escaped
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.sql.exact import common_type
from tod_dagster.layouts.reading import stem
from tod_dagster.project.address import Address
from tod_dagster.project.documents import slug
from tod_dagster.project.messages import Message, Setting

Addition = Literal["standalone", "prepared", "union", "join", "enriched", "enrichment"]
ADDITIONS: tuple[Addition, ...] = get_args(Addition)


@dataclass(frozen=True)
class Newcomer:
    addition: Addition
    dataset: Address
    schema: Schema


@dataclass(frozen=True)
class _Rows:
    node: str
    schema: Schema
    titles: tuple[str, ...]
    """The names of the datasets that they come from."""


@dataclass(frozen=True)
class Waiting:
    """A node of the flow that a newcomer can complete."""

    name: str
    settings: Mapping[str, Any]
    linked: _Rows | None = None
    """The one input that a join or an enrichment has so far."""


@dataclass
class Added:
    taken: set[str]
    waiting: dict[str, Waiting] = field(default_factory=dict)
    """By type. The next node of that type takes its place."""
    nodes: dict[str, dict[str, Any]] = field(default_factory=dict)
    """As the flow's document spells them. One that the flow already has gains these settings."""
    notices: list[str] = field(default_factory=list)

    def add(self, name: str, **settings: Any) -> str:
        names = (name if number == 1 else f"{name}_{number}" for number in count(1))
        known = self.waiting.pop(settings["type"], None)
        name = known.name if known else next(each for each in names if each not in self.taken)
        self.taken.add(name)
        # What the user has already set outranks a proposal.
        own = {key: value for key, value in known.settings.items() if value and key != "inputs"} if known else {}
        self.nodes[name] = settings | own
        return name


def waiting_for(
    additions: Collection[Addition], nodes: Mapping[str, Any], schema_of: Callable[[str], Schema | None]
) -> dict[str, Waiting]:
    """The last node of each type that lacks what these additions bring. A union takes more until something reads it."""
    nodes = {name: node for name, node in nodes.items() if isinstance(node, Mapping)}
    links = [node.get(setting) for node in nodes.values() for setting in ("input", "left", "right", "donor", "inputs")]
    read = {str(link) for each in links for link in (each if isinstance(each, list) else [each])}
    halves = {"join": ("left", "right")} if "join" in additions else {}
    if ("enriched" in additions) != ("enrichment" in additions):
        halves["enrich"] = ("donor", "input") if "enriched" in additions else ("input", "donor")
    found = {}
    for name, node in nodes.items():
        kind = str(node.get("type"))
        if kind == "union" and name not in read and isinstance(node.get("inputs"), list):
            found[kind] = Waiting(name, node)
        elif kind in halves and halves[kind][1] not in node:
            link = str(node.get(halves[kind][0]))
            if schema := schema_of(link):
                found[kind] = Waiting(name, node, _Rows(link, schema, (link, re.sub(r"_\d+$", "", link))))
    return found


def nodes_for(newcomers: Sequence[Newcomer], taken: Collection[str], waiting: Mapping[str, Waiting] = {}) -> Added:
    """`taken` has the names of the flow's nodes so far."""
    added = Added({name.lower() for name in taken}, dict(waiting))
    groups: dict[Addition, list[_Rows]] = {addition: [] for addition in ADDITIONS}
    for each in newcomers:
        title = slug(stem(each.dataset.name if not each.dataset.is_glob else each.dataset.fixed.name))
        node = added.add(
            f"_{title}" if title[0].isdigit() else title, type="source", dataset=escaped(str(each.dataset))
        )
        groups[each.addition].append(_Rows(node, each.schema, (title,)))
        if each.addition == "prepared":
            added.add(f"{node}_prepared", type="prepare", input=node, steps=[])
    if groups["union"]:
        earlier = waiting["union"].settings["inputs"] if "union" in waiting else ()
        added.add("stacked", type="union", inputs=[*earlier, *(each.node for each in groups["union"])])
    linked = {kind: [each.linked] for kind, each in waiting.items() if each.linked}
    if groups["join"]:
        _join(added, *linked.get("join", ()), *groups["join"])
    _enrich(added, groups["enriched"] or linked.get("enrich", []), groups["enrichment"] or linked.get("enrich", []))
    return added


def _join(added: Added, left: _Rows, *others: _Rows) -> None:
    if not others:
        name = added.add("joined", type="join", left=left.node)
        added.notices.append(f"Node {name} is unfinished: give it a right input and keys.")
    for right in others:
        keys = _keys(left, right)
        name = added.add("joined", type="join", left=left.node, right=right.node, keys=keys, how="left")
        if not keys:
            added.notices.append(
                Message(
                    f"Node {name} is unfinished: no names match in {left.node} and {right.node}. Set ",
                    Setting("keys", "node"),
                    ".",
                )
            )
        gained = (column for column in right.schema if column.name.lower() not in map(str.lower, left.schema.names))
        left = _Rows(name, Schema((*left.schema, *gained)), left.titles + right.titles)


def _enrich(added: Added, receivers: list[_Rows], donors: list[_Rows]) -> None:
    for donor in () if receivers else donors:
        name = added.add(f"with_{donor.node}", type="enrich", donor=donor.node)
        added.notices.append(f"Node {name} is unfinished: give it an input and conditions.")
    for receiver in receivers:
        if not donors:
            name = added.add(f"{receiver.node}_enriched", type="enrich", input=receiver.node)
            added.notices.append(f"Node {name} is unfinished: give it a donor and conditions.")
        name = receiver.node
        for donor in donors:
            conditions = [{"column": ours, "donor_column": theirs} for ours, theirs in _keys(receiver, donor).items()]
            score = {"score_column": f"{donor.node}_score"} if donors[1:] else {}
            settings = {"input": name, "donor": donor.node, "conditions": conditions, **score}
            name = added.add(f"{receiver.node}_enriched", type="enrich", **settings)
            if not conditions:
                added.notices.append(
                    Message(
                        f"Node {name} is unfinished: no names match in {donor.node}. Set ",
                        Setting("conditions", "node"),
                        ".",
                    )
                )


def _keys(left: _Rows, right: _Rows) -> dict[str, str]:
    """The first found of: `customer_id` for the `id` of customers, a primary key, names like `id`, any name."""
    pairs = [(ours, theirs) for ours in left.schema for theirs in right.schema if common_type(ours.type, theirs.type)]
    referring = [(a, b) for a, b in pairs if _refers(a, b, right.titles) or _refers(b, a, left.titles)]
    alike = [(a, b) for a, b in pairs if _plain(a.name) == _plain(b.name)]
    primary = [(a, b) for a, b in alike if b.name in right.schema.key]
    coded = [(a, b) for a, b in alike if re.search(r"(^|[_ ])(?i:id|key|code|sku|ref)$|[a-z]I[Dd]$", a.name)]
    # Each table has an id of its own, so a longer name is the likelier link.
    named = [(a, b) for a, b in coded if _plain(a.name) != "id"]
    found = referring[:1] or (primary if len(primary) == len(right.schema.key) else []) or named or coded or alike
    return {ours.name: theirs.name for ours, theirs in found}


def _refers(column: Column, target: Column, titles: tuple[str, ...]) -> bool:
    stems = {_plain(each) for title in titles for each in (title, title.removesuffix("s"), re.sub("ies$", "y", title))}
    return _plain(column.name) in {each + _plain(target.name) for each in stems}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold()) or name
