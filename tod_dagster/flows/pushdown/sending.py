"""One node in its database's SQL: its outputs, and the queries for what it must count."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from tod_dagster.connections.sql.warehouse import Warehouse
from tod_dagster.engine.algebra.binder import Binder
from tod_dagster.engine.algebra.remote import Part, Remote
from tod_dagster.engine.algebra.translation import Translation
from tod_dagster.engine.algebra.tree import Unlisted
from tod_dagster.engine.plan import OWN_FAULT
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.flows.compiler.compiling import CompiledNode
from tod_dagster.flows.compiler.inputs import Proviso
from tod_dagster.flows.compiler.select import Tally
from tod_dagster.flows.flow import Flow

_UNSTEADY = (
    "its rows are used more than once, and a source's own SQL could give others each time, as with a LIMIT, a window, "
    "the clock or a function. Do that part in a node"
)


@dataclass(frozen=True)
class Counting:
    """Some of a node's provisos and tallies, over the same rows."""

    asked: Sequence[Proviso | Tally]
    counts: Remote
    """One row, with a count for each."""
    rows: Sequence[Remote]
    """Those that each has counted."""


@dataclass(frozen=True)
class Sent:
    outputs: Mapping[str, Remote]
    """For each that has a reader."""
    countings: Sequence[Counting] = ()


@dataclass(frozen=True)
class Sender:
    """Its methods may raise `Unlisted`. They read no rows, unless `pin` does."""

    flow: Flow
    warehouse: Warehouse
    pin: Callable[[Remote], Part]
    """Computes a last part, where the database keeps results."""

    def source(self, name: str, scan: Scan, schema: Schema, exists: bool = True) -> Remote:
        translation = self._translation(name, {})
        remote = self.warehouse.source(translation, scan, schema, exists)
        return self._steadied(translation, remote) if self._readers[name] > 1 else remote

    def node(self, name: str, compiled: CompiledNode, given: Mapping[str, Remote], binder: Binder) -> Sent:
        translation, uses = self._translation(name, given), compiled.uses(self._readers)
        remotes = {link: self._steadied(translation, each) if uses[link] > 1 else each for link, each in given.items()}
        for link, each in given.items():
            binder.declare(link, each.schema)
        for step in compiled.steps:
            binder.declare(step.name, step.schema)
            if not uses[step.name]:
                continue
            if OWN_FAULT in step.sql:
                raise Unlisted("a value could be rounded where two types meet. Cast them to one type")
            remote = translation.add(step.name, binder.bound(step.sql), step.schema)
            remotes[step.name] = self._steadied(translation, remote) if uses[step.name] > 1 else remote
        asked: list[Proviso | Tally] = [*compiled.provisos, *compiled.tallies]
        countings = []
        for rows in dict.fromkeys(each.rows for each in asked):
            own = [each for each in asked if each.rows == rows]
            counts = ", ".join(f"count(*) FILTER (WHERE {each.where})" for each in own)
            numbers = Schema(tuple(Column(str(at), "BIGINT") for at in range(len(own))))
            met = (binder.bound(f"SELECT * FROM {rows.sql} WHERE {each.where}") for each in own)
            counted = translation.add("", binder.bound(f"SELECT {counts} FROM {rows.sql}"), numbers)
            countings.append(Counting(own, counted, [translation.add("", each, rows.schema) for each in met]))
        return Sent({link: remotes[link] for link in compiled.outputs if self._readers[link]}, countings)

    @property
    def _readers(self) -> Counter[str]:
        return self.flow.readers(self.flow.used)

    def _translation(self, name: str, given: Mapping[str, Remote]) -> Translation:
        return Translation(self.warehouse, self.warehouse.database.name, name, list(self.flow.nodes).index(name), given)

    def _steadied(self, translation: Translation, remote: Remote) -> Remote:
        """For rows that several statements read, which must agree."""
        if remote.is_steady:
            return remote
        if not self.warehouse.keeps_results:
            raise Unlisted(_UNSTEADY)
        translation.parts[remote.view.part] = self.pin(remote)
        return replace(remote, parts=translation.parts).pruned()
