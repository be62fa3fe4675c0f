"""Run a benchmark's parts in a scratch folder, and print their figures against their targets."""

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path
from statistics import median


def score(description, parts, *, needing_peers=None):
    """A part yields a name, its measurements, and ``">="``, ``"<="`` or None with a target."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", action="append", choices=named)
    if needing_peers:
        parser.add_argument("--peers", type=lambda path: Path(path).absolute(), metavar="PYTHON")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    chosen = [named[name] for name in options.only or named]
    if needing_peers in chosen and options.peers is None:
        parser.error(f"`{needing_peers.__name__}` needs --peers")

    missed = False
    print("| Figure | Median | Range | Target |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, values, sign, target in (row for part in chosen for row in part(options)):
            middle = median(values)
            met = sign is None or (middle >= target if sign == ">=" else middle <= target)
            missed |= not met
            goal = f"{sign} {target}{', missed' * (not met)}" if sign else ""
            print(f"| {name} | {middle:.3g} | {min(values):.3g} to {max(values):.3g} | {goal} |")
    sys.exit(missed)
