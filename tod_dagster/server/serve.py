"""`tod serve`: one port, and all that stands behind it."""

import asyncio
import errno
import os
import secrets
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial

import uvicorn
from filelock import Timeout

from tod_dagster.catalog.scratch import clear_leftovers
from tod_dagster.project.accounts import Accounts
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Command, Option
from tod_dagster.server.app import create_app
from tod_dagster.server.dagster_ui import DagsterUi
from tod_dagster.server.processes.logs import log_this_process
from tod_dagster.server.processes.supervisor import supervising
from tod_dagster.server.security.site import is_loopback
from tod_dagster.server.turns import Turns

_GRACE_SECONDS = 3


class _Server(uvicorn.Server):
    """As it stops, requests that only read end at once, changes have a little time, and nothing can hold it up."""

    def __init__(self, config: uvicorn.Config, turns: Turns) -> None:
        super().__init__(config)
        self._turns = turns
        # The event loop waits for its threads, and a driver may block one for ever.
        self._last_resort = threading.Timer(_GRACE_SECONDS + 2, os._exit, [0])

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        try:
            super().run(sockets)
        finally:
            self._last_resort.cancel()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._last_resort.start()
        self._turns.stop(changes_too=False)
        asyncio.get_running_loop().call_later(_GRACE_SECONDS - 1, partial(self._turns.stop, changes_too=True))
        await super().shutdown(sockets)


def serve(
    project: Project,
    host: str,
    port: int,
    with_dagster: bool,
    show: Callable[[str], None],
    tell: Callable[[str], None],
    is_logged: bool,
) -> None:
    """Serve until interrupted. `show` gets the link, which a log may keep, and `tell` what else is worth a line."""
    url, turns = project.settings.serve.url, Turns()
    # A proxy logs the URLs that it passes on.
    is_logged = is_logged or url is not None
    logged_token = secrets.token_urlsafe(24) if is_logged and not Accounts(project).may_have_admin() else None
    # A shell starts a background job with SIGINT ignored, and runs would inherit that and could not be cancelled.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt), _alone(project), _listening(host, port) as listener, _token(project) as token:
        log_this_process(project)
        clear_leftovers(project)
        ui = DagsterUi() if with_dagster else None
        config = uvicorn.Config(
            create_app(project, token, logged_token=logged_token, host=host, dagster=ui, turns=turns),
            log_config=None,
            access_log=False,
            server_header=False,
            # Without a proxy, X-Forwarded-For is whatever a guesser of passwords likes.
            proxy_headers=url is not None,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        config.load()
        shown = logged_token if is_logged else token
        until = " until an admin account exists" if is_logged else ""
        advice = f"This link signs you in as an admin{until}:" if shown else "Sign in with your account at:"
        tell(f"Serving {project.root}. Ctrl-C stops it. {advice}")
        show(f"{url or _url(host, listener)}/{f'?token={shown}' if shown else ''}")
        if url:
            tell(f"It listens on {_url(host, listener)}.")
        if not is_loopback(host) and not (url or "").startswith("https:"):
            tell("Passwords and data cross the network unencrypted. Put a TLS proxy in front, and set serve.url.")
        with supervising(project, ui, tell) if ui else nullcontext():
            try:
                _Server(config, turns).run([listener])
            finally:
                tell("Stopping.")


@contextmanager
def _alone(project: Project) -> Iterator[None]:
    try:
        held = project.lock("serve").acquire(blocking=False)
    except Timeout:
        raise TodError(
            Command("serve"), " is already running for this project. Use that one, or stop it first."
        ) from None
    with held:
        yield


@contextmanager
def _token(project: Project) -> Iterator[str]:
    """A new one, which scripts find in a file that only this user can read."""
    token, file = secrets.token_urlsafe(24), project.private / "token"
    file.unlink(missing_ok=True)
    file.touch(mode=0o600)
    try:
        file.write_text(token, encoding="ascii")
        yield token
    finally:
        file.unlink(missing_ok=True)


def _listening(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise TodError(f"Port {port} is in use. Choose another with ", Option("serve --port"), ".") from None
        if error.errno == errno.EACCES:
            raise TodError(f"Port {port} needs more rights than you have. Choose one above 1023.") from None
        raise TodError(
            f"{host} is not an address of this machine. Give ", Option("serve --host"), " one that is, or 0.0.0.0."
        ) from None


def _url(host: str, listener: socket.socket) -> str:
    name = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(host, host)
    return f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}"
