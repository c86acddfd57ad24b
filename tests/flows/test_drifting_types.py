"""A file's types follow its values, so a flow meets other types on a day when a column is empty, or clean."""

import pytest

from tests.flows.designer import Designer, sink, source

FULL = "id,Net Sum,qty,day,note\n1,2.50,2,2025-03-01,a\n"


@pytest.fixture
def days(tod):
    designer = Designer(tod.root)
    for name, text in {"full": FULL, "none": FULL.split("\n")[0], "gaps": "id,Net Sum,qty,day,note\n2,,,,b\n"}.items():
        tod.write(f"data/{name}.csv", text)
        designer.nodes[name] = source(f"workspace/{name}.csv")
    return designer


@pytest.mark.parametrize(
    ("kind", "settings", "expected"),
    [
        ("filter", {"input": "none", "where": "\"Net Sum\" > 0 AND year(day) = 2025 AND note LIKE 'a%'"}, []),
        ("aggregate", {"input": "none", "measures": {"n": "count(*)", "s": 'sum(qty * "net sum")'}}, [(0, None)]),
        ("join", {"left": "full", "right": "none", "keys": "id", "how": "semi"}, []),
        ("unpivot", {"input": "gaps", "columns": ["id", "qty"], "drop_nulls": True}, [(None, None, "b", "id", 2)]),
        ("validate", {"input": "gaps", "rules": [{"range": "qty", "min": 1}]}, [(2, None, None, None, "b")]),
        ("enrich", {"input": "none", "donor": "full", "conditions": "id"}, []),
        (
            "prepare",
            {"input": "gaps", "steps": [{"rename": {"qty": "q"}}, {"formula": {"x": "q * 2"}}, {"keep": ["id", "x"]}]},
            [(2, None)],
        ),
        (
            "sql",
            {
                "inputs": ["full", "gaps"],
                "query": 'SELECT sum(g.qty) AS qty, sum(f."Net Sum" * 2)::TEXT FROM "full" f, gaps g',
            },
            [(None, "5.00")],
        ),
    ],
)
def test_a_column_without_values_takes_the_type_that_is_needed(days, kind, settings, expected):
    days.node(kind, **settings)
    assert days.rows() == expected
    assert days.check().faults == []


def test_an_empty_export_runs(tod, days):
    total = {"type": "aggregate", "input": "all", "measures": {"n": "count(*)", "s": 'sum("Net Sum")'}}
    stack = {"type": "union", "inputs": ["none", "gaps", "full"]}
    tod.flow("daily", **days.nodes, all=stack, total=total, out=sink("total", "out"))
    tod("run", "daily")
    assert tod.rows("workspace/out.parquet") == [[2, "2.50"]]


def test_real_text_is_still_refused_before_a_run(days):
    days.node("aggregate", input="gaps", measures={"a": "sum(qty)", "b": "sum(note)"})
    (fault,) = days.check().faults
    assert fault == days.fault()
    assert fault.setting == "measures.b"
    assert "column note is text, and this needs a number" in fault.message


def test_cleaning_steps_accept_a_file_that_came_clean(days):
    steps = [
        {"trim": ["id", "day"]},
        {"replace": "Net Sum", "find": "[$,]", "with": "", "match": "pattern"},
        {"extract": "id", "pattern": r"\d", "into": "digit"},
        {"cast": {"Net Sum": "DOUBLE"}},
        {"keep": ["id", "Net Sum", "digit"]},
    ]
    days.node("prepare", input="full", steps=steps)
    assert days.rows() == [(1, 2.5, "1")]
    days.node("prepare", input="full", steps=[{"replace": "Net Sum", "find": ".", "with": ""}])
    assert "not text" in days.fault().message
