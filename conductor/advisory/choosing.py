"""Whether a run has a judge."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from weatherproof.actors.leaves.prompting import load_prompt
from weatherproof.conductor.leaves.models import Models
from weatherproof.conductor.planning.compiling import Compiled
from weatherproof.schemas.base import content_id
from weatherproof.schemas.specs import Spec
from weatherproof.schemas.text_files import read_text

PROMPT = "judge.v1"

_SAYS_WHEN = re.compile(r"""^[^#\n]*\bjudge["']?:[ \t]*["']?\w""", re.MULTILINE)


@dataclass(frozen=True)
class Judge:
    identity: str
    reviews_all: bool
    """Else only the specs that a model formalised."""

    def reviews(self, compiled: Compiled) -> bool:
        is_harness = compiled.spec.metadata.spec_kind == "infrastructure"
        return not is_harness and (self.reviews_all or compiled.formal is not None)


def choose_judge(models: Models, specs: Iterable[Spec], producer: str) -> Judge | None:
    if not models.configured:
        return None
    model_takes_part = producer == "model" or any(spec.informal for spec in specs)
    # A file that a run has no use for is not held against it: it may be another program's.
    if not model_takes_part and not _SAYS_WHEN.search(read_text(models.path)):
        return None
    when = models.config().judge
    if when == "never" or (when == "after_a_model" and not model_takes_part):
        return None
    models.require("the judge is a model", ("validate", "judge"))
    leaf = models.leaf("validate", "judge")
    identity = content_id(leaf.identity(), load_prompt(PROMPT).identity)
    return Judge(identity, reviews_all=when == "always" or producer == "model")
