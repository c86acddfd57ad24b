"""Comparing pairs of datasets, with each database read at one instant."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace

import pyarrow as pa

from tod_dagster.actions.diff.pairs import Pair, Pairing, Place, folded
from tod_dagster.catalog.preview import json_values
from tod_dagster.connections.base import Connection
from tod_dagster.connections.reuse import reusing_drivers
from tod_dagster.connections.sql.type_names import is_text
from tod_dagster.engine.budget import checkpoint
from tod_dagster.engine.comparison import Comparison, Example, compare
from tod_dagster.engine.names import paired
from tod_dagster.engine.rows import Rows, settled
from tod_dagster.engine.schema import Column
from tod_dagster.engine.spool import Workbench
from tod_dagster.engine.types import TEXT
from tod_dagster.layouts.registry import layout_class
from tod_dagster.layouts.text.layout import TextLayout
from tod_dagster.project.errors import TodError, listed
from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.project.messages import Message

_OWN_FIELDS = {"fields", "file_column", "overflow_field", "selection"}


@dataclass(frozen=True)
class Outcome(WithParts):
    """How two datasets differ. One that has no counterpart has None for the other, and all its rows to itself."""

    left: str | None
    right: str | None
    equal: bool = False
    only_left: int = 0
    only_right: int = 0
    changed: int = 0
    left_rows: int | None = None
    right_rows: int | None = None
    key: tuple[str, ...] = ()
    columns: dict[str, int] = field(default_factory=dict)
    """In how many changed rows each column differs."""
    only_left_columns: list[str] = field(default_factory=list)
    only_right_columns: list[str] = field(default_factory=list)
    right_names: dict[str, str] = field(default_factory=dict)
    """For each column that the right names otherwise."""
    examples: list[Example] = field(default_factory=list)
    notices: list[Said] = field(default_factory=list)
    error: Said | None = None


Compared = tuple[Outcome, Comparison | None]


def compare_all(pairing: Pairing, bench: Workbench, examples: int) -> Generator[Compared]:
    """A comparison can be read until the next is asked for. A pair that fails has an error, and stops no other."""
    with reusing_drivers(), ExitStack() as held:
        readers = _Readers(held, [side for each in pairing.pairs for side in (each.left, each.right) if side])
        for pair in pairing.pairs:
            checkpoint()
            named = Outcome(str(pair.left) if pair.left else None, str(pair.right) if pair.right else None)
            with ExitStack() as spooled:
                try:
                    found = _compared(pair, named, readers, bench, spooled, examples)
                except TodError as error:
                    found = replace(named, error=str(error)), None
                yield found


class _Readers:
    """All snapshots are taken before any is read, to be close in time. Two sides in one database share one."""

    def __init__(self, held: ExitStack, places: Sequence[Place]) -> None:
        self.taken: dict[str, Connection | TodError] = {}
        for each in places:
            if each.connection.snapshots and each.address.connection not in self.taken:
                try:
                    self.taken[each.address.connection] = held.enter_context(each.connection.snapshot()).reading
                except TodError as error:
                    self.taken[each.address.connection] = error

    def of(self, place: Place) -> Connection:
        reader = self.taken[place.address.connection] if place.connection.snapshots else place.connection
        if isinstance(reader, TodError):
            raise reader
        return reader

    def count(self, place: Place) -> int:
        return self.of(place).count(place.catalog.scan(place.address))

    def read(self, place: Place, prove: bool, **settings: object) -> Rows:
        return self.of(place).read(place.catalog.scan(place.address, settings), prove=prove)


def _compared(
    pair: Pair, named: Outcome, readers: _Readers, bench: Workbench, spooled: ExitStack, examples: int
) -> Compared:
    left, right = pair.left, pair.right
    if not (left and right):
        ours, theirs = (readers.count(side) if side else None for side in (left, right))
        return replace(named, only_left=ours or 0, only_right=theirs or 0, left_rows=ours, right_rows=theirs), None

    def fold(name: str) -> str:
        return folded(name, left.connection, right.connection)

    def attempt(prove: bool) -> tuple[Comparison, list[str]]:
        with ExitStack() as opened:
            ours, theirs = (opened.enter_context(closing(readers.read(each, prove))) for each in (left, right))
            names = paired(ours.schema.names, theirs.schema.names, str, fold)
            shared = list(zip(ours.schema.select(names, ""), theirs.schema.select(names.values(), ""), strict=True))
            if fields := _as_written(left, ours, shared):
                ours.close()
                ours = opened.enter_context(closing(readers.read(left, prove, fields=fields)))
            if fields := _as_written(right, theirs, [(b, a) for a, b in shared]):
                theirs.close()
                theirs = opened.enter_context(closing(readers.read(right, prove, fields=fields)))
            key, notices = _key(pair, ours, theirs, names)
            found = spooled.enter_context(compare(ours, theirs, bench, key, fold))
        read = [
            Message(f"{place}: ", each.removeprefix(f"{place.address.name}: "))
            for place, rows in ((left, ours), (right, theirs))
            for each in rows.notices
        ]
        return found, [*notices, *found.notices, *dict.fromkeys(read)]

    found, notices = settled(attempt)
    outcome = replace(
        named,
        equal=found.is_equal,
        only_left=found.only_left,
        only_right=found.only_right,
        changed=found.changed,
        left_rows=found.left.rows,
        right_rows=found.right.rows,
        key=found.key,
        columns=found.columns,
        only_left_columns=found.left.own_columns,
        only_right_columns=found.right.own_columns,
        right_names={ours: theirs for ours, theirs in found.names.items() if ours != theirs},
        examples=found.examples(examples, json_values),
        notices=notices,
    )
    return outcome, found


def _key(pair: Pair, left: Rows, right: Rows, names: dict[str, str]) -> tuple[Sequence[str], list[str]]:
    """With a notice if the one that was asked for does not apply."""
    known = {name.lower() for each in names.items() for name in each}
    if pair.key is not None and (not pair.is_key_optional or {name.lower() for name in pair.key} <= known):
        return pair.key, []
    primary = (key for key in (left.schema.key, right.schema.key) if key and {name.lower() for name in key} <= known)
    key = next(primary, ())
    how = f"by {listed(key)}" if key else "as a whole"
    return key, [f"The key {listed(pair.key)} is not on both sides, so rows are matched {how}."] if pair.key else []


def _as_written(place: Place, rows: Rows, shared: list[tuple[Column, Column]]) -> list[dict[str, str | None]]:
    """The fields under which a text file's cells keep their spelling where they meet text, if that needs any."""
    layout = rows.settings.get("type")
    if not layout or not issubclass(layout_class(str(layout)), TextLayout):
        return []
    texts = {own.name for own, other in shared if own.type != TEXT and _is_plain_text(other)}
    if not texts or _OWN_FIELDS & place.catalog.settings(place.address).keys():
        return []
    return [{"name": name, "type": TEXT if name in texts else None} for name in rows.schema.names]


def _is_plain_text(column: Column) -> bool:
    """As a column of numbers or dates is not, when one odd value has made it travel as text."""
    native = column.native
    return column.arrow == pa.string() and (
        not native or not native.type or is_text(native.type) or bool(native.labels)
    )
