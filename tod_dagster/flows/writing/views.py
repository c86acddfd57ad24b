"""A view is copied as a view if the target's then gives the source's rows. Otherwise it becomes a table."""

from collections.abc import Callable
from dataclasses import replace

from tod_dagster.connections.structure.parts import Untranslatable
from tod_dagster.flows.nodes.sink import Sink
from tod_dagster.flows.run import Run
from tod_dagster.flows.writing.results import Written
from tod_dagster.flows.writing.staging import Delivery
from tod_dagster.flows.writing.verification import Unverified
from tod_dagster.project.messages import Message


def write_view(run: Run, delivery: Delivery, write: Callable[[Delivery], Written]) -> Written:
    sink, carrying = delivery.sink, delivery.carrying
    design, target = carrying.design, run.catalog.holder(sink.dataset)
    assert design
    assert design.relation.view
    held = target.entry(sink.dataset.path)
    if held and held.kind == "materialized view":
        if not design.relation.view.is_populated:
            return Written(("Left empty, as it has not been refreshed in the source either.",), skipped=True)
        run.retrying(lambda: target.refresh_view(sink.dataset.path))
    try:
        if not held and design.relation.view.is_materialized:
            raise Untranslatable("The target could not make it.")
        whole = as_whole(sink).model_copy(update={"verify": "count" if carrying.is_counted else "values"})
        return write(replace(delivery, sink=whole))
    except Unverified as error:
        reason = f"In the target its query gives other rows{f', in column {error.column}' if error.column else ''}."
    except Untranslatable as error:
        reason = str(error)
    if held and carrying.is_kept:
        return Written((Message(reason, " It stays as it is."),), skipped=True)
    return write(
        replace(delivery, carrying=replace(carrying, design=replace(design, view_fault=reason, is_premade=False)))
    )


def as_whole(sink: Sink) -> Sink:
    """A view has all of its rows, whatever mode its sink would write a table in."""
    return Sink(input=sink.input, dataset=sink.dataset, mode="replace", min_rows=sink.min_rows, names=sink.names)
