"""An account's rights, as the `Project` of one request carries them. What it may not see is not there."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from tod_dagster.actions.references import moved
from tod_dagster.connections.registry import connection_names
from tod_dagster.lineage.saved import graph_file
from tod_dagster.orchestration.execution.touched import forget_deleted, private_folders_run
from tod_dagster.project.accounts import OWNER, Account, Accounts, Right, Role, rank
from tod_dagster.project.address import Address
from tod_dagster.project.errors import Forbidden
from tod_dagster.project.folder import Kind, Project
from tod_dagster.project.rights import Content, Governed, Rights, Touched, is_private
from tod_dagster.server.security.mentions import ANY, mentions
from tod_dagster.server.security.overlaps import Overlaps

_JOBS: tuple[Kind, ...] = ("flow", "sequence")
_IN_DAGSTER: tuple[Kind, ...] = (*_JOBS, "repository")
_ASK = "Ask an admin."


def project_for(account: Account, root: Path, need: Role) -> Project:
    """A new one for each request, because a project reads tod.yaml only once."""
    return Project(root, rights=(_ServedRights if account.role == "admin" else AccountRights)(account, root, need))


def sees_dagster(account: Account, root: Path) -> bool:
    """Its UI withholds nothing. It knows of a private folder once a document or a run has touched that."""
    rights = AccountRights(account, root, "reader")
    return account.role == "admin" or (account.is_at_least("reader") and rights.sees_all_in_dagster())


@dataclass(frozen=True)
class _ServedRights(Rights):
    """An admin's. A document follows the names in it and runs with all rights, so not even an admin may lead one to
    what is withheld from an account that could have written it."""

    account: Account
    root: Path
    need: Role
    """That of the request. One that may answer with values does not see a connection on which it is a viewer."""

    @property
    def own_folder(self) -> str | None:
        return None if self.account == OWNER else self.account.folder

    def require_save(self, kind: Governed, name: str, content: Content | None = None) -> None:
        if content is not None:
            self.require_name(kind, name, content)

    def require_name(self, kind: Governed, name: str, content: Content) -> None:
        before = self._content(kind, name)
        if kind not in _IN_DAGSTER or (before and mentions(kind, before) == mentions(kind, content)):
            return
        if (namers := self._namers(kind, name)) and any(e.is_led(kind, name, content, namers) for e in self._editors):
            user = "flow" if kind == "repository" else "sequence"
            raise Forbidden(
                f"A {user} uses the name {name}, and can be changed by an account that has no right to all that "
                f"{name} would touch. Save this under another name, or first take {name} out of that {user}."
            )

    def require_move(self, source: Address, target: Address) -> None:
        if any(each.would_follow(source, target) for each in self._editors):
            raise Forbidden(
                f"A flow or a repository would follow {source} to {target}, and can be changed by an account that "
                "has a lower role there. Copy it there and delete it here, or first take it out of what uses it."
            )

    def _namers(self, kind: Governed, name: str) -> list[str]:
        """The flows that may use a repository, or the sequences around a step, at any depth."""
        holder: Kind = "flow" if kind == "repository" else "sequence"
        every = {
            each: mentions(holder, self._content(holder, each) or b"").touched for each in self._whole.names(holder)
        }
        if kind == "repository":
            return [flow for flow, touched in every.items() if touched.repositories & {name, ANY}]
        found = [name]
        for step in found:
            found += [other for other, touched in every.items() if step in touched.steps and other not in found]
        return found[1:]

    def _content(self, kind: Governed, name: str) -> bytes | None:
        with suppress(OSError, ValueError):
            if "/" not in name:
                return (graph_file(self._whole, name) if kind == "graph" else self._whole.file(kind, name)).read_bytes()
        return None

    @cached_property
    def _whole(self) -> Project:
        return Project(self.root)

    @cached_property
    def _editors(self) -> list["AccountRights"]:
        accounts = Accounts(self._whole).all().values()
        return [AccountRights(each, self.root, "editor") for each in accounts if each.highest_role == "editor"]


@dataclass(frozen=True)
class _Standing:
    """An account's lowest roles on what something reads and writes."""

    sees: Right
    on_writes: Right
    is_known: bool
    """Whether all that it names exists. What is made later may be another's."""

    def __and__(self, other: "_Standing") -> "_Standing":
        lowest = min(self.sees, other.sees, key=rank), min(self.on_writes, other.on_writes, key=rank)
        return _Standing(*lowest, self.is_known and other.is_known)


@dataclass(frozen=True)
class AccountRights(_ServedRights):
    is_total: ClassVar[bool] = False

    @property
    def sees_shared(self) -> bool:
        return self._suffices(self.account.shared_role)

    @property
    def own_folder(self) -> str | None:
        return self.account.folder if self.account.role_on(self.account.folder) == "editor" else None

    def sees(self, touched: Touched) -> bool:
        return self._suffices(self._standing(touched).sees)

    def knows(self, touched: Touched) -> bool:
        standing = self._standing(touched)
        return standing.is_known and standing.sees != "none"

    def sees_all_in_dagster(self) -> bool:
        documents = (self._saved(kind, name) for kind in _IN_DAGSTER for name in self._whole.names(kind))
        if not all(self._suffices(each.sees) for each in documents if each):
            return False
        if not self.sees(private_folders_run(self._whole)):
            from tod_dagster.orchestration.instance import open_instance

            with open_instance(self._whole) as instance:
                forget_deleted(self._whole, instance)
        return self.sees(private_folders_run(self._whole))

    def is_led(self, kind: Governed, name: str, content: Content, namers: list[str]) -> bool:
        """Whether one of these, which the account may change, would come to do with that name what it may not."""
        self._standings.clear()
        before, after = self._saved(kind, name), self._standing(self._touched(kind, content), frozenset({(kind, name)}))
        if kind == "repository":
            is_lost = not self._suffices(after.sees) and (before is None or self._suffices(before.sees))
            return is_lost and any(self._allows(each) for flow in namers if (each := self._saved("flow", flow)))
        if self._allows(after) or (before and not self._allows(before)):
            return False
        # A sequence that has only run a step, and gives it nothing, has no say in where its rows go.
        return any(
            self._allows(each) and (not each.is_known or mentions("sequence", text).gives_parameters)
            for other in namers
            if (each := self._saved("sequence", other)) and (text := self._content("sequence", other))
        )

    def would_follow(self, source: Address, target: Address) -> bool:
        """Whether a document that the account may change would come to name what it may not."""

        def after(addresses: frozenset[Address]) -> frozenset[Address]:
            return frozenset(moved(each, source, target) for each in addresses)

        if not any(self._overlaps.holding(target)):
            return False
        every = (
            # A lookup only reads its repository's dataset.
            Touched(reads=touched.writes) if kind == "repository" else touched
            for kind in _IN_DAGSTER
            for name in self._whole.names(kind)
            if (touched := self._touched(kind, self._content(kind, name) or b""))
        )
        return any(
            self.may_change(each) and not self.may_change(Touched(after(each.reads), after(each.writes)))
            for each in every
        )

    def role_for(self, kind: Kind, name: str) -> Right:
        """What it may do with a document, in the words of a role."""
        standing = self._saved(kind, name)
        if kind == "term":
            return (
                self.account.role
                if standing is None or self._allows(standing)
                else min(self.account.role, "reader", key=rank)
            )
        if standing is None or standing.sees == "none" or self._allows(standing):
            return self.account.highest_role
        return min(standing.sees, "reader", key=rank)

    def may_change(self, touched: Touched) -> bool:
        return self._allows(self._standing(touched))

    def require_change(self, touched: Touched) -> None:
        self._require(self._standing(touched), touched)

    def require_read(self, address: Address) -> None:
        if not self._suffices(self._role_on(address)):
            raise Forbidden(f"{address} takes in files that you may not read. Name only the others.")

    def require_write(self, address: Address) -> None:
        self.require_change(Touched(writes=frozenset({address})))

    def require_writable(self, connection: str) -> None:
        if self.need == "editor" and (role := self._role_on_connection(connection)) != "editor":
            raise Forbidden(f"This needs the role editor on {connection}, and yours is {role}. {_ASK}")

    def withholds(self, address: Address) -> bool:
        return any(rank(role) < rank(self.need) for role in self._overlaps.holding(address))

    def listed(self, kind: Governed, names: Collection[str]) -> list[str]:
        return [name for name in names if kind == "term" or self._suffices(self._role_to_see(kind, name))]

    def has(self, kind: Governed, name: str) -> bool:
        what = name if kind == "connection" else f"all that the {kind} {name} touches"
        return kind == "term" or self._admits(self._role_to_see(kind, name), what)

    def shown(self, kind: Governed, document: dict[str, Any]) -> dict[str, Any]:
        """A term is everyone's, but not the columns that it defines."""
        if kind != "term" or "columns" not in document:
            return document
        columns = document["columns"] if isinstance(document["columns"], list) else [document["columns"]]
        seen = [each for each in columns if self.sees(mentions(kind, {"columns": [each]}).touched)]
        return document if seen == columns else {**document, "columns": seen}

    def require_file(self, kind: Governed, name: str) -> None:
        if self._suffices(self._role_to_see(kind, name)):
            return
        if kind == "term":
            raise Forbidden(f"The term {name} also defines columns that you may not read. {_ASK}")
        raise Forbidden(f"The name {name} is taken by something that you may not open. Choose another.")

    def require_draft(self, document: Mapping[str, Any]) -> None:
        """Its sources are refused one by one, as they are opened."""
        self.require_change(Touched(is_unbounded=mentions("flow", document).touched.is_unbounded))

    def require_save(self, kind: Governed, name: str, content: Content | None = None) -> None:
        self._standings.clear()
        if kind == "connection" or (kind == "term" and self.account.role != "editor"):
            role = "admin" if kind == "connection" else "editor"
            raise Forbidden(f"Changing a {kind} needs the role {role} in the whole project. {_ASK}")
        for namesake in _JOBS if kind in _JOBS else (kind,):
            self.require_file(namesake, name)
        before = self._content(kind, name)
        for each in filter(None, (before, content)):
            touched = self._touched(kind, each)
            standing = self._standing(touched, frozenset({(kind, name)}))
            self._require(standing, touched)
            # Dagster will run it with all rights, also once the name is someone else's.
            if each is content and kind in _IN_DAGSTER and not standing.is_known:
                self._require_known(touched, self._touched(kind, before or b""))
        self._standings.clear()
        super().require_save(kind, name, content)

    def require_removal(self, kind: Governed, name: str) -> None:
        self.require_save(kind, name)
        for holder in _JOBS if kind in _IN_DAGSTER else ():
            for other in set(self._whole.names(holder)) - set(self.listed(holder, self._whole.names(holder))):
                touched = self._touched(holder, self._content(holder, other) or b"")
                if name in (touched.repositories if kind == "repository" else touched.steps):
                    raise Forbidden(f"{name} is used by a {holder} that you may not open. {_ASK}")

    def may_restore(self, kind: Governed, content: Content) -> bool:
        standing = self._standing(self._touched(kind, content))
        # Nothing says any more what a missing step touched.
        is_judged = standing.is_known or kind not in _IN_DAGSTER or self.account.is_at_least("editor")
        return is_judged and self._allows(standing) and (kind != "term" or self.account.role == "editor")

    def _suffices(self, role: Right) -> bool:
        return rank(role) >= rank("viewer" if self.need == "viewer" else "reader")

    def _admits(self, role: Right, what: str) -> bool:
        if role != "none" and not self._suffices(role):
            raise Forbidden(f"This needs the role reader on {what}, and yours is {role}. {_ASK}")
        return role != "none"

    def _allows(self, standing: _Standing) -> bool:
        return rank(standing.sees) >= rank("reader") and standing.on_writes == "editor"

    def _require(self, standing: _Standing, touched: Touched) -> None:
        if self._allows(standing):
            return
        if touched.is_unbounded:
            raise Forbidden(f"Code, and text that is no valid YAML, need the role editor on every connection. {_ASK}")
        if standing.sees == "none":
            raise _unknown(touched, self)
        for address in sorted(touched.reads | touched.writes):
            need: Role = "editor" if address in touched.writes else "reader"
            if rank(role := self._role_on(address)) < rank(need):
                raise Forbidden(f"This needs the role {need} on {address}, and yours is {role}. {_ASK}")
        raise Forbidden(f"This needs the role reader on all that it reads, and editor on all that it writes. {_ASK}")

    def _require_known(self, touched: Touched, before: Touched) -> None:
        """An editor of every connection is so of a later one too, and may mend a document's faults one by one."""
        if self.account.is_at_least("editor"):
            touched = Touched(
                steps=touched.steps - before.steps, repositories=touched.repositories - before.repositories
            )
            if all(any(self._saved(kind, name) for kind in kinds) for kinds, name in _named(touched)):
                return
        raise _unknown(touched, self)

    def _role_to_see(self, kind: Governed, name: str) -> Right:
        if kind == "connection":
            return self._role_on_connection(name)
        return standing.sees if (standing := self._saved(kind, name)) else "editor"

    def _role_on_connection(self, name: str) -> Right:
        return min([self.account.role_on(name), *self._overlaps.holding(Address(name))], key=rank)

    def _role_on(self, address: Address) -> Right:
        if address not in self._roles:
            roles = [self.account.role_on(address.connection), *self._overlaps.reached(address)]
            self._roles[address] = min(roles, key=rank)
        return self._roles[address]

    def _standing(self, touched: Touched, trail: frozenset[tuple[Governed, str]] = frozenset()) -> _Standing:
        anywhere: list[Right] = [self.account.shared_role if touched.is_unbounded else "editor"]
        on_writes = min([*anywhere, *map(self._role_on, touched.writes)], key=rank)
        sees = min([on_writes, *map(self._role_on, touched.reads)], key=rank)
        standing = _Standing(sees, on_writes, all(map(self._exists, (*touched.reads, *touched.writes))))
        for kinds, name in _named(touched):
            if any((kind, name) in trail for kind in kinds):
                continue
            parts = list(filter(None, (self._saved(kind, name, trail) for kind in kinds)))
            standing = standing if parts else replace(standing, is_known=False)
            for part in parts:
                # A lookup only reads its repository's dataset.
                standing &= part if kinds == _JOBS else replace(part, on_writes="editor")
        return standing

    def _saved(
        self, kind: Governed, name: str, trail: frozenset[tuple[Governed, str]] = frozenset()
    ) -> _Standing | None:
        if (kind, name) in self._standings:
            return self._standings[kind, name]
        if (content := self._content(kind, name)) is None:
            return None
        standing = self._standing(self._touched(kind, content), trail | {(kind, name)})
        # Inside a cycle of sequences, only the one that was asked for has been judged whole.
        if not trail or kind != "sequence":
            self._standings[kind, name] = standing
        return standing

    def _touched(self, kind: Governed, content: Content) -> Touched:
        found = mentions(kind, content)
        touched = found.touched
        chosen = self._whole.names("repository") if ANY in touched.repositories else ()
        reads = touched.reads.union(filter(self._exists, found.strays))
        return replace(touched, reads=reads, repositories=touched.repositories.union(chosen))

    def _exists(self, address: Address) -> bool:
        return is_private(address.connection) or address.connection.casefold() in self._connections

    @cached_property
    def _connections(self) -> set[str]:
        return {name.casefold() for name in connection_names(self._whole)}

    @cached_property
    def _overlaps(self) -> Overlaps:
        return Overlaps(self._whole, self.account)

    @cached_property
    def _roles(self) -> dict[Address, Right]:
        """Hundreds of runs ask about the same datasets."""
        return {}

    @cached_property
    def _standings(self) -> dict[tuple[Governed, str], _Standing]:
        return {}


def _named(touched: Touched) -> Iterator[tuple[tuple[Kind, ...], str]]:
    yield from ((_JOBS, name) for name in sorted(touched.steps))
    yield from ((("repository",), name) for name in sorted(touched.repositories))


def _unknown(touched: Touched, rights: AccountRights) -> Forbidden:
    """In the same words, whether it is hidden or missing."""
    parts = {str(each): Touched(reads=frozenset({each})) for each in sorted({*touched.reads, *touched.writes})}
    parts |= {name: Touched(steps=frozenset({name})) for name in sorted(touched.steps)}
    parts |= {name: Touched(repositories=frozenset({name})) for name in sorted(touched.repositories)}
    name = next((name for name, part in parts.items() if not rights.knows(part)), "Part of this")
    if ANY in touched.repositories:
        return Forbidden("A parameter could choose any repository here. Write its name out.")
    return Forbidden(f"{name} does not exist, or you have no right to all of it. Name another, or ask an admin.")
