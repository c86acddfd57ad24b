"""What a migration is asked, and what that means for one dataset."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.selection import Member
from tod_dagster.connections.structure.model import Level
from tod_dagster.connections.writes import Case, ChangeFinding, Mode, Triggers
from tod_dagster.engine.parameters import escaped
from tod_dagster.flows.sequence import Migration
from tod_dagster.layouts import reading
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError, UsageError, nearest
from tod_dagster.project.messages import Option

_REMEMBERED = (
    "exclude",
    "format",
    "target_name",
    "mode",
    "keys",
    "cursors",
    "triggers",
    "structure",
    "names",
    "leave_out",
    "changes",
    "ignore",
    "masks",
)
_IN_STEP = ("mirror", "history")


@dataclass(frozen=True)
class Request:
    """What is None or an empty tuple was not given: it stays as the migration remembers it, or takes its default."""

    sources: tuple[Address, ...]
    to: Address
    name: str | None = None
    exclude: tuple[str, ...] = ()
    format: str | None = None
    target_name: str | None = None
    mode: Mode | None = None
    keys: tuple[str, ...] = ()
    cursors: tuple[str, ...] = ()
    triggers: Triggers | None = None
    structure: Level | None = None
    names: Case | None = None
    leave_out: tuple[str, ...] = ()
    changes: ChangeFinding | None = None
    ignore: tuple[str, ...] = ()
    masks: tuple[str, ...] = ()
    """They add to the remembered ones, unless one is empty."""
    follow: bool | None = None
    """Whether to run whenever the source's log has moved."""
    schedule: str | None = None
    """A cron expression, or `off`."""
    timezone: str | None = None

    @classmethod
    def of(cls, migration: Migration) -> Self:
        return cls(migration.sources, migration.to, **{flag: getattr(migration, flag) for flag in _REMEMBERED})

    def over(self, earlier: Migration | None) -> Migration:
        values = {flag: getattr(self, flag) or (getattr(earlier, flag) if earlier else None) for flag in _REMEMBERED}
        # An empty --target-name, --exclude, --key or --cursor clears what is remembered.
        if self.target_name == "":
            values["target_name"] = None
        for flag in ("exclude", "keys", "cursors", "leave_out", "ignore"):
            values[flag] = tuple(filter(None, values[flag] or ()))
        kept = earlier.masks if earlier and all(self.masks) else ()
        values["masks"] = tuple(dict.fromkeys(filter(None, (*kept, *self.masks))))
        values |= {"flows": earlier.flows, "left": earlier.left} if earlier else {}
        return Migration(sources=self.sources, to=self.to, **{flag: value for flag, value in values.items() if value})


def sink_settings(catalog: Catalog, migration: Migration, member: Member, has_cursor: bool = True) -> dict[str, Any]:
    """The settings that the flags give a dataset's sink. None is a setting left out."""
    cursor, key = _chosen(migration.cursors, member) if has_cursor else None, _chosen(migration.keys, member)
    mode = "merge" if cursor else migration.mode or ("merge" if key else "replace")
    is_table = not catalog.holder(member.address).holds_files
    named = (each.rpartition("=") for each in migration.leave_out)
    left_out = [name for table, sign, name in named if not sign or table in member.names]
    return {
        "dataset": escaped(str(_target(catalog, migration, member))),
        "mode": mode,
        "key": [name.strip() for name in key.split(",")] if key else None,
        "cursor": cursor,
        "triggers": "skip" if migration.triggers == "skip" else None,
        "structure": migration.structure
        if migration.structure != "columns" and is_table and mode != "history"
        else None,
        "names": "lower" if migration.names == "lower" else None,
        "changes": "log" if migration.changes == "log" and mode in _IN_STEP else None,
        "ignore": _ignored(catalog, migration, member) if mode == "history" else None,
        "leave_out": left_out or None,
    }


def _ignored(catalog: Catalog, migration: Migration, member: Member) -> list[str] | None:
    """What is given for all tables passes over those that lack it."""
    missing = [] if is_named_for(migration.ignore, member) else lacking(catalog, migration.ignore, member)[0]
    names = (name.strip() for name in (_chosen(migration.ignore, member) or "").split(","))
    return [name for name in names if name and name not in missing] or None


def lacking(catalog: Catalog, values: tuple[str, ...], member: Member) -> tuple[list[str], list[str]]:
    """The columns that `--cursor` or `--key` names for a dataset and that it lacks, and those that it has."""
    if chosen := _chosen(values, member):
        # One that cannot be read fails by itself, with the cause.
        with suppress(TodError):
            held = catalog.holder(member.address).describe(catalog.scan(member.address)).names
            return [name for each in chosen.split(",") if (name := each.strip()) not in held], list(held)
    return [], []


def is_named_for(values: tuple[str, ...], member: Member) -> bool:
    return _chosen(tuple(each for each in values if "=" in each), member) is not None


def check_flags(catalog: Catalog, request: Request, migration: Migration, members: list[Member]) -> None:
    if migration.target_name and len(members) > 1:
        raise UsageError(
            Option("migrate --target-name"), f" names one target, and {len(members)} datasets are selected. Select one."
        )
    if migration.format and not catalog.holder(migration.to).holds_files:
        raise UsageError(
            Option("migrate --as"),
            f" chooses a file format, and {migration.to.connection} is a database. Leave it out.",
        )
    for_tables = {
        Option("migrate --triggers"): request.triggers == "skip",
        Option("migrate --structure"): request.structure not in (None, "columns"),
        Option("migrate --names"): request.names == "lower",
    }
    if (flag := next(filter(for_tables.get, for_tables), None)) and catalog.holder(migration.to).holds_files:
        raise UsageError(flag, f" is for tables, and {migration.to.connection} holds files. Leave it out.")
    names = {name for member in members for name in member.names}
    # A remembered flag may name a table that has left since.
    for flag, values in (
        (Option("migrate --key"), request.keys),
        (Option("migrate --cursor"), request.cursors),
        (Option("migrate --leave-out"), request.leave_out),
        (Option("migrate --ignore"), request.ignore),
        (Option("migrate --mask"), request.masks),
    ):
        for table, sign, _ in (value.rpartition("=") for value in values):
            if sign and table not in names:
                raise UsageError(flag, f" names {table}, which is not selected.{nearest(table, names)}")
    if request.changes == "log" and migration.mode not in _IN_STEP:
        raise UsageError(
            Option("migrate --changes"),
            " is for the modes mirror and history. Give one with ",
            Option("migrate --mode"),
            ".",
        )
    if any(request.ignore) and migration.mode != "history":
        raise UsageError(
            Option("migrate --ignore"), " is for the mode history. Give it with ", Option("migrate --mode"), "."
        )
    if request.follow and (migration.changes != "log" or migration.mode not in _IN_STEP):
        raise UsageError(
            Option("migrate --follow"), " needs the source's log. Give ", Option("migrate --changes", "log"), "."
        )
    if migration.mode not in (None, "merge"):
        # A cursor for single tables leaves the mode to the others.
        everywhere = any("=" not in each for each in migration.cursors)
        keyed = any(_chosen(migration.keys, each) and not _chosen(migration.cursors, each) for each in members)
        if everywhere or (keyed and migration.mode not in _IN_STEP):
            flag = Option("migrate --cursor") if everywhere else Option("migrate --key")
            raise UsageError(
                flag,
                f" is for the mode merge, and the mode is {migration.mode}. Give ",
                Option("migrate --mode", "merge"),
                ".",
            )


def _chosen(values: tuple[str, ...], member: Member) -> str | None:
    """Of `TABLE=VALUE` and `VALUE`, the one that applies."""
    split = [value.rpartition("=") for value in values]
    own = [value for table, sign, value in split if sign and table in member.names]
    return next(reversed(own or [value for _, sign, value in split if not sign]), None)


def _target(catalog: Catalog, migration: Migration, member: Member) -> Address:
    connection = catalog.holder(migration.to)
    names = member.within if connection.holds_files else member.levels
    suffix = reading.suffix_for(migration.format or "parquet")
    if migration.target_name:
        names = (*names[:-1], migration.target_name)
        if reading.is_data_file(migration.target_name):
            suffix = ""
    if migration.names == "lower":
        names = tuple(name.lower() for name in names)
    return connection.address(connection.target(migration.to.path, names, suffix))
