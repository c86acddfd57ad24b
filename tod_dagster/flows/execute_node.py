"""One node's turn, in a run or a preview: it adds its SQL to its inputs' plans, and counts what it must report.

Whatever has several readers is computed once and pinned, so that they agree even under random() or now().
The rest stays SQL, and is fused into its one reader.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tod_dagster.engine.plan import Finding, Plan, Step, merged
from tod_dagster.engine.spool import Spool, Workbench
from tod_dagster.flows.compiler.compiling import Learned, compile_node, inputs_of
from tod_dagster.flows.compiler.select import Relation, Tally
from tod_dagster.flows.faults import Fault, Remark
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.nodes.base import MADE
from tod_dagster.project.errors import excerpt, unquoted
from tod_dagster.project.messages import Message, Place

_EXAMPLES = 3


@dataclass(frozen=True)
class Executed:
    plans: Mapping[str, Plan]
    """For each output that has a reader."""
    steps: tuple[Step, ...]
    learned: Learned


def source_plan(flow: Flow, name: str, pinned: Spool) -> Plan:
    if len(flow.sources) > 1:
        dataset = flow.sources[name].dataset
        pinned = replace(pinned, notices=tuple(map(dataset.about, pinned.notices)))
    if name in flow.unmasked:
        pinned = replace(pinned, notices=tuple(map(unquoted, pinned.notices)))
    return replace(Plan.of(name, pinned), ordered=flow.sources[name].is_ordered)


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

    uses = Counter({link: readers[link] for link in compiled.outputs})
    uses.update(tally.rows.name for tally in compiled.tallies)
    for step in reversed(compiled.steps):
        uses.update(step.reads if uses[step.name] else ())
    for each in (*given, *(step.name for step in compiled.steps)):
        if uses[each] > 1:
            plan = plan.pinned(each, bench, folder)

    findings = [Finding(name, _with_setting(each)) for each in compiled.notices]
    for tally, finding in _counted(name, compiled.tallies, plan, bench):
        # A broken rule travels on to the sinks, which report it as a check before they stop.
        if finding.stops and not finding.rule:
            raise Fault(Remark(finding.text, name, tally.setting), flow.where)
        if finding.rows or finding.rule:
            findings.append(replace(finding, text=unquoted(finding.text)) if name in flow.unmasked else finding)
    plan = replace(plan, findings=(*plan.findings, *findings))
    read = {link: rows for link, rows in compiled.outputs.items() if readers[link]}
    plans = {link: replace(plan.upto(link), ordered=rows.ordered) for link, rows in read.items()}
    return Executed(plans, compiled.steps, learned)


def _with_setting(notice: Remark) -> str:
    return Message(Place(setting=notice.setting), ": ", notice.message) if notice.setting else notice.message


def _counted(node: str, tallies: tuple[Tally, ...], plan: Plan, bench: Workbench) -> list[tuple[Tally, Finding]]:
    if not tallies:
        return []
    found = []
    with plan.upto(*(tally.rows.name for tally in tallies)).opened(bench) as database:
        for tally in tallies:
            ((rows, values),) = database.sql(
                f"SELECT coalesce(sum(n), 0), min(example, {_EXAMPLES}) FROM (SELECT CAST({tally.example} AS VARCHAR) "
                f"AS example, count(*) AS n FROM {tally.rows.sql} WHERE {tally.where} GROUP BY 1)"
            ).fetchall()
            text = tally.say(rows, ", ".join(map(excerpt, values or [None]))) if rows else ""
            found.append((tally, Finding(node, text, rows, tally.rule, tally.stops and rows > 0)))
    return found
