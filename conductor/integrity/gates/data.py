"""The gates on a spec's data: where each file came from, and what a parameter was fitted to."""

from collections.abc import Iterator
from pathlib import Path

from weatherproof.conductor.integrity import reading
from weatherproof.conductor.integrity.gates.dossier import Dossier, breaches, said
from weatherproof.schemas.events import DataWritten
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.graph import cone

_OURS = "Weatherproof "
"""How ``simulate`` begins the ``source`` attribute of its files."""


def source_kind_true(dossier: Dossier) -> list[Finding]:
    files = dossier.ir_meta.data
    if not files:
        return [said("not-applicable", "the spec reads no data")]
    kinds = {name: dossier.metadata.source_kind.get(name, "undeclared") for name in files}
    origins = {
        one.digest: f"its own `source` attribute is `{one.source}`"
        for one in dossier.scheme.saved
        if one.source.startswith(_OURS)
    } | dict(_simulated(dossier.root))
    details = {"data": kinds}
    hint = "declare it `simulated`, or use the data that you meant"
    if false := [
        f"`{name}` is declared {kind}, and was simulated: {origins[files[name]]}"
        for name, kind in kinds.items()
        if kind in ("measured", "synthetic") and files[name] in origins
    ]:
        return [one.model_copy(update={"details": details}) for one in breaches(false, hint)]
    unknown = [
        f"`{name}` has no `source_kind`"
        if kind == "undeclared"
        else f"`{name}` is declared {kind}, and its origin is not on record"
        for name, kind in kinds.items()
        if kind == "undeclared" or files[name] not in origins
    ]
    if unknown:
        return [said("not-applicable", "; ".join(unknown), details=details)]
    return [said("pass", "each file was simulated, as is declared", details=details)]


def _simulated(root: Path) -> Iterator[tuple[str, str]]:
    for name in reading.orchestration_ids(root):
        if reading.read_meta(root, name).command == "simulate":
            for event in reading.read_orchestration(root, name).of(DataWritten):
                yield event.digest, f"the run {name} wrote it"


def held_out_data(dossier: Dossier) -> list[Finding]:
    scheme, fitted = dossier.scheme, dossier.metadata.fitted_to
    if not (fitted or dossier.ir_meta.fitted):
        return [said("not-applicable", "no parameter is declared to be fitted")]
    claims = scheme.paper.claims if scheme.paper else {}
    uses = [
        (f"the test `{test.name}`", test.cases, [at for r in test.require for at in r.operands])
        for test in scheme.tests
        if test.require
    ] + [
        (f"the claim `{name}`", (name, claim.stated.case), [claim.quantity])
        for name, claim in claims.items()
    ]
    found = []
    for who, names, operands in uses:
        reached = cone(scheme.setup[-1].nodes, operands)
        read = {one.digest: one.file for one in scheme.saved if one.node in reached}
        # A file goes by its content, so that a copy under another name is the same data.
        seen = [(p, read[d]) for p, ids in dossier.ir_meta.fitted.items() for d in ids if d in read]
        seen += [(p, one) for p, data in fitted.items() for one in data if one in names]
        found += [f"`{p}` was fitted to `{data}`, on which {who} judges it" for p, data in seen]
    if found:
        return breaches(found, "judge it on data that the fit never saw")
    known = {*dossier.ir_meta.data, *claims, *(case.name for case in scheme.cases)}
    if outside := [one for data in fitted.values() for one in data if one not in known]:
        return [said("not-applicable", f"`{outside[0]}` is no file, case or claim of the spec")]
    return [said("pass", "no test or claim judges a parameter on what it was fitted to")]
