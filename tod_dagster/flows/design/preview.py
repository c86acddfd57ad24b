"""Design mode: any node's output, computed from samples by the very steps that a run takes."""

from collections import Counter
from dataclasses import replace

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.scratch import Scratch
from tod_dagster.engine.budget import Budget
from tod_dagster.engine.plan import Finding, Plan, StepError
from tod_dagster.engine.rows import SAMPLE_ROWS, Rows
from tod_dagster.engine.spool import Bench
from tod_dagster.flows.design.samples import computed, sample
from tod_dagster.flows.document import owner
from tod_dagster.flows.examples import example
from tod_dagster.flows.execute_node import execute_node, source_plan
from tod_dagster.flows.faults import Fault, Remark, blaming
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.library import naming_writers
from tod_dagster.flows.nodes.base import Computed
from tod_dagster.project.errors import TodError, listed, nearest

SAMPLE_NOTICE = f"This is a sample, made from the first {SAMPLE_ROWS:,} rows of each source. A run reads them all."


def preview_node(
    catalog: Catalog, flow: Flow, link: str, limit: int | None, trust_tables: bool = False, reuse: bool = False
) -> Rows:
    """The first rows of an output, or of a sink's input. An error in a node is a `Fault`.

    With `reuse`, a function is called again only if its code, its settings or its inputs have changed.
    """
    flow = example(catalog, flow)
    link = flow.sinks[link].input if link in flow.sinks else link
    _require(flow, link)
    # With two readers each output is computed in its own node's turn, so an error names that node.
    readers = Counter(dict.fromkeys([*flow.readers(flow.nodes), link], 2))
    plans: dict[str, Plan] = {}
    budget = Budget.of_preview(catalog.project.settings)
    with budget.applied(), Scratch(catalog.project).folder() as scratch:
        bench = Bench(scratch, catalog.project.settings.memory, catalog.project)
        for name in flow.upstream(flow.outputs[link].node):
            with blaming(name, where=flow.where), naming_writers(catalog.project), budget.applied():
                if name in flow.sources:
                    plans[name] = source_plan(flow, name, sample(catalog, flow.sources[name], bench, trust_tables))
                    continue
                given = {each: plans[each] for each in flow.inputs(name)}
                try:
                    is_computed = isinstance(flow.nodes[name], Computed)
                    made = computed(catalog.project, flow, name, given, bench, reuse) if is_computed else None
                    plans |= execute_node(flow, name, given, readers, bench, bench.scratch, made).plans
                except StepError as error:
                    raise TodError(error.cause) from None
        rows = plans[link].read(bench).head(limit)
        batches = list(rows.data)
    notices = [SAMPLE_NOTICE, *rows.notices, *(_said(each) for each in plans[link].findings if each.text)]
    if flow.partition:
        notices.insert(1, f"It is of the partition {flow.partition}.")
    unknown = [name for name in flow.upstream(flow.outputs[link].node) if name in flow.transforms]
    notices += [
        f"Node {name}: its {listed(settings)} come from the sample, so a run may give more columns."
        for name in unknown
        if (settings := flow.transforms[name].unknowns())
    ]
    return replace(rows, data=iter(batches), notices=notices)


def _require(flow: Flow, link: str) -> None:
    if link in flow.outputs:
        return
    if above := flow.unsound.get(owner(link, flow.unsound)):
        raise Fault(above, flow.where)
    known = [*flow.outputs, *flow.sinks, *flow.unsound]
    hint = nearest(link, known) or (f" There are: {listed(known, 20)}." if known else "")
    raise Fault(Remark(f"there is no node or output {link}.{hint}"), flow.where)


def _said(finding: Finding) -> str:
    return f"A run would stop. {finding}" if finding.stops else str(finding)
