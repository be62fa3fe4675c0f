"""The SimSpec: what anyone's simulation says of itself. Keys that we do not know are kept."""

import re
from contextlib import suppress
from functools import partial
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from weatherproof.schemas.base import Model
from weatherproof.schemas.physics_units import Metres, Seconds, with_shared_unit
from weatherproof.schemas.watching import Watch


def _plain_word(word: object) -> object:
    return "-".join(word.lower().replace("_", " ").split()) if isinstance(word, str) else word


def _number_if_one(given: object) -> object:
    """Programs often write their numbers in quotes, and Fortran with a `D`."""
    if isinstance(given, str | int) and not isinstance(given, bool):
        with suppress(ValueError):
            return float(re.sub(r"[dD](?=[-+]?\d)", "e", str(given)).replace("\u2212", "-"))
    return given


def _constant_value(given: object) -> object:
    if isinstance(given, str) and re.fullmatch(r"[-+]?\d+,[\d,.]+([eE][-+]?\d+)?", given):
        raise ValueError(f"write `{given}` with a decimal point, and no comma")
    return _number_if_one(given)


def _joined(separator: str, given: object) -> object:
    return separator.join(map(str, given)) if isinstance(given, list) else given


def _claimed_value(given: object) -> object:
    return _number_if_one(_joined(" and ", given))


def _fraction(given: object) -> object:
    if isinstance(given, str) and given.endswith("%"):
        with suppress(ValueError):
            return float(given[:-1]) / 100
    return given


def _statistic(given: object) -> object:
    others = {"maximum": "max", "peak": "max", "minimum": "min", "average": "mean", "final": "last"}
    return others.get(str(_plain_word(given)), _plain_word(given))


def _text_as(key: str, given: object) -> object:
    """Bare text stands for a mapping with that one key."""
    return {key: given} if isinstance(given, str) else given


def _listed(given: object) -> object:
    """One entry stands for a list of it, and a mapping for a list of its pairs."""
    if isinstance(given, dict):
        is_one_entry = any(re.match("figure(_?(id|ref))?$|id$", str(key)) for key in given)
        return [given] if is_one_entry else [{key: value} for key, value in given.items()]
    return [given] if isinstance(given, str) else given


Prose = Annotated[str, BeforeValidator(partial(_joined, "\n"))]
Texts = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Word = Annotated[str, BeforeValidator(_plain_word)]
"""One of a few words, in any letter case, and with `_`, `-` or a space within."""
Regime = Annotated[
    Literal[
        "linear", "hamiltonian", "nonlinear", "strongly-nonlinear", "dissipative", "stochastic"
    ],
    BeforeValidator(_plain_word),
]
Statistic = Annotated[Literal["last", "first", "max", "min", "mean"], BeforeValidator(_statistic)]


class Open(Model):
    model_config = ConfigDict(extra="allow")


class Constant(Open):
    name: str
    value: Annotated[float | JsonValue, BeforeValidator(_constant_value)] = None
    """Anything but a number is kept, and its size is unknown."""
    unit: str | None = None

    @property
    def number(self) -> float | None:
        return self.value if isinstance(self.value, float) else None


class Variable(Open):
    name: str
    unit: str | None = None


class Equation(Open):
    sympy: str | None = None
    """``lhs = rhs``, or ``Eq(lhs, rhs)``."""
    lhs_units: str | None = None
    rhs_units: str | None = None
    variables: tuple[Annotated[Variable, BeforeValidator(partial(_text_as, "name"))], ...] = ()


class Conserved(Open):
    name: str = Field(min_length=1)
    column: str | None = None
    """By default, the name."""
    tolerance: Annotated[float | None, Field(ge=0), BeforeValidator(_fraction)] = None
    """A fraction of the scale."""
    scale: float | None = Field(default=None, gt=0)
    """By default, the size of the first value."""
    source: str | None = None
    """A column of all that has been added so far."""
    sink: str | None = None
    """A column of all that has been taken away so far."""


class Physics(Open):
    constants: tuple[Constant, ...] = ()
    governing_equations: tuple[
        Annotated[Equation, BeforeValidator(partial(_text_as, "sympy"))], ...
    ] = ()
    regime: Regime | None = None
    conserved: tuple[Conserved, ...] = ()


class Primitive(Open):
    name: str = ""
    code: str = ""
    """Python, which is read and never run."""


class SolverHints(Open):
    scheme: Word | None = None


class Space(Open):
    nx: int | None = None
    ny: int | None = None
    nz: int | None = None
    dx: Metres = None
    dy: Metres = None
    dz: Metres = None


class Time(Open):
    dt: Seconds = None


class Simulation(Open):
    solver_hints: SolverHints = SolverHints()
    space: Annotated[Space, BeforeValidator(with_shared_unit)] = Space()
    time: Annotated[Time, BeforeValidator(with_shared_unit)] = Time()


class Claim(Open):
    id: str | None = None
    quantity: str = ""
    """By default the id, or else the column."""
    column: str | None = None
    """Of the telemetry. By default the quantity, or else the id."""
    value: Annotated[float | str | None, BeforeValidator(_claimed_value)] = None
    """Anything but a number makes the claim qualitative."""
    unit: str | None = None
    source_quote: str = ""
    tolerance: Annotated[float | None, Field(ge=0), BeforeValidator(_fraction)] = None
    """A fraction of the value."""
    statistic: Statistic | None = None
    formula: str | None = None
    figure_ref: str | None = None
    verification: JsonValue = None

    @model_validator(mode="before")
    @classmethod
    def _named(cls, given: object) -> object:
        if not isinstance(given, dict) or "quantity" in given:
            return given
        if not (name := given.get("id") or given.get("column")):
            raise ValueError("needs a `quantity` or an `id`")
        return given | {"quantity": name}

    @property
    def label(self) -> str:
        return self.id or self.quantity


class Figure(Open):
    id: str | None = None
    caption: str = ""
    path: str | None = None
    """From the SimSpec's own folder."""


class Paper(Open):
    numerical_claims: tuple[Claim, ...] = ()
    figures: tuple[Figure, ...] = ()
    figure_mapping: Annotated[tuple[JsonValue, ...], BeforeValidator(_listed)] = ()


class Slider(Open):
    default: JsonValue = None


class Viz(Open):
    scene_archetype: Word | None = None
    sliders: tuple[Slider, ...] = ()


class Segment(Open):
    markdown: str = ""


class Narration(Open):
    what: Prose = ""
    why: Prose = ""
    try_it: Prose = ""
    segments: tuple[Annotated[Segment, BeforeValidator(partial(_text_as, "markdown"))], ...] = ()
    claims_referenced: Texts = ()
    caveats: Texts = ()


class Integrity(Open):
    simspec_id: str | None = None
    """Of the SimSpec as it was checked."""
    checks: tuple[dict[str, JsonValue], ...] = ()


class SimSpec(Open):
    simspec_version: Literal[1] = 1
    physics: Physics = Physics()
    primitives: tuple[Primitive, ...] = ()
    simulation: Simulation = Simulation()
    paper: Paper = Paper()
    viz: Viz = Viz()
    narration: Narration | None = None
    integrity: Integrity = Integrity()
    watch: Watch = Watch()
