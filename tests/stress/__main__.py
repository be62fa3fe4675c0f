"""Strike real runs with random faults, run again, verify, and print a tally. It needs root.

    python -m tests.stress RECORDS --count 200 --crowds 5 --seed 1

Seeds are taken in turn until ``--count`` faults have landed on a living run. Each trial leaves a
record in the folder RECORDS, and one that has a record is not made again: so stop at any time,
and delete a record to replay its seed. A seed fixes the plan, though not the machine's timing.
With no option, it prints the tally of the records that are there.
"""

import argparse
import itertools
import json
import os
import sys
from collections import Counter, defaultdict
from pathlib import Path

from tests.stress.checks import CHECKS, breaches, is_true
from tests.stress.stage import Stage, in_namespaces, is_inside


def record(folder, stage, trial, seed):
    path = folder / f"{trial.__name__.removesuffix('_trial')}-{seed}.json"
    if not path.exists():
        (draft := path.with_suffix(".draft")).write_text(json.dumps(trial(stage, seed)))
        draft.replace(path)
    seen = json.loads(path.read_text())
    plan, code = seen["plan"], seen["runs"][0]["exit"]
    what = f"{plan['kind']} {plan['what']} at {plan['site']}"
    print(f"{path.stem}: {what}, exit {code}" + " (too late)" * (not seen["hit"]), flush=True)
    for name, said in breaches(seen).items():
        print(f"    {name}: {'; '.join(said[:3])}", flush=True)
    return seen


def tally(records):
    """Prints it, and gives the number of trials with a breach."""
    rows, found = defaultdict(Counter), Counter()
    for seen in records:
        plan, broken = seen["plan"], breaches(seen)
        found.update(list(broken))
        groups = (f"{plan['kind']} {plan['what']}", f"site {plan['site']}", "total")
        for group in groups[: 1 if plan["kind"] == "crowd" else 3]:
            rows[group]["landed" if seen["hit"] else "too late"] += 1
            rows[group]["survived"] += bool(seen["hit"]) and all(map(is_true, seen["runs"]))
            rows[group]["breached"] += bool(broken)
    columns = ("landed", "too late", "survived", "breached")
    print(f"\n{'':18}", *(f"{column:>9}" for column in columns))
    for group, row in sorted(rows.items()):
        print(f"{group:18}", *(f"{row[column]:9}" for column in columns))
    print(", ".join(f"{check.__name__} {found[check.__name__]}" for check in CHECKS))
    return rows["total"]["breached"] + rows["crowd "]["breached"]


def make_trials(given):
    from tests.stress.trials import crowd_trial, fault_trial

    given.records.mkdir(parents=True, exist_ok=True)
    landed, seeds = 0, itertools.count(given.seed)
    with Stage() as stage:
        while landed < given.count:
            landed += bool(record(given.records, stage, fault_trial, next(seeds))["hit"])
        for seed in given.also:
            record(given.records, stage, fault_trial, seed)
        for seed in range(given.seed, given.seed + given.crowds):
            record(given.records, stage, crowd_trial, seed)


def main():
    parser = argparse.ArgumentParser(
        "python -m tests.stress", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("records", type=Path)
    parser.add_argument("--count", type=int, default=0, help="faults that must land")
    parser.add_argument("--crowds", type=int, default=0, help="trials of four conductors")
    parser.add_argument("--seed", type=int, default=1, help="the first")
    parser.add_argument("--also", type=int, nargs="+", default=(), help="more seeds of faults")
    given = parser.parse_args()
    if given.count or given.crowds or given.also:
        if not is_inside():
            argv = in_namespaces([sys.executable, "-m", "tests.stress", *sys.argv[1:]])
            os.execvp(argv[0], argv)
        make_trials(given)
    records = [json.loads(path.read_text()) for path in given.records.glob("*.json")]
    if not records:
        parser.error(f"{given.records} holds no records: give --count")
    return 2 if tally(records) else 0


if __name__ == "__main__":
    sys.exit(main())
