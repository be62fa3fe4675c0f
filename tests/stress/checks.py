"""What must hold of every trial. Each check reads its record, and names what it finds wrong."""

import re
import signal

TRUTH = {"harness": "pass", "right": "pass", "wrong": "fail"}
_VERDICTS = ("pass", "warn", "fail")
_KILLED = "the run was killed"


def _named(run, name):
    return [event for event in run["events"] if event.get("event") == name]


def _commands(seen):
    return [*seen["runs"], *seen.get("prunings", ()), seen["rerun"], seen["verify"]]


def _statuses(seen):
    """Announced or stored."""
    announced = (e for run in (*seen["runs"], seen["rerun"]) for e in _named(run, "node_finished"))
    stored = (*seen["stored"].values(), *seen["kept"].values())
    found = {(one["spec_id"], one.get("status")) for one in (*announced, *stored)}
    return sorted(pair for pair in found if pair[1] in _VERDICTS)


def _is_right_alone(run):
    return list(run["words"]) == ["run", "right"]


def false_pass(seen):
    for spec, status in _statuses(seen):
        if TRUTH[spec] == "fail" != status:
            yield f"`{spec}` was given {status}"
    for run in (*seen["runs"], seen["rerun"]):
        if run["exit"] in (0, 1) and not _is_right_alone(run):
            yield f"a run of the wrong spec exited with {run['exit']}"


def false_failure(seen):
    for spec, status in _statuses(seen):
        if TRUTH[spec] == "pass" != status:
            yield f"`{spec}` was given {status}"
    for event in _named(seen["rerun"], "node_finished"):
        findings = (one for test in event["verdict"]["tests"] for one in test["findings"])
        kinds = {one["type"] for one in findings if one["status"] == "fail"}
        if event["status"] == "fail" and kinds != {seen["plan"]["flaw"]}:
            yield f"`{event['spec_id']}` failed for {sorted(kinds)}"


def lost_result(seen):
    for path, one in seen["stored"].items():
        if seen["kept"].get(path) != one:
            yield f"{path} is gone, or has changed"
    made = {(one["spec_id"], one["made"]) for one in seen["stored"].values() if "made" in one}
    for job in _named(seen["rerun"], "job_finished"):
        if (job["spec_id"], job["inputs"].get("case.bin", job["binary_id"])) in made and (
            job["kind"] != "lint"
        ):
            yield f"the {job['kind']} of `{job['spec_id']}` was stored, and was done again"
    pruned = {path for one in seen.get("prunings", ()) for path in _removed(one)}
    for run in seen["runs"]:
        yield from _redone([*run["events"], *seen["rerun"]["events"]])
        for first in _named(run, "run_started"):
            name = first["orchestration_id"]
            recorded = seen["ledgers"].get(name, {"times": ()})["times"]
            told = (e for e in run["events"] if e.get("orchestration_id", name) and "time" in e)
            missing = [event["event"] for event in told if event["time"] not in recorded]
            if missing and f"orchestrations/{name}" not in pruned:
                yield f"the ledger lacks {len(missing)} events, from {missing[0]} on"


def _removed(pruning):
    return [path for answer in pruning["events"] for path in answer.get("removed", ())]


def _redone(events):
    done = set()
    for event in events:
        name, spec = event["event"], event.get("spec_id")
        if name in ("phase_finished", "case_finished"):
            done.add((spec, event.get("phase") or event["case"]))
        elif name == "node_finished" and event["status"] in _VERDICTS:
            done.add((spec, "validate"))
        elif name in ("job_started", "job_finished", "tests_fixed"):
            kind = event.get("kind", "validate")
            work = event.get("case") or {"lint": "generate"}.get(kind, kind)
            if (spec, work) in done:
                yield f"`{work}` of `{spec}` was announced, and was done again"


def hang(seen):
    return (" ".join(one["words"]) for one in _commands(seen) if one["exit"] is None)


def orphan(seen):
    return (one for one in seen["left"] if not one.startswith("file "))


def litter(seen):
    return (one for one in seen["left"] if one.startswith("file "))


def unclear_ending(seen):
    """A run gives its verdict, or says why it cannot; and no command shows a traceback."""
    for one in _commands(seen):
        if re.search(r"Traceback|Exception|\w+Error\b", one["stderr"]) or _named(one, "garbage"):
            yield f"{one['words'][0]} printed {one['stderr'].strip()[-200:]!r}"
    plan = seen["plan"]
    for run in (run for run in seen["runs"] if run["exit"] is not None):
        if plan["what"] == "conductor" and run["exit"] == -signal.SIGKILL:
            continue
        if run["exit"] not in (0, 2, 3) or not _named(run, "run_finished"):
            yield f"the run ended with {run['exit']}, and {run['stderr'].strip()[-200:]!r}"
        elif run["exit"] == 3 and not _problems(run):
            yield "the run gave no reason for its error"
        for problem in _problems(run):
            full = re.search("No space left|is full", str(problem))
            if problem["reason"] == "internal_error" or (plan["kind"] == "disk" and not full):
                yield f"{problem['message']} [{problem['reason']}]"


def _problems(run):
    verdicts = [event["verdict"] for event in _named(run, "node_finished")]
    tests = (test for verdict in verdicts for test in verdict["tests"])
    holders = (*_named(run, "run_finished"), *verdicts, *tests)
    return [one["problem"] for one in holders if one.get("problem")]


def is_true(run):
    """Whether it judged all that it was asked to, and rightly."""
    found = {event["spec_id"]: event["status"] for event in _named(run, "node_finished")}
    wanted = {s: TRUTH[s] for s in TRUTH if s == "harness" or run["words"][1] in ("--all", s)}
    return found == wanted and run["exit"] == (0 if _is_right_alone(run) else 2)


def no_recovery(seen):
    """With no fault, a run must give the truth, and ``gc`` must work or say that it must wait."""
    unharmed = seen["runs"] if seen["plan"]["kind"] == "crowd" else ()
    for run in (*unharmed, seen["rerun"]):
        if not is_true(run) or run["stderr"]:
            yield f"exit {run['exit']}: {_problems(run)[:1] or run['stderr'][-200:]}"
    for one in seen.get("prunings", ()):
        if one["exit"] != 0 and not re.search("workspace_busy|run_unknown", one["stderr"]):
            yield f"gc said {one['stderr'][-200:]!r}"


def unsound_record(seen):
    if (verify := seen["verify"])["exit"] != 0:
        yield f"verify exited with {verify['exit']}: {str(verify['events'])[-300:]}"
    lost = any(one["reason"] == "conductor_lost" for run in seen["runs"] for one in _problems(run))
    cut_short = lost or seen["plan"]["what"] in ("conductor", "workspace")
    for fault in (fault for ledger in seen["ledgers"].values() for fault in ledger["faults"]):
        if not (cut_short and fault.startswith(_KILLED)):
            yield fault


CHECKS = (
    false_pass, false_failure, lost_result, hang, orphan, litter, unclear_ending, no_recovery,
    unsound_record,
)  # fmt: skip


def breaches(seen):
    found = {check.__name__: list(dict.fromkeys(check(seen))) for check in CHECKS}
    return {name: said for name, said in found.items() if said}
