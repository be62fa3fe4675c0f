"""``binding.yaml``: how the functions of a spec are served by routines that already exist."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, FiniteFloat, field_validator, model_validator

from weatherproof.schemas.base import Model
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.specs import SPEC_ID
from weatherproof.schemas.yaml_files import read_yaml, to_model
from weatherproof.schemas.yaml_nodes import Node

BINDING = "binding.yaml"

Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,62}$")]
Dimension = Literal["columns", "levels", "points", "x", "y", "z"]
Size = Literal[
    "columns", "levels", "interfaces", "points", "x", "y", "z", "x_faces", "y_faces", "z_faces"
]
Vertical = Literal["bottom_up", "top_down"]


class Argument(Model):
    """What one argument of the routine is given, and what is taken from it."""

    input: Name | None = Field(default=None, alias="in")
    output: Name | None = Field(default=None, alias="out")
    size: Size | None = None
    value: bool | int | FiniteFloat | None = None
    text: str | None = Field(default=None, max_length=1000, pattern=r"^[ -~]*$")
    error: Literal["flag", "message"] | None = None
    scratch: bool = False
    """Work space, or a result that the spec does not have."""
    guards: dict[int, int] = {}
    """For values of the error flag, the number of the guard that each means."""
    units: str | None = None
    negated: bool = False
    kind: Name | None = None
    dimensions: tuple[Dimension, ...] | None = None
    vertical: Vertical | None = None

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        is_field = bool(self.input or self.output)
        others = (self.size, self.value, self.text, self.error)
        if is_field + self.scratch + sum(other is not None for other in others) != 1:
            raise ValueError(
                "give `in`, `out` or both; or one of `size`, `value`, `text`, `error` and `scratch`"
            )
        if not is_field and (self.units is not None or self.negated or self.vertical):
            raise ValueError("`units`, `negated` and `vertical` go only with `in` or `out`")
        if self.guards and self.error != "flag":
            raise ValueError("`guards` goes only with `error: flag`")
        if 0 in self.guards or any(abs(value) >= 2**31 for value in self.guards):
            raise ValueError("a flag's value under `guards` must fit an integer, and not be 0")
        return self


class Call(Model):
    routine: Name
    module: Name | None = None
    """Needed only if several have a routine of that name."""
    arguments: dict[Name, Argument] = {}
    """By the routine's own names. A bare name is an input, and a bare number a `value`."""

    @field_validator("arguments", mode="before")
    @classmethod
    def _in_full(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: _spelt_out(said) for name, said in given.items()}


def _spelt_out(said: Any) -> Any:
    if not isinstance(said, str):
        return said
    number = said.lower().replace("d", "e")
    if said.lower().strip(".") in ("true", "false"):
        return {"value": "t" in said.lower()}
    if said[:1] not in "+-.0123456789":
        return {"in": said}
    try:
        return {"value": int(said) if said.lstrip("+-").isdecimal() else float(number)}
    except ValueError:
        return {"value": said}


class Function(Call):
    returns: Argument | None = None
    """What the result is, if the routine is a Fortran function."""
    each: Literal["column", "point"] | None = None
    """The routine takes only one, and is called for each in turn."""
    dimensions: tuple[Dimension, ...] | None = None
    init: Call | None = None
    """Called before every call of the routine, as ``finalise`` is after."""
    finalise: Call | None = None


class Binding(Model):
    binding_version: Literal[1] = 1
    spec: str = Field(pattern=f"^{SPEC_ID.pattern}$")
    exclude: tuple[str, ...] = ()
    """Patterns of paths in the folder that are no part of the source."""
    kind: Name | None = None
    """Of reals: ``float32``, ``float64``, or a constant that one of the modules makes public."""
    dimensions: tuple[Dimension, ...] | None = None
    vertical: Vertical = "bottom_up"
    init: Call | None = None
    """Called once, before any other routine."""
    finalise: Call | None = None
    functions: dict[Name, Function] = {}
    """With none, the folder holds plain routines, and needs no adapter."""

    @model_validator(mode="after")
    def _has_something_to_start(self) -> Self:
        if not self.functions and (self.init or self.finalise):
            raise ValueError("`init` and `finalise` go only with `functions`")
        return self


Keys = tuple[str, ...]


@dataclass(frozen=True)
class LocatedBinding:
    value: Binding
    root: Node

    def at(self, *keys: str) -> Location:
        """The value under these keys, if it is one word; else the last key that is there."""
        node, where = self.root, self.root.location
        for key in keys:
            if not isinstance(node.value, dict) or key not in node.value:
                break
            node, where = node.value[key], node.keys[key].location
        return node.location if isinstance(node.value, str) and not node.is_null else where

    def key(self, *keys: str) -> Location:
        node = self.root
        for key in keys[:-1]:
            node = node.value.get(key, node) if isinstance(node.value, dict) else node
        return node.keys[keys[-1]].location if keys[-1] in node.keys else self.at(*keys)

    def error(self, keys: Keys, message: str, hint: str | None = None) -> WeatherproofError:
        return WeatherproofError("binding_invalid", message, self.at(*keys), hint)


def read_binding(path: Path) -> LocatedBinding:
    root = read_yaml(path)
    return LocatedBinding(to_model(root, Binding, reason="binding_invalid"), root)
