"""What a sequence's `when` waits for, and the triggers that could never rest."""

from collections.abc import Iterator
from contextlib import suppress

from tod_dagster.flows.library import Library
from tod_dagster.flows.nodes.filling import as_glob
from tod_dagster.flows.order import cycle_in, flows_of, unfold
from tod_dagster.flows.partitions import ByFile
from tod_dagster.flows.sequence import Arrival
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import Code


def targets_of(library: Library, name: str) -> list[Address]:
    return [target for flow in flows_of(library, unfold(library, name)) for target in flow.targets]


def upstream_of(library: Library, name: str) -> list[Address]:
    """The assets that a sequence reads and does not write itself."""
    read = (dataset for flow in flows_of(library, unfold(library, name)) for dataset in flow.datasets)
    own, every = set(targets_of(library, name)), (each for one in read for each in (one, *library.writing_in(one)))
    return [each for each in dict.fromkeys(every) if each not in own]


def check_trigger(library: Library, name: str) -> None:
    waking: dict[str, list[str]] = {}
    triggered = [other for other, each in library.sequences.items() if each.when not in (None, "changes")]
    for other in triggered if name in triggered else ():
        with suppress(TodError):
            waking[other] = [each for each in triggered if _wakes(library, each, other)]
    while cycle := cycle_in(waking):
        if name in cycle:
            raise TodError(
                f"{library.project.where('sequence', name)}: it would run for ever, as each of "
                f"{' -> '.join(cycle)} writes what the next waits for. Write elsewhere, or remove a ",
                Code("when"),
                ".",
            )
        waking[cycle[0]] = []


def _wakes(library: Library, writer: str, waiter: str) -> bool:
    when, written = library.sequences[waiter].when, targets_of(library, writer)
    if isinstance(when, Arrival):
        named = (*written, *_named_targets(library, writer))
        return any(when.files.matches(each) or as_glob(each) == when.files for each in named)
    return not set(written).isdisjoint(upstream_of(library, waiter))


def _named_targets(library: Library, name: str) -> Iterator[Address]:
    """With their parameters filled in. A glob's own pattern stands for the keys of its files."""
    for step in unfold(library, name):
        if flow := library.flows.get(step.flow):
            files = flow.partitions.files if isinstance(flow.partitions, ByFile) else None
            key = "/".join(files.path[len(files.fixed.path) :]) if files else None
            yield from flow.targets_with(step.arguments({}, key))
