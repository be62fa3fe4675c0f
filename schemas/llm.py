"""``llm.yaml``: which model each leaf calls, and where. It names a key's variable, never a key."""

import re
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from weatherproof.schemas.base import Model, content_id
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.yaml_files import load_model

DEFAULT_CONFIG = Path("llm.yaml")

PhaseName = Literal["compile", "generate", "validate"]
SubstepName = Literal["generate", "verify", "judge", "figure_diff"]
Step = tuple[PhaseName, SubstepName]

_SUBSTEPS = {
    "compile": ("generate", "verify"),
    "generate": ("generate", "verify"),
    "validate": ("judge", "figure_diff"),
}


def _variable(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError("should be the name of an environment variable, and not the key itself")
    return name


def _address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("should be an address that starts with https:// or http://")
    if "@" in parts.netloc or parts.query or not url.isprintable():
        raise ValueError("should hold no password, query or control character")
    if ":" in parts.hostname or re.fullmatch(r"[0-9.]+", parts.hostname):
        ip_address(parts.hostname)
    elif not re.fullmatch(r"([\w-]{1,63}(\.|$))+", parts.hostname, re.ASCII):
        raise ValueError("should name a host, in ASCII")
    if parts.path.rstrip("/").endswith(("/v1", "/v1/messages")):
        raise ValueError("should end before `/v1`, which is added to it")
    return url


class Leaf(Model):
    """The settings of one call. A substep's take the place of the defaults, key by key."""

    provider: Literal["anthropic"] = "anthropic"
    model: str = ""
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    max_output_tokens: PositiveInt = 64_000
    """Thinking counts against it too."""
    api_key_env: Annotated[str, AfterValidator(_variable)] = ""
    base_url: Annotated[str, AfterValidator(_address)] = "https://api.anthropic.com"
    timeout_sec: Annotated[PositiveFloat, Field(le=3600)] = 300
    """The longest silence. A reply that keeps coming may take longer."""

    def identity(self) -> str:
        """Of the settings that shape a reply."""
        return content_id(self.base_url, self.model, self.effort or "")


class Phase(Model):
    substeps: dict[SubstepName, Leaf] = {}


class Budget(Model):
    """What one run may spend. Every request counts, whatever becomes of it."""

    max_calls: NonNegativeInt = 100
    max_tokens: NonNegativeInt = 2_000_000
    max_parallel_calls: PositiveInt = 4


def _in_their_phases(phases: dict[PhaseName, Phase]) -> dict[PhaseName, Phase]:
    for name, phase in phases.items():
        if strays := [substep for substep in phase.substeps if substep not in _SUBSTEPS[name]]:
            known = " and ".join(f"`{substep}`" for substep in _SUBSTEPS[name])
            raise ValueError(f"`{name}` has no leaf `{strays[0]}`, only {known}")
    return phases


class LlmConfig(Model):
    llm_version: Literal[1] = 1
    defaults: Leaf = Leaf()
    phases: Annotated[dict[PhaseName, Phase], AfterValidator(_in_their_phases)] = {}
    budget: Budget = Budget()
    judge: Literal["after_a_model", "always", "never"] = "after_a_model"
    """Which verdicts the advisory judge reviews."""


def read_config(path: Path) -> LlmConfig:
    try:
        return load_model(path, LlmConfig, reason="llm_config_invalid")
    except WeatherproofError as error:
        problem = error.problem
        if problem.reason == "format_too_new":
            raise
        # The line at fault is not shown, since it may be one where a key was pasted.
        where = problem.location and problem.location.model_copy(update={"text": None})
        raise WeatherproofError(
            "llm_config_invalid", problem.message, where, problem.hint
        ) from None


def read_leaf(path: Path, phase: PhaseName, substep: SubstepName) -> Leaf:
    return leaf_of(read_config(path), path, phase, substep)


def leaf_of(config: LlmConfig, path: Path, phase: PhaseName, substep: SubstepName) -> Leaf:
    own = config.phases.get(phase, Phase()).substeps.get(substep, Leaf())
    leaf = config.defaults.model_copy(update=own.model_dump(exclude_unset=True))
    for key in ("model", "api_key_env"):
        if not getattr(leaf, key):
            raise WeatherproofError(
                "llm_config_invalid",
                f"no `{key}` is given for {substep}",
                Location(path=str(path)),
                f"set `defaults.{key}`, or `phases.{phase}.substeps.{substep}.{key}`",
            )
    return leaf
