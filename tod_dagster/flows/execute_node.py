"""One node's turn, in a run or a preview: it adds its SQL to its inputs' plans, and counts what it must report.

Whatever has several readers is computed once and pinned, so that they agree even under random() or now().
The rest stays SQL, and is fused into its one reader.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tod_dagster.engine.algebra.remote import Remote
from tod_dagster.engine.plan import Finding, Plan, Step, merged
from tod_dagster.engine.spool import Spool, Workbench
from tod_dagster.flows.compiler.compiling import CompiledNode, Learned, compile_node, inputs_of
from tod_dagster.flows.compiler.select import Relation, Tally
from tod_dagster.flows.faults import Fault, Remark
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.nodes.base import MADE
from tod_dagster.project.errors import excerpt, unquoted
from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.project.messages import Message, Place

_EXAMPLES = 3

Count = tuple[int, list[str | None]]
"""How many rows a tally has found, and a few examples."""


@dataclass(frozen=True)
class Placement(WithParts):
    """Where a node runs under `engine: database`."""

    connection: str | None
    """Without one DuckDB runs it, or for a source and a sink the rows pass through tod."""
    reason: Said


@dataclass(frozen=True)
class Executed:
    plans: Mapping[str, Plan]
    """For each output that has a reader."""
    steps: tuple[Step, ...]
    learned: Learned
    placement: Placement | None = None


def source_plan(flow: Flow, name: str, rows: Spool | Remote) -> Plan:
    notices = map(flow.sources[name].dataset.about, rows.notices) if len(flow.sources) > 1 else rows.notices
    rows = replace(rows, notices=tuple(map(unquoted, notices) if name in flow.unmasked else notices))
    plan = Plan({}, (), name, remote=rows) if isinstance(rows, Remote) else Plan.of(name, rows)
    return replace(plan, ordered=flow.sources[name].is_ordered)


def execute_node(
    flow: Flow,
    name: str,
    given: Mapping[str, Plan],
    readers: Counter[str],
    bench: Workbench,
    folder: Path,
    made: Spool | None = None,
) -> Executed:
    """`given` has a plan for each of the node's inputs, and `readers` says how many nodes read each output.

    A computed node has already `made` its rows.
    """
    if made:
        given = {**given, f"{name}.{MADE}": Plan.of(f"{name}.{MADE}", made)}
    node, plan = flow.transforms[name], merged(given.values())
    relations = {link: Relation(link, each.schema, each.ordered) for link, each in given.items()}
    learned: Learned = {}
    if node.unknowns() and not made:
        for link in given:
            plan = plan.pinned(link, bench, folder)
        with inputs_of(flow, name, relations, readers) as inputs, plan.upto(*given).opened(bench) as database:
            learned = node.learn(inputs, lambda sql: database.sql(sql).fetchall())
    compiled = compile_node(flow, name, relations, readers, learned)
    plan = replace(plan, steps=plan.steps + compiled.steps)

    for proviso in compiled.provisos:
        plan = plan.pinned(proviso.rows.name, bench, folder)
        with plan.upto(proviso.rows.name).opened(bench) as database:
            if database.sql(f"SELECT 1 FROM {proviso.rows.sql} WHERE {proviso.where} LIMIT 1").fetchall():
                raise Fault(proviso.fault, flow.where)

    uses = compiled.uses(readers)
    for each in (*given, *(step.name for step in compiled.steps)):
        if uses[each] > 1:
            plan = plan.pinned(each, bench, folder)

    findings = findings_of(flow, name, compiled, counted(compiled.tallies, plan, bench))
    plan = replace(plan, findings=(*plan.findings, *findings))
    read = {link: rows for link, rows in compiled.outputs.items() if readers[link]}
    plans = {link: replace(plan.upto(link), ordered=rows.ordered) for link, rows in read.items()}
    return Executed(plans, compiled.steps, learned)


def findings_of(flow: Flow, name: str, compiled: CompiledNode, counts: Iterable[Count]) -> list[Finding]:
    """`counts` has one for each tally."""
    findings = [Finding(name, _with_setting(each)) for each in compiled.notices]
    for tally, (rows, values) in zip(compiled.tallies, counts, strict=True):
        text = tally.say(rows, ", ".join(map(excerpt, values or [None]))) if rows else ""
        # A broken rule travels on to the sinks, which report it as a check before they stop.
        if tally.stops and rows and not tally.rule:
            raise Fault(Remark(text, name, tally.setting), flow.where)
        if rows or tally.rule:
            said = unquoted(text) if name in flow.unmasked else text
            findings.append(Finding(name, said, rows, tally.rule, tally.stops and rows > 0))
    return findings


def _with_setting(notice: Remark) -> str:
    return Message(Place(setting=notice.setting), ": ", notice.message) if notice.setting else notice.message


def counted(tallies: Sequence[Tally], plan: Plan, bench: Workbench) -> list[Count]:
    if not tallies:
        return []
    queries = (
        f"SELECT coalesce(sum(n), 0), min(example, {_EXAMPLES}) FROM (SELECT CAST({tally.example} AS VARCHAR) "
        f"AS example, count(*) AS n FROM {tally.rows.sql} WHERE {tally.where} GROUP BY 1)"
        for tally in tallies
    )
    with plan.upto(*(tally.rows.name for tally in tallies)).opened(bench) as database:
        return [(rows, values or []) for each in queries for rows, values in database.sql(each).fetchall()]
