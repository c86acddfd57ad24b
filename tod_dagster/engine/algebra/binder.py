"""DuckDB's bound plan as a tree. DuckDB has settled every name and type in it, so nothing here guesses at either."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

import duckdb

from tod_dagster.engine.algebra import tree
from tod_dagster.engine.algebra.tree import Call, Constant, Key, Operator, Over, Ref, Unlisted, Value
from tod_dagster.engine.schema import Schema
from tod_dagster.engine.sql.database import shared
from tod_dagster.engine.sql.exactness.binding import plans_of
from tod_dagster.engine.sql.functions import LEADERS, MASK
from tod_dagster.engine.sql.quoting import literal, quoted
from tod_dagster.engine.sql.syntax import Tree, parts
from tod_dagster.engine.types import INSTANT
from tod_dagster.project.errors import TodError

_NAMES = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
    "COMPARE_DISTINCT_FROM": "is distinct from",
    "COMPARE_NOT_DISTINCT_FROM": "is not distinct from",
    "CASE_EXPR": "case",
    "~~": "like",
    "!~~": "not like",
}
_JOINS: dict[str, Any] = {each: each for each in ("INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI", "MARK")}
_JOINS["OUTER"] = "FULL"
_BOUNDS = {"UNBOUNDED_PRECEDING": "UNBOUNDED PRECEDING", "UNBOUNDED_FOLLOWING": "UNBOUNDED FOLLOWING"}
_BOUNDS |= dict.fromkeys(("CURRENT_ROW_RANGE", "CURRENT_ROW_ROWS"), "CURRENT ROW")
_CLOCK = {"now", "today", "current_date", "get_current_timestamp", "transaction_timestamp", "current_localtimestamp"}
_READS_THE_CLOCK = re.compile(r"(?i)\b((now|today|ago?e?)\W*\(|(get_)?current_[dlt]|localtime|transaction_timestamp)")
_COLLATES = re.compile(r"(?i)\bcollate\b")
_OWN_FUNCTION = re.compile(rf"\b({MASK}|{LEADERS})\(")
_SINCE_1970 = {"DATE": "DATE '1970-01-01' + {}", "TIMESTAMP": "make_timestamp({})", INSTANT: "make_timestamptz({})"}
_FOLDED = {"+", "-", "*", "trunc", "to_years", "to_months", "to_weeks", "to_days", "to_hours", "to_minutes", *_CLOCK}
"""Of constants, these are computed here."""
_ODD = ("order_bys", "arg_orders", "ignore_nulls")
_ROW_ID = 2**63
"""And above: what a scan reads when it needs no column."""


@contextmanager
def binder() -> Iterator["Binder"]:
    with shared().cursor() as database:
        # So that the clock stands still.
        database.execute("BEGIN")
        yield Binder(database)


class Binder:
    def __init__(self, database: duckdb.DuckDBPyConnection) -> None:
        self._database = database
        self._is_clocked = False

    def declare(self, name: str, schema: Schema) -> None:
        columns = ", ".join(f"{quoted(each.name)} {each.type}" for each in schema)
        self._database.execute(f"CREATE TEMP TABLE IF NOT EXISTS {quoted(name)} ({columns})")

    def bound(self, sql: str) -> Operator:
        """A SELECT over the declared tables. It may raise `Unlisted`."""
        if _COLLATES.search(sql):
            # It would hold for the steps below too, which are bound without it.
            raise Unlisted("COLLATE is not on the list")
        if own := _OWN_FUNCTION.search(sql):
            # They are bound as NULL, which shows neither what they give nor the columns that they use.
            raise Unlisted(f"only tod can {'mask values' if own[1] == MASK else 'find near duplicates'}")
        # DuckDB computes some constants as it binds, so any may have come from the clock.
        self._is_clocked = bool(_READS_THE_CLOCK.search(sql))
        # The plan's form is DuckDB's own. One that is not known here must not fail a flow that DuckDB can run.
        with suppress(TodError, RecursionError, LookupError, TypeError):
            if plans := plans_of(sql, self._database):
                return self._operator(plans[0])
        raise Unlisted("DuckDB does not show how it computes this")

    def _operator(self, plan: Tree) -> Operator:
        kind, below = plan["type"].removeprefix("LOGICAL_"), [self._operator(each) for each in plan.get("children", ())]
        if kind == "EXPRESSION_GET":  # Its expressions are rows of them.
            raise Unlisted("VALUES is not on the list")
        values, given = self._values(plan.get("expressions")), below[0].types if below else ()
        if any(plan.get(f"{side}projection_map") for side in ("", "left_", "right_")):
            kind = "this form of query"
        match kind:
            case "GET" if table := (plan.get("function_data") or {}).get("table"):
                columns = tuple(each["index"] for each in plan["column_indexes"])
                if max(columns) < _ROW_ID:
                    return tree.Read(tuple(_type(plan["returned_types"][at]) for at in columns), table, columns)
                if not columns[1:]:
                    return tree.Project(("BIGINT",), tree.Read((), table, ()), (Constant("0", "BIGINT"),))
            case "CTE_REF":
                types = tuple(map(_type, plan["chunk_types"]))
                return tree.Read(types, plan["cte_index"], tuple(range(len(types))))
            case "MATERIALIZED_CTE":
                return tree.With(below[1].types, plan["table_index"], *below)
            case "DUMMY_SCAN":
                return tree.OneRow(("INTEGER",))
            case "PROJECTION":
                return tree.Project(_types(values), below[0], values)
            case "FILTER":
                return tree.Filter(given, below[0], values)
            case "WINDOW":
                return tree.Windows(given + _types(values), below[0], values)
            case "AGGREGATE_AND_GROUP_BY" if len(plan["grouping_sets"]) < 2 and not plan["grouping_functions"]:
                by = self._values(plan["groups"])
                return tree.Group(_types(by + values), below[0], by, values)
            case "DISTINCT" if self._values(plan["distinct_targets"]) == (every := _refs(given)):
                return tree.Group(given, below[0], every)
            case "ORDER_BY":
                return tree.Order(given, below[0], self._keys(plan["orders"]))
            case "LIMIT" if {plan[each]["type"] for each in ("limit_val", "offset_val")} <= {"UNSET", "CONSTANT_VALUE"}:
                rows = plan["limit_val"]["constant_integer"] if plan["limit_val"]["type"] != "UNSET" else None
                return tree.Limit(given, below[0], rows, plan["offset_val"]["constant_integer"])
            case "UNION" if plan["setop_all"]:
                return tree.Stack(given, "UNION ALL", tuple(below))
            case "EXCEPT" | "INTERSECT" if not plan["setop_all"]:
                return tree.Stack(given, "EXCEPT" if kind == "EXCEPT" else "INTERSECT", tuple(below))
            case "CROSS_PRODUCT" | "COMPARISON_JOIN" | "ANY_JOIN" if how := _JOINS.get(plan.get("join_type", "INNER")):
                gained = {"SEMI": (), "ANTI": (), "MARK": ("BOOLEAN",)}.get(how, below[1].types)
                conditions = [self._pairing(each, len(given)) for each in plan.get("conditions", ())]
                conditions += self._values([plan["condition"]] if plan.get("condition") else ())
                return tree.Join(given + gained, how, below[0], below[1], tuple(conditions))
        raise Unlisted(f"this use of {kind.lower().replace('_', ' ')} is not on the list")

    def _pairing(self, condition: Tree, width: int) -> Value:
        left = self._value(condition["left"])
        if not condition.get("right"):
            return left
        for part, _ in parts(condition["right"]):
            if part.get("type") == "BOUND_REF":
                part["index"] += width
        return Call(_name(condition["comparison"]), "BOOLEAN", (left, self._value(condition["right"])))

    def _values(self, plans: Any) -> tuple[Value, ...]:
        return tuple(map(self._value, plans or ()))

    def _keys(self, orders: Any) -> tuple[Key, ...]:
        return tuple(
            Key(self._value(each["expression"]), f"{each['type'].removesuffix('ENDING')} {each['null_order']}")
            for each in orders or ()
        )

    def _value(self, plan: Tree) -> Value:
        kind = plan["type"]
        if kind == "VALUE_CONSTANT":
            value = _constant(plan["value"])
            return replace(value, is_clock=self._is_clocked) if isinstance(value, Constant) else value
        type = _type(plan["return_type"]) if "return_type" in plan else "BOOLEAN"
        if kind == "BOUND_REF":
            return Ref(plan["index"], type)
        is_function = kind in ("BOUND_FUNCTION", "BOUND_AGGREGATE", "WINDOW_AGGREGATE")
        name = _name(plan["qname"]["path"][-1] if is_function else kind)
        if kind == "CASE_EXPR":
            checks = (each[part] for each in plan["case_checks"] for part in ("when_expr", "then_expr"))
            return Call(name, type, self._values([*checks, plan["else_expr"]]))
        over = self._over(plan) if kind.startswith("WINDOW_") else None
        if "children" not in plan or any(map(plan.get, _ODD)) or (over and not over.frame):
            # Whatever else it is, it uses these columns.
            refs = (each for each, _ in parts(plan) if each.get("type") == "BOUND_REF")
            return Call(f"this use of {name}", type, self._values(refs))
        name = "try_cast" if name == "cast" and plan["function_data"].get("try_cast") else name
        is_distinct = plan.get("distinct") or plan.get("aggregate_type") == "DISTINCT"
        filter = plan.get("filter") or plan.get("filter_expr")
        call = Call(name, type, self._values(plan["children"]), is_distinct, filter and self._value(filter), over)
        return self._folded(call)

    def _over(self, plan: Tree) -> Over:
        def bound(side: str) -> str | None:
            rows = self._value(plan[f"{side}_expr"]) if plan[side].startswith("EXPR") else None
            if isinstance(rows, Constant) and plan[side].endswith("_ROWS") and str(rows.text).isdigit():
                return f"{rows.text} {plan[side].split('_')[1]}"
            return _BOUNDS.get(plan[side])

        start, end, unit = bound("start"), bound("end"), "RANGE" if "RANGE" in plan["start"] + plan["end"] else "ROWS"
        is_known = start and end and plan["exclude_clause"] == "NO_OTHER"
        frame = f"{unit} BETWEEN {start} AND {end}" if is_known else ""
        return Over(self._values(plan["partitions"]), self._keys(plan["orders"]), frame)

    def _folded(self, call: Call) -> Value:
        is_cast, given = call.name in ("cast", "try_cast"), call.arguments
        if is_cast and given[0].type == call.type:
            return given[0]
        constants = [each for each in given if isinstance(each, Constant)]
        if len(constants) < len(given) or not (is_cast or call.name in _FOLDED):
            return call
        if is_cast and constants[0].text is None:
            return Constant(None, call.type)
        spelled = ", ".join(
            f"CAST({'NULL' if each.text is None else literal(each.text)} AS {each.type})" for each in constants
        )
        sql = f"{call.name}({spelled} AS {call.type})" if is_cast else f"{quoted(call.name)}({spelled})"
        # An error would end the transaction.
        with suppress(duckdb.Error):
            database = self._database if call.name in _CLOCK else shared()
            ((text,),) = database.execute(f"SELECT CAST(CAST({sql} AS {call.type}) AS VARCHAR)").fetchall()
            return Constant(text, call.type, self._is_clocked)
        return call


def _name(kind: str) -> str:
    if kind in _NAMES or not kind.isupper():
        return _NAMES.get(kind, kind)
    return kind.partition("_")[2].lower().replace("_", "_" if kind.startswith("WINDOW") else " ")


def _type(plan: Tree) -> str:
    details = plan.get("type_info") or {}
    if plan["id"] == "DECIMAL":
        return f"DECIMAL({details['width']},{details['scale']})"
    if plan["id"] == "LIST":
        return f"{_type(details['child_type'])}[]"
    return str(details.get("alias") or plan["id"])


def _types(values: tuple[Value, ...]) -> tuple[str, ...]:
    return tuple(each.type for each in values)


def _refs(types: tuple[str, ...]) -> tuple[Value, ...]:
    return tuple(Ref(*each) for each in enumerate(types))


def _constant(plan: Tree) -> Value:
    type, value = _type(plan["type"]), plan.get("value", {})
    if plan["is_null"]:
        return Constant(None, "VARCHAR" if type == "NULL" else type)
    if isinstance(value, dict) and value.keys() == {"upper", "lower"}:
        value = value["upper"] * 2**64 + value["lower"]
    if type.startswith("DECIMAL"):
        return Constant(format(Decimal(f"{value}e-{plan['type']['type_info']['scale']}"), "f"), type)
    if type == "BOOLEAN":
        return Constant(str(value).lower(), type)
    if isinstance(value, str | int | float) and (
        type.endswith(("INT", "INTEGER")) or type in ("VARCHAR", "FLOAT", "DOUBLE")
    ):
        return Constant(str(value), type)
    if type == "INTERVAL":
        return Constant("{months} months {days} days {micros} microseconds".format(**value), type)
    with suppress(duckdb.Error, KeyError):
        return Constant(
            shared().sql(f"SELECT CAST({_SINCE_1970[type].format(value)} AS VARCHAR)").fetchall()[0][0], type
        )
    return Call(f"this {type}", type, ())
