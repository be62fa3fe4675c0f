"""Compile the claims and figures of a spec's paper, and hold each to its unit."""

from weatherproof.kernels.language.arithmetic import number
from weatherproof.kernels.language.expressions import evaluate
from weatherproof.kernels.language.scope import Scope
from weatherproof.kernels.language.values import Quantity, SpecError, Traced, describe_unit
from weatherproof.kernels.language.verification import expression, scalar, used_by
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.graph import AXES, Elsewhere, Given
from weatherproof.schemas.ir import Claim, Figure, Paper
from weatherproof.schemas.specs import ClaimSource, FigureSource, PaperSource, Source
from weatherproof.schemas.units import DIMENSIONLESS, parse_unit


def compile_paper(scope: Scope, paper: PaperSource) -> Paper:
    return Paper(
        claims={name: _claim(scope, claim) for name, claim in paper.claims.items()},
        figures={name: _figure(scope, figure) for name, figure in paper.figures.items()},
        narration=paper.narration,
    )


def _claim(scope: Scope, claim: ClaimSource) -> Claim:
    unit = claim.stated.unit
    return Claim(
        stated=claim.stated,
        quantity=_computed(scope, claim.quantity, unit, is_scalar=True).node,
        formula=_foreseen(scope, claim.formula, unit, "a formula") if claim.formula else None,
        location=claim.location,
    )


def _figure(scope: Scope, figure: FigureSource) -> Figure:
    field = _computed(scope, figure.quantity, figure.stated.unit, is_scalar=False)
    along = [name for name, letter in zip(AXES, field.place, strict=True) if letter != "-"]
    cuts = {}
    for name, at in figure.slice.items():
        if name not in along:
            message = f"`{figure.quantity.code}` does not vary along {name}"
            raise WeatherproofError("unknown_axis", message, at.location, "remove this slice")
        unit = str(scope.declarations.grid[AXES.index(name)].centres.dimension or DIMENSIONLESS)
        cuts[name] = _foreseen(scope, at, unit, "a slice")
    if (left := len(along) - len(cuts)) not in (1, 2):
        raise WeatherproofError(
            "figure_invalid",
            f"a figure is a line along one axis or a map over two, and this has {left}",
            figure.quantity.location,
            'cut it, as in `slice: {z: 0.5 * "m"}`' if left else "leave an axis to draw along",
        )
    return Figure(stated=figure.stated, quantity=field.node, slice=cuts, location=figure.location)


def _computed(scope: Scope, source: Source, unit: str | None, *, is_scalar: bool) -> Traced:
    """What a run gives."""
    value = _of_one_case(scope, source, unit, "the quantity", is_scalar=is_scalar)
    if not scope.trace.influence.moves(value.node):
        raise WeatherproofError(
            "test_cannot_fail",
            f"nothing that the kernel computes can change `{source.code}`",
            source.location,
            "work it out from the state; for a value as it was at first, write `start(...)`",
        )
    return value


def _foreseen(scope: Scope, source: Source, unit: str, what: str) -> int:
    """A scalar that is known before the run, as the time of its end is."""
    value = _of_one_case(scope, source, unit, what, is_scalar=True)
    for node in used_by(scope.trace, [value.node], through_start=False):
        if isinstance(node, Given) and node.role in ("state", "clock") and node.key != "t":
            raise WeatherproofError(
                "not_constant",
                f"{what} must be known before the run, but `{node.key}` comes from it",
                source.location,
                "use parameters, `start(...)`, and `t` for the time at the end",
            )
    return value.node


def _of_one_case(
    scope: Scope, source: Source, unit: str | None, what: str, *, is_scalar: bool
) -> Traced:
    local, node = expression(scope, source)
    with local.at(node):
        value = (scalar if is_scalar else number)(evaluate(local, node))
        if unit is not None:
            _check_unit(value, unit, what)
        owned = scope.trace.own(value)
        for used in used_by(scope.trace, [owned.node]):
            if isinstance(used, Elsewhere) and used.where != "start":
                message = f"{what} is of one case, and cannot look at other cases or targets"
                raise SpecError("misplaced", message, "make this a requirement of a test")
    return owned


def _check_unit(value: Quantity, unit: str, what: str) -> None:
    wanted = parse_unit(unit).dimension
    if value.dimension not in (None, wanted):
        should = "a pure number" if unit == "1" else f"in {unit}"
        raise SpecError(
            "unit_mismatch",
            f"{what} should be {should}, but is {describe_unit(value.dimension)}",
            f"it is off by a factor in {(value.dimension or DIMENSIONLESS) / wanted}"
            + "; is `unit` missing?" * (unit == "1"),
        )
