"""The web application."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Command, Message, Option
from tod_dagster.server import pages
from tod_dagster.server.dagster_ui import DagsterUi, ToDagster
from tod_dagster.server.errors import Problem, answer_errors
from tod_dagster.server.routes import ROUTERS
from tod_dagster.server.security import sign_in
from tod_dagster.server.security.access import Viewer, declared_roles
from tod_dagster.server.security.gate import Gate
from tod_dagster.server.security.headers import SecurityHeaders
from tod_dagster.server.security.sessions import Sessions
from tod_dagster.server.security.site import Site
from tod_dagster.server.turns import Turns


def create_app(
    project: Project,
    token: str,
    *,
    logged_token: str | None = None,
    host: str = "127.0.0.1",
    dagster: DagsterUi | None = None,
    turns: Turns | None = None,
) -> ASGIApp:
    """`token` signs in as an admin, as does `logged_token` until there is one. The server listens on `host`."""
    app, sessions = api(), Sessions(project, token, logged_token)
    app.state.turns = turns or Turns()
    app.state.project, app.state.sessions, app.state.has_dagster = project, sessions, dagster is not None
    ui = dagster or DagsterUi(
        fault=Message(
            "Dagster is not running. Start ", Command("serve"), " without ", Option("serve --no-dagster"), "."
        )
    )
    both = ToDagster(app, ui, project.root)
    return SecurityHeaders(Gate(both, Site(host, project.settings.serve.url), sessions))


def api() -> FastAPI:
    """The routes alone, which need no project to be described."""
    app = FastAPI(
        title="tod",
        version=version("tod-dagster"),
        openapi_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        responses={"4XX": {"model": Problem}, "5XX": {"model": Problem}},
    )
    answer_errors(app)

    @app.get("/api/openapi.json", include_in_schema=False)
    def description(_: Viewer) -> dict[str, Any]:
        return app.openapi()

    for router in ROUTERS:
        app.include_router(router, prefix="/api")
    app.include_router(sign_in.router)
    app.include_router(pages.router)
    # A route that declares no role stops the server here.
    list(declared_roles(app))
    return app
