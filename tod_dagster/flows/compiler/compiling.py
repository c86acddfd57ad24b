"""A node, or a whole flow, as SQL. It is a function of the sources' schemas: no data is read."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from tod_dagster.engine.plan import Step
from tod_dagster.engine.schema import Schema
from tod_dagster.engine.sql.database import shared
from tod_dagster.flows.compiler.inputs import Inputs, Proviso
from tod_dagster.flows.compiler.select import Relation, Tally
from tod_dagster.flows.faults import Fault, Remark, blaming
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.nodes.base import MADE, Computed

Learned = Mapping[str, Any]
"""The settings of one node that the data decided."""


@dataclass(frozen=True)
class CompiledNode:
    steps: tuple[Step, ...]
    """Its private steps, then its outputs."""
    outputs: Mapping[str, Relation]
    """By link: `NODE` or `NODE.NAME`."""
    tallies: tuple[Tally, ...]
    notices: tuple[Remark, ...]
    provisos: tuple[Proviso, ...] = ()

    def uses(self, readers: Counter[str]) -> Counter[str]:
        """How often each of its steps and inputs is read, given how many nodes read each output."""
        uses = Counter({link: readers[link] for link in self.outputs})
        uses.update(each.rows.name for asked in (self.provisos, self.tallies) for each in asked)
        for step in reversed(self.steps):
            uses.update(step.reads if uses[step.name] else ())
        return uses


@dataclass
class CompiledFlow:
    relations: dict[str, Relation]
    """Every output whose columns are known, by link."""
    nodes: dict[str, CompiledNode] = field(default_factory=dict)
    """Each after its inputs. Those below a fault, or below a schema that was not given, are left out."""
    faults: list[Remark] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    """The nodes whose columns depend on their data."""


def compile_flow(
    flow: Flow,
    schemas: Mapping[str, Schema],
    learned: Mapping[str, Learned] = {},
    confirm: Callable[[str, CompiledNode], None] = lambda name, node: None,
    foresee: Callable[[str], Schema | None] = lambda name: None,
) -> CompiledFlow:
    """`schemas` and `learned` go by node. `confirm` raises the fault of a node whose provisos do not hold.

    `foresee` gives the columns of a computed node that declares none, if it can.
    """
    ordered = {name for name, source in flow.sources.items() if source.is_ordered}
    result = CompiledFlow({name: Relation(name, schema, name in ordered) for name, schema in schemas.items()})
    linked = flow.readers(flow.used or flow.nodes)
    for name, node in flow.transforms.items():
        if not all(link in result.relations for link in flow.inputs(name)):
            continue
        try:
            made = (node.declared() or foresee(name)) if isinstance(node, Computed) else None
            if node.unknowns() and not made and name not in learned:
                result.waiting.append(name)
                continue
            compiled = compile_node(flow, name, with_made(result.relations, name, made), linked, learned.get(name, {}))
            confirm(name, compiled)
            result.nodes[name] = compiled
            result.relations |= compiled.outputs
        except Fault as fault:
            result.faults.append(fault.remark)
    return result


def with_made(relations: Mapping[str, Relation], name: str, made: Schema | None) -> Mapping[str, Relation]:
    """With the rows that a computed node has made."""
    return {**relations, f"{name}.{MADE}": Relation(f"{name}.{MADE}", made)} if made else relations


def compile_node(
    flow: Flow, name: str, relations: Mapping[str, Relation], linked: Collection[str], learned: Learned
) -> CompiledNode:
    """`linked` has the outputs that something reads."""
    with inputs_of(flow, name, relations, linked) as inputs:
        selects = flow.transforms[name].model_copy(update=learned).compile(inputs)
        own = {link: each.part for link, each in flow.outputs.items() if each.node == name}
        outputs = {link: inputs.step(selects[part], link) for link, part in own.items()}
    return CompiledNode(
        tuple(inputs.steps), outputs, tuple(inputs.tallies), tuple(inputs.notices), tuple(inputs.provisos)
    )


@contextmanager
def inputs_of(flow: Flow, name: str, relations: Mapping[str, Relation], linked: Collection[str]) -> Iterator[Inputs]:
    parts = {each.part for link, each in flow.outputs.items() if each.node == name and link in linked}
    links = (*flow.inputs(name), *[f"{name}.{MADE}"] * isinstance(flow.nodes[name], Computed))
    # Temporary tables belong to one cursor, so a node's SQL finds no other node's.
    with blaming(name, where=flow.where), shared().cursor() as database:
        yield Inputs(name, {link: relations[link] for link in links}, parts, database)
