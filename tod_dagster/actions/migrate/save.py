"""Writing a migration's flows and its sequence."""

from tod_dagster.actions.migrate.plan import Plan, plan
from tod_dagster.actions.migrate.request import Request
from tod_dagster.actions.sequences import forget_pause
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.flows.edges.updating import update_edges
from tod_dagster.flows.library import Library
from tod_dagster.flows.writing.following import release_unused
from tod_dagster.project.documents import inline
from tod_dagster.project.home import dagster_home


def migrate(catalog: Catalog, request: Request, will_run: bool = False) -> Plan:
    """Plan and save. If another request has taken names meanwhile, as its twin would, plan again."""
    project = catalog.project
    before, planned = (project.names("flow"), project.names("sequence")), plan(catalog, request)
    with project.lock("migrations"):
        if before != (project.names("flow"), project.names("sequence")):
            planned = plan(catalog, request)
        _save(catalog, planned, will_run)
    planned.notices += release_unused(catalog)
    return planned


def _save(catalog: Catalog, plan: Plan, will_run: bool) -> None:
    """A flow that leaves the sequence keeps its file, which may hold the user's edits."""
    project = catalog.project
    asked = plan.migration.model_dump(mode="json", exclude={"flows"})
    project.rights.require_save("sequence", plan.name, {"migration": asked})
    dagster_home(project)
    for copy in plan.copies:
        if not (copy.document or copy.edits or copy.remasked):
            continue
        with project.edit("flow", copy.flow.name) as flow:
            flow.update(copy.document or {})
            for part, edits in ((flow["nodes"][copy.sink_name], copy.edits), (flow["nodes"], copy.remasked)):
                for key, value in edits.items():
                    if value is None:
                        del part[key]
                    else:
                        part[key] = value

    with project.edit("sequence", plan.name) as sequence:
        scheduled = sequence.get("schedule")
        steps = sequence.setdefault("steps", [])
        for flow_name in set(plan.dropped) & set(steps):
            steps.remove(flow_name)
        present = set(steps)
        steps.extend(copy.flow.name for copy in plan.copies if copy.flow.name not in present)
        if plan.schedule is None:
            sequence.pop("schedule", None)
        elif sequence.get("schedule") != plan.schedule.model_dump():
            sequence["schedule"] = inline(plan.schedule.model_dump())
        if plan.follows:
            sequence["when"] = "changes"
        elif sequence.get("when") == "changes":
            del sequence["when"]
        remembered = plan.migration.model_dump(mode="json", exclude_defaults=True)
        if sequence.get("migration") != remembered:
            sequence["migration"] = remembered
    if scheduled and scheduled != sequence.get("schedule"):
        forget_pause(project, plan.name)
    # A run traces its flows by itself.
    if not will_run:
        update_edges(catalog, Library.load(project))
