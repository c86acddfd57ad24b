"""Rows as named SELECTs over scans and spools: plain data, without rows or secrets, that ops pass on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
import pyarrow as pa

from tod_dagster.engine.algebra.remote import Remote
from tod_dagster.engine.column_lineage.uses import Traced
from tod_dagster.engine.rows import BATCH_BYTES, BATCH_ROWS, Rows
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.schema import Schema
from tod_dagster.engine.spool import Spool, Workbench, spool
from tod_dagster.engine.sql.database import reason
from tod_dagster.engine.sql.functions import PREFIX, REFUSAL
from tod_dagster.engine.sql.quoting import quoted
from tod_dagster.project.errors import TodError, full_disk, listed
from tod_dagster.project.messages import Message

OWN_FAULT = "<tod>"
_FUSED_STEPS = 32
"""DuckDB binds a view anew inside each view above it, and refuses some hundreds of levels."""


def failing(message: str) -> str:
    """A condition that stops its query with the text of the SQL `message`, which names the node and the remedy.

    error() would count as a side effect, and so bar its expression from being used by alias.
    """
    return f"CAST('{OWN_FAULT}' || {message} || '{OWN_FAULT}' AS BOOLEAN)"


def own_fault(error: Exception) -> str | None:
    """The message of a `failing` condition, if one stopped the query."""
    pieces = str(error).split("\n\nLINE ")[0].split(OWN_FAULT)
    return pieces[1] if len(pieces) > 2 else None


class StepError(TodError):
    """A query failed on its data. It is fused, so any of its nodes may be at fault."""

    def __init__(self, nodes: Sequence[str], cause: str, may_quote: bool = True) -> None:
        self.place = f"{'Node' if len(nodes) == 1 else 'One of the nodes'} {listed(nodes)}: " if nodes else ""
        super().__init__(self.place + cause)
        self.cause, self.may_quote = cause, may_quote


@dataclass(frozen=True)
class Step:
    name: str
    sql: str
    """One SELECT in DuckDB's SQL, which names each of its columns."""
    schema: Schema
    reads: tuple[str, ...]
    """The inputs and steps that it names, as often as it names them."""
    node: str
    setting: str | None = None
    """The node's setting that it carries out, if it is for one alone."""
    written: str | None = None
    """The same SELECT with the user's expressions as they were given, if they were rewritten to be exact."""


@dataclass(frozen=True)
class Finding:
    """What a node has to say about the rows that passed it."""

    node: str
    text: str
    """Empty for a rule that every row passed."""
    rows: int = 0
    rule: str | None = None
    stops: bool = False

    def __str__(self) -> str:
        return Message(f"Node {self.node}: ", self.text)


@dataclass(frozen=True)
class Plan:
    inputs: Mapping[str, Scan | Spool]
    """A scan stands only alone, as a plain copy. Steps read spools."""
    steps: tuple[Step, ...]
    """Each after those that it reads."""
    output: str
    ordered: bool = False
    """Whether the order of its rows is meant."""
    findings: tuple[Finding, ...] = ()
    traced: Traced | None = None
    """In a run, the datasets' columns that the output comes from."""
    remote: Remote | None = None
    """The output, where a database computes it. It then has no steps."""

    @classmethod
    def of(cls, name: str, rows: Scan | Spool) -> "Plan":
        return cls({name: rows}, (), name)

    @property
    def scan(self) -> Scan | None:
        """The dataset that it reads as it is, if it is a plain copy."""
        found = self.inputs.get(self.output)
        return found if isinstance(found, Scan) else None

    @property
    def spools(self) -> dict[str, Spool]:
        return {name: each for name, each in self.inputs.items() if isinstance(each, Spool)}

    @property
    def schema(self) -> Schema:
        if self.remote:
            return self.remote.schema
        own = (step.schema for step in self.steps if step.name == self.output)
        return next(own, None) or self.spools[self.output].schema

    def upto(self, *names: str) -> "Plan":
        """Only what these steps or inputs need, with the first as the output."""
        needed, steps = set(names), []
        for step in reversed(self.steps):
            if step.name in needed and step.name not in self.inputs:
                needed.update(step.reads)
                steps.append(step)
        inputs = {name: each for name, each in self.inputs.items() if name in needed}
        return replace(self, inputs=inputs, steps=tuple(reversed(steps)), output=names[0] if names else "")

    def pinned(self, name: str, bench: Workbench, folder: Path) -> "Plan":
        """With one step computed now, so that all who read it see the same rows."""
        if name in self.inputs:
            return self
        return replace(self, inputs={**self.inputs, name: spool(self.upto(name).read(bench), folder, name)})

    @contextmanager
    def opened(self, bench: Workbench) -> Iterator[duckdb.DuckDBPyConnection]:
        """A database with a view for each input and step. Views fuse as CTEs do, but a user's CTE cannot shadow one.

        A long chain is cut by tables, which spill to disk.
        """
        with bench.get_connection(*self.spools.values()) as database:
            try:
                if any(PREFIX in step.sql for step in self.steps):
                    bench.equip(database)
                for name, each in self.spools.items():
                    columns = ", ".join(map(quoted, each.schema.names))
                    database.execute(f"CREATE TEMP VIEW {quoted(name)} ({columns}) AS FROM {each.sql}")
                fused: dict[str, int] = {}
                for step in self.steps:
                    depth = 1 + max((fused.get(name, 0) for name in step.reads), default=0)
                    kind, fused[step.name] = ("TABLE", 0) if depth > _FUSED_STEPS else ("VIEW", depth)
                    database.execute(f"CREATE TEMP {kind} {quoted(step.name)} AS {step.sql}")
                yield database
            except (duckdb.Error, OSError, pa.ArrowException) as error:
                raise self._explained(error) from None

    def read(self, bench: Workbench) -> Rows:
        if self.output in self.inputs:
            return self.spools[self.output].read(bench)
        schema, spools = self.schema, self.spools.values()
        size = max(1, min(BATCH_ROWS, BATCH_BYTES // (1 + sum(each.row_bytes for each in spools))))

        def batches() -> Iterator[pa.RecordBatch]:
            with self.opened(bench) as database:
                for batch in database.sql(f"FROM {quoted(self.output)}").to_arrow_reader(size):
                    yield batch.cast(schema.arrow)

        return Rows(schema, batches(), list(dict.fromkeys(notice for each in spools for notice in each.notices)))

    def count(self, bench: Workbench) -> int:
        if self.output in self.inputs:
            return self.spools[self.output].rows
        with self.opened(bench) as database:
            return int(database.sql(f"SELECT count(*) FROM {quoted(self.output)}").fetchall()[0][0])

    def _explained(self, error: Exception) -> TodError:
        if no_room := full_disk(error):
            return no_room
        nodes = list(dict.fromkeys(step.node for step in self.steps))
        refusal = str(error).split(REFUSAL)[1:-1]
        if fault := own_fault(error) or "".join(refusal[:1]):
            place, _, cause = fault.partition(": ")
            return StepError([place], cause, may_quote=not refusal)
        if "Out of Memory" in str(error):
            return StepError(nodes, "the query needs more memory. Raise memory in tod.yaml.", may_quote=False)
        cause = reason(duckdb.Error(str(error))).split(" Use TRY(")[0].rstrip(".!")
        remedy = "Cast to a wider type first." if "Overflow" in cause else "Mend the value, or the expression."
        return StepError(nodes, f"{cause}. {remedy}")


def merged(plans: Iterable[Plan]) -> Plan:
    """Everything in several plans of one flow, with no output yet."""
    every = list(plans)
    return Plan(
        {name: each for plan in every for name, each in plan.inputs.items()},
        tuple({step.name: step for plan in every for step in plan.steps}.values()),
        "",
        findings=tuple(dict.fromkeys(each for plan in every for each in plan.findings)),
    )
