"""Applying a group's differences, and refusing those that would break or change a row which is to stay."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from tod_dagster.connections.sql.groups.session import Difference, ForeignKey, GroupSession
from tod_dagster.connections.writes import InTheWay, Refused
from tod_dagster.project.address import Names
from tod_dagster.project.errors import excerpt, listed
from tod_dagster.project.messages import Message, Option

Displaced = dict[Names, list[Mapping[str, object]]]


def apply_differences(
    session: GroupSession, differences: Sequence[Difference], keys: Sequence[ForeignKey]
) -> Displaced:
    """Gives the rows that gave way, by their table."""

    def change() -> None:
        _refuse_needed_rows(session, differences, keys)
        session.change(differences, keys)

    displaced: Displaced = {}
    if not any(each.key for each in differences):
        change()
    elif clash := failure_of(session, change, session.is_clash):
        if any(_repeats_a_value(session, each) for each in differences):
            raise clash
        differences = [_with_displaced(session, each) for each in differences]
        displaced = {
            each.table.path: _displaced_rows(session, each)
            for each in differences
            if each.displaced and not (each.write.removed or each.write.slice)
        }
        if not displaced or failure_of(session, change, session.is_clash):
            # The locks that the check took went with the attempt.
            _refuse_needed_rows(session, differences, keys)
            session.change_around_clashes(differences, keys)
    written = {each.table.path: each for each in differences}
    for key in keys:
        if (child := written.get(key.child)) and (values := session.orphan(child, key)):
            raise _broken(child, key, values, "Mend the rows, or change that rule.")
    return displaced


def failure_of(
    session: GroupSession, attempt: Callable[[], None], is_expected: Callable[[Exception], bool]
) -> Exception | None:
    """An attempt that fails as expected is undone."""
    begin, undo = session.attempting
    session.execute(begin)
    try:
        attempt()
    except Exception as error:
        if not is_expected(error):
            raise
        session.execute(undo)
        return error
    return None


def _refuse_needed_rows(session: GroupSession, differences: Sequence[Difference], keys: Sequence[ForeignKey]) -> None:
    """Before anything changes, so that nothing cascades."""
    written = {each.table.path: each for each in differences}
    for key in keys:
        parent, child = written.get(key.parent), written.get(key.child)
        is_given = child is not None and set(key.columns) <= {*child.names, *child.table.computed}
        if not (parent and (lost := _is_lost(session, parent, key))) or (child and is_given and child.write.rewrites):
            continue
        if child is parent:
            child = session.reopened(parent)
        stays = ["1 = 1"]
        if child and child.deletes:
            stays.append(f"NOT {session.is_deleted(child, 'c')}")
        if child and is_given:
            stays.append(f"NOT EXISTS (SELECT 1 FROM {child.held} s WHERE {session.same_key(child.key, 'c')})")
        if values := needed(session, key, session.name(key.parent), f"{lost} AND {' AND '.join(stays)}"):
            remedy = (
                Message(
                    "Its mode keeps the rows that it is not given. Replace it, or with a cursor run with ",
                    Option("run --full-refresh"),
                    ".",
                )
                if child
                else "Migrate the two tables together, delete those rows first, or use a plain merge."
            )
            raise _broken(parent, key, values, remedy)


def _is_lost(session: GroupSession, parent: Difference, key: ForeignKey) -> str | None:
    """When the row `t` is deleted, or gets other values in the columns that are referred to. None if none does."""
    changing = [name for name in key.parent_columns if name in parent.names and name not in parent.key]
    held = f"SELECT 1 FROM {parent.held} s WHERE {session.same_key(parent.key)}"
    if parent.write.rewrites:
        return f"NOT EXISTS ({held} AND {session.same_key(changing) if changing else '1 = 1'})"
    ways = [session.is_deleted(parent, "t")] if parent.deletes else []
    if changing and parent.key:
        ways.append(f"EXISTS ({held} AND {session.changed(changing)})")
    return f"({' OR '.join(ways)})" if ways else None


def needed(session: GroupSession, key: ForeignKey, parents: str, condition: str) -> tuple[object, ...]:
    """The values by which a row `c` refers to one of these rows `t`, if any pair meets the condition."""
    child = key.partition or key.child
    if not session.may_read(child):
        return ()
    values = ", ".join(session.as_text(f"c.{session.quote(name)}") for name in key.columns)
    pairs = f"{parents} t JOIN {session.name(child)} c ON {session.refers(key, 'c', 't')}"
    return next(iter(session.execute(f"SELECT {values} FROM {pairs} WHERE {condition} LIMIT 1{session.locking}")), ())


def _broken(culprit: Difference, key: ForeignKey, values: Sequence[object], remedy: str) -> Refused:
    address = culprit.write.address
    return Refused(
        address,
        Message(
            f"Writing {address} would break the foreign key {key.name}: {'.'.join(key.child)} would have "
            f"{listed(key.columns)} {listed(map(excerpt, values))}, which {'.'.join(key.parent)} would lack. ",
            remedy,
        ),
    )


def _written_unique_keys(session: GroupSession, difference: Difference) -> list[tuple[str, ...]]:
    return [each for each in session.unique_keys(difference.table) if set(each) <= set(difference.names)]


def _repeats_a_value(session: GroupSession, difference: Difference) -> bool:
    return any(session.repeated(difference.held, each) for each in _written_unique_keys(session, difference))


def _with_displaced(session: GroupSession, merge: Difference) -> Difference:
    """Find the rows that a merge was not given, and that hold a unique value which it brings."""
    if merge.write.clears or merge.write.removed or not merge.key:
        return merge
    key, address = merge.key, merge.write.address
    found, columns = session.holding_table(merge.table, key, key), session.column_list(key)
    for unique in _written_unique_keys(session, merge):
        pairs = f"{session.name(merge.table.path)} t JOIN {merge.held} s ON {session.same_key(unique)}"
        session.execute(f"INSERT INTO {found} ({columns}) SELECT {session.column_list(key, 't.')} FROM {pairs}")
        given = f"SELECT 1 FROM {merge.held} s WHERE {session.same_key(key, found)}"
        session.execute(f"DELETE FROM {found} WHERE EXISTS ({given})")
        if not merge.write.displaces and (rows := session.execute(f"SELECT {columns} FROM {found} LIMIT 1")):
            raise InTheWay(
                address,
                f"The row of {address} with {listed(key)} {listed(map(excerpt, rows[0]))} has a {listed(unique)} that "
                "the source gives to another row, and no two may share one. Delete or mend that row, "
                "or use the mode replace.",
            )
    return replace(merge, displaced=found) if session.execute(f"SELECT 1 FROM {found} LIMIT 1") else merge


def _displaced_rows(session: GroupSession, merge: Difference) -> list[Mapping[str, object]]:
    names = merge.table.schema.names
    values = ", ".join(session.as_text(f"t.{session.quote(name)}") for name in names)
    rows = session.execute(
        f"SELECT {values} FROM {session.name(merge.table.path)} t WHERE {session.is_deleted(merge, 't')}"
    )
    return [dict(zip(names, row, strict=True)) for row in rows]
