"""Random flows over awkward values give the same columns, rows and findings, whatever is left to PostgreSQL."""

import os
import random
from collections import Counter

from tests.flows.pushdown.engines import sink
from tod_dagster.project.errors import TodError

FAMILIES = {
    "number": ["id", "s", "i", "d", "p", "free"],
    "float": ["f", "r"],
    "text": ["t", "u", "n", "blind"],
    "day": ["day", "at"],
    "truth": ["y"],
    "other": ["padded", "mood", "uid", "raw", "clock", "zoned", "b", "w"],
}
CONSTANTS = {
    "number": ["0", "1", "-2", "0.5", "2.50", "25"],
    "float": ["0.1", "2.5", "0"],
    "text": ["'a'", "'A'", "''", "'ß'", "'ab'", "'a '", "'7'"],
    "day": ["DATE '2020-01-31'", "'2020-02-29'", "TIMESTAMP '1969-12-31 23:59:59'"],
    "truth": ["true", "false"],
}
FORMS = {
    "number": [
        *("({number} + {number})", "({number} - 1)", "({number} * 2)", "abs({number})", "round({number}, 1)"),
        *("length({text})", "year({day})", "coalesce({number}, 7)", "TRY_CAST({text} AS INTEGER)", "({number} % 3)"),
    ],
    "float": ["({number} / 8)", "round({number} / 3, 2)"],
    "text": [
        *("upper({text})", "lower({text})", "trim({text})", "({text} || {text})", "left({text}, 1)"),
        *("CAST({number} AS VARCHAR)", "CASE WHEN {truth} THEN {text} END", "replace({text}, 'a', 'B')"),
    ],
    "day": ["date_trunc('month', {day})", "CAST({day} AS DATE)"],
    "truth": ["({truth} AND {truth})", "({truth} OR {truth})", "(NOT {truth})", "({text} LIKE 'a%')"],
}
LEFT_TO_DUCKDB = {"text": "reverse({text})", "number": "bit_count(length({text}))"}


class Drawing:
    """Each link is known by its columns, each with its family."""

    def __init__(self, seed):
        self.chance, self.nodes, self.links = random.Random(seed), {}, {}
        every = [(name, family) for family, names in FAMILIES.items() for name in names]
        for table in ("one", "two"):
            columns = dict(self.chance.sample(every, 5)) | {"id": "number", "t": "text"}
            self.add({"type": "source", "dataset": f"pg/public/{table}", "columns": list(columns)}, columns)
        kinds = [self.filter, self.filter, self.prepare, self.prepare, self.join, self.union, self.aggregate]
        for kind in self.chance.choices([*kinds, self.dedupe, self.sort, self.validate, self.sql], k=4):
            kind(link := self.pick(list(self.links)[-3:]), dict(self.links[link]))
        for link in {list(self.links)[-1], self.pick(list(self.links)[-4:])}:
            self.nodes[f"out {link.replace('.', ' ')}"] = sink(link)

    def pick(self, among):
        return self.chance.choice(list(among))

    def some(self, among, most=2):
        return self.chance.sample(list(among), min(len(among), self.chance.randint(1, most)))

    def add(self, node, columns, *others):
        self.nodes[name := f"n{len(self.nodes)}"] = node
        self.links |= {f"{name}.{each}": columns for each in others if self.chance.random() < 0.4} | {name: columns}

    def named(self, columns, family):
        return [name for name, own in columns.items() if own == family]

    def value(self, columns, family, depth=2):
        own, luck = self.named(columns, family), self.chance.random()
        if family == "truth" and (luck < 0.6 or not depth):
            family = self.pick(sorted({*columns.values()} - {"other"} or {"number"}))
            left, constant = self.value(columns, family, depth // 2 * (luck < 0.2)), self.pick(CONSTANTS[family])
            tests = [f"{each} {constant}" for each in ("=", "<>", "<", ">=", "IS DISTINCT FROM")]
            return f"({left} {self.pick([*tests, 'IS NULL', 'IS NOT NULL', f'IN ({constant})'])})"
        if own and (luck < 0.4 or not depth):
            return f'"{self.pick(own)}"'
        if not depth:
            return CONSTANTS[family][0]
        form = LEFT_TO_DUCKDB[family] if luck > 0.97 and family in LEFT_TO_DUCKDB else self.pick(FORMS[family])
        return form.format(**{each: self.value(columns, each, depth - 1) for each in FORMS if f"{{{each}}}" in form})

    def filter(self, link, columns):
        self.add({"type": "filter", "input": link, "where": self.value(columns, "truth")}, columns, "rejected")

    def prepare(self, link, columns):
        steps = []
        for _ in range(2):
            family, new, texts = self.pick(FORMS), f"c{len(self.nodes)}_{len(steps)}", self.named(columns, "text")
            ways = [({"formula": {new: self.value(columns, family)}}, {new: family})]
            ways += [({"if": self.value(columns, "truth"), "column": new, "then": "'x'"}, {new: "text"})]
            if text := texts and self.pick(texts):
                wanted = self.pick(["INTEGER", "DECIMAL(6,2)"])
                ways += [({"cast": {text: wanted}, "on_error": self.pick(["set_null", "round"])}, {text: "number"})]
                ways += [({"split": text, "by": ",", "into": [new, f"{new}_"]}, {new: "text", f"{new}_": "text"})]
                ways += [
                    (each, {}) for each in ({"trim": text}, {"case": {text: "upper"}}, {"fill_nulls": {text: "a"}})
                ]
                ways += [({"replace": text, "find": "a", "with": None, "match": "whole"}, {})]
            step, changed = self.pick(ways)
            steps, columns = [*steps, step], columns | changed
        kept = {name: columns[name] for name in columns if self.chance.random() < 0.7 or name == list(columns)[-1]}
        self.add({"type": "prepare", "input": link, "steps": [*steps, {"keep": list(kept)}]}, kept)

    def join(self, link, columns):
        right, prefix = self.pick(self.links), f"r{len(self.nodes)}_"
        pairs = [
            (a, b)
            for each in ("number", "text")
            for a in self.named(columns, each)
            for b in self.named(self.links[right], each)
        ]
        if pairs:
            how = self.pick(["inner", "left", "right", "full", "semi", "anti"])
            gained = {(prefix if name in columns else "") + name: own for name, own in self.links[right].items()}
            node = {"type": "join", "left": link, "right": right, "how": how, "prefix": prefix}
            self.add(node | {"keys": dict(self.some(pairs))}, columns if how in ("semi", "anti") else columns | gained)

    def union(self, link, columns):
        other = self.pick(self.links)
        if other != link and all(columns.get(name, own) == own for name, own in self.links[other].items()):
            self.add({"type": "union", "inputs": [link, other]}, columns | self.links[other])

    def aggregate(self, link, columns):
        by, number, text = (
            self.some(columns)[: self.pick([0, 1, 2, 2])],
            *(self.value(columns, each, 1) for each in ("number", "text")),
        )
        measures = {"number": f"sum({number})", "text": f"max({text})", "float": f"avg({number})"}
        measures = {f"m{len(self.nodes)}{family}": (family, sql) for family, sql in measures.items()}
        node = {
            "type": "aggregate",
            "input": link,
            "by": by,
            "measures": {name: sql for name, (_, sql) in measures.items()},
        }
        self.add(node, {name: columns[name] for name in by} | {name: family for name, (family, _) in measures.items()})

    def keys(self, columns):
        ways = {"order": ["asc", "desc"], "nulls": ["first", "last"]}
        return [{"column": name} | {key: self.pick(each) for key, each in ways.items()} for name in self.some(columns)]

    def dedupe(self, link, columns):
        node = {"type": "dedupe", "input": link, "by": self.some(columns), "keep": self.pick(["first", "last"])}
        self.add(node | {"order_by": self.keys(columns)[: self.pick([0, 1])]}, columns, "duplicates")

    def sort(self, link, columns):
        self.add({"type": "sort", "input": link, "by": self.keys(columns), "limit": self.pick([None, 20])}, columns)

    def validate(self, link, columns):
        rules = [{"required": self.pick(columns)}, {"unique": self.pick(columns)}]
        rules += [{"expression": self.value(columns, "truth")}]
        rules += [{"range": each, "min": 0, "max": 2.5} for each in self.named(columns, self.pick(["number", "float"]))]
        rules += [{"pattern": each, "matches": r"\w*|.,.*"} for each in self.named(columns, "text")[:1]]
        rules += [{"allowed": each, "values": ["a", "b", "7"]} for each in self.named(columns, "text")[:1]]
        rules = [each | {"severity": self.pick(["error", "warn"])} for each in self.some(rules, 3)]
        node = {"type": "validate", "input": link, "rules": rules, "reasons_column": f"why{len(self.nodes)}"}
        self.add(node, columns, "invalid")

    def sql(self, link, columns):
        text, number, truth = (self.value(columns, each, 1) for each in ("text", "number", "truth"))
        rows = f'(SELECT {text} AS a, {number} AS b FROM "{link}" WHERE {truth})'
        query = self.pick(
            [
                f"SELECT DISTINCT a, b FROM {rows} ORDER BY a DESC, b LIMIT 9 OFFSET 1",
                f"SELECT a, sum(b) AS b FROM {rows} GROUP BY ALL HAVING count(*) > 1",
                f"WITH c AS {rows} SELECT a, b FROM c EXCEPT SELECT upper(a), b FROM c",
                f"SELECT a, b FROM {rows} QUALIFY rank() OVER (PARTITION BY b ORDER BY a) < 3",
                f"WITH c AS {rows} SELECT x.a, y.b FROM c x FULL JOIN c y ON x.a = y.a AND x.b < y.b",
                f"WITH c AS {rows} SELECT a, b FROM c WHERE b NOT IN (SELECT b + 1 FROM c WHERE a > 'a')",
            ]
        )
        self.add({"type": "sql", "inputs": [link], "query": query}, {"a": "text", "b": "number"})


def outcome(engines, nodes, engine):
    try:
        return engines.run(nodes, engine)
    except TodError as error:
        return None, str(error)


def test_either_engine_gives_the_same(engines):
    """RANDOM_FLOWS=100:600 tries other seeds."""
    sent, narrowed = Counter(), Counter()
    for seed in range(*map(int, os.environ.get("RANDOM_FLOWS", "0:30").split(":"))):
        nodes = Drawing(seed).nodes
        plain, expected = outcome(engines, nodes, None)
        division, found = outcome(engines, nodes, "database")
        assert found == expected if plain else not division, (seed, nodes)
        if division:
            sent.update(node["type"] for name, node in nodes.items() if division.sends(name))
            needs = [division.needed[each] for each in ("n0", "n1") if each in division.needed]
            own = Counter(
                rows=any(each.tests for each in needs),
                columns=any(each.unused for each in needs),
            )
            narrowed += own
            assert not own.total() or engines.run(nodes, "duckdb")[1] == expected, (seed, nodes)
    assert sent.keys() == {
        "source",
        "filter",
        "prepare",
        "join",
        "union",
        "aggregate",
        "dedupe",
        "sort",
        "validate",
        "sql",
    }
    assert narrowed.keys() == {"rows", "columns"}
