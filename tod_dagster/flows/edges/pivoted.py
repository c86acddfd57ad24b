"""Columns whose names are values: those that a pivot found in the data, in its target and in all that lies below.

Runs record such names in `.tod/pivoted.json`. It is no cache, as the names outlast their flow: in its targets, in past
runs and in saved graphs. Below a pivot that is in a flow today, a name must also be known not to be one.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.feeds import Feed
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.library import Library
from tod_dagster.flows.nodes.filling import as_glob, is_template
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project
from tod_dagster.project.saving import save_text

_FILE = "pivoted.json"


@dataclass
class _Names:
    pivoted: set[str] = field(default_factory=set)
    plain: set[str] = field(default_factory=set)
    """Those that someone wrote."""

    def __ior__(self, other: "_Names") -> Self:
        self.pivoted |= other.pivoted
        self.plain |= other.plain
        return self


class _Judge:
    """Tells the names of one dataset apart, also where a target has changed their letter case or punctuation."""

    def __init__(self, names: _Names, doubts_the_rest: bool) -> None:
        self._pivoted, self._plain = {_words(each): each for each in names.pivoted}, set(map(_words, names.plain))
        self._doubts_the_rest = doubts_the_rest

    def is_pivoted(self, name: str) -> bool:
        if (words := _words(name)) in self._pivoted or words in self._plain:
            return words in self._pivoted
        # A join puts a prefix before a name, and SQL names a column after its expression.
        return self._doubts_the_rest or any(own in words or name.endswith(each) for own, each in self._pivoted.items())


class PivotedNames:
    """With `asks_databases`, a view is judged by its current definition."""

    def __init__(self, catalog: Catalog, flows: Iterable[Flow], asks_databases: bool = False) -> None:
        self._catalog, self._recorded = catalog, _load(catalog.project)
        self._reads: dict[Address, list[Address]] = defaultdict(list, {each: [] for each in self._recorded})
        self._open: set[Address] = set()
        """The targets of pivots that list no values."""
        for flow in flows:
            for name, sink in flow.sinks.items():
                self._reads[sink.dataset] += flow.reads(name)
                self._open |= {sink.dataset} if _has_open_pivot(flow, flow.upstream(name)) else set()
        self._inside: dict[Address, list[Address]] = defaultdict(list)
        for target in self._reads:
            for depth in range(len(target.path)):
                self._inside[Address(target.connection, target.path[:depth])].append(target)
        self._templates = {each: as_glob(each) for each in self._reads if is_template(each)}
        self._origins = self._open | self._recorded.keys()
        self._unasked = {each.connection for each in self._reads if asks_databases}
        self._parents: dict[Address, set[Address]] = {}
        self._judges: dict[Address, _Judge | None] = {}

    @classmethod
    def of(cls, catalog: Catalog) -> Self:
        library = Library.load(catalog.project)
        return cls(catalog, (library.drafts | library.flows).values(), asks_databases=True)

    def has(self, dataset: Address, column: str) -> bool:
        judge = self._judge(dataset)
        return judge is not None and judge.is_pivoted(column)

    def reach(self, dataset: Address) -> bool:
        """Whether it lies below such a pivot, so that the SQL and the rules that made it may spell those names."""
        return self._judge(dataset) is not None

    def nodes_reached(self, flow: Flow) -> set[str]:
        """Those whose settings may spell such a name."""
        reached = {name for name, source in flow.sources.items() if any(map(self.reach, source.datasets))}
        for name in flow.nodes:
            feeders = [flow.outputs[link].node for link in flow.inputs(name)]
            reached |= {name} if reached.intersection(feeders) or _has_open_pivot(flow, feeders) else set()
        return reached | (flow.unsound.keys() if self._origins or _has_open_pivot(flow, flow.nodes) else set())

    def written(self, target: Address, feed: Feed) -> _Names:
        """The columns that a run writes, if any pivot lies above."""
        if not (below := self._below_a_pivot(target)):
            return _Names()
        names = self._gathered(below)
        names.pivoted.update(feed.pivoted)
        for edge in feed.edges:
            if edge.role == "copy" and edge.column and edge.target and self.has(edge.dataset, edge.column):
                names.pivoted.add(edge.target)
        own = set(filter(_Judge(names, doubts_the_rest=False).is_pivoted, feed.columns))
        return _Names({*feed.pivoted, *own}, set(feed.columns) - own)

    def _judge(self, dataset: Address) -> _Judge | None:
        if dataset not in self._judges and (below := self._below_a_pivot(dataset)):
            names = self._gathered(below)
            for target in below & self._open:
                # It may have been written where no record was kept, as by another copy of the project.
                known = self._recorded.get(target, _Names()).plain.union(*map(self._columns, self._reads[target]))
                names.pivoted.update(filter(_Judge(_Names(plain=known), True).is_pivoted, self._columns(target)))
            self._judges[dataset] = _Judge(names, doubts_the_rest=bool(below & self._open))
        return self._judges.get(dataset)

    def _gathered(self, below: set[Address]) -> _Names:
        names = _Names()
        for each in below:
            names |= self._recorded.get(each, _Names())
            names.plain.update(*map(self._columns, self._parents[each] - below))
        return names

    def _below_a_pivot(self, dataset: Address) -> set[Address]:
        """Of a dataset and all above it, those that a pivot has written or lies above."""
        children: dict[Address, list[Address]] = {dataset: []}
        waiting = [dataset] if self._origins else []
        while waiting:
            here = waiting.pop()
            if here not in self._parents:
                self._parents[here] = set(self._feeding(here)) - {here}
            # One that has been found to have no pivot above it is not searched again.
            for parent in (each for each in self._parents[here] if self._judges.get(each, True)):
                waiting += [] if parent in children else [parent]
                children.setdefault(parent, []).append(here)
        below = self._origins & children.keys()
        waiting = list(below)
        while waiting:
            new = set(children[waiting.pop()]) - below
            below |= new
            waiting += new
        self._judges |= dict.fromkeys(children.keys() - below)
        return below

    def _feeding(self, dataset: Address) -> Iterator[Address]:
        yield from self._reads.get(dataset, ())
        yield from filter(dataset.matches, self._inside.get(dataset.fixed, ()))
        yield from [dataset.parent] if dataset.parent in self._reads else ()
        yield from (each for each, glob in self._templates.items() if glob.matches(dataset) or dataset.matches(glob))
        if is_template(dataset):
            yield from filter(as_glob(dataset).matches, self._reads)
        known = self._catalog.schemas.recall(dataset)
        if known is None or not known.kind.endswith("view"):
            yield from (each for feed in (known.feeds if known else ()) for each in feed.reads)
            return
        if dataset.connection in self._unasked:
            self._unasked.remove(dataset.connection)
            with suppress(TodError):
                self._catalog.catch_up(dataset.connection)
        feeds = (self._catalog.schemas.recall(dataset) or known).feeds
        yield from (each for feed in feeds for each in feed.reads)
        if not any(feed.reads or not feed.unresolved for feed in feeds):
            # What it reads is not known.
            yield from self._inside.get(Address(dataset.connection), ())

    def _columns(self, dataset: Address) -> list[str]:
        known = self._catalog.schemas.recall(dataset)
        return known.schema.names if known and known.schema else []


def remember_names(catalog: Catalog, flow: Flow, sink: str, feed: Feed) -> None:
    """Before a run publishes them."""
    target = flow.sinks[sink].dataset
    if (names := PivotedNames(catalog, [flow]).written(target, feed)) != _Names():
        _add(catalog.project, dict.fromkeys((target, flow.asset(target)), names))


def move_names(project: Project, source: Address, target: Address) -> None:
    """The old address keeps them too, as past runs and saved graphs name it."""
    own = {each: names for each, names in _load(project).items() if source.contains(each)}
    if own:
        _add(project, {target.child(*each.path[len(source.path) :]): names for each, names in own.items()})


def _has_open_pivot(flow: Flow, nodes: Collection[str]) -> bool:
    return any(flow.transforms[name].unknowns() for name in nodes if name in flow.transforms)


def _words(name: str) -> str:
    """With a space before and after each."""
    words = re.findall(r"[^\W_]+", name.casefold())
    return f" {' '.join(words or [name])} "


def _load(project: Project) -> dict[Address, _Names]:
    try:
        kept = json.loads((project.private / _FILE).read_bytes())
        return {Address.parse(each): _Names(set(own["pivoted"]), set(own["plain"])) for each, own in kept.items()}
    except (FileNotFoundError, ValueError):
        return {}


def _add(project: Project, added: dict[Address, _Names]) -> None:
    with project.lock("pivoted"):
        kept = _load(project)
        for dataset, names in added.items():
            kept[dataset] = kept.get(dataset, _Names())
            kept[dataset] |= names
        plain = {str(each): {"pivoted": sorted(own.pivoted), "plain": sorted(own.plain)} for each, own in kept.items()}
        save_text(project.private / _FILE, json.dumps(plain))
