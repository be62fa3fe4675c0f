"""Checks that exist only where a user asks for them: declared bounds, and their own critics."""

from dataclasses import replace
from functools import partial

from weatherproof.actors.checks.inputs import Inputs, no_telemetry
from weatherproof.actors.checks.suite import Check
from weatherproof.actors.critics.auditor import Auditor
from weatherproof.actors.critics.own import Maker, OwnCritic, registered
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.simspec import SimSpec
from weatherproof.schemas.watching import Watch

_ORDER = ("error", "fail", "warn", "pass")


def declared_checks(spec: SimSpec) -> dict[str, Check]:
    own: dict[str, Check] = {name: partial(_own, name, it) for name, it in registered().items()}
    return {"bounds": _bounds, **own} if spec.watch.bounds or spec.watch.courant else own


def _bounds(inputs: Inputs) -> Finding:
    """What ``watch`` would have held the run to, besides its totals."""
    if inputs.telemetry is None:
        return no_telemetry("bounds")
    spec = inputs.document.spec
    physics = spec.physics.model_copy(update={"conserved": ()})
    document = replace(inputs.document, spec=spec.model_copy(update={"physics": physics}))
    auditor = Auditor(document, str(inputs.telemetry))
    auditor.read(inputs.telemetry)
    found = [finding for finding in auditor.findings() if finding.type != "conservation"]
    gravest = min(found, key=lambda finding: _ORDER.index(finding.status))
    alike = "; ".join(finding.message for finding in found if finding.status == gravest.status)
    return gravest.model_copy(update={"type": "bounds", "message": alike})


def _own(name: str, make: Maker, inputs: Inputs) -> Finding:
    spec = inputs.document.spec
    critic = OwnCritic(name, make, spec, str(inputs.telemetry))
    if not critic.observes:
        return critic.conclude()
    if inputs.telemetry is None:
        return no_telemetry(name)
    bare = SimSpec(watch=Watch(pattern=spec.watch.pattern))
    auditor = Auditor(replace(inputs.document, spec=bare), str(inputs.telemetry), own=[critic])
    auditor.read(inputs.telemetry)
    (word,) = (finding for finding in auditor.findings() if finding.type == name)
    unread = auditor.intake.faults()
    return unread.model_copy(update={"type": name}) if unread and word.status == "pass" else word
