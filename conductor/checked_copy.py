"""The copy of a SimSpec that carries findings from one phase to the next."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from weatherproof.schemas.base import content_id
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.simspec import SimSpec
from weatherproof.schemas.simspec_files import Document, read_simspec


def earlier_findings(document: Document) -> list[Finding]:
    """None stand if the SimSpec has been edited since they were made."""
    integrity = document.spec.integrity
    if integrity.simspec_id not in (None, _identity(_as_data(document.spec))):
        return []
    findings = []
    for number, entry in enumerate(integrity.checks):
        known = {key: value for key, value in entry.items() if key in Finding.model_fields}
        try:
            findings.append(Finding.model_validate({"message": "", **known}))
        except ValidationError as invalid:
            error = invalid.errors()[0]
            raise WeatherproofError(
                "simspec_invalid",
                f"`integrity.checks[{number}].{error['loc'][0]}`: {error['msg']}",
                document.locate("integrity", "checks", number),
                "remove `integrity`, which `check all` writes",
            ) from None
    return findings


def require_replaceable(out: Path) -> None:
    """Only an earlier copy is written over, so a slip cannot cost the user a file."""
    if not os.path.lexists(out):
        return
    try:
        is_copy = read_simspec(out).spec.integrity.simspec_id is not None
    except WeatherproofError:
        is_copy = False
    if not is_copy:
        message = "this file is there already, and is not a copy that `check all` wrote"
        raise WeatherproofError("output_exists", message, Location(path=str(out)), "name another")


def write_copy(spec: SimSpec, findings: Sequence[Finding], home: Path, out: Path) -> None:
    """``home`` is the original's folder, from which the figures' paths start."""
    data = _as_data(spec)
    for figure in data.get("paper", {}).get("figures", ()):
        if figure.get("path") and not Path(figure["path"]).is_absolute():
            figure["path"] = os.path.relpath(
                (home / figure["path"]).resolve(), out.parent.resolve()
            )
    checks = [json.loads(finding.model_dump_json(exclude_defaults=True)) for finding in findings]
    ours = {"simspec_id": _identity(data), "checks": checks}
    data["integrity"] = data.get("integrity", {}) | ours
    text = (
        yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
        if out.suffix.lower() in (".yaml", ".yml")
        else json.dumps(data, indent=2, ensure_ascii=False) + "\n"
    )
    draft = out.with_name(f".{out.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(out)
    except OSError as error:
        if os.path.lexists(draft):
            draft.unlink()
        raise WeatherproofError(
            "output_unwritable",
            f"cannot write the copy: {error.strerror}",
            Location(path=str(out)),
            "name a file in a folder that exists, and that you may write to",
        ) from None


class _Dumper(yaml.SafeDumper):
    """Quotes text such as ``1e-3``, which we would read back as a number, unlike PyYAML."""


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?$"), list("-+.0123456789")
)


def _as_data(spec: SimSpec) -> dict[str, Any]:
    data: dict[str, Any] = json.loads(spec.model_dump_json(exclude_unset=True))
    return data


def _identity(data: dict[str, Any]) -> str:
    """Of all that the checks read, which leaves out what they write."""
    read = read_simspec({key: value for key, value in data.items() if key != "integrity"}).spec
    claims = {"numerical_claims": {"__all__": {"verification"}}}
    return content_id(read.model_dump_json(exclude={"paper": claims}))
