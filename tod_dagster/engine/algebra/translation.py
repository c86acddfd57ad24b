"""A tree as the parts of a WITH in another database's SQL.

Nothing is sent whose rows could differ from one statement to the next: whatever goes by an order needs a total one.
"""

import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count

from tod_dagster.engine.algebra import tree
from tod_dagster.engine.algebra.dialect import Dialect, family, may_fail
from tod_dagster.engine.algebra.remote import Part, Remote, View
from tod_dagster.engine.algebra.tree import Call, Constant, Operator, Ref, Unlisted, Value
from tod_dagster.engine.schema import Schema

_FENCED_LENGTH = 100_000
_LONGEST = 1_000_000
_COLUMN = re.compile(r"\bc\d+_\d+\b")
_BY_POSITION = ("row_number", "lag", "lead", "first_value", "last_value")
_WITHOUT_FRAME = ("row_number", "rank", "rank_dense", "lag", "lead")
_WHOLE_FRAME = "BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
_TIES = "the database could break ties in another way. Order by all columns, or use a sort or dedupe node"


class Translation:
    """That of one node. `number` tells its names from those of the flow's other nodes."""

    def __init__(self, dialect: Dialect, connection: str, node: str, number: int, given: Mapping[str, Remote]) -> None:
        self.dialect, self.connection, self.node = dialect, connection, node
        self.parts = {name: part for each in given.values() for name, part in each.parts.items()}
        self._views: dict[str | int, View] = {name: each.view for name, each in given.items()}
        self._weights = dict(ChainMap(*(dict(each.weights) for each in given.values())))
        self._notices = tuple(dict.fromkeys(notice for each in given.values() for notice in each.notices))
        self._names = (f"{number}_{at}" for at in count())

    def add(self, name: str, operator: Operator, schema: Schema) -> Remote:
        """Later trees can read it by that name. It may raise `Unlisted`."""
        self._views[name] = view = self._view(operator)
        return self._remote(view, schema)

    def source(self, part: Part, values: Sequence[str], schema: Schema, key: Sequence[str]) -> Remote:
        """The part has only what follows FROM, and `values` has the SQL of each column."""
        names = {each.name: self._column() for each in schema}
        items = ", ".join(f"{sql} AS {name}" for sql, name in zip(values, names.values(), strict=True))
        name = self._part(replace(part, sql=f"SELECT {items} FROM {part.sql}"))
        keys = frozenset([frozenset(map(names.__getitem__, key))] if key else ())
        return self._remote(View(name, tuple(names.values()), keys=keys), schema)

    def _remote(self, view: View, schema: Schema) -> Remote:
        weights = {name: self._weights[name] for name in view.carried if name in self._weights}
        return Remote(self.connection, schema, view, self.parts, weights, self._notices).pruned()

    def _column(self) -> str:
        return f"c{next(self._names)}"

    def _part(self, part: Part) -> str:
        self.parts[name := f'"tod {next(self._names)}"'] = part
        return name

    def _select(self, passed: Iterable[str], made: Mapping[str, str], rest: str, *reads: View) -> str:
        """Add a part. A database writes an expression out wherever its column is used, which can double each time."""
        weights = {
            name: len(sql) + sum(self._weights.get(each, 0) for each in _COLUMN.findall(sql))
            for name, sql in made.items()
        }
        is_fenced = any(each > _FENCED_LENGTH for each in weights.values())
        items = [*dict.fromkeys(passed), *(f"{sql} AS {name}" for name, sql in made.items())]
        self._weights |= dict.fromkeys((*items, *made), 0) if is_fenced else weights
        sql = f"SELECT {', '.join(items) or '1 AS one'}{rest}"
        return self._part(Part(sql, self.node, tuple(each.part for each in reads), is_fenced=is_fenced))

    def _view(self, operator: Operator) -> View:
        match operator:
            case tree.Read(_, table, columns):
                return replace(whole := self._views[table], columns=tuple(whole.columns[at] for at in columns))
            case tree.OneRow():
                return View(self._select((), {(name := self._column()): "1"}, ""), (name,))
            case tree.With(_, number, defined, rows):
                self._views[number] = self._view(defined)
                return self._view(rows)
            case tree.Project(_, rows, values):
                view, names = self._computed(self._view(rows), values)
                return replace(view, columns=names)
            case tree.Filter(_, rows, conditions):
                view = self._sealed(self._view(rows), conditions)
                where = " AND ".join(self._sql(each, view.columns) for each in conditions)
                return replace(view, part=self._select(view.carried, {}, f" FROM {view.part} WHERE {where}", view))
            case tree.Order(_, rows, keys):
                view, names = self._compared(self._view(rows), [key.value for key in keys])
                order = tuple(zip(names, (key.direction for key in keys), strict=True))
                return replace(view, order=order, is_total=view.is_told_apart_by(names))
            case tree.Limit(_, rows, most, offset):
                if not (view := self._view(rows)).is_total:
                    raise Unlisted(f"it has a LIMIT, and {_TIES}")
                rest = f" FROM {view.part}{view.order_by} LIMIT {'NULL' if most is None else most} OFFSET {offset}"
                return replace(view, part=self._select(view.carried, {}, rest, view))
            case tree.Windows(_, rows, calls):
                return self._windows(self._view(rows), calls)
            case tree.Group(_, rows, by, measures):
                view, names = self._compared(self._view(rows), by)
                made = {self._column(): self._sql(each, view.columns) for each in measures}
                groups = f" GROUP BY {', '.join(dict.fromkeys(names))}" if names else ""
                # With neither groups nor measures, it is still one row.
                part = self._select(
                    names, made if names or made else {"one": "count(*)"}, f" FROM {view.part}{groups}", view
                )
                return View(part, (*names, *made), keys=frozenset([frozenset(names)]))
            case tree.Stack():
                return self._stack(operator)
        assert isinstance(operator, tree.Join)
        return self._join(operator)

    def _computed(self, view: View, values: Sequence[Value]) -> tuple[View, tuple[str, ...]]:
        """The same rows, in a part that has a column for each value, and the names of those."""
        made = {each: self._column() for each in values if not isinstance(each, Ref)}
        names = tuple(view.columns[each.index] if isinstance(each, Ref) else made[each] for each in values)
        if not made:
            return view, names
        sql = {name: self._sql(each, view.columns) for each, name in made.items()}
        view = replace(view, part=self._select(view.carried, sql, f" FROM {view.part}{self._barrier(made)}", view))
        return view, names

    def _barrier(self, values: Iterable[Value]) -> str:
        """A database tries conditions in any order, and so could divide by a zero that an earlier node has dropped."""
        return self.dialect.barrier if any(map(may_fail, values)) else ""

    def _sealed(self, view: View, conditions: Iterable[Value]) -> View:
        """The same rows, which are the only ones that these conditions are tried on."""
        if not (barrier := self._barrier(conditions)):
            return view
        return replace(view, part=self._select(view.carried, {}, f" FROM {view.part}{barrier}", view))

    def _compared(self, view: View, values: Sequence[Value]) -> tuple[View, tuple[str, ...]]:
        for each in values:
            self.dialect.check_ordered(each.type)
        return self._computed(view, values)

    def _windows(self, view: View, calls: Sequence[Value]) -> View:
        made = {self._column(): self._sql(each, view.columns, lambda call: self._over(call, view)) for each in calls}
        bare = [isinstance(each, Call) and each.over and not (each.over.partition or each.over.order) for each in calls]
        numbers = [
            name
            for name, each in zip(made, calls, strict=True)
            if isinstance(each, Call) and each.name == "row_number" and each.over and not each.over.partition
        ]
        # DuckDB keeps the order of the rows only while it counts them.
        view = view if all(bare) and len(numbers) == len(calls) else replace(view, order=(), is_total=False)
        part, keys = (
            self._select(view.carried, made, f" FROM {view.part}", view),
            (frozenset([each]) for each in numbers),
        )
        return replace(view, part=part, columns=(*view.columns, *made), keys=view.keys.union(keys))

    def _over(self, call: Call, view: View) -> str:
        assert call.over
        partition, order, frame = call.over.partition, call.over.order, call.over.frame
        if call.is_distinct:
            raise Unlisted("DISTINCT in a window is not on the list")
        if call.name == "row_number" and not (partition or order) and view.is_total:
            return f" OVER ({view.order_by.strip()})"
        values = (*partition, *(key.value for key in order))
        for each in values:
            self.dialect.check_ordered(each.type)
        is_by_position = call.name in _BY_POSITION or (frame.startswith("ROWS") and _WHOLE_FRAME not in frame)
        if is_by_position and not view.is_told_apart_by(view.columns[each.index] for each in _refs(values)):
            raise Unlisted(f"{call.name} goes by the order of the rows, and {_TIES}")
        # Rows that tie are then alike, so that a frame of rows is one of values.
        frame = frame.replace("RANGE", "ROWS") if call.name in _BY_POSITION else frame
        by = ", ".join(self._sql(each, view.columns) for each in partition)
        keys = ", ".join(f"{self._sql(key.value, view.columns)} {key.direction}" for key in order)
        clauses = [f"PARTITION BY {by}"] * bool(by)
        if keys or call.name in _WITHOUT_FRAME or is_by_position:
            clauses += [f"ORDER BY {keys or 'CAST(0 AS INTEGER)'}", *[frame] * (call.name not in _WITHOUT_FRAME)]
        return f" OVER ({' '.join(clauses)})"

    def _stack(self, stack: tree.Stack) -> View:
        views, names = [self._view(each) for each in stack.inputs], [self._column() for _ in stack.types]
        keeps_order, branch, place = stack.how == "UNION ALL", self._column(), self._column()
        selects = []
        for at, view in enumerate(views):
            items = [f"{column} AS {name}" for column, name in zip(view.columns, names, strict=True)]
            number = f"row_number() OVER ({view.order_by.strip()})" if view.order else "0"
            items += [f"{at} AS {branch}", f"{number} AS {place}"] if keeps_order else []
            selects.append(f"SELECT {', '.join(items)} FROM {view.part}")
        for type in () if keeps_order else stack.types:
            self.dialect.check_ordered(type)
        part = self._part(Part(f" {stack.how} ".join(selects), self.node, tuple(each.part for each in views)))
        order = ((branch, "ASC"), (place, "ASC")) if keeps_order else ()
        return View(part, tuple(names), order, keeps_order and all(each.is_total for each in views))

    def _join(self, join: tree.Join) -> View:
        left, right = (self._sealed(self._view(each), join.conditions) for each in (join.left, join.right))
        both = [*(f"l.{each}" for each in left.columns), *(f"r.{each}" for each in right.columns)]
        width, pairs = len(left.columns), [each for each in join.conditions if _pairs(each, len(left.columns))]
        if join.how == "MARK":
            if len(pairs) != 1 or join.conditions[1:]:
                raise Unlisted("this kind of subquery is not on the list")
            return self._marked(left, right, pairs[0])
        if join.conditions and not pairs:
            raise Unlisted("a join without equal keys could compare each row with every other there")
        on = " AND ".join(self._sql(each, both) for each in join.conditions)
        if join.how in ("SEMI", "ANTI"):
            found = f"{'NOT ' * (join.how == 'ANTI')}EXISTS (SELECT 1 FROM {right.part} r WHERE {on or 'TRUE'})"
            part = self._select(left.columns, {}, f" FROM {left.part} l WHERE {found}", left, right)
            return View(part, left.columns, keys=left.keys)
        names = {each: self._column() for each in both}
        how = f"{join.how} JOIN {right.part} r ON {on or 'TRUE'}"
        part = self._select((), {name: each for each, name in names.items()}, f" FROM {left.part} l {how}", left, right)
        matched = {right.columns[each.index - width] for pair in pairs for each in _refs(pair) if each.index >= width}
        keys = left.keys if join.how in ("INNER", "LEFT") and any(matched >= each for each in right.keys) else ()
        kept = (frozenset(names[f"l.{name}"] for name in key) for key in keys if key <= set(left.columns))
        return View(part, tuple(map(names.__getitem__, both)), keys=frozenset(kept))

    def _marked(self, left: View, right: View, pair: Value) -> View:
        """`x IN (SELECT ...)` as joins, since a database may run that subquery again for each row."""
        assert isinstance(pair, Call)
        ours = self._sql(pair.arguments[0], [f"l.{each}" for each in left.columns])
        theirs, value, mark = (
            self._sql(pair.arguments[1], (*left.columns, *right.columns)),
            self._column(),
            self._column(),
        )
        self.dialect.check_ordered(pair.arguments[1].type)
        once = View(self._select([f"DISTINCT {theirs} AS {value}"], {}, f" FROM {right.part}", right), ())
        counts = f"(SELECT count(*) AS total, count({value}) AS known FROM {once.part}) n"
        verdict = (
            f"CASE WHEN r.{value} IS NOT NULL THEN TRUE "
            f"WHEN n.total = 0 OR ({ours} IS NOT NULL AND n.known = n.total) THEN FALSE END"
        )
        rest = f" FROM {left.part} l CROSS JOIN {counts} LEFT JOIN {once.part} r ON {ours} = r.{value}"
        part = self._select((f"l.{each}" for each in left.columns), {mark: verdict}, rest, left, once)
        return View(part, (*left.columns, mark), keys=left.keys)

    def _sql(self, value: Value, columns: Sequence[str], over: Callable[[Call], str] = lambda call: "") -> str:
        if isinstance(value, Ref):
            return columns[value.index]
        if isinstance(value, Constant):
            sql = self.dialect.constant(value)
            return self.dialect.text(sql) if family(value.type) in ("text", "json") else sql
        value = _without_list(_unfiltered(value))
        if value.is_distinct:
            self.dialect.check_ordered(value.arguments[0].type)
        given = tuple(self._sql(each, columns) for each in value.arguments)
        sql = self.dialect.applied(value, given, over(value) if value.over else "")
        if len(sql) > _LONGEST:
            raise Unlisted("an expression would be too long there. Split it into several formulas")
        return sql


def _refs(values: Iterable[Value] | Value) -> list[Ref]:
    every = values.arguments if isinstance(values, Call) else values if isinstance(values, Iterable) else ()
    return [each for each in every if isinstance(each, Ref)]


def _pairs(condition: Value, width: int) -> bool:
    """Whether it equates a value of the left rows with one of the right."""
    if not (isinstance(condition, Call) and condition.name == "="):
        return False
    ours, theirs = ({at < width for at in tree.columns_in(each)} for each in condition.arguments)
    return (ours, theirs) == ({True}, {False})


def _unfiltered(call: Call) -> Call:
    """An aggregate passes over NULL, and not every database has FILTER."""
    if not call.filter:
        return call
    first, *others = call.arguments or (Constant("1", "INTEGER"),)
    chosen = Call("case", first.type, (call.filter, first, Constant(None, first.type)))
    if call.name in _BY_POSITION:
        raise Unlisted(f"FILTER on {call.name} is not on the list")
    return replace(call, name=call.name.removesuffix("_star"), arguments=(chosen, *others), filter=None)


def _without_list(call: Call) -> Call:
    """The uses of a list that need none: a part of a text, and a position among constants, as an enum's is."""
    match call:
        case Call("array_extract" | "list_extract", type, (Call("string_split" | "str_split", _, split), number)):
            return Call("part", type, (*split, number))
        case Call("list_position", type, (Call("list_value", _, labels), value)):
            if all(isinstance(each, Constant) and each.text is not None for each in labels):
                checks = (
                    (Call("=", "BOOLEAN", (value, each)), Constant(str(at), type)) for at, each in enumerate(labels, 1)
                )
                return Call("case", type, (*(each for pair in checks for each in pair), Constant(None, type)))
    return call
