"""Near duplicates among N untidy rows, as a whole `tod run`. It fails past a minute, or if two kept rows still match.

Usage: python -m benchmarks.dedupe [--rows N] [CASE...]
"""

import random
import sys
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from benchmarks.enrich import BOUND_SECONDS, mistyped, session, word
from benchmarks.measuring import TOD, measured

CASES = {
    **{
        f"names-{rule}": f"conditions: [{{column: name, match: {rule}}}]"
        for rule in ("exact", "normalized", "phonetic", "edit_1", "edit_2")
    },
    "names-score": "conditions: [{column: name, match: edit_2}], min_score: 0.9",
    "names-chains": "conditions: [{column: name, match: edit_2}], chains: true",
    "names-best": "conditions: [{column: name, match: edit_2}], keep: best, best: {city: most_common}",
    "city-and-name": "conditions: [{column: city, match: edit_1}, {column: name, match: edit_2}]",
    "emails": "conditions: [{column: email, match: edit_2}]",
    "one-name": "conditions: [{column: one, match: edit_2}]",
    "serials": "conditions: [{column: serial, match: edit_2}]",
    "serials-chains": "conditions: [{column: serial, match: edit_2}], chains: true",
}
FLOW = """
nodes:
  rows: {type: source, dataset: workspace/rows.parquet}
  once: {type: dedupe, input: rows, order_by: [id], SETTINGS}
  out: {type: sink, input: once, dataset: workspace/out.parquet, mode: replace}
  merged: {type: sink, input: once.duplicates, dataset: workspace/merged.parquet, mode: replace}
"""
_CHECKED = {"emails": "email", "one-name": "one", "serials": "serial", "serials-chains": "serial"}
"""The cases whose texts are normal as they stand, so that a plain search can check them."""


def people(count: int) -> pa.Table:
    """A few names are common and most are rare. A fifth of the rows repeat a person, carelessly."""
    dice = random.Random(1)

    def drawn(words: int, longest: int) -> list[str]:
        every = [word(dice, dice.randint(1, longest)) + dice.choice(["", "n", "s", "son", "é"]) for _ in range(words)]
        return dice.choices(every, cum_weights=list(accumulate(1 / (rank + 8) for rank in range(words))), k=count)

    def untidy(name: str) -> str | None:
        return dice.choice(
            [mistyped(dice, name, 1), mistyped(dice, name, 2), name.upper(), f" {name.replace(' ', '  ')} ", name]
            if dice.random() < 0.85
            else [None, "", "N/A", "unknown"]
        )

    firsts, lasts, cities = drawn(2_000, 3), drawn(30_000, 4), drawn(300, 4)
    names = [f"{first} {last}".title() for first, last in zip(firsts, lasts, strict=True)]
    copied = [dice.randrange(count) if dice.random() < 0.2 else at for at in range(count)]
    return pa.table(
        {
            "id": range(count),
            "name": [names[at] if own == at else untidy(names[own]) for at, own in enumerate(copied)],
            "city": [cities[own] for own in copied],
            "email": [f"{firsts[own]}.{lasts[own]}@mail.example.com".replace("é", "e") for own in copied],
            "one": [mistyped(dice, "christopherjohnson", dice.randint(0, 4)) for _ in range(count)],
            "serial": [f"customer number {at:06}" for at in range(count)],
        }
    )


def measure(project: Path, case: str, count: int) -> bool:
    (project / "assets/flows/dedupe.yaml").write_text(FLOW.replace("SETTINGS", CASES[case]))
    usage = measured(TOD, "run", "dedupe", cwd=project)
    out, merged = (pq.read_table(project / f"data/{name}.parquet") for name in ("out", "merged"))
    biggest = 1 + (pc.max(merged["merged_into_id"].value_counts().field("counts")).as_py() or 0)
    kept = out[_CHECKED[case]].to_pylist() if case in _CHECKED else []
    missed = sum(
        len(process.extract(each, kept, scorer=Levenshtein.distance, score_cutoff=2, limit=2)) - 1
        for each in kept[:: len(kept) // 200 + 1]
    )
    print(f"{case:16} {usage.wall:7.1f} {usage.cpu:7.1f} {len(out):8} {biggest:8}", flush=True)
    return usage.wall < BOUND_SECONDS and not missed and len(out) + len(merged) == count


def main() -> None:
    with session(__doc__, CASES) as (project, cases, rows):
        print(f"{'case':16} {'wall s':>7} {'CPU s':>7} {'kept':>8} {'biggest':>8}")
        pq.write_table(people(rows), project / "data/rows.parquet")
        passed = [measure(project, case, rows) for case in cases]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
