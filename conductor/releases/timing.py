"""What it takes to build a release again, and to give it a case on which to be timed."""

import zlib
from pathlib import PurePosixPath

from weatherproof.conductor.judging.regression import is_shared
from weatherproof.conductor.releases.layout import CODE
from weatherproof.conductor.releases.shelf import Baseline
from weatherproof.kernels.backend import Files
from weatherproof.schemas.base import content_id
from weatherproof.schemas.ir import Scheme
from weatherproof.schemas.specs import Spec

_HOMES = ("src", "evidence/source")


def ports_id(scheme: Scheme) -> str:
    """Two kernels for which this is the same read the same ``case.bin``."""
    programs = (bound.program for bound in (scheme.kernel, scheme.monitors) if bound)
    parts = {"topology", "stepping", "scalars", "constants", "arguments", "results"}
    return content_id(scheme.precision, *(one.model_dump_json(include=parts) for one in programs))


def timed_cases(scheme: Scheme) -> set[str]:
    tests = (test for test in scheme.tests if any(one.timed for one in test.require))
    return {case for test in tests for case in test.cases}


def kept_input(case: str, encoded: bytes) -> dict[str, bytes]:
    return {_file(case): zlib.compress(encoded)}


def input_for(
    baseline: Baseline, spec: Spec, scheme: Scheme, case: str, ours: bytes
) -> bytes | str:
    """The case as the release reads it; or why there is no such thing."""
    if baseline.record.producer != "builtin":
        return "it holds code that was not generated"
    if _file(case) in baseline.sums and is_shared(baseline, spec, case):
        return zlib.decompress(baseline.read(_file(case)))
    if baseline.record.ports_id == ports_id(scheme):
        return ours
    return "its kernel takes other inputs, and it has no timed case that is written as this one is"


def bundle(baseline: Baseline) -> Files:
    """The generated source of its kernel, monitors and harness."""
    paths = map(PurePosixPath, baseline.sums)
    return {path.name: baseline.read(str(path)) for path in paths if str(path.parent) in _HOMES}


def has_source(baseline: Baseline, source: Files) -> bool:
    theirs = bundle(baseline)
    ours = (name for name in source if name.endswith(CODE) or "/" in name)
    return all(theirs.get(name) == source[name] for name in ours)


def _file(case: str) -> str:
    return f"timing/{case}.zlib"
