"""The built browser app. It routes by itself, so every page's URL gets index.html."""

import os
from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse, Response

from tod_dagster.project.messages import Code, Message
from tod_dagster.server.errors import Refusal
from tod_dagster.server.security import sign_in
from tod_dagster.server.security.access import Viewer

STATIC = Path(__file__).with_name("static")
_HASHED = "assets/"
"""The files here have their content's hash in their names."""

router = APIRouter(include_in_schema=False)


@router.get("/{path:path}")
def page(_: Viewer, path: str) -> Response:
    if path.partition("/")[0] == "api":
        raise Refusal(404, "The API has no such route. /api/openapi.json lists those that it has.")
    file = Path(os.path.normpath(STATIC / path))
    if file.is_relative_to(STATIC) and os.path.isfile(file):  # noqa: PTH113 (no error on a long name)
        is_hashed = file.is_relative_to(STATIC / _HASHED)
        lifetime = "max-age=31536000, immutable" if is_hashed else "no-cache"
        return FileResponse(file, headers={"Cache-Control": f"private, {lifetime}"})
    if path.startswith(_HASHED):
        raise Refusal(404, "The app has no such file. Reload the page.")
    if not (STATIC / "index.html").is_file():
        remedy = Message(
            "Run ",
            Code("make install"),
            " in tod's checkout, with Node installed. The API and Dagster work without it.",
        )
        return sign_in.notice(Refusal(503, Message("The browser app is not built. ", remedy)))
    return FileResponse(STATIC / "index.html", headers={"Cache-Control": "no-store"})
