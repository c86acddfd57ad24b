"""How a route declares the least role that may call it: `def preview(visit: Reader, ...)`."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, overload

from fastapi import Depends, FastAPI
from fastapi.routing import RouteContext, iter_route_contexts
from starlette.requests import Request

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.flows.edges.pivoted import PivotedNames
from tod_dagster.lineage.redaction import is_pivoted
from tod_dagster.project.accounts import ROLES, Account, Role, rank
from tod_dagster.project.address import Address
from tod_dagster.project.errors import Forbidden, NotFound
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Code, Message
from tod_dagster.server.errors import WITHHELD, Refusal
from tod_dagster.server.security.auditing import audited
from tod_dagster.server.security.rights import project_for

P = ParamSpec("P")
T = TypeVar("T")


@dataclass
class Visit:
    account: Account
    project: Project
    """With the account's rights, so that it has only the connections, documents and runs that those show."""
    subjects: list[str]
    """What the audit log is to name, beyond the request's own parameters."""
    sees_data: bool
    """Whether the account may read all that `project` shows."""

    @cached_property
    def pivoted(self) -> PivotedNames:
        """The columns whose names a viewer may not see."""
        return PivotedNames.of(Catalog(self.project.whole))

    def sees(self, id: str) -> bool:
        """Every column that a viewer's route names goes through here or `sees_column`. Other ids pass."""
        return self.sees_data or "#" not in id or not is_pivoted(self.pivoted, id)

    def sees_column(self, dataset: Address, name: str) -> bool:
        return self.sees_data or not self.pivoted.has(dataset, name)

    @overload
    def redact(self, text: str) -> str: ...
    @overload
    def redact(self, text: None) -> None: ...
    def redact(self, text: str | None) -> str | None:
        """Every notice or error that a viewer's route returns goes through here. Raised errors do so by themselves."""
        return text if self.sees_data or not text else WITHHELD

    def redact_all(self, texts: list[str]) -> list[str]:
        return texts if self.sees_data or not texts else [WITHHELD]


def require(account: Account | None, role: Role) -> Account:
    if account is None:
        raise Refusal(
            401,
            Message(
                "Sign in, or send an API token, or the one in .tod/token, as ", Code("Authorization: Bearer TOKEN"), "."
            ),
        )
    if rank(account.highest_role) < rank(role):
        raise Refusal(403, f"This needs the role {role}, and yours is {account.highest_role}. Ask an admin.")
    return account


def as_reader_if_able(route: Callable[P, T]) -> Callable[P, T]:
    """For a viewer's route about one thing. Being a viewer of one connection does not cost the values of another."""

    @wraps(route)
    def tried(*given: P.args, **named: P.kwargs) -> T:
        visit = named["visit"] if "visit" in named else given[0]
        assert isinstance(visit, Visit)
        if not visit.sees_data and visit.account.highest_role != "viewer":
            wider = visit.project
            visit.project, visit.sees_data = project_for(visit.account, wider.root, "reader"), True
            with suppress(Forbidden, NotFound):
                _require_subject(visit.project, named)
                return route(*given, **named)
            visit.project, visit.sees_data = wider, False
        return route(*given, **named)

    return tried


def _require_subject(project: Project, named: Mapping[str, object]) -> None:
    if isinstance(address := named.get("address"), Address):
        project.rights.has("connection", address.connection)
    for kind in ("flow", "sequence", "repository") if "name" in named else ():
        project.has(kind, str(named["name"]))


@dataclass(frozen=True)
class _Needs:
    role: Role

    async def __call__(self, request: Request) -> AsyncIterator[Visit]:
        async with audited(request, self.role) as subjects:
            account = require(request.state.account, self.role)
            project = project_for(account, request.app.state.project.root, self.role)
            sees_data = self.role != "viewer" or account.sees_only_with_values
            visit = request.state.visit = Visit(account, project, subjects, sees_data)
            only_reads = request.method == "GET" or self.role == "reader"
            async with request.app.state.turns.taken(request, visit.project, only_reads):
                yield visit


async def _nothing() -> None:
    """Marks the routes that sign someone in."""


Viewer = Annotated[Visit, Depends(_Needs("viewer"), scope="function")]
Reader = Annotated[Visit, Depends(_Needs("reader"), scope="function")]
Editor = Annotated[Visit, Depends(_Needs("editor"), scope="function")]
Admin = Annotated[Visit, Depends(_Needs("admin"), scope="function")]
ANYONE = Depends(_nothing)


def declared_roles(app: FastAPI) -> Iterator[tuple[RouteContext, Role | Literal["anyone"]]]:
    """Each route with its least role. One that declares none is an error."""
    for route in iter_route_contexts(app.routes):
        calls = list(_calls(getattr(route, "dependant", None)))
        if roles := [call.role for call in calls if isinstance(call, _Needs)]:
            yield route, max(roles, key=ROLES.index)
        elif _nothing in calls:
            yield route, "anyone"
        else:
            raise TypeError(f"{route.path} declares no role. Give it a parameter of Viewer, Reader, Editor or Admin.")


def _calls(dependant: Any) -> Iterator[object]:
    for each in dependant.dependencies if dependant else ():
        yield each.call
        yield from _calls(each)
