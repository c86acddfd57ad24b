"""A sequence unfolded: its flows in the order in which they run."""

import heapq
from collections import ChainMap, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import TypeVar

from tod_dagster.engine.parameters import Value
from tod_dagster.flows.examples import refuse_unknown
from tod_dagster.flows.flow import Arguments, Flow
from tod_dagster.flows.library import Library
from tod_dagster.flows.partitions import Partitions
from tod_dagster.flows.run import RunRequest
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError, listed, nearest
from tod_dagster.project.messages import Command, Message

T = TypeVar("T", bound=Hashable)
Trail = tuple[str, ...]
"""The sequences that lead to a flow, outermost first, and then the flow."""


@dataclass(frozen=True)
class Step:
    flow: str
    sequences: tuple[str, ...] = ()
    """Those that hold it, outermost first."""
    stopping: tuple[tuple[frozenset[str], frozenset[str]], ...] = ()
    """For each sequence around it that stops on a failure: its flows, and those of the step that holds this one."""
    parameters: Mapping[str, object] = field(default_factory=dict)
    """What those sequences give it. An outer one has the last word."""

    def arguments(self, parameters: Mapping[str, str], partition: str | None) -> Arguments:
        return Arguments({**self.parameters, **parameters}, partition)

    @property
    def halted_by(self) -> frozenset[str]:
        """The flows whose failure skips this one, though it does not read what they write."""
        return frozenset().union(*(every - own for every, own in self.stopping))


def unfold(library: Library, name: str) -> list[Step]:
    trails: dict[str, Trail] = {}
    _gather(library, (name,), trails)
    _refuse_shared_targets(library, name, trails)
    feeders = {flow: [each for each in _feeders(library, flow) if each in trails] for flow in trails}
    steps, members = [], _members(trails)
    for flow in ordered(feeders, {}):
        trail = trails[flow]
        stopping = [
            (members[trail[:depth]], members[trail[: depth + 1]])
            for depth, sequence in enumerate(trail[:-1], 1)
            if library.sequences[sequence].on_failure == "stop"
        ]
        given = ChainMap(*(library.sequences[each].parameters for each in trail[:-1]))
        steps.append(Step(flow, trail[:-1], tuple(stopping), dict(given)))
    _check_parameters(library, steps)
    _refuse_unlike_partitions(library, name, steps)
    return steps


def _check_parameters(library: Library, steps: Sequence[Step]) -> None:
    for name in dict.fromkeys(each for step in steps for each in step.sequences if library.sequences[each].parameters):
        given, own = library.sequences[name].parameters, [step.flow for step in steps if name in step.sequences]
        flows = [library.flows[each] for each in own if each in library.flows]
        try:
            if len(flows) == len(own):
                refuse_unknown(given, "It", dict.fromkeys(each for flow in flows for each in flow.defaults))
            for flow in flows:
                flow.values(Arguments(given))
        except TodError as error:
            raise TodError(f"{library.project.where('sequence', name)}: ", error) from None


def _refuse_unlike_partitions(library: Library, name: str, steps: Sequence[Step]) -> None:
    kinds = {flow.partitions: flow.name for flow in flows_of(library, steps) if flow.partitions}
    if len(kinds) > 1:
        raise TodError(
            f"{library.project.where('sequence', name)}: a run has one partition, and {listed(kinds.values())} "
            "have different ones. Give them the same, or put them in separate sequences."
        )


def flows_of(library: Library, steps: Iterable[Step]) -> list[Flow]:
    """Those that load."""
    return [library.flows[step.flow] for step in steps if step.flow in library.flows]


def partitions_of(library: Library, steps: Iterable[Step]) -> Partitions | None:
    return next((flow.partitions for flow in flows_of(library, steps) if flow.partitions), None)


def keep_apart(library: Library, steps: Iterable[Step]) -> bool:
    """Whether their partitions can run at once, as no two write the same rows."""
    return all(flow.keeps_apart(name) for flow in flows_of(library, steps) for name in flow.sinks)


def parameters_of(library: Library, steps: Iterable[Step]) -> dict[str, Value]:
    """What a run can be given, each with the value that it has otherwise: its first flow's."""
    found: dict[str, Value] = {}
    for step in (each for each in steps if each.flow in library.flows):
        flow = library.flows[step.flow]
        values = flow.values(Arguments(step.parameters))
        found |= {name: values[name] for name in flow.defaults if name not in found}
    return found


def check_request(library: Library, steps: Sequence[Step], request: RunRequest) -> None:
    refuse_unknown(request.parameters, "This run", parameters_of(library, steps))
    bound(library, steps, request)


def bound(library: Library, steps: Sequence[Step], request: RunRequest) -> Library:
    """The library as a run of these steps has it."""
    varying = [step for step in steps if step.flow in library.flows and library.flows[step.flow].varies]
    if not varying:
        return library
    given = {step.flow: step.arguments(request.parameters, request.partition) for step in varying}
    library = library.bound(given)
    if twice := _shared_target(flows_of(library, steps)):
        raise TodError(f"With these parameters {twice} Give other values.")
    return library


def _gather(library: Library, trail: Trail, trails: dict[str, Trail]) -> None:
    name = trail[-1]
    if name in library.broken_sequences:
        raise TodError(library.broken_sequences[name])
    where = library.project.where("sequence", name)
    for step in library.sequences[name].steps:
        if step in library.flows or step in library.broken_flows:
            trails.setdefault(step, (*trail, step))
        elif step in trail:
            raise TodError(f"{where}: it holds itself: {' -> '.join((*trail, step))}. Remove one of those steps.")
        elif step in library.sequences or step in library.broken_sequences:
            _gather(library, (*trail, step), trails)
        else:
            hint = nearest(step, [*library.flows, *library.sequences]) or " Remove the step."
            raise TodError(f"{where}: the step {step} is neither a flow nor a sequence.{hint}")


def _refuse_shared_targets(library: Library, name: str, trails: Mapping[str, Trail]) -> None:
    if twice := _shared_target(library.flows[flow] for flow in trails if flow in library.flows):
        raise TodError(f"{library.project.where('sequence', name)}: {twice} Put them in separate sequences.")


def _shared_target(flows: Iterable[Flow]) -> str | None:
    writers: dict[Address, str] = {}
    for flow in flows:
        for target in flow.targets:
            if (other := writers.setdefault(target, flow.name)) != flow.name:
                return f"both {other} and {flow.name} write {target}."
    return None


def _feeders(library: Library, flow: str) -> list[str]:
    return library.feeders(flow) if flow in library.flows else []


def ordered(feeders: Mapping[T, Collection[T]], parents: Mapping[T, Collection[T]]) -> list[T]:
    """As listed, except that each comes after its feeders and, short of a cycle, after its parents."""
    wished = {each: set(parents.get(each, ())) for each in feeders}
    while cycle := cycle_in(graph := {each: [*own, *wished[each]] for each, own in feeders.items()}):
        for parent, child in pairwise(cycle):
            wished[child].discard(parent)
    sorter, given = TopologicalSorter(graph), list(feeders)
    sorter.prepare()
    position = {each: index for index, each in enumerate(given)}
    ready: list[int] = []
    order = []
    while sorter.is_active():
        for each in sorter.get_ready():
            heapq.heappush(ready, position[each])
        order.append(given[heapq.heappop(ready)])
        sorter.done(order[-1])
    return order


def cycle_in(graph: Mapping[T, Iterable[T]]) -> list[T]:
    """Any one, from a member round to that member again."""
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def _members(trails: Mapping[str, Trail]) -> dict[Trail, frozenset[str]]:
    """The flows that each start of a trail leads to."""
    found = defaultdict(list)
    for flow, trail in trails.items():
        for depth in range(1, len(trail) + 1):
            found[trail[:depth]].append(flow)
    return {start: frozenset(flows) for start, flows in found.items()}


def steps_of(library: Library, name: str) -> list[Step]:
    if fault := library.broken_sequences.get(name) or library.broken_flows.get(name):
        raise TodError(fault)
    if name in library.flows:
        return [Step(name)]
    if name in library.sequences:
        return unfold(library, name)
    known = [*library.sequences, *library.flows]
    hint = nearest(name, known) or (
        f" There are: {listed(known)}." if known else Message(" Make some with ", Command("migrate"), ".")
    )
    raise TodError(f"There is no flow or sequence named {name}.", hint)
