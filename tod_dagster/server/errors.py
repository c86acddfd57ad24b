"""Failures as JSON: `{"error": "The cause. The remedy.", "error_parts": [...]}`."""

from collections.abc import Mapping

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from tod_dagster.catalog.files.edits import Stale
from tod_dagster.project.errors import Forbidden, NotFound, TodError, TransientError, from_system, full_disk
from tod_dagster.project.message_fields import Said, WithParts

WITHHELD = "The details may hold values from the data, which a viewer does not see. Ask someone who is a reader."


class Problem(BaseModel, WithParts):
    error: Said


class Refusal(TodError):
    """An error with a status of its own. It must hold no value from the data, as viewers see it too."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


STATUSES: dict[type[TodError], int] = {NotFound: 404, Stale: 409, TransientError: 503, TodError: 400}
"""The first that fits."""


def problem(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    encodable = message.encode(errors="backslashreplace").decode()
    answer = Problem(error=message if message == encodable else encodable)
    return JSONResponse(answer.model_dump(mode="json"), status, headers)


def answer_errors(app: FastAPI) -> None:
    for kind in (TodError, OSError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, Refusal):
        return problem(error.status, str(error), error.headers)
    if isinstance(error, Forbidden):
        return problem(403, str(error))
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        # FastAPI's own answer repeats the input, which may be a password.
        faults = (f"{'.'.join(map(str, each['loc'][1:] or each['loc']))}: {each['msg']}." for each in error.errors())
        return problem(422, " ".join(faults))
    if isinstance(error, OSError):
        error = from_system(error)
    elif not isinstance(error, TodError):
        error = full_disk(error) or error
    if not isinstance(error, TodError):
        return problem(500, "This is a fault in tod. The server's log, .tod/logs/server.log, has the details.")
    visit, account = getattr(request.state, "visit", None), getattr(request.state, "account", None)
    sees_data = visit.sees_data if visit else account and account.highest_role != "viewer"
    status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
    return problem(status, str(error) if sees_data else f"That failed. {WITHHELD}")
