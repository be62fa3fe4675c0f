"""Hold a kernel to the reference interpreter: one step from the same state, then a short run."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from weatherproof.conductor.judging.draws import Draw, interpret, sizes_of_terms
from weatherproof.conductor.judging.observation import Observation, point
from weatherproof.kernels.protocol import Snapshot
from weatherproof.kernels.reference.layout import Array
from weatherproof.schemas.findings import Finding
from weatherproof.schemas.graph import LIBRARY_CALLS, SCALAR, Map, Port, Reduce
from weatherproof.schemas.precision import EPS

TOLERANCE = 1024
"""In eps times a field's largest magnitude, for each step taken. Plain arithmetic agrees exactly;
this is room for two libraries' ``exp`` to differ, and for that difference to be differenced."""
ROUNDINGS = 16
"""In float32, 1024 eps of 300 K is a real fault. So a field is also held to this many times what
rounding does to it, which is the gap between the reference in float32 and in float64."""
EXCUSABLE = 0.01
_HINT = "the kernel does not compute what the spec says; its input is in the case's case.bin"
_SINGLE_HINT = (
    "the difference is about the size of single precision: look for a literal such as 0.1 without "
    "its kind, or a default `real`"
)


def compare(draw: Draw, seen: Observation) -> Finding:
    """The first disagreement, else the largest difference.

    A formula such as ``1 - exp(-small)`` magnifies a last digit past any tolerance. So before a
    kernel fails, the reference is run with the maths library that compiled code calls.
    """
    program = draw.prepared.start.scheme.kernel.program
    if seen.start and (inputs := seen.start.ran_on):
        draw = Draw(replace(draw.prepared, inputs=inputs), interpret(program, inputs))
    found = _compare(draw, seen)
    nodes = (node for function in program.functions for node in function.nodes)
    if found.status == "pass" or seen.failures:
        return found
    if not any(isinstance(node, Map) and node.operator in LIBRARY_CALLS for node in nodes):
        return found
    expected = interpret(program, draw.prepared.inputs, c_library=True)
    return _compare(Draw(draw.prepared, expected), seen, c_library=True)


def _compare(draw: Draw, seen: Observation, *, c_library: bool = False) -> Finding:
    name, narrow = draw.prepared.start.case.name, draw.prepared.inputs.precision != "float64"
    finding = Finding(
        type="reference",
        status="fail",
        message="",
        relation=f"difference <= {TOLERANCE} eps × scale for each step"
        + f", and <= {ROUNDINGS} × the reference's own rounding" * narrow,
        probe=name,
        remediation_hint=_HINT,
    )
    if seen.failures:
        first = seen.failures[0]
        update: dict[str, object] = {
            "message": f"unlike the reference, {first.message}",
            "location": first.location,
            "details": first.details | {"cause": first.type},
        }
        if first.type != "guard":  # whose hint would blame the case
            update["remediation_hint"] = first.remediation_hint or _HINT
        return finding.model_copy(update=update)
    if [s.clock.step for s in seen.snapshots] != [s.clock.step for s in draw.expected]:
        return finding.model_copy(
            update={"message": "the kernel took other steps than the reference"}
        )

    comparison = _Comparison(draw, c_library=c_library)
    for ours, expected in zip(seen.snapshots, draw.expected, strict=True):
        if disagreement := comparison.check(expected.clock.step, ours, expected):
            return finding.model_copy(update=disagreement)
    largest, excused = comparison.largest, comparison.excused
    message = f"agrees to {largest:.3g} eps" if largest else "agrees bit for bit"
    return finding.model_copy(
        update={
            "status": "pass",
            "message": message
            + f", but for {excused} points on a branch's threshold" * bool(excused),
            "details": {
                "excused": excused,
                "cells": " × ".join(map(str, draw.prepared.inputs.cells)),
            },
            "observation": largest,
            "remediation_hint": None,
        }
    )


def _by_step(snapshots: list[Snapshot]) -> dict[int, Snapshot]:
    return {snapshot.clock.step: snapshot for snapshot in snapshots}


class _Comparison:
    def __init__(self, draw: Draw, *, c_library: bool) -> None:
        self._c_library = c_library
        self._program, self._inputs = (
            draw.prepared.start.scheme.kernel.program,
            draw.prepared.inputs,
        )
        self._eps = EPS[self._inputs.precision]
        self.largest, self.excused = 0.0, 0

    @cached_property
    def _gross(self) -> dict[str, Array]:
        return sizes_of_terms(self._program, self._inputs)

    @cached_property
    def _flipped(self) -> dict[int, Snapshot]:
        return _by_step(
            interpret(self._program, self._inputs, flip_ties=True, c_library=self._c_library)
        )

    @cached_property
    def _wide(self) -> dict[int, Snapshot]:
        """In float64. Not where there is a sum, whose order no reference can know."""
        nodes = (node for function in self._program.functions for node in function.nodes)
        if self._inputs.precision == "float64" or any(
            isinstance(node, Reduce) and node.operator == "sum" for node in nodes
        ):
            return {}
        return _by_step(interpret(self._program, replace(self._inputs, precision="float64")))

    def _allowed(self, step: int, port: Port, wanted: Array) -> float:
        """One number is too few to show what rounding does."""
        if step not in self._wide or port.place == SCALAR:
            return TOLERANCE * step
        rounding = self._in_eps(self._wide[step].fields[port.name], wanted, wanted).max()
        return float(np.fmin(TOLERANCE * step, ROUNDINGS * np.maximum(rounding, step)))

    def check(self, step: int, ours: Snapshot, expected: Snapshot) -> dict[str, object] | None:
        if step == 0 and not self._program.stepping:
            return None  # a component has no results before it is applied
        lag = abs(ours.clock.time - expected.clock.time)
        if not lag <= TOLERANCE * step * self._eps * expected.clock.time:
            times = f"{ours.clock.time!r} s, and the reference's {expected.clock.time!r} s"
            return {"message": f"after step {step} the kernel's time is {times}"}
        for port in self._program.results:
            values, wanted = ours.fields[port.name], expected.fields[port.name]
            allowed = self._allowed(step, port, wanted)
            gaps = self._in_eps(values, wanted, wanted)
            if not (gaps <= allowed).all():
                gaps = self._with_allowances(step, port.name, values, wanted, allowed)
            if not (gaps <= allowed).all():
                first = int(np.argmin(gaps <= allowed))
                got, want = float(values.flat[first]), float(wanted.flat[first])
                wrong, where = int(np.sum(~(gaps <= allowed))), point(port.place, values, first)
                single = self._inputs.precision == "float64" and (
                    1e-10 <= gaps.max() * self._eps <= 1e-6
                )
                return {
                    "remediation_hint": _SINGLE_HINT if single else _HINT,
                    "message": f"after step {step}, {port.name} at {where} is {got!r}, and the "
                    f"reference has {want!r}; {wrong} of {values.size} differ",
                    "details": {
                        "quantity": port.name,
                        "step": step,
                        "value": got,
                        "expected": want,
                        "cell": where,
                        "cells": " × ".join(map(str, self._inputs.cells)),
                        "wrong": wrong,
                        "points": values.size,
                        "single": bool(single),
                    },
                    "observation": float(gaps.flat[first]),
                    "threshold": float(allowed),
                }
            self.largest = max(self.largest, float(gaps.max()))
        return None

    def _with_allowances(
        self, step: int, name: str, values: Array, wanted: Array, allowed: float
    ) -> Array:
        """Both allowances come from the reference alone; the kernel can earn neither."""
        scale = np.maximum(np.abs(wanted), self._gross.get(name, 0.0))
        gaps = self._in_eps(values, wanted, scale)
        if step not in self._flipped:
            return gaps
        on_threshold = ~(self._in_eps(self._flipped[step].fields[name], wanted, scale) <= allowed)
        excusable = on_threshold & np.isfinite(values) & (gaps > allowed)
        if excusable.sum() > EXCUSABLE * values.size:
            return gaps
        self.excused += int(excusable.sum())
        return np.where(excusable, 0.0, gaps)

    def _in_eps(self, values: Array, wanted: Array, scale: Array) -> Array:
        with np.errstate(all="ignore"):
            gaps = np.abs(values - wanted) / (self._eps * float(np.abs(scale).max()))
        return np.where(values == wanted, 0.0, gaps)
