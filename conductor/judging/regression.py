"""Set the states in which a spec's cases ended against those that its release recorded."""

import io
import math
from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np
from packaging.version import Version

from weatherproof.conductor.judging.agreement import TOLERANCE
from weatherproof.conductor.judging.bench import Bench, conclude
from weatherproof.conductor.judging.evaluating import Released
from weatherproof.conductor.judging.observation import Observation, point
from weatherproof.conductor.releases.shelf import Baseline
from weatherproof.kernels.protocol import Snapshot
from weatherproof.kernels.reference.kernel import Clock
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.ir import Scheme
from weatherproof.schemas.precision import EPS
from weatherproof.schemas.releases import ReleasedCase
from weatherproof.schemas.specs import Spec
from weatherproof.schemas.verdicts import TestVerdict

TEST = "agrees_with_its_release"
"""The test that a spec with a release gets, on the cases that no test of its own compares."""


def allowance(steps: int, eps: float) -> float:
    """In eps times a field's scale. However long the run, half the digits must agree."""
    return min(TOLERANCE * max(steps, 1), math.sqrt(1 / eps))


def magnitudes(ends: Iterable[Snapshot]) -> dict[str, float]:
    """The largest of each field, over all cases."""
    largest: dict[str, float] = {}
    for end in ends:
        for name, values in end.fields.items():
            largest[name] = max(largest.get(name, 0.0), float(np.abs(values).max()))
    return largest


def scales(end: Snapshot, usual: Mapping[str, float], eps: float) -> dict[str, float]:
    """Each field's magnitude; but its usual one if it is only rounding, as in a lake at rest."""
    rounding = allowance(end.clock.step, eps) * eps
    return {
        name: own if own > rounding * usual[name] else usual[name] or 1.0
        for name, own in magnitudes([end]).items()
    }


def recorded(spec: Spec, case: str, end: Snapshot) -> tuple[ReleasedCase, str, bytes]:
    """What a release keeps of a case: its record, and the name and content of a file."""
    stream, clock = io.BytesIO(), end.clock
    np.savez_compressed(stream, *end.fields.values())
    record = ReleasedCase(
        values=_written(spec, case),
        step=clock.step,
        time=clock.time,
        dt=clock.dt,
        fields=tuple(end.fields),
    )
    return record, _file(case), stream.getvalue()


async def judge(bench: Bench) -> TestVerdict | None:
    if (baseline := bench.subject.baseline) is None:
        return None
    spec, whole, scheme = bench.subject.spec, bench.subject.whole, bench.scheme
    if not any(is_shared(baseline, spec, case.name) for case in whole.cases):
        nothing = Finding(
            type="regression",
            status="warn",
            message=f"no case is written as one of {_label(baseline)} is, so nothing was compared",
            details={"release": baseline.release_id},
            remediation_hint=f"keep one of its cases; or, {_way_forward(spec)}",
        )
        return conclude(TEST, [nothing], ())
    apart = {c for t in whole.tests if t.xfail or whole.compares_release(t) for c in t.cases}
    if not (cases := [case.name for case in scheme.cases if case.name not in apart]):
        return None
    seen = await bench.seen(cases)
    work = partial(_findings, baseline, spec, scheme, seen)
    return conclude(TEST, await bench.on_host(work), seen.items())


def _findings(
    baseline: Baseline, spec: Spec, scheme: Scheme, seen: Mapping[str, Observation]
) -> list[Finding]:
    """Every field at the end of every case that the release also has."""
    places = {port.name: port.place for port in scheme.kernel.program.results}
    label, findings = _label(baseline), []
    usual = magnitudes(_read(baseline, case) for case in baseline.record.cases)
    # A target that keeps its name and loses precision has changed its results.
    eps = min(EPS[scheme.precision], EPS[baseline.record.precision])
    for case, ours in ((case, ours) for case, ours in seen.items() if ours.snapshots):
        finding = Finding(
            type="regression",
            status="not-applicable",
            message=f"{label} has no case that is written as this one is",
            details={"release": baseline.release_id},
            relation=f"difference <= min({TOLERANCE} eps for each step, sqrt(eps)) × scale",
            probe=case,
        )
        if (theirs := _end_of(baseline, spec, case)) is not None:
            end = ours.snapshots[-1]
            if other := _other_shape(end, theirs, label):
                found: dict[str, object] = {"status": "fail", "message": other}
            else:
                found = _compare(end, theirs, places, usual, baseline, eps)
            hint = _way_forward(spec) if found["status"] == "fail" else None
            finding = finding.model_copy(update={**found, "remediation_hint": hint})
        findings.append(finding)
    return findings


def released(baseline: Baseline | None, spec: Spec) -> Released | None:
    """For ``regression(FIELD)``: from a case's name and what we saw, what the release showed."""
    if baseline is None:
        return None

    def shown(case: str, ours: Observation) -> tuple[str, Observation] | None:
        if (theirs := _end_of(baseline, spec, case)) is None:
            return None
        end, label = ours.snapshots[-1], _label(baseline)
        if other := _other_shape(end, theirs, label):
            raise WeatherproofError("bad_case", f"{other}; {_way_forward(spec)}")
        return label, Observation(ours.start, snapshots=[theirs])

    return shown


def _label(baseline: Baseline) -> str:
    return f"release {baseline.release_id}"


def _file(case: str) -> str:
    return f"baseline/{case}.npz"


def _written(spec: Spec, name: str) -> dict[str, str]:
    case = next(case for case in spec.tests.cases if case.name == name)
    values = case.values | ({"from": case.file} if case.file else {})
    return {key: value.code for key, value in values.items()}


def is_shared(baseline: Baseline, spec: Spec, case: str) -> bool:
    """Whether the release has the case, with the same text but for its spaces."""
    if (record := baseline.record.cases.get(case)) is None:
        return False
    then, now = (
        {key: "".join(code.split()) for key, code in values.items()}
        for values in (record.values, _written(spec, case))
    )
    return then == now


def _way_forward(spec: Spec) -> str:
    version = Version(spec.metadata.spec_version)
    return (
        f"if the change is meant, raise the `spec_version` of `{spec.spec_id}` to "
        f"{version.major}.{version.minor + 1}.0, and promote that"
    )


def _end_of(baseline: Baseline, spec: Spec, case: str) -> Snapshot | None:
    return _read(baseline, case) if is_shared(baseline, spec, case) else None


def _read(baseline: Baseline, case: str) -> Snapshot:
    record = baseline.record.cases[case]
    with np.load(io.BytesIO(baseline.read(_file(case))), allow_pickle=False) as arrays:
        fields = {name: arrays[f"arr_{n}"] for n, name in enumerate(record.fields)}
    return Snapshot(Clock(dt=record.dt, time=record.time, step=record.step), fields)


def _other_shape(ours: Snapshot, theirs: Snapshot, label: str) -> str | None:
    for name, values in theirs.fields.items():
        if name not in ours.fields:
            return f"{label} gives `{name}`, and this kernel does not"
        if ours.fields[name].shape != values.shape:
            now, then = (" × ".join(map(str, v.shape[::-1])) for v in (ours.fields[name], values))
            return f"{name} has {now} points, and in {label} it has {then}"
    return None


def _compare(
    ours: Snapshot,
    theirs: Snapshot,
    places: Mapping[str, str],
    usual: Mapping[str, float],
    baseline: Baseline,
    eps: float,
) -> dict[str, object]:
    allowed, largest, label = allowance(theirs.clock.step, eps), 0.0, _label(baseline)
    for name, scale in scales(theirs, usual, eps).items():
        values, wanted = ours.fields[name], theirs.fields[name]
        gaps = np.abs(values - wanted) / (eps * scale)
        if (wrong := ~(gaps <= allowed)).any():
            first = int(wrong.argmax())
            got, want = float(values.flat[first]), float(wanted.flat[first])
            cell = point(places[name], values, first)
            steps = f"; it took {ours.clock.step} steps, and the release {theirs.clock.step}"
            return {
                "status": "fail",
                "message": f"at the end, {name} at {cell} is {got!r}, and {label} has {want!r}; "
                f"{int(wrong.sum())} of {values.size} differ"
                + steps
                * (ours.clock.step != theirs.clock.step),
                "details": {
                    "release": baseline.release_id,
                    "quantity": name,
                    "cell": cell,
                    "value": got,
                    "expected": want,
                },
                "observation": float(gaps.flat[first]),
                "threshold": float(allowed),
            }
        largest = max(largest, float(gaps.max()))
    closeness = f"to {largest:.3g} eps" if largest else "bit for bit"
    return {
        "status": "pass",
        "message": f"agrees with {label} {closeness}",
        "observation": largest,
        "threshold": float(allowed),
    }
