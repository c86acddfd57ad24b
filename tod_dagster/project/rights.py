"""What a project shows and allows. A request's `Project` carries its account's rights, and any other has them all."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from tod_dagster.project.address import Address

PRIVATE = "my."
"""What the name of an account's own folder starts with. No saved connection's name has a dot."""
RUNS_CODE = ("python",)
"""The types of node that may touch anything."""
LEFT_OUT = "Whatever touches a connection that you may not see is left out."

Governed = Literal["dataset", "flow", "sequence", "repository", "term", "connection", "graph"]
Content = bytes | Mapping[str, Any]
"""A document's file, or what it is to hold."""


def is_private(connection: str) -> bool:
    return connection.casefold().startswith(PRIVATE)


@dataclass(frozen=True)
class Touched:
    """All that a document or a run needs rights on."""

    reads: frozenset[Address] = frozenset()
    writes: frozenset[Address] = frozenset()
    steps: frozenset[str] = frozenset()
    """Flows or sequences."""
    repositories: frozenset[str] = frozenset()
    is_unbounded: bool = False
    """Whether it may touch anything, as code may, or a file that does not parse."""


class Rights:
    """Each `require_` raises `Forbidden`. These are the rights of whoever has the folder, so none of them does."""

    is_total: ClassVar[bool] = True

    @property
    def sees_shared(self) -> bool:
        """Whether it sees every connection but the folders of other accounts."""
        return True

    @property
    def own_folder(self) -> str | None:
        return None

    def sees(self, touched: Touched) -> bool:
        return True

    def may_change(self, touched: Touched) -> bool:
        return True

    def require_change(self, touched: Touched) -> None: ...

    def require_read(self, address: Address) -> None:
        """Of all that a folder or a glob takes in."""

    def require_write(self, address: Address) -> None: ...

    def require_writable(self, connection: str) -> None:
        """Asked by all that plans a write too, which a request that only reads may do."""

    def withholds(self, address: Address) -> bool:
        """Whether a file belongs to a connection inside this one, on which the account has a lower role."""
        return False

    def listed(self, kind: Governed, names: Collection[str]) -> list[str]:
        return list(names)

    def has(self, kind: Governed, name: str) -> bool:
        """One that the account sees, but not with the role that the request needs, is an error."""
        return True

    def shown(self, kind: Governed, document: dict[str, Any]) -> dict[str, Any]:
        return document

    def require_file(self, kind: Governed, name: str) -> None:
        """For whoever would read or write a document's file by itself."""

    def require_draft(self, document: Mapping[str, Any]) -> None:
        """For a flow that is computed without being saved."""

    def require_save(self, kind: Governed, name: str, content: Content | None = None) -> None:
        """On the document as it is, and as it is to be. Running it needs the same."""

    def require_name(self, kind: Governed, name: str, content: Content) -> None:
        """For what takes a name that saved documents may already use. `require_save` asks it too."""

    def require_move(self, source: Address, target: Address) -> None:
        """The documents that name the source will follow it."""

    def require_removal(self, kind: Governed, name: str) -> None: ...

    def may_restore(self, kind: Governed, content: Content) -> bool:
        return True


ALL = Rights()
