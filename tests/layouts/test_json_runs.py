"""JSON Lines that are parsed many at a time give just what they give one by one."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from tod_dagster.engine.backlog import Backlog
from tod_dagster.engine.rows import settled
from tod_dagster.layouts.file import File
from tod_dagster.layouts.json import native, scanner
from tod_dagster.layouts.nested import table
from tod_dagster.layouts.reading import read_files
from tod_dagster.project.errors import TodError

SEEDS = 80
SCALARS = [
    ["0", "-0", "7", "-12", "9223372036854775807"],
    ["1.5", "1.50", "-0.0", "3", "0.12345678"],
    ["0.12345678", "1.5"],
    ["0.30000000000000004", "1e3", "2.5E-7", "NaN", "-Infinity", "4"],
    ["true", "false"],
    ['"2024-02-29"', '"1500-01-01"'],
    ['"2024-02-29 10:00:00"', '"2024-02-29T10:00:00.5"'],
    ['""', '"é"', r'"\"1, 2\": [3]"', r'"\\"', r'"\\\" 5"', r'"\u00e9\ud83d\ude00\n\/"', '"} {"', '" x "', r'"\u0000"'],
    ['"007"', '"NA"', '"null"'],
    ["null"],
]
SURPRISES = [
    *("9223372036854775808", "1" * 40, "0." + "1" * 40, "1234567.12345678", "1e400", "1E+2", "0.10", "true"),
    *('"1"', '"true"', '"NaN"', '"x"', '"\x7f1"', r'"\u007f1"', r'"\u007Ftrue"', '"2024-02-30"', f'"{"x" * 70}"'),
    *('"2024-02-29 10:00:00.123456789"', r'"\ud800"', r'"\udc00x"', r'"\x"', '"\t"', "[]", "{}", "[1]", "[[null]]"),
    *('{"b":2,"a":null}', '{"late":null}', '{"a":1,"a":2}', "01", "1.", ".5", "+1", "-", "1 2", "nul", "nullx", "nan"),
    *("True", "[1,]", "[1}", "{1:2}", ""),
]
KEYS = ['"a"', '"b"', '"A"', '"c d"', '"é"', r'"\n"', r'"\\n"', '""', '"1"', '"\x7f1"']
BETWEEN = [
    "\r\n",
    "\n\n",
    " ",
    "",
    ",\n",
    "\n,",
    "\n// a note\n",
    "\r",
    "\n\x1e",
    "\0\n",
    "\nnull\n",
    "\n[1]\n",
    "\n5\n",
]
SETTINGS = [
    *[{}] * 4,
    *({"flatten": True}, {"null_values": ["NA", "7"]}, {"trim": True}, {"detect_types": False}),
    *({"max_cell_length": 60}, {"fields": [{"name": "b"}, {"name": "a"}], "lenient": True}),
]


def kind(dice, depth):
    roll = dice.random()
    if depth and roll < 0.2:
        return {key: kind(dice, depth - 1) for key in dice.sample(KEYS, dice.randint(0, 3))}
    return (kind(dice, depth - 1),) if depth and roll < 0.35 else dice.choice(SCALARS)


def spelled(dice, of, odds, space, is_record=False):
    if not is_record and dice.random() < odds:
        return dice.choice(SURPRISES)
    if not is_record and dice.random() < 0.15:
        return "null"
    if isinstance(of, tuple):
        return f"[{f',{space}'.join(spelled(dice, of[0], odds, space) for _ in range(dice.randint(0, 3)))}]"
    if isinstance(of, list):
        return dice.choice(of)
    pairs = dice.sample([*of.items()], len(of) - (len(of) > 0 and dice.random() < 0.2))
    pairs += [(dice.choice(KEYS), dice.choice(SCALARS))] * (dice.random() < odds)
    return "{" + f",{space}".join(f"{key}:{space}{spelled(dice, own, odds, space)}" for key, own in pairs) + "}"


def json_lines(dice):
    """At most one of its lines is odd, as which of two faults is met first depends on how far a reader looks ahead."""
    record = {key: kind(dice, 2) for key in dice.sample(KEYS[:8], dice.randint(1, 4))}
    space, end = dice.choice(["", " ", "\t"]), dice.choice(["\n", "\n", "\r\n"])
    lines = [spelled(dice, record, 0, space, True) + end for _ in range(30)]
    at, roll = dice.choice([dice.randrange(30), 29]), dice.random()
    if roll < 0.6:
        lines[at] = spelled(dice, record, 0.3, space, True) + end
    elif roll < 0.7:
        lines[at] = lines[at].rstrip() + dice.choice(BETWEEN)
    elif roll < 0.9:
        place = dice.randrange(len(lines[at]))
        lines[at] = lines[at][:place] + dice.choice(["", *'"\\{}[]:,\n e0']) + lines[at][place + dice.randint(0, 1) :]
    return "".join(lines)


def outcome(file, settings, prove=False, backlog=None):
    def whole(again):
        rows = read_files([replace(file, backlog=backlog)], settings, prove=prove or again)
        found = rows.table()
        found.validate(full=True)
        # As text, NaN equals itself and -0.0 differs from 0.0.
        return rows.schema, repr(found.to_pylist()), sorted(rows.notices)

    try:
        return settled(whole)
    except TodError as error:
        return str(error)


@pytest.fixture
def compare(tmp_path, monkeypatch):
    """Reads a text both ways, and counts what became of it and of its runs."""
    monkeypatch.setattr(table, "SAMPLE_ROWS", 8)
    monkeypatch.setattr(scanner, "RUN", 600)
    met, parsed = Counter(), native.parsed

    def counted(*given):
        met["declined" if (found := parsed(*given)) is None else "parsed"] += 1
        return found

    def both_ways(text, settings, way):
        (path := tmp_path / "t.jsonl").write_bytes(text.encode())
        file, prove = File.local(path), way == "proven"
        monkeypatch.setattr(native, "parsed", lambda *given: None)
        expected = outcome(file, settings, prove)
        monkeypatch.setattr(native, "parsed", counted)
        assert outcome(file, settings, prove, Backlog(tmp_path) if way == "kept" else None) == expected, text
        met["refused" if isinstance(expected, str) else "read"] += 1
        return met

    return both_ways


def test_random_files_give_the_same_rows_notices_and_errors(compare):
    for dice in map(random.Random, range(SEEDS)):
        met = compare(json_lines(dice), dice.choice(SETTINGS), dice.choice(["proven", "streamed", "kept", "kept"]))
    assert min(met[each] for each in ("parsed", "declined", "refused", "read")) > SEEDS / 10


@pytest.mark.parametrize("usual", ["0.12345678", r'"a \"1\" \\"', '{"a":[true]}'])
def test_so_does_each_surprise_in_the_last_line(compare, usual):
    for surprise in SURPRISES:
        met = compare(f'{{"a":{usual}}}\n' * 60 + f'{{"a":{surprise}}}', {"max_cell_length": 60}, "kept")
    assert met["parsed"] >= len(SURPRISES)


def test_so_does_whatever_stands_between_records(compare):
    for between in BETWEEN:
        compare('{"a":"x"}\n' * 20 + f'{{"a":"y"}}{between}{{"a":"z"}}\n{{"a":"long"}}', {"max_cell_length": 3}, "kept")
