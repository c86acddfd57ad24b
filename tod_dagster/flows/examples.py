"""The run that stands for all of a flow's runs, when it is previewed, checked or traced."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.flows.document import bound_flow
from tod_dagster.flows.flow import Arguments, Flow
from tod_dagster.flows.nodes.filling import filled_address
from tod_dagster.flows.partitions import ByFile
from tod_dagster.project.errors import TodError, listed, nearest
from tod_dagster.project.messages import Option

_TRIED = 50


def example(catalog: Catalog, flow: Flow, asked: Arguments | None = None) -> Flow:
    """Bound to its defaults, and to its last partition whose datasets exist."""
    if not (asked or flow.varies) or flow.arguments:
        return flow
    asked = asked or Arguments()
    refuse_unknown(asked.parameters, flow.name, flow.defaults)
    if asked.partition and not flow.partitions:
        raise TodError(f"{flow.name} has no partitions. Leave out ", Option("flow preview --partition"), ".")
    if not flow.partitions:
        return bound_flow(catalog.project, flow, asked)
    keys = flow.partitions.chosen(catalog, [asked.partition]) if asked.partition else flow.partitions.keys(catalog)
    if not keys and isinstance(flow.partitions, ByFile):
        raise NoFiles(f"{flow.partitions.files} has no files yet. Put one there to see its columns.")
    tried = [Arguments(asked.parameters, key) for key in keys[::-1][:_TRIED] or [flow.partitions.stand_in()]]
    return bound_flow(catalog.project, flow, next((each for each in tried if _is_fed(catalog, flow, each)), tried[0]))


class NoFiles(TodError):
    """A flow has a partition for each file, and there is none."""


def refuse_unknown(given: Iterable[str], owner: str, known: Collection[str]) -> None:
    for name in (each for each in given if each not in known):
        hint = nearest(name, known) or (f" It has {listed(known)}." if known else " It has none.")
        raise TodError(f"{owner} has no parameter {name}.{hint}")


def _is_fed(catalog: Catalog, flow: Flow, arguments: Arguments) -> bool:
    values = flow.values(arguments)
    with suppress(TodError):
        read = (filled_address(each, values) for name, each in flow.templates.items() if name in flow.sources)
        return all(catalog.browse(each) for each in read)
    return False
