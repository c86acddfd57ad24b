"""Who may sign in to `tod serve`, and as what."""

import json
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from tod_dagster.project.errors import NotFound, TodError, UsageError, nearest
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Command
from tod_dagster.project.rights import PRIVATE, is_private
from tod_dagster.project.saving import save_text

Role = Literal["viewer", "reader", "editor", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
"""Each may do all that those before it may."""

Right = Literal["none", Role]

MIN_PASSWORD = 8
MAX_PASSWORD = 1024
NAME = re.compile(r"[a-z0-9][a-z0-9_.@+-]{0,99}")


def rank(role: Right) -> int:
    return -1 if role == "none" else ROLES.index(role)


@dataclass(frozen=True)
class Account:
    name: str
    role: Right
    """On every connection for which `connections` has no other."""
    password_hash: str = field(default="", repr=False)
    revision: str = ""
    """New at each change, so that a session can tell that its account is no longer the same."""
    connections: tuple[tuple[str, Right], ...] = ()

    @property
    def folder(self) -> str:
        """The connection that the app calls My workspace."""
        return PRIVATE + self.name

    def role_on(self, connection: str) -> Right:
        if self.role == "admin":
            return self.role
        # Some file systems open a connection's file under any letter case.
        if given := [role for name, role in self.connections if name.casefold() == connection.casefold()]:
            return min(given, key=rank)
        if is_private(connection):
            return self.highest_role if connection == self.folder else "none"
        return self.role

    @property
    def highest_role(self) -> Role:
        """It says which routes and pages open. What they then show depends on each connection."""
        return ROLES[max(0, rank(self.role), *(rank(role) for _, role in self.connections))]

    @property
    def shared_role(self) -> Right:
        """The lowest on any connection but the accounts' own folders."""
        return min([self.role, *(role for name, role in self.connections if not is_private(name))], key=rank)

    @property
    def sees_only_with_values(self) -> bool:
        return "viewer" not in (self.role, self.highest_role, *dict(self.connections).values())

    def is_at_least(self, role: Role) -> bool:
        """On every shared connection, and every private folder that it has been let into."""
        given = (each for _, each in self.connections if each != "none")
        return min(map(rank, (self.shared_role, *given))) >= rank(role)


OWNER = Account("owner", "admin")
"""Whoever has the link that `tod serve` prints."""


@dataclass(frozen=True)
class Accounts:
    project: Project

    @property
    def path(self) -> Path:
        return self.project.private / "accounts.json"

    def all(self) -> dict[str, Account]:
        try:
            saved = [
                Account(**each | {"connections": tuple(each.get("connections", {}).items())})
                for each in json.loads(self.path.read_bytes())
            ]
            if all(
                role in ("none", *ROLES) for each in saved for role in (each.role, *dict(each.connections).values())
            ):
                return {each.name: each for each in saved}
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError, AttributeError):
            pass
        raise TodError(".tod/accounts.json is damaged. Restore it, or delete it and add the accounts again.")

    def may_have_admin(self) -> bool:
        try:
            return any(each.role == "admin" for each in self.all().values())
        except TodError:
            return True

    def get(self, name: str) -> Account:
        accounts = self.all()
        if name.lower() not in accounts:
            raise NotFound(f"There is no account named {name}.{nearest(name, accounts)}")
        return accounts[name.lower()]

    def check_new(self, name: str) -> None:
        if not (name.isascii() and NAME.fullmatch(name.lower())):
            raise UsageError(
                f"{name!r} cannot name an account. Start with a letter or digit, and use up to 100 of them and _.@+-"
            )
        if name.lower() == OWNER.name:
            raise TodError(
                f"{OWNER.name} is whoever has the link that ", Command("serve"), " prints. Choose another name."
            )
        if name.lower() in self.all():
            raise TodError(f"There is already an account named {name}. Change it, or choose another name.")

    def add(self, name: str, role: Right, password: str, connections: Mapping[str, Right] | None = None) -> Account:
        account = self._given(Account(name.lower(), role, _hashed(password), secrets.token_hex(8)), connections or {})
        with self._editing() as accounts:
            self.check_new(name)
            accounts[account.name] = account
        return account

    def change(
        self,
        name: str,
        *,
        role: Right | None = None,
        password: str | None = None,
        connections: Mapping[str, Right | None] | None = None,
    ) -> Account:
        """In `connections`, None gives a connection the account's own role again. The others stay as they are."""
        hashed = None if password is None else _hashed(password)
        with self._editing() as accounts:
            old = self.get(name)
            new = replace(old, role=role or old.role, password_hash=hashed or old.password_hash)
            new = self._given(replace(new, connections=()) if role == "admin" else new, connections or {})
            if new != old:
                accounts[old.name] = replace(new, revision=secrets.token_hex(8))
            return accounts[old.name]

    def remove(self, name: str) -> None:
        with self._editing() as accounts:
            del accounts[self.get(name).name]

    def verified(self, name: str, password: str) -> Account | None:
        """The account, if the password is its own."""
        from argon2 import PasswordHasher
        from argon2.exceptions import InvalidHashError, VerificationError

        account = self.all().get(name.lower())
        if account is None:
            # The time that an answer takes must not tell which names exist.
            PasswordHasher().hash(_encoded(password))
            return None
        try:
            PasswordHasher().verify(account.password_hash, _encoded(password))
        except (VerificationError, InvalidHashError):
            return None
        return account

    def _given(self, account: Account, connections: Mapping[str, Right | None]) -> Account:
        given = dict(account.connections)
        known = [
            "workspace",
            *self.project.names("connection"),
            *(each.folder for each in (account, *self.all().values())),
        ]
        for name, role in connections.items():
            if name not in known and name not in given:
                raise NotFound(f"There is no connection named {name}.{nearest(name, known)}")
            if role is None:
                given.pop(name, None)
            elif "admin" in (role, account.role):
                raise UsageError(
                    "An admin manages every connection, so that role is never by connection. Choose editor."
                )
            else:
                given[name] = role
        return replace(account, connections=tuple(sorted(given.items())))

    @contextmanager
    def _editing(self) -> Iterator[dict[str, Account]]:
        with self.project.lock("accounts"):
            self.project.private.chmod(0o700)
            accounts = self.all()
            yield accounts
            plain = [asdict(each) | {"connections": dict(each.connections)} for _, each in sorted(accounts.items())]
            save_text(self.path, json.dumps(plain, indent=2))
            self.path.chmod(0o600)


def _hashed(password: str) -> str:
    from argon2 import PasswordHasher

    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise TodError(f"A password has {MIN_PASSWORD} to {MAX_PASSWORD:,} characters. Choose another.")
    return PasswordHasher().hash(_encoded(password))


def _encoded(password: str) -> bytes:
    return password.encode(errors="surrogatepass")
