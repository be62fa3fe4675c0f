"""Measure what the library's tests kill, as a table of specs and a list of survivors."""

import argparse
import sys

from weatherproof.conductor.qualifying.specs import qualify
from weatherproof.schemas.qualification import DEFAULT_LIMIT, DEFAULT_SAMPLE

TARGET = 95


def row(spec):
    counts = [spec.count(fate) for fate in ("killed", "survived", "equivalent")]
    cells = [spec.spec_id, spec.possible, len(spec.mutants), *counts, ", ".join(spec.left_out)]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=DEFAULT_SAMPLE)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=float, default=DEFAULT_LIMIT)
    parser.add_argument("--specs", help="a folder of specs, such as another commit's library")
    print("| Spec | Mutants | Tried | Killed | Survived | No effect | Tests left out |")
    print("| --- " * 7 + "|")
    found = qualify(all_specs=True, at_least=TARGET, on_event=row, **vars(parser.parse_args()))
    for spec in found.specs:
        if spec.problem:
            print(f"{spec.spec_id}: {spec.problem}")
        for mutant in (one for one in spec.mutants if one.fate == "survived"):
            print(f"{spec.spec_id}, line {mutant.location.line}: {mutant.change}")
    print(f"{found.status}: {found.percent_killed or 0:.1f}% killed, against {TARGET}%")
    sys.exit(found.status != "pass")


if __name__ == "__main__":
    main()
