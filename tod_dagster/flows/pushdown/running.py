"""A node's turn in a run, where its rows are in a database."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from tod_dagster.connections.base import SnapshotLost
from tod_dagster.connections.sql.warehouse import Settled, Warehouse
from tod_dagster.engine.algebra.binder import binder
from tod_dagster.engine.algebra.remote import Remote
from tod_dagster.engine.algebra.tree import Unlisted
from tod_dagster.engine.plan import Plan, merged
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.spool import Spool, spool
from tod_dagster.engine.sql.syntax import folded, mentioned, parsed
from tod_dagster.flows.compiler.compiling import compile_node
from tod_dagster.flows.compiler.inputs import Proviso
from tod_dagster.flows.compiler.select import Relation, Tally
from tod_dagster.flows.execute_node import Executed, counted, findings_of
from tod_dagster.flows.faults import Fault
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.pushdown.division import warehouse_of
from tod_dagster.flows.pushdown.needs import Needed
from tod_dagster.flows.pushdown.sending import Sender
from tod_dagster.flows.run import Run
from tod_dagster.project.errors import TodError, TransientError

T = TypeVar("T", Spool, Settled)

_EXAMPLE_ROWS = 1000


def narrowly(scan: Scan, needed: Needed, read: Callable[[Scan], T]) -> tuple[Scan, T]:
    """Only the columns and the rows that are needed, and the scan that gave them.

    All rows are read where fewer give another type than the flow was checked with, and where the tests fail. A database
    may refuse so many, or try one on a view's `v::integer` before the view has dropped the rows that are no numbers.
    """
    scan, types = needed.of(scan), {each.name: each.type for each in needed.schema}
    if scan.tests:
        try:
            found = read(scan)
            if all(types.get(each.name) == each.type for each in found.schema):
                return scan, found
        except (TransientError, SnapshotLost):
            raise
        except TodError:
            pass
    scan = replace(scan, tests=())
    return scan, read(scan)


def remote_source(run: Run, flow: Flow, name: str, scan: Scan, needed: Needed) -> Remote:
    """It may raise `Unlisted`."""

    def attempt() -> Remote:
        warehouse = warehouse_of(run.sources, scan.address.connection)
        narrow, settled = narrowly(scan, needed, warehouse.settled)
        remote = Sender(flow, warehouse, warehouse.pinned).source(
            name, narrow, settled.schema.within(needed.around(settled.schema))
        )
        return replace(remote, notices=settled.notices)

    return run.retrying(attempt)


def send_node(run: Run, flow: Flow, name: str, given: Mapping[str, Plan], folder: Path) -> Executed:
    """It may raise `Unlisted`, where its sources' types have turned out otherwise than they were described."""
    remotes = {link: plan.remote for link, plan in given.items() if plan.remote}
    if len(remotes) < len(given):
        raise Unlisted("the rows of an input are not in a database")
    relations = {link: Relation(link, plan.schema, plan.ordered) for link, plan in given.items()}
    compiled = compile_node(flow, name, relations, flow.readers(flow.used), {})
    warehouse = warehouse_of(run.sources, next(iter(remotes.values())).connection)
    with binder() as binding:
        sent = Sender(flow, warehouse, warehouse.pinned).node(name, compiled, remotes, binding)
    found = {}
    for counting in sent.countings:
        (counts,) = warehouse.read(counting.counts).table().to_pylist()
        for asked, rows, count in zip(counting.asked, counting.rows, counts.values(), strict=True):
            if not isinstance(asked, Proviso):
                found[asked] = (count, _examples(run, warehouse, asked, rows, folder) if count else [])
            elif count:
                raise Fault(asked.fault, flow.where)
    findings = (
        *merged(given.values()).findings,
        *findings_of(flow, name, compiled, (found[each] for each in compiled.tallies)),
    )
    plans = {
        link: Plan({}, (), link, compiled.outputs[link].ordered, findings, remote=remote)
        for link, remote in sent.outputs.items()
    }
    return Executed(plans, compiled.steps, {})


def _examples(run: Run, warehouse: Warehouse, tally: Tally, rows: Remote, folder: Path) -> list[str | None]:
    """DuckDB spells them, from the few values that a message may quote."""
    names = mentioned(parsed(f"SELECT {tally.example}") or {})
    if not (shown := [each for each in rows.schema.names if folded(each) in names]):
        return []
    some = spool(warehouse.read(rows.select(shown), _EXAMPLE_ROWS), folder, "examples")
    ((_, examples),) = counted([replace(tally, where="true")], Plan.of(tally.rows.name, some), run.bench)
    return examples


def pulled(run: Run, plan: Plan, needed: Needed | None, folder: Path) -> Plan:
    """With its rows out of their database, if they were in one."""
    if not plan.remote or plan.scan:
        return replace(plan, remote=None)
    remote = plan.remote.select(plan.schema.without(needed.unused if needed else ()).names)

    def attempt() -> Spool:
        return spool(warehouse_of(run.sources, remote.connection).read(remote), folder, plan.output)

    return replace(plan, inputs={plan.output: run.retrying(attempt).within(plan.schema)}, remote=None)
