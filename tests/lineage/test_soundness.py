"""Over random flows and views: changing a source's column changes only the output columns that its impact names."""

import random
import re

import pyarrow as pa
import pytest

from tests.flows.designer import sink, source
from tod_dagster.actions import lineage
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.sql.database import shared
from tod_dagster.flows.compiler.compiling import compile_flow
from tod_dagster.flows.document import draft_from
from tod_dagster.flows.nodes.registry import NODES
from tod_dagster.lineage.datasets import Reach
from tod_dagster.project.folder import Project

TABLES = {"t": ["a", "b", "c", "d", "e"], "u": ["a", "x", "y", "z"]}
SCHEMAS = {name: Schema(tuple(Column(each, "BIGINT") for each in columns)) for name, columns in TABLES.items()}

# {i} and {j} are inputs, {p}, {q} and {r} columns of the first, {s} one of the second, and {n} a new name.
QUERIES = [
    "SELECT * REPLACE ({p} + {q} AS {p}) FROM {i}",
    "WITH k AS (SELECT *, sum({p}) OVER (PARTITION BY {q}) AS {n} FROM {i}) SELECT * EXCLUDE ({p}) FROM k",
    "SELECT {p}, {q}, {r} FROM {i} UNION ALL BY NAME SELECT {s} AS {q}, 1 AS {p} FROM {j}",
    "SELECT {p}, {q}, {r} FROM {i} EXCEPT SELECT {s}, {s}, 1 FROM {j}",
    "SELECT o.*, (SELECT count(*) FROM {j} w WHERE w.{s} = o.{p}) AS {n} FROM {i} o",
    "SELECT * FROM {i} WHERE {p} IN (SELECT {s} FROM {j})",
    "SELECT *, list_sum(list_transform([{p}, 1], lambda {r}: {r} + {q})) AS {n} FROM {i}",
    "SELECT box.f AS {n}, {r}, {q} FROM (SELECT {{'f': {p}}} AS box, {r}, {q} FROM {i})",
    "SELECT COLUMNS(* EXCLUDE ({p})) + {p}, 1 AS {n} FROM {i}",
    'SELECT {p}, "0" AS {n}, "1" AS {n}_1 FROM (PIVOT {i} ON {q} IN (0, 1) USING max({r}) GROUP BY {p})',
    "SELECT * EXCLUDE (label), 1 AS {n}_1 FROM (UNPIVOT {i} ON {p}, {q} INTO NAME label VALUE {n})",
    "SELECT *, unnest(range({p} % 3)) AS {n} FROM {i}",
    "SELECT * FROM {i} QUALIFY rank() OVER (PARTITION BY {p} ORDER BY {q}) = 1",
]


def recipes(i, j, p, q, r, s, n):
    steps = [{"formula": {n: f"{p} * {q}"}}, {"if": f"{q} > 1", "column": r, "then": p}, {"cast": {p: "INTEGER"}}]
    rules = [{"range": p, "max": 2}]
    return [
        {"type": "prepare", "input": i, "steps": [*steps, {"fill_nulls": {r: 0}}, {"drop": q}]},
        {"type": "filter", "input": i, "where": f"{p} <> {q}"},
        {"type": "dedupe", "input": i, "by": [p, q], "order_by": r},
        {"type": "dedupe", "input": i, "conditions": [p], "order_by": r, "keep": "best", "best": {q: "most_common"}},
        {"type": "validate", "input": i, "rules": rules},
        *({"type": "join", "left": i, "right": j, "keys": {p: s}, "how": how, "prefix": n} for how in ("full", "semi")),
        {"type": "union", "inputs": list(dict.fromkeys([i, j]))},
        {"type": "enrich", "input": i, "donor": j, "conditions": [{"column": p, "donor_column": s}], "prefix": n}
        | {"score_column": None},
        {"type": "lookup", "input": i, "repository": "records", "keys": {p: "x"}, "prefix": n, "score_column": None},
        {"type": "aggregate", "input": i, "by": p, "measures": {n: f"sum({q})", f"{n}_1": "count(*)"}},
        {"type": "pivot", "input": i, "by": p, "column": q, "values": [0, 1], "measure": f"max({r})", "prefix": n},
        {"type": "unpivot", "input": i, "columns": [p, q], "name_column": f"label_{n}", "value_column": n},
        {"type": "sort", "input": i, "by": p, "limit": 5},
        {"type": "sort", "input": i, "by": p},
        *(
            {
                "type": "sql",
                "inputs": list(dict.fromkeys([i, j])),
                "query": each.format(i=i, j=j, p=p, q=q, r=r, s=s, n=n),
            }
            for each in QUERIES
        ),
    ]


RECIPES = recipes(*"ijpqrsn")


def compiled(project, nodes):
    flow = draft_from(project, "random", {"nodes": nodes})
    result = compile_flow(flow, {name: SCHEMAS[each.dataset.name[0]] for name, each in flow.sources.items()})
    assert not flow.faults and not result.faults
    return flow, result


def random_nodes(project, chance, first):
    """Each node takes one of the earlier ones, and feeds a sink of its own."""
    nodes, numbers = {name: source(f"workspace/{name}.parquet") for name in TABLES}, dict(TABLES)
    for index, recipe in enumerate([first, *chance.choices(range(len(RECIPES)), k=2)]):
        wide = [name for name, columns in numbers.items() if len(columns) >= 3]
        i, j, name = chance.choice(wide[-2:]), chance.choice(wide), f"node{index}"
        nodes[name] = recipes(i, j, *chance.sample(numbers[i], 3), chance.choice(numbers[j]), f"n{index}")[recipe]
        schema = compiled(project, nodes)[1].relations[name].schema
        numbers[name] = [each.name for each in schema if each.type in ("BIGINT", "INTEGER")]
    return nodes | {f"out{index}": sink(f"node{index}", f"out{index}") for index in range(3)}


def outputs(flow, steps, tables):
    """The values of each target's columns, in no order."""
    found = {}
    with shared().cursor() as database:
        for name, each in flow.sources.items():
            database.register("given", pa.table(tables[each.dataset.name[0]]))
            database.execute(f'CREATE TEMP TABLE "{name}" AS FROM given')
        for step in steps:
            database.execute(f'CREATE TEMP TABLE "{step.name}" AS {step.sql}')
        for each in flow.sinks.values():
            for name, values in database.sql(f"FROM {each.input}").to_arrow_table().to_pydict().items():
                found[f"{each.dataset}#{name}"] = sorted(values, key=repr)
    return found


def test_the_recipes_cover_every_node_type():
    """A function's edges are declared or unresolved, and not derived."""
    assert {each["type"] for each in RECIPES} == NODES.keys() - {"source", "sink", "python"}


@pytest.mark.parametrize("seed", range(len(RECIPES)))
def test_a_change_stays_within_the_columns_impact(tod, seed):
    chance, project = random.Random(seed), Project.at(tod.root)

    def values():
        return [chance.choice([0, 0, 1, 1, 2, 3, 4, 5, None]) for _ in range(9)]

    tables = {name: {column: values() for column in columns} for name, columns in TABLES.items()}
    for name, columns in tables.items():
        tod.parquet(name, **columns)
    tod.document("assets/repositories/records.yaml", dataset="workspace/u.parquet", fields={"x": "exact"})
    nodes = random_nodes(project, chance, seed % len(RECIPES))
    tod.flow("random", **nodes)
    loaded, (flow, result) = lineage.load(project), compiled(project, nodes)
    steps = [step for node in result.nodes.values() for step in node.steps]
    before, seen = outputs(flow, steps, tables), set()
    for name, column in ((name, column) for name, columns in TABLES.items() for column in columns):
        after = outputs(flow, steps, tables | {name: tables[name] | {column: values()}})
        changed = {id for id in before if before[id] != after[id]}
        impact = lineage.trace(loaded, f"workspace/{name}.parquet#{column}", Reach(upstream=False))
        assert changed <= {each.id for each in impact.nodes}, (name, column, nodes)
        assert not any(each.unresolved for each in impact.edges), nodes
        seen |= changed
    assert seen


# Each reads k, and gives the columns m and n. Most use none of its columns for one of them.
ONWARD = [
    "SELECT count(*) AS m, sum(1) AS n FROM k",
    "SELECT m, 1 AS n FROM k",
    "SELECT m, n FROM k WHERE m > 1",
    "SELECT 1 AS m, row_number() OVER () AS n FROM k",
    "SELECT x AS m, (SELECT count(*) FROM k) AS n FROM u",
    "SELECT x AS m, y AS n FROM u, k",
    "SELECT x AS m, y AS n FROM u WHERE EXISTS (SELECT 1 FROM k LIMIT 1 OFFSET 4)",
    "SELECT m, 0 AS n FROM k UNION ALL SELECT x, y FROM u",
    "SELECT m, count(*) AS n FROM k GROUP BY m",
]


def chain_values(queries, tables):
    found = {}
    with shared().cursor() as database:
        for name, columns in tables.items():
            database.register(name, pa.table(columns))
        for name, query in queries.items():
            database.execute(f"CREATE TEMP VIEW {name} AS {query}")
            for column, values in database.sql(f"FROM {name}").to_arrow_table().to_pydict().items():
                found[f"db/main/{name}#{column}"] = sorted(values, key=repr)
    return found


@pytest.mark.parametrize("seed", range(len(ONWARD)))
def test_it_does_so_across_flows_and_views(tod, connect, seed):
    """Flows and views alternate, each reading the one before."""
    chance = random.Random(seed)
    chain = ["SELECT a AS m, b AS n FROM t WHERE c > 1", ONWARD[seed], *chance.choices(ONWARD, k=2)]
    queries = {f"k{index}": re.sub(r"\bk\b", f"k{index - 1}", query) for index, query in enumerate(chain)}
    statements = [f"CREATE TABLE {name} ({' BIGINT, '.join(own)} BIGINT)" for name, own in TABLES.items()]
    for index, (name, query) in enumerate(queries.items()):
        is_view = (index + seed) % 2
        statements.append(f"CREATE {'VIEW' if is_view else 'TABLE'} {name} AS {query}")
        if not is_view:
            given = {each: source(f"db/main/{each}") for each in re.findall(r"\b(?:t|u|k\d)\b", query)}
            out = {"type": "sink", "input": "q", "dataset": f"db/main/{name}", "mode": "replace"}
            tod.flow(name, **given, q={"type": "sql", "inputs": list(given), "query": query}, out=out)
    connect("duckdb").sql(*statements)
    tod("refresh")
    tables = {name: {column: chance.sample(range(9), 9) for column in own} for name, own in TABLES.items()}
    loaded, before = lineage.load(Project.at(tod.root)), chain_values(queries, tables)
    for name, column in ((name, column) for name, own in TABLES.items() for column in own):
        after = chain_values(queries, tables | {name: tables[name] | {column: [0] * 7 + [5, 5]}})
        changed = {id for id in before if before[id] != after[id]}
        impact = lineage.trace(loaded, f"db/main/{name}#{column}", Reach(upstream=False))
        assert changed <= {each.id for each in impact.nodes}, (name, column, queries)
        assert not any(each.unresolved for each in impact.edges), queries
        assert column != "c" or any("k1#" in id for id in changed)
        assert column != "d" or not impact.edges
