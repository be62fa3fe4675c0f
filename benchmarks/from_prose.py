"""How often a model takes the library's prose to a verdict, and at what cost. It spends your key.

Each spec is copied without its formal blocks and run by itself, on the library's own dependencies.
It passes if no test fails. If a model wrote its tests, the library's tests then judge its scheme
too, where they compile against the model's names.

A spec is thin if its scheme has numbers, other than 0, 1 and 2, that its prose does not give. No
library spec gives its thresholds in prose, so `--strip scheme` is the fairer trial. The language
guide, which the model is shown, quotes parts of the library. Times include the start of Ray.
"""

import argparse
import ast
import json
import re
import shutil
import sys
import time
from contextlib import chdir
from dataclasses import asdict, dataclass
from pathlib import Path

import weatherproof
from weatherproof.conductor.planning.catalog import LIBRARY
from weatherproof.kernels.reading import read_spec
from weatherproof.kernels.reading.markdown import YAML_WORDS, Page

STRIPPED = {
    "both": ("controlled_spec.md", "tests.md"),
    "scheme": ("controlled_spec.md",),
    "nothing": (),
}
MONITORS = ("stability", "bounded", "conserved", "sample")
NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e[-+]?\d+)?")


@dataclass
class Trial:
    spec_id: str
    unstated: list[float]
    """The numbers of its scheme that its prose lacks."""
    result: str = "not run"
    by_library_tests: str = ""
    judge_warned: bool = False
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0


def prose_of(path):
    lines = path.read_text(encoding="utf-8").split("\n")
    page = Page(lines, str(path), front_matter=path.name == "controlled_spec.md")
    formal = [block.rows for block in page.blocks if block.words & {"spec", *YAML_WORDS}]
    gone = {row for rows in formal for row in range(rows.start - 1, rows.stop + 1)}
    text = "\n".join(line for row, line in enumerate(lines) if row not in gone)
    return re.sub(r"\n{3,}", "\n\n", text)


def unstated(folder):
    given = set(map(float, NUMBER.findall(prose_of(folder / "controlled_spec.md"))))
    used = {
        part.value
        for block in read_spec(folder).blocks
        for statement in ast.parse(block.code).body
        if not ast.unparse(statement).startswith(MONITORS)
        for part in ast.walk(statement)
        if isinstance(part, ast.Constant) and type(part.value) in (int, float)
    }
    return sorted(used - given - {0, 1, 2})


def run(spec_id, options, **more):
    """What became of the spec, and the events of its run."""
    events = []
    weatherproof.run(
        spec_id, targets=[options.target], with_deps=False, on_event=events.append, **more
    )
    *_, verdict = (event.verdict for event in events if event.event == "node_finished")
    return verdict, events


def gist(verdict):
    sound = verdict.status in ("pass", "warn")
    return "pass" if sound else f"{verdict.status}: {verdict.headline()}"


def attempt(trial, original, options):
    """In the working folder, which is empty."""
    copy = Path(shutil.copytree(original, Path("spec", trial.spec_id)))
    for name in STRIPPED[options.strip]:
        text = prose_of(original / name)
        if not Page(text.split("\n"), name).has_words:
            trial.result = f"not run: {name} has no prose"
            return
        (copy / name).write_text(text, encoding="utf-8")
    began = time.monotonic()
    verdict, events = run(
        trial.spec_id, options, llm_config=options.llm_config, producer=options.producer
    )
    trial.seconds, trial.result = round(time.monotonic() - began, 1), gist(verdict)
    trial.judge_warned = any(test.name == "semantic_review" for test in verdict.tests)
    paid = [event.usage for event in events if event.event == "leaf_finished" and not event.cached]
    trial.calls, trial.output_tokens = len(paid), sum(usage.output_tokens for usage in paid)
    trial.input_tokens = sum(usage.tokens for usage in paid) - trial.output_tokens
    if options.strip == "both" and verdict.ir_id:
        weatherproof.accept(trial.spec_id)
        shutil.copy(original / "tests.md", copy)
        verdict, _ = run(trial.spec_id, options)
        trial.by_library_tests = gist(verdict) if verdict.ir_id else "names differ"


def report(trials):
    print("| Spec | Result | By the library's tests | Judge | Calls | In | Out | s | Unstated |")
    print("| --- " * 9 + "|")
    for one in trials:
        numbers = [f"{number:g}" for number in one.unstated]
        cells = (
            *(one.spec_id, one.result, one.by_library_tests, "warned" * one.judge_warned),
            *(one.calls, one.input_tokens, one.output_tokens, one.seconds),
            ", ".join(numbers[:4]) + ", ..." * (len(numbers) > 4),
        )
        print("|", " | ".join(map(str, cells)), "|")
    ran = [one for one in trials if not one.result.startswith("not run")]
    compared = [one.by_library_tests for one in ran if one.by_library_tests]
    rates = {
        "Passed": [one.result for one in ran],
        "Passed, of those not thin": [one.result for one in ran if not one.unstated],
        "Passed the library's tests, where names permit": [
            result for result in compared if result != "names differ"
        ],
    }
    print(f"\nThin: {sum(bool(one.unstated) for one in trials)} of {len(trials)}")
    for name, results in rates.items():
        if results:
            print(f"{name}: {results.count('pass')} of {len(results)}")
    if ran:
        tokens = sum(one.input_tokens + one.output_tokens for one in ran)
        print(f"In all: {tokens:,} tokens, {sum(one.seconds for one in ran):.0f} s")


def main(arguments=None):
    library = {
        folder.name: folder
        for kind in ("component", "problem")
        for folder in sorted((LIBRARY / kind).iterdir())
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", action="append", choices=library, metavar="SPEC", help="default: all")
    add("--strip", choices=STRIPPED, default="both", help="which formal blocks to take out")
    add("--producer", choices=("builtin", "model"), default="builtin")
    add("--target", default="fortran_cpu")
    add("--llm-config", type=Path, default="llm.yaml", help="its budget is that of each spec")
    add("--out", type=Path, default="prose-trials", help="a new folder, for the trials' records")
    add("--dry-run", action="store_true", help="only say which specs are thin")
    add("--json", action="store_true")
    options = parser.parse_args(arguments)
    if options.strip == "nothing" and options.producer == "builtin":
        parser.error("with `--strip nothing`, only `--producer model` gives a model any work")
    if not options.dry_run and not options.llm_config.is_file():
        parser.error(f"there is no {options.llm_config}")
    if not options.dry_run and options.out.exists():
        parser.error(f"{options.out} exists, and replies kept there would seem to cost nothing")
    options.llm_config = options.llm_config.absolute()

    names = dict.fromkeys(options.only or library)
    trials = [Trial(name, unstated(library[name])) for name in names]
    try:
        for trial in () if options.dry_run else trials:
            (folder := options.out / trial.spec_id).mkdir(parents=True)
            with chdir(folder):
                attempt(trial, library[trial.spec_id], options)
            print(f"{trial.spec_id}: {trial.result}", file=sys.stderr)
    except weatherproof.WeatherproofError as error:
        print(f"error: {error}", file=sys.stderr)
        return 3
    finally:  # what has been paid for is shown, however the rest ends
        if options.json:
            print(json.dumps([asdict(trial) for trial in trials]))
        else:
            report(trials)
    return 0


if __name__ == "__main__":
    sys.exit(main())
