"""The way from `/dagster` to Dagster's UI."""

from dataclasses import dataclass
from pathlib import Path

import anyio
from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tod_dagster.server.errors import Refusal
from tod_dagster.server.security.access import require
from tod_dagster.server.security.gate import POLICY_VIOLATION, refuse
from tod_dagster.server.security.rights import sees_dagster

PREFIX = "/dagster"
_NOTEBOOKS = (f"{PREFIX}/notebook", f"{PREFIX}/dagit/notebook")
"""These read a notebook from any folder."""
_RUN_ICONS = "/favicon-run-"
"""A run's page asks for these without the prefix."""
_WAIT_SECONDS = 60
_NOT_ALL = (
    "Dagster's UI withholds nothing, so it is for those who may read every connection. The app shows your own runs."
)
_PRIVATE = (
    "Dagster's UI withholds nothing, and a flow, a repository or a past run uses another account's private folder. "
    "The app shows your own runs. An admin can let you into that folder, or delete what uses it."
)


@dataclass
class DagsterUi:
    """Filled in once Dagster has loaded, or has failed to."""

    app: ASGIApp | None = None
    fault: str | None = None


class ToDagster:
    """Middleware, because Dagster's app expects its prefix in the path and a mount would take it off."""

    def __init__(self, app: ASGIApp, ui: DagsterUi, root: Path) -> None:
        self.app, self.ui, self.root = app, ui, root

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path", "").startswith(_RUN_ICONS):
            scope = {**scope, "path": PREFIX + scope["path"]}
        if not f"{scope.get('path')}/".startswith(f"{PREFIX}/"):
            return await self.app(scope, receive, send)
        connection = HTTPConnection(scope)
        try:
            app = await self._app_for(connection)
        except Refusal as refusal:
            return await refuse(refusal, connection, receive, send)

        async def while_allowed() -> Message:
            """A websocket takes queries for as long as it is open."""
            message = await receive()
            is_over = message["type"] == "websocket.receive" and not await self._sees_all(connection)
            return {"type": "websocket.disconnect", "code": POLICY_VIOLATION} if is_over else message

        return await app(scope, while_allowed, send)

    async def _sees_all(self, connection: HTTPConnection) -> bool:
        return await run_in_threadpool(sees_dagster, connection.state.account, self.root)

    async def _app_for(self, connection: HTTPConnection) -> ASGIApp:
        path, method = connection.scope["path"].rstrip(), connection.scope.get("method")
        # Its logs quote the data, so it is not for viewers.
        require(connection.state.account, "admin" if path in _NOTEBOOKS else "reader")
        if not await self._sees_all(connection):
            raise Refusal(403, _PRIVATE if connection.state.account.is_at_least("reader") else _NOT_ALL)
        if path == f"{PREFIX}/graphql" and method in ("GET", "HEAD"):
            # Dagster would run a mutation from a link.
            raise Refusal(405, "Send GraphQL with POST.", {"Allow": "POST"})
        if path == PREFIX and method:
            return RedirectResponse(f"{PREFIX}/")
        is_page = "text/html" in connection.headers.get("accept", "")
        with anyio.move_on_after(0 if is_page else _WAIT_SECONDS):
            while not (self.ui.app or self.ui.fault):
                await anyio.sleep(0.1)
        if self.ui.app:
            return self.ui.app
        if self.ui.fault:
            raise Refusal(503, self.ui.fault)
        raise Refusal(503, "Dagster is loading the project. This page opens when it has.", {"Refresh": "2"})
