"""The pages that the server draws itself, as they must show without the app: sign-in, and plain notices."""

from html import escape
from pathlib import Path
from string import Template
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from tod_dagster.project.messages import parts_of
from tod_dagster.server.errors import Refusal
from tod_dagster.server.security.access import ANYONE
from tod_dagster.server.security.sessions import sessions_of

PATH = "/sign-in"
_TEMPLATES = Path(__file__).with_name("templates")

router = APIRouter(dependencies=[ANYONE], include_in_schema=False)


@router.get(PATH)
async def show_form(request: Request, next: str = "/") -> Response:
    return RedirectResponse(local(next), 303) if request.state.account else form(local(next))


@router.post(PATH)
async def submit_form(request: Request) -> Response:
    fields = dict(parse_qsl((await request.body()).decode(errors="replace")))
    name, destination = fields.get("name", "").strip(), local(fields.get("next", "/"))
    sessions = sessions_of(request)
    try:
        account = await run_in_threadpool(sessions.identify, request, name, fields.get("password", ""))
    except Refusal as refusal:
        return form(destination, str(refusal), refusal.status, name)
    response = RedirectResponse(destination, 303)
    sessions.begin(request, response, account)
    return response


def local(url: str) -> str:
    """The URL if it is on this server, else the first page."""
    return url if url.startswith("/") and url[1:2] not in ("/", "\\") and url.isprintable() else "/"


def form(destination: str, fault: str = "", status: int = 200, name: str = "") -> HTMLResponse:
    body = _filled("sign_in.html", action=PATH, next=escape(destination), fault=_markup(fault), name=escape(name))
    return HTMLResponse(_filled("page.html", title="Sign in", body=body), status)


def notice(refusal: Refusal) -> HTMLResponse:
    title = {403: "Not allowed", 503: "Not ready"}.get(refusal.status, "That did not work")
    page = _filled("page.html", title=title, body=f"<p>{_markup(str(refusal))}</p>")
    return HTMLResponse(page, refusal.status, refusal.headers)


def _markup(message: str) -> str:
    return "".join(
        escape(part) if isinstance(part, str) else f"<code>{escape(str(part).strip('`'))}</code>"
        for part in parts_of(message)
    )


def _filled(template: str, **values: str) -> str:
    return Template((_TEMPLATES / template).read_text(encoding="utf-8")).substitute(values)
