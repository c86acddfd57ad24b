"""How the values of an Avro schema are decoded on their way to Arrow.

fastavro's own logical types pass through Python's, which hold neither nanoseconds nor years past 9999, and it does
not tell which branch of a union it read. So it is handed a plainer schema that has the same binary encoding.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa

from tod_dagster.engine.values.arrow import stored_intervals
from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import Setting
from tod_dagster.project.settings import Limits

Finish = Callable[[pa.Array], pa.Array]

REAL_NAME = "tod.name"
"""The attribute of a field that holds a name which Avro does not allow."""

PLAIN = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": pa.binary(),
    "string": pa.string(),
}
LOGICAL = {
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    ("long", "timestamp-millis"): pa.timestamp("ms", "UTC"),
    ("long", "timestamp-micros"): pa.timestamp("us", "UTC"),
    ("long", "timestamp-nanos"): pa.timestamp("ns", "UTC"),
    ("long", "local-timestamp-millis"): pa.timestamp("ms"),
    ("long", "local-timestamp-micros"): pa.timestamp("us"),
    ("long", "local-timestamp-nanos"): pa.timestamp("ns"),
}
_WIDEST = {frozenset(("int", "long")): pa.int64(), frozenset(("float", "double")): pa.float64()}


class Recursive(Exception):
    """A record holds itself, which no column type can."""


@dataclass(frozen=True)
class Shape:
    avro: Any
    """The plainer schema."""
    arrow: pa.DataType
    """The type that takes the values decoded by it."""
    finishes: tuple[Finish | None, ...] = (None,)
    """For each plain type inside, depth first, the step from there to its logical type."""
    mixed: bool = False
    """Whether a union inside became a struct."""


@dataclass
class Shaper:
    named: dict[str, Any]
    """The schema's records, enums and fixed types by their full names."""
    where: str
    limits: Limits
    made: int = field(default=0, init=False)

    def shape(self, schema: Any, within: tuple[str, ...] = ()) -> Shape:
        """`within` names the records around it."""
        self.made += 1
        # A few named types that each use the one before twice would unfold to millions.
        if self.made > 20 * self.limits.max_columns:
            raise TodError(f"{self.where} has too many nested fields. Raise ", Setting("max_columns"), " to read it.")
        if isinstance(schema, list):
            return self._union(schema, within)
        schema = self.resolved(schema)
        match schema["type"]:
            case "record" | "error":
                if schema["name"] in within:
                    raise Recursive
                inside = (*within, schema["name"])
                members = [(name_of(each), self.shape(each["type"], inside)) for each in schema["fields"]]
                return self._record(members)
            case "array":
                item = self.shape(schema["items"], within)
                return Shape({"type": "array", "items": item.avro}, pa.list_(item.arrow), item.finishes, item.mixed)
            case "map":
                item = self.shape(schema["values"], within)
                arrow = pa.map_(pa.string(), item.arrow)
                return Shape({"type": "map", "values": item.avro}, arrow, (None, *item.finishes), item.mixed)
            case "enum":
                return Shape({"type": "enum", "name": self._name(), "symbols": schema["symbols"]}, pa.string())
            case "fixed":
                avro = {"type": "fixed", "name": self._name(), "size": schema["size"]}
                return Shape(avro, pa.binary(), (_finish(schema),))
        return Shape(schema["type"], PLAIN[schema["type"]], (_finish(schema),))

    def resolved(self, schema: Any) -> Any:
        """A type that is not a union, in its long form."""
        if isinstance(schema, dict):
            return schema
        return {"type": schema} if schema in PLAIN else self.named[schema]

    def branches(self, schema: Any) -> list[Any]:
        return [self.resolved(each) for each in (schema if isinstance(schema, list) else [schema])]

    def _name(self) -> str:
        self.made += 1
        return f"tod.plain.t{self.made}"

    def _record(self, members: list[tuple[str, Shape]]) -> Shape:
        fields = [{"name": name, "type": shape.avro} for name, shape in members]
        return Shape(
            {"type": "record", "name": self._name(), "fields": fields},
            pa.struct([(name, shape.arrow) for name, shape in members]),
            tuple(finish for _, shape in members for finish in shape.finishes) or (None,),
            any(shape.mixed for _, shape in members),
        )

    def _union(self, schema: list[Any], within: tuple[str, ...]) -> Shape:
        branches = self.branches(schema)
        shapes = [self.shape(each, within) for each in branches]
        filled = [(_label(each), shape) for each, shape in zip(branches, shapes, strict=True) if shape.avro != "null"]
        avro = [shape.avro for shape in shapes]
        if len(filled) < 2:
            only = filled[0][1] if filled else Shape("null", pa.null())
            return Shape(avro, only.arrow, only.finishes, only.mixed)
        if widest := _WIDEST.get(frozenset(label for label, _ in filled)):
            return Shape(avro, widest)
        # A record of one field is encoded as that field alone, and decodes to the member that it names.
        labels = [label for label, _ in filled]
        filled = [
            (label if labels.count(label) == 1 else f"{label}_{place}", shape)
            for place, (label, shape) in enumerate(filled, 1)
        ]
        wrapped = (self._record([member]).avro for member in filled)
        whole = self._record(filled)
        return Shape([each if each == "null" else next(wrapped) for each in avro], whole.arrow, whole.finishes, True)


def name_of(avro_field: dict[str, Any]) -> str:
    return str(avro_field.get(REAL_NAME, avro_field["name"]))


def _label(branch: dict[str, Any]) -> str:
    return str(branch.get("name") or branch.get("logicalType") or branch["type"]).rpartition(".")[2]


def _finish(schema: dict[str, Any]) -> Finish | None:
    """The specification has readers ignore a logical type that is unknown, or on the wrong type."""
    kind, logical = schema["type"], schema.get("logicalType", "")
    if (kind, logical) in LOGICAL:
        return lambda array: array.view(LOGICAL[kind, logical])
    if logical == "decimal" and kind in ("bytes", "fixed") and schema.get("precision"):
        return partial(_decimals, precision=schema["precision"], scale=schema.get("scale", 0))
    if logical == "duration" and schema.get("size") == 12:
        return stored_intervals
    if logical == "uuid" and schema.get("size") == 16:
        return lambda array: pa.ExtensionArray.from_storage(pa.uuid(), array.cast(pa.binary(16)))
    return None


def _decimals(array: pa.Array, precision: int, scale: int) -> pa.Array:
    numbers = [None if each is None else int.from_bytes(each, signed=True) for each in array.to_pylist()]
    if precision > 76:
        return pa.array([None if each is None else f"{Decimal(f'{each}E-{scale}'):f}" for each in numbers], pa.string())
    stored = [None if each is None else each.to_bytes(32, "little", signed=True) for each in numbers]
    return pa.array(stored, pa.binary(32)).view(pa.decimal256(precision, scale))
