"""How far the copies that follow a log are behind, and what their sources keep for them."""

from dataclasses import dataclass
from datetime import datetime

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.flows.library import Library
from tod_dagster.flows.writing.following import Following, all_followings, followed_by, release_unused
from tod_dagster.project.errors import TodError
from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.project.messages import joined


@dataclass(frozen=True)
class Lag(WithParts):
    connection: str
    slot: str | None = None
    held: int | None = None
    """The bytes of log that the slot keeps."""
    behind_since: datetime | None = None
    """When the oldest change was made that no run has applied."""
    is_begun: bool = False
    fault: Said | None = None


def lags(catalog: Catalog, library: Library, sequence: str) -> list[Lag]:
    try:
        found = followed_by(catalog, library, sequence)
    except TodError:
        # Its page says why it cannot run.
        return []
    return [_lag(catalog, each) for each in found]


def _lag(catalog: Catalog, following: Following) -> Lag:
    try:
        if lacks := following.lacks(catalog):
            return Lag(following.connection, fault=joined(["Every table is compared whole.", *lacks]))
        if not (backlog := following.backlog(catalog)):
            return Lag(following.connection)
    except TodError as error:
        return Lag(following.connection, fault=str(error))
    slot = None if backlog.held is None else following.name
    return Lag(following.connection, slot, backlog.held, backlog.since, is_begun=True)


def log_notices(catalog: Catalog, library: Library) -> list[str]:
    """For `tod check`, which also drops the slots that nothing follows any more."""
    notices = release_unused(catalog)
    for following in all_followings(catalog, library):
        lag, start = _lag(catalog, following), f"{following.load} follows the log of {following.connection}."
        facts = [lag.fault] if lag.fault else []
        facts += [f"Its slot {lag.slot} holds {(lag.held or 0) / 1e6:,.1f} MB."] if lag.slot else []
        facts += [f"Changes since {lag.behind_since:%Y-%m-%d %H:%M:%S} UTC wait for a run."] if lag.behind_since else []
        notices += [" ".join([start, *facts])] if facts else []
    return notices
