"""A flow: named nodes, each fed by others."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, Self

from tod_dagster.engine.parameters import Values, names_in
from tod_dagster.engine.slice import Slice
from tod_dagster.flows.faults import Remark
from tod_dagster.flows.nodes.base import Node, Transform
from tod_dagster.flows.nodes.filling import filled_address
from tod_dagster.flows.nodes.sink import Sink
from tod_dagster.flows.nodes.source import Source
from tod_dagster.flows.partitions import PARTITION, RESERVED, ByFile, Partitions
from tod_dagster.flows.schedule import Automation
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import Place, joined
from tod_dagster.project.saving import digest

Engine = Literal["duckdb", "database"]


@dataclass(frozen=True)
class Arguments:
    """What one run of a flow is given."""

    parameters: Mapping[str, object] = field(default_factory=dict)
    partition: str | None = None


class Output(NamedTuple):
    node: str
    part: str
    """Empty for the node's main output."""


@dataclass(frozen=True)
class Flow:
    name: str
    where: str
    """Its file, as messages give it."""
    nodes: Mapping[str, Node]
    """Those that are sound and have only sound ones above them, each after its inputs."""
    description: str | None = None
    faults: tuple[Remark, ...] = ()
    """What is wrong with the others."""
    unsound: Mapping[str, Remark] = field(default_factory=dict)
    """Each of the others, with a fault in or above it."""
    is_blocked: bool = False
    """Whether one of the others is, or may be, a sink."""
    keep_inputs: int = 0
    """How many of its last runs keep what their sources read, for traces."""
    automation: Automation | None = None
    engine: Engine = "duckdb"
    document: Mapping[str, object] = field(default_factory=dict)
    """What it was made from."""
    formerly: tuple[str, ...] = ()
    defaults: Values = field(default_factory=dict)
    partitions: Partitions | None = None
    arguments: Arguments | None = None
    """With all its parameters, once it is bound. Until then its addresses are those of its assets."""
    templates: Mapping[str, Address] = field(default_factory=dict)
    """The addresses that have a parameter, by node."""
    written: Mapping[str, str] = field(default_factory=dict)
    """Each piece of SQL that has a parameter, as its author wrote it."""

    @property
    def varies(self) -> bool:
        return bool(self.defaults or self.partitions)

    @property
    def partition(self) -> str | None:
        return self.arguments.partition if self.arguments else None

    def values(self, arguments: Arguments) -> Values:
        """It takes those of the arguments that it declares."""
        given = arguments.parameters
        values = {
            name: each.given(given[name], name) if name in given else each for name, each in self.defaults.items()
        }
        if self.partitions:
            values |= self.partitions.parameters(arguments.partition or self.partitions.stand_in())
        return values

    def targets_with(self, arguments: Arguments) -> list[Address]:
        """The datasets that such a run would write, without binding it."""
        with suppress(TodError):  # The run says what is wrong with a value.
            values, own = self.values(arguments), self.templates
            return [
                filled_address(own[name], values) if name in own else each.dataset for name, each in self.sinks.items()
            ]
        return self.targets

    def asset(self, dataset: Address) -> Address:
        """The one address for a dataset of a run, whatever its parameters were."""
        return self._assets.get(dataset, dataset)

    @cached_property
    def _assets(self) -> dict[Address, Address]:
        ends = {name: node.dataset for name, node in self.nodes.items() if isinstance(node, Source | Sink)}
        found = {ends[name]: self.asset_of(each) for name, each in self.templates.items() if name in ends}
        queries = (each.named for name, each in self.sources.items() if each.named and name in self.templates)
        return {table: asset for each in queries for table, asset in each.assets.items()} | found

    def asset_of(self, template: Address) -> Address:
        files = self.partitions.files if isinstance(self.partitions, ByFile) else None
        return files if files and template == files.fixed.child(f"${{{PARTITION}}}") else template

    def slice(self, sink: str) -> Slice | None:
        column, key = self.sinks[sink].partition_column, self.partition
        return Slice(column, key, self.partitions.window(key)) if column and key and self.partitions else None

    def keeps_apart(self, sink: str) -> bool:
        """Whether each partition has its own rows or dataset there, so that they can be written in any order."""
        return bool(self.sinks[sink].partition_column or names_partition(self.templates.get(sink)))

    @cached_property
    def sources(self) -> dict[str, Source]:
        """With those that other nodes read for themselves, as `NODE.LABEL`."""
        return {name: node for name, node in self.nodes.items() if isinstance(node, Source)}

    @cached_property
    def transforms(self) -> dict[str, Transform]:
        return {name: node for name, node in self.nodes.items() if isinstance(node, Transform)}

    @cached_property
    def sinks(self) -> dict[str, Sink]:
        return {name: node for name, node in self.nodes.items() if isinstance(node, Sink)}

    @cached_property
    def outputs(self) -> dict[str, Output]:
        """By link: `NODE` or `NODE.NAME`."""
        every = (Output(name, part) for name, node in self.nodes.items() for part in node.outputs)
        return {".".join(filter(None, each)): each for each in every}

    @cached_property
    def used(self) -> list[str]:
        """The nodes that a run needs."""
        return self.upstream(*self.sinks)

    @cached_property
    def unmasked(self) -> frozenset[str]:
        """The nodes that see values which the flow masks: those with a mask, and all above them."""
        return frozenset(self.upstream(*(name for name, node in self.nodes.items() if node.masks)))

    @property
    def targets(self) -> list[Address]:
        return [sink.dataset for sink in self.sinks.values()]

    @property
    def datasets(self) -> list[Address]:
        """What a run reads."""
        return self.reads(*self.sinks)

    @property
    def is_unfinished(self) -> bool:
        return not (self.sinks or self.is_blocked)

    def runnable(self) -> Self:
        """Itself, unless a run is impossible. A fault in a node that feeds no sink does not prevent one."""
        if self.is_blocked:
            raise TodError(joined(fault.at(self.where) for fault in self.faults))
        if not self.sinks:
            raise TodError(
                Place(self.where), ": the flow is unfinished, as it writes nothing. Add a node of type sink."
            )
        if self.keep_inputs and self.unmasked:
            raise TodError(
                Place(self.where), ": keep_inputs would keep the real values that the flow masks. Remove it."
            )
        return self

    def writer_part(self, sink: str) -> str:
        """Ends a sink's names. Each partition is a writer of its own, and so is each value that chooses its rows."""
        read = {
            name for each in self.upstream(sink) if each != sink for name in names_in(str(self.templates.get(each)))
        }
        given = self.arguments.parameters if self.arguments else {}
        own = [*filter(None, [self.partition]), *(given[name] for name in sorted(read) if name in given)]
        return f"/{digest(*own)}" if own else ""

    def writer_names(self, sink: str) -> list[str]:
        """What a sink's target knows it by, and before that. Each is counted, as a flow may get an old name back.

        The node's name, which is easily changed, only tells apart two sinks of one target. Format 1 always had it.
        """
        names = (*self.formerly, self.name)
        is_alone = sum(each.dataset == self.sinks[sink].dataset for each in self.sinks.values()) == 1
        flows = [f"{name}+{count}" if count else name for count, name in enumerate(names)][::-1]
        return [f"{flow}/{node}" for flow in flows for node in (("", sink) if is_alone else (sink,))]

    def inputs(self, name: str) -> tuple[str, ...]:
        """The outputs that feed a node, its own sources included."""
        node = self.nodes[name]
        return (*node.inputs(), *(f"{name}.{label}" for label in node.sources()))

    def upstream(self, *names: str) -> list[str]:
        """Nodes and all that feed them, each after its own inputs."""
        found = set(names)
        for name in reversed(list(self.nodes)):
            if name in found:
                found.update(self.outputs[link].node for link in self.inputs(name))
        return [name for name in self.nodes if name in found]

    def reads(self, *sinks: str) -> list[Address]:
        """The datasets that these sinks' rows come from."""
        sources = (self.sources[name] for name in self.upstream(*sinks) if name in self.sources)
        return list(dict.fromkeys(dataset for source in sources for dataset in source.datasets))

    def repositories(self, *names: str) -> list[str]:
        """Those that these nodes' rows go through."""
        return list(dict.fromkeys(each for name in self.upstream(*names) for each in self.nodes[name].repositories()))

    def readers(self, among: Iterable[str]) -> Counter[str]:
        """How many of these nodes read each output."""
        return Counter(link for name in among for link in self.inputs(name))

    def is_plain_copy(self, source: str) -> bool:
        """Whether a source's rows go straight to one sink, and nowhere else."""
        return self.readers(self.used)[source] == self.readers(self.sinks)[source] == 1


def names_partition(template: Address | None) -> bool:
    return not set(RESERVED).isdisjoint(names_in(str(template)))
