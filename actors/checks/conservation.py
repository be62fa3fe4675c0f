"""The ``conservation`` check: the live critics, run over a finished file."""

from dataclasses import replace

from weatherproof.actors.checks.inputs import Inputs, no_telemetry
from weatherproof.actors.critics.auditor import Auditor
from weatherproof.actors.critics.seats import mistyped_keys
from weatherproof.schemas.findings import Detail, Finding

NAME = "conservation"
_ORDER = ("fail", "warn", "pass")
_STEPS = {
    "step": "steps are from the step column",
    "t/dt": "steps are t/dt",
    "rows": "each row counts as a step",
}


def check(inputs: Inputs) -> Finding:
    if inputs.telemetry is None:
        return no_telemetry(NAME)
    spec = inputs.document.spec
    watch = spec.watch.model_copy(update={"bounds": {}, "courant": None})
    document = replace(inputs.document, spec=spec.model_copy(update={"watch": watch}))
    auditor = Auditor(document, str(inputs.telemetry), mixed=False)
    auditor.read(inputs.telemetry)
    found = [*mistyped_keys(inputs.document), *auditor.findings()]
    quantities = _quantities(found)
    for total in spec.physics.conserved:
        quantities.setdefault(total.name, _unmeasured("warn"))
    if not quantities:
        found.append(
            Finding(
                type=NAME,
                status="warn",
                message="no column is named energy, mass, momentum, probability or charge",
                location=auditor.intake.location,
                remediation_hint="declare what is conserved under `physics.conserved`; "
                + auditor.intake.listing(),
            )
        )
    found.sort(key=lambda finding: _ORDER.index(finding.status))
    worst, source = found[0], auditor.clock.source
    if worst.status == "pass":
        worst = max(found, key=lambda finding: finding.observation or 0)
        drifts = (f"{name} ({entry['drift_pct']:.3g}%)" for name, entry in quantities.items())
        said = [f"conserved over {auditor.rows:,} rows: {', '.join(drifts)}"]
        said += [finding.message for finding in found if finding.details.get("absolute")]
    else:
        said = _troubles(found, worst)
    details: dict[str, Detail] = {"quantities": dict(quantities), "steps_from": source}
    details |= {key: worst.details[key] for key in ("row", "step") if key in worst.details}
    return worst.model_copy(
        update={
            "type": NAME,
            "message": "; ".join([*said, _STEPS[source], *auditor.intake.notes()]),
            "details": details | auditor.intake.summary(),
            "location": None if worst.status == "pass" else worst.location,
            "probe": str(inputs.telemetry),
        }
    )


def _troubles(found: list[Finding], worst: Finding) -> list[str]:
    """Of many columns that are not finite, the first is enough."""
    said = []
    for finding in found:
        drift = finding.details.get("drift")
        if finding.status == "fail" and isinstance(drift, float):
            said.append(f"{finding.message}, and drifts by {100 * drift:.4g}% in all")
        elif finding.status != "pass" and (finding.type != "non-finite" or finding is worst):
            said.append(finding.message)
    return said


def _quantities(found: list[Finding]) -> dict[str, dict[str, Detail]]:
    quantities: dict[str, dict[str, Detail]] = {}
    for finding in found:
        drift, tolerance = finding.details.get("drift"), finding.details.get("tolerance")
        if isinstance(drift, float) and isinstance(tolerance, float):
            quantities[str(finding.details["quantity"])] = {
                "drift_pct": float(f"{100 * drift:.10g}"),
                "threshold_pct": float(f"{100 * tolerance:.10g}"),
                "status": finding.status,
                "absolute": finding.details.get("absolute", False),
            }
    for finding in found:
        if isinstance(spoilt := finding.details.get("rules"), list):
            for name in map(str, spoilt):
                entry = quantities.setdefault(name, _unmeasured("fail"))
                entry |= {"status": "fail", "non_finite_row": finding.details["row"]}
    return quantities


def _unmeasured(status: str) -> dict[str, Detail]:
    return {"drift_pct": None, "threshold_pct": None, "status": status, "absolute": False}
