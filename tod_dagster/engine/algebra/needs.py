"""What a query needs of its inputs: the columns that it uses, and tests that all the rows which matter pass."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, product

from tod_dagster.engine.algebra import tree
from tod_dagster.engine.algebra.tree import Call, Constant, Operator, Ref, Value, columns_in
from tod_dagster.engine.scan import Test

Tests = frozenset[frozenset[Test[int]]]
"""A row passes some test of each set."""

_NONE: Tests = frozenset()
_MOST_SETS = 16
_TURNED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_NEGATED = {"=": "<>", "<>": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<", "in": "not in", "not in": "in"}
_NEGATED |= {"is null": "is not null", "is not null": "is null", "and": "or", "or": "and"}
_NEGATED |= {"like": "not like", "not like": "like"}
_WHOLE = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")


@dataclass(frozen=True)
class Need:
    columns: frozenset[int]
    tests: Tests = _NONE

    def __or__(self, other: "Need") -> "Need":
        """That of two readers."""
        return Need(self.columns | other.columns, self.tests & other.tests)


def everything(width: int) -> Need:
    return Need(frozenset(range(width)))


def needs_of(operator: Operator, need: Need) -> Iterator[tuple[str | int, Need]]:
    """For each table that it reads, given what is needed of itself.

    Only a column that is passed on untouched can be unneeded, as an expression might fail on the NULL in its place.
    """

    def using(*values: Value, tests: Tests = _NONE, passing: Iterable[int] = need.columns) -> Need:
        return Need(frozenset((*passing, *columns_in(*values))), tests)

    match operator:
        case tree.Read(_, table, columns):
            tests = _moved(need.tests, lambda test: _one(test._replace(column=columns[test.column])))
            # A lambda's own parameters are numbered like columns.
            yield table, Need(frozenset(columns[at] for at in need.columns if at < len(columns)), tests)
        case tree.With(_, number, defined, rows):
            found = list(needs_of(rows, need))
            yield from (each for each in found if each[0] != number)
            read = (at for table, own in found if table == number for at in own.columns)
            yield from needs_of(defined, Need(frozenset(read)))
        case tree.Project(_, rows, values):
            kept = (each for at, each in enumerate(values) if at in need.columns or not isinstance(each, Ref))
            tests = _moved(need.tests, lambda test: _behind(test, values[test.column]))
            yield from needs_of(rows, using(*kept, tests=tests, passing=()))
        case tree.Filter(_, rows, conditions):
            yield from needs_of(rows, using(*conditions, tests=need.tests.union(*map(_implied, conditions))))
        case tree.Order(_, rows, keys):
            yield from needs_of(rows, using(*(key.value for key in keys), tests=need.tests))
        case tree.Limit(_, rows):
            yield from needs_of(rows, using())
        case tree.Windows(_, rows, calls):
            yield from needs_of(rows, using(*calls, passing=(at for at in need.columns if at < len(rows.types))))
        case tree.Group(_, rows, by, measures):
            yield from needs_of(rows, using(*by, *measures, passing=()))
        case tree.Stack(types, how, inputs):
            for rows in inputs:
                yield from needs_of(rows, need if how == "UNION ALL" else everything(len(types)))
        case tree.Join(_, how, left, right, conditions):
            width = len(left.types)
            used = using(*conditions, passing=(at for at in need.columns if how != "MARK" or at < width)).columns
            # An outer join would give a row of NULL in place of one that a test took from the other side.
            tests = need.tests if how != "FULL" else _NONE
            ours = _moved(tests, lambda test: _one(test) if test.column < width and how != "RIGHT" else _NONE)
            theirs = _moved(
                tests if how in ("INNER", "RIGHT") else _NONE,
                lambda test: _one(test._replace(column=test.column - width)) if test.column >= width else _NONE,
            )
            yield from needs_of(left, Need(frozenset(at for at in used if at < width), ours))
            yield from needs_of(right, Need(frozenset(at - width for at in used if at >= width), theirs))


def _one(test: Test[int]) -> Tests:
    return frozenset([frozenset([test])])


def _either(ways: Iterable[Tests]) -> Tests:
    """To leave a set out only lets more rows pass."""
    ordered = (sorted(each, key=sorted) for each in ways)
    return frozenset(frozenset().union(*sets) for sets in islice(product(*ordered), _MOST_SETS))


def _moved(tests: Tests, move: Callable[[Test[int]], Tests]) -> Tests:
    return _NONE.union(*(_either(map(move, sorted(each))) for each in tests))


def _behind(test: Test[int], value: Value) -> Tests:
    """A test of a computed column, in terms of those that it is computed from."""
    if column := _column(value):
        return _one(test._replace(column=column.index, type=column.type))
    is_truth = test.type == "BOOLEAN" and test.operator == "="
    return _implied(value, test.values == ("true",)) if is_truth else _NONE


def _implied(condition: Value, is_true: bool = True) -> Tests:
    """What a row passes if the condition is true of it, or else if it is false. NULL is neither."""
    if isinstance(condition, Ref):
        return _one(Test(condition.index, "BOOLEAN", "=", (str(is_true).lower(),)))
    if not isinstance(condition, Call):
        return _NONE
    name, given = condition.name if is_true else _NEGATED.get(condition.name, condition.name), condition.arguments
    match name, given:
        case "not", (inner,):
            return _implied(inner, not is_true)
        case "is not distinct from", (inner, Constant("true", "BOOLEAN")) if is_true:
            return _implied(inner)
        case "and", _:
            return _NONE.union(*(_implied(each, is_true) for each in given))
        case "or", _:
            return _either(_implied(each, is_true) for each in given)
        case _, (Constant(), _) if name in _TURNED:
            name, given = _TURNED[name], given[::-1]
    column = _column(given[0]) if name in _NEGATED else None
    # DuckDB reads the clock later, and so has a later bound.
    is_early = name in (">", ">=") and given[0].type.startswith(("DATE", "TIMESTAMP"))
    texts = [each.text for each in given[1:] if isinstance(each, Constant) and (is_early or not each.is_clock)]
    if not column or len(values := [each for each in texts if each is not None]) < len(given) - 1:
        return _NONE
    return _one(Test(column.index, column.type, name, tuple(values)))


def _column(value: Value) -> Ref | None:
    """The column that it is, perhaps as a wider number."""
    if isinstance(value, Call) and value.name == "cast":
        (given,), wanted = value.arguments, _places(value.type)
        if (own := _places(given.type)) is not None and wanted is not None and own <= wanted:
            return _column(given)
    return value if isinstance(value, Ref) else None


def _places(type: str) -> int | None:
    """How many an exact number has after the point."""
    if type.startswith("DECIMAL(") and type.endswith(")"):
        return int(type[:-1].partition(",")[2])
    return 0 if type.removeprefix("U") in _WHOLE else None
