"""Fuzzy enrichment of N rows against N, as a whole `tod run`. It fails past a minute, or if a planted match is missed.

Usage: python -m benchmarks.enrich [--rows N] [CASE...]
"""

import argparse
import random
import string
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measuring import TOD, measured

BOUND_SECONDS = 60
CASES = {
    "names-1": ("{first} {last}", "edit_1"),
    "names-2": ("{first} {last}", "edit_2"),
    "emails-2": ("{last}@example.com", "edit_2"),
}
"""First names and the domain are shared by many rows, which is what defeats a simple index."""
FLOW = """
nodes:
  rows: {type: source, dataset: workspace/rows.parquet}
  donors: {type: source, dataset: workspace/donors.parquet}
  found: {type: enrich, input: rows, donor: donors, conditions: [{column: name, match: RULE}]}
  out: {type: sink, input: found, dataset: workspace/out.parquet, mode: replace}
  lost: {type: sink, input: found.unmatched, dataset: workspace/lost.parquet, mode: replace}
"""


def word(dice: random.Random, syllables: int) -> str:
    return "".join(dice.choice("bcdfghjklmnprstvwz") + dice.choice("aeiou") for _ in range(syllables))


def mistyped(dice: random.Random, text: str, edits: int) -> str:
    for _ in range(edits):
        at, letter = dice.randrange(len(text)), dice.choice(string.ascii_lowercase)
        new, gone = dice.choice([(letter, 0), (letter, 1), ("", 1)])
        text = text[:at] + new + text[at + gone :]
    return text


def measure(project: Path, case: str, count: int) -> bool:
    (shape, rule), dice = CASES[case], random.Random(1)
    firsts = [word(dice, dice.randint(2, 3)) for _ in range(500)]
    names: dict[str, None] = {}
    while len(names) < count:
        names[shape.format(first=dice.choice(firsts), last=word(dice, dice.randint(3, 5)))] = None
    typos = [mistyped(dice, name, int(rule[-1])) for name in names]
    for file, values in (("donors", list(names)), ("rows", typos)):
        pq.write_table(pa.table({"id": range(count), "name": values}), project / "data" / f"{file}.parquet")
    (project / "assets/flows/enrich.yaml").write_text(FLOW.replace("RULE", rule))
    usage = measured(TOD, "run", "enrich", cwd=project)
    wall, cpu = usage.wall, usage.cpu
    out, missed = pq.read_table(project / "data/out.parquet"), len(pq.read_table(project / "data/lost.parquet"))
    ties = out["donors_id"].null_count - missed
    print(f"{case:10} {wall:7.1f} {cpu:7.1f} {wall / BOUND_SECONDS:9.2f} {ties:6} {missed:7}")
    return wall < BOUND_SECONDS and not missed and len(out) == count


@contextmanager
def session(usage: str | None, cases: Collection[str]) -> Iterator[tuple[Path, Collection[str], int]]:
    """A new project, and the cases and the number of rows that the command line asks for."""
    parser = argparse.ArgumentParser(description=usage)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(cases))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measured(TOD, "init", cwd=Path(folder))
        for made in ("data", "assets/flows"):
            Path(folder, made).mkdir(parents=True, exist_ok=True)
        yield Path(folder), options.cases or cases, options.rows


def main() -> None:
    with session(__doc__, CASES) as (project, cases, rows):
        print(f"{'case':10} {'wall s':>7} {'CPU s':>7} {'of bound':>9} {'ties':>6} {'missed':>7}")
        passed = [measure(project, case, rows) for case in cases]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
