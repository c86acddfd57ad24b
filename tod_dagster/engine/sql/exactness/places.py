"""The places in a query where a value meets others, and marks that show each of them in its plan."""

import json
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from tod_dagster.engine.sql.quoting import literal, quoted
from tod_dagster.engine.sql.syntax import Tree, bare, filled, folded, of_class, parts, spelled_expression

MARK = "#mark"
EQUALITIES = {f"COMPARE_{each}" for each in ("EQUAL", "NOTEQUAL", "DISTINCT_FROM", "NOT_DISTINCT_FROM", "IN", "NOT_IN")}
INTERPOLATING = {"median", "quantile_cont", "mad"}
MEANS = {"avg", "mean"}
OF_LISTS = {"list_median", "list_mad"}
_UNIFYING = {"if", "nullif", "greatest", "least", "lag", "lead", "contains", "concat", "||", "unpivot_list"}
_TABLES = ("BASE_TABLE", "SUBQUERY")

Slot = tuple[Any, str | int]


@dataclass(frozen=True)
class Place:
    """An operand, or a whole query or table whose columns are operands."""

    holder: Any
    key: str | int
    mark: str
    """The same for equal expressions of one SELECT, which must stay equal for its GROUP BY."""
    quantile: Tree | None = None
    """The call, if it is the input of a quantile or a mean."""

    @property
    def value(self) -> Tree:
        found: Tree = self.holder[self.key]
        return found

    @property
    def is_query(self) -> bool:
        return "class" not in self.value

    @property
    def is_table(self) -> bool:
        return self.is_query and self.value["type"] in _TABLES

    @property
    def is_constant(self) -> bool:
        return self.value.get("class") == "CONSTANT"

    def put(self, template: str) -> None:
        """Replace it with an expression over `"#"`, or if it is a query with a list of columns over its own."""
        if self.is_table:
            wrapper = _select(f"FROM (SELECT {template} FROM t)")["from_table"]
            wrapper["subquery"]["node"]["from_table"] = self.value
            wrapper["alias"] = self.value["alias"] or self.value.get("table_name", "")
        elif self.is_query:
            wrapper = _select(f"SELECT {template} FROM (SELECT 1)")
            wrapper["from_table"]["subquery"]["node"] = self.value
        else:
            wrapper = filled(template, {"#": self.value})
        self.holder[self.key] = wrapper


def unifies(function: str) -> bool:
    """Whether a function gives its arguments one type, to pass them on or to match them."""
    return function in _UNIFYING or function.startswith(("list_", "array_", "map_"))


def of(tree: Tree) -> list[Place]:
    """Outer ones first."""
    marks: dict[tuple[int, str, int], str] = {}
    selects = {id(part): at for at, select in enumerate(_selects(tree)) for part, _ in parts(select)}
    # A PIVOT takes one bare aggregate for each value, so an exact quantile cannot stand there.
    pivoted = {id(part) for aggregates in _pivots(tree) for each in aggregates for part, _ in parts(each)}
    found, tables = [], set()
    for part, _ in parts(tree):
        for holder, key in _matched_by_name(part):
            if id(holder[key]) not in tables:
                tables.add(id(holder[key]))
                found.append(Place(holder, key, marks.setdefault((id(holder[key]), "", 0), f"{MARK}{len(marks)}")))
        is_quantile = folded(part.get("function_name", "")) in INTERPOLATING | OF_LISTS | MEANS
        slots = [] if is_quantile and id(part) in pivoted else list(_slots(part))
        form = json.dumps(_unqualified(part)) if slots and "class" in part else str(id(part))
        for at, (holder, key) in enumerate(slots):
            if holder[key].get("class") != "LAMBDA" and holder[key]["type"] != "OPERATOR_UNPACK":
                mark = marks.setdefault((selects.get(id(part), -1), form, at), f"{MARK}{len(marks)}")
                found.append(Place(holder, key, mark, part if is_quantile else None))
    return found


def marked(tree: Tree) -> Tree:
    """A copy that only needs to bind. Constants stay bare, since DuckDB fits their types to their neighbours'."""
    tree = deepcopy(tree)
    found = of(tree)
    keep_names(tree, [place.value for place in found])
    for place in reversed(found):
        if place.quantile or not place.is_constant:
            operand = "COLUMNS(*)" if place.is_query else '"#"'
            place.put(f"struct_extract(struct_pack({quoted(place.mark)} := {operand}), {literal(place.mark)})")
    return tree


def keep_names(tree: Tree, changing: Sequence[Tree]) -> None:
    """A column without an alias is named after its SQL, which is about to change."""
    operands = set(map(id, changing))
    items = [item for select in _selects(tree) for item in select["select_list"]]
    # A PIVOT puts the names of its aggregates in those of its columns only if it has several.
    items += [item for aggregates in _pivots(tree) if len(aggregates) > 1 for item in aggregates]
    for item in [item for item in items if not item["alias"]]:
        is_many = item["class"] == "STAR" or any(star["columns"] for star in of_class(item, "STAR"))
        if not is_many and any(id(part) in operands for part, _ in parts(item)):
            item["alias"] = spelled_expression(item)


def keep_orders(tree: Tree) -> None:
    """A set operation can be ordered by the SQL of a branch's column, which a guard would hide. Its position stays."""
    for part, _ in parts(tree):
        if part.get("type") != "SET_OPERATION_NODE" or part["setop_type"] == "UNION_BY_NAME":
            continue
        lists = [each for each in _branches(part) if not any(any(of_class(item, "STAR")) for item in each)]
        names = {folded(item["alias"] or item.get("column_names", [""])[-1]) for each in lists for item in each}
        for order in (order for each in part["modifiers"] for order in each.get("orders", ())):
            key, path = order["expression"], order["expression"].get("column_names", ())
            if key["class"] == "CONSTANT" or (len(path) == 1 and folded(path[0]) in names):
                continue
            columns = [(at, item) for each in lists for at, item in enumerate(each, 1)]
            same = [at for at, item in columns if bare(item) == bare(key)]
            if len(set(same := same or [at for at, item in columns if _unqualified(item) == _unqualified(key)])) == 1:
                order["expression"] = filled(str(same[0]))


def _branches(query: Tree) -> Iterator[list[Tree]]:
    """The columns of each SELECT that is stacked by position."""
    if query["type"] == "SELECT_NODE":
        yield query["select_list"]
    elif query["type"] == "SET_OPERATION_NODE" and query["setop_type"] != "UNION_BY_NAME":
        for child in query["children"]:
            yield from _branches(child)


def _select(sql: str) -> Tree:
    found: Tree = filled(f"({sql})")["subquery"]["node"]
    return found


def _selects(tree: Tree) -> list[Tree]:
    return [part for part, _ in parts(tree) if part.get("type") == "SELECT_NODE"]


def _pivots(tree: Tree) -> list[list[Tree]]:
    return [part["aggregates"] for part, _ in parts(tree) if part.get("type") == "PIVOT"]


def _slots(part: Tree) -> Iterator[Slot]:
    kind, function = str(part.get("type")), folded(part.get("function_name", ""))
    if kind == "CASE_EXPR":
        yield from ((check, "then_expr") for check in part["case_checks"])
        yield part, "else_expr"
    elif kind in ("OPERATOR_COALESCE", "COMPARE_IN", "COMPARE_NOT_IN", "SET_OPERATION_NODE"):
        yield from ((part["children"], at) for at in range(len(part["children"])))
    elif kind in EQUALITIES:
        yield from ((part, "left"), (part, "right"))
    elif kind == "RECURSIVE_CTE_NODE":
        yield part, "right"
    elif kind == "EXPRESSION_LIST":
        yield from ((row, at) for row in part["values"] for at in range(len(row)))
    elif part.get("subquery_type") == "ANY" and part["comparison_type"] in EQUALITIES:
        yield from ((part, "child"), (part["subquery"], "node"))
    elif unifies(function):
        yield from ((argument, "expression") for argument in part["arguments"])
    elif function in INTERPOLATING | MEANS and not part["schema"]:
        is_ordered_set = function == "quantile_cont" and len(part["arguments"]) == 1 and "order_bys" in part
        yield (part["order_bys"]["orders"] if is_ordered_set else part["arguments"])[0], "expression"


def _matched_by_name(part: Tree) -> Iterator[Slot]:
    """The tables whose columns meet with no expression between: under USING, NATURAL and UNPIVOT."""
    if part.get("type") == "JOIN" and (part["using_columns"] or part["ref_type"] == "NATURAL"):
        yield from _tables(part, "left")
        yield from _tables(part, "right")
    elif part.get("type") == "PIVOT" and part["unpivot_names"]:
        yield from _tables(part, "source")


def _tables(holder: Tree, key: str) -> Iterator[Slot]:
    if holder[key]["type"] == "JOIN":
        yield from _tables(holder[key], "left")
        yield from _tables(holder[key], "right")
    elif holder[key]["type"] in _TABLES:
        yield holder, key


def _unqualified(expression: Tree) -> Tree:
    found = bare(expression)
    for column in of_class(found, "COLUMN_REF"):
        column["column_names"] = folded(column["column_names"][-1])
    return found
