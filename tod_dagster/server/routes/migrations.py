"""Migrations: the dry run, and the real one."""

import fastapi
from anyio import from_thread
from fastapi import APIRouter
from pydantic import BaseModel

from tod_dagster.actions import runs
from tod_dagster.actions.migrate.forecast import Forecast, forecasts, sketch
from tod_dagster.actions.migrate.request import Request
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.reuse import reusing_drivers
from tod_dagster.connections.structure.model import Level
from tod_dagster.flows.run import RunRequest
from tod_dagster.layouts.reading import formats
from tod_dagster.project.errors import TodError
from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.server.routes.sequences import Timing
from tod_dagster.server.security.access import Editor

router = APIRouter(prefix="/migrations", tags=["migrations"])

_READ_AT_ONCE = 100


class MigrationPlan(BaseModel, WithParts):
    name: str
    remembered: Request | None
    """None for a new migration."""
    schedule: Timing | None
    follows: bool
    structure: Level
    """The one in force."""
    copies: list[Forecast]
    is_sketch: bool
    """Whether the copies still lack their columns, notices and errors."""
    changes: list[str]
    notices: list[Said]


class Migrated(BaseModel):
    name: str
    run_id: str | None


@router.get("/formats")
def list_formats(_: Editor) -> list[str]:
    return formats()


@router.post("/plan")
def plan_migration(visit: Editor, call: fastapi.Request, order: Request, may_sketch: bool = False) -> MigrationPlan:
    """It writes nothing. With `may_sketch` it answers at once where reading every source would take long."""
    from tod_dagster.actions.migrate.plan import plan

    catalog = Catalog(visit.project)
    with reusing_drivers():
        planned = plan(catalog, order)
        is_sketch, copies = may_sketch and len(planned.copies) > _READ_AT_ONCE, []
        for each in map(sketch, planned.copies) if is_sketch else forecasts(catalog, planned):
            # The form asks again at each edit, and drops its earlier question.
            if not is_sketch and from_thread.run(call.is_disconnected):
                raise TodError("Nobody waits for this plan.")
            copies.append(each)
    return MigrationPlan(
        name=planned.name,
        remembered=planned.earlier and Request.of(planned.earlier),
        schedule=planned.schedule and Timing(**planned.schedule.model_dump()),
        structure=planned.migration.structure or "columns",
        follows=planned.follows,
        copies=copies,
        is_sketch=is_sketch,
        changes=planned.changes,
        notices=planned.notices,
    )


@router.post("")
def migrate(visit: Editor, order: Request, run: bool = True) -> Migrated:
    from tod_dagster.actions.migrate import save

    catalog = Catalog(visit.project)
    with reusing_drivers():
        planned = save.migrate(catalog, order, will_run=run)
    visit.subjects.append(planned.name)
    return Migrated(name=planned.name, run_id=runs.start(visit.project, planned.name, RunRequest()).id if run else None)
