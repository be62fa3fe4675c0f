"""Have models formalise the prose specs of a closure: first the scheme, and then its tests.

Each is drafted, checked by the compiler, verified against the prose, and then fixed for good.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from weatherproof.actors.leaves.prompting import load_prompt
from weatherproof.conductor.phases.context import Context
from weatherproof.conductor.prose import sealing, showing, static, stored
from weatherproof.conductor.prose.pages import one_line
from weatherproof.kernels.reading import read_spec
from weatherproof.schemas.base import Model
from weatherproof.schemas.errors import Location, Problem, WeatherproofError
from weatherproof.schemas.events import RepairStarted
from weatherproof.schemas.formal import Draft, FixedScheme, Review, SchemeDraft, Sorting, TestsDraft
from weatherproof.schemas.leaves import MAX_RETRIES, Repair
from weatherproof.schemas.llm import SubstepName
from weatherproof.schemas.specs import Pages, Part, Spec

D = TypeVar("D", bound=Draft)
M = TypeVar("M", bound=Model)

_FILES: dict[Part, str] = {"scheme": stored.SCHEME_PAGE, "tests": stored.TESTS_PAGE}
_OUTDATED = "The spec has been edited, so change in the last draft only what no longer fits: {why}"


async def formalise(
    context: Context, closure: Mapping[str, Spec], *, afresh: bool = False
) -> dict[str, Problem]:
    """Gives the problem of each spec that could not be. ``afresh`` redrafts what is not fixed."""
    formal, failed = dict(closure), dict[str, Problem]()
    tasks: dict[str, asyncio.Task[bool]] = {}

    async def one(spec: Spec) -> bool:
        if not all([await tasks[edge.spec_id] for edge in spec.dependencies]):
            return False
        if spec.informal:
            try:
                formal[spec.spec_id] = await _Writer(context, spec, formal, afresh).formalised()
            except WeatherproofError as error:
                failed[spec.spec_id] = error.problem
        return spec.spec_id not in failed

    tasks |= {name: asyncio.create_task(one(spec)) for name, spec in closure.items()}
    try:
        await asyncio.gather(*tasks.values())
    finally:
        for task in tasks.values():
            task.cancel()
        await asyncio.gather(*tasks.values(), return_exceptions=True)  # the first is being raised
    return failed


@dataclass
class _Writer:
    context: Context
    spec: Spec
    closure: Mapping[str, Spec]
    """In which all that the spec depends on is formal."""
    afresh: bool

    async def formalised(self) -> Spec:
        spec, workspace = self.spec, self.context.workspace
        if not stored.recall(workspace.root, spec):
            await self.context.on_host(partial(static.check_dependencies, spec, self.closure))
            drafted, shown = spec, None
            if "scheme" in spec.informal:
                fixed = stored.recall_scheme(workspace.root, spec) or await self._scheme()
                drafted = read_spec(spec.directory, Pages(spec=fixed.page, tests=spec.pages.tests))
                shown = fixed.shown
            if "tests" in spec.informal or spec.metadata.spec_kind != "component":
                drafted = await self._tests(drafted, shown)
            stored.keep(workspace, spec, drafted.pages, shown, self.context.ledger.orchestration_id)
        found = stored.recall(workspace.root, spec)
        assert found is not None
        return found.spec

    async def _scheme(self) -> FixedScheme:
        spec = self.spec
        passages = sealing.passages(spec.pages.spec)
        content = [self._heading(), _tagged("passages", sealing.numbered(passages))]
        sorting = await self._ask("generate", "sort", content, Sorting)
        shown = sealing.without(passages, set(sorting.withhold))
        content = [self._heading(), self._dependencies(), _tagged("prose", shown)]
        if names := sorted(showing.free_names(spec.tests)):
            use = "The author's tests use these names. Keep to them for what the scheme defines"
            content.append(f"{use}: {', '.join(names)}.")
        check = partial(static.check_scheme, spec, closure=self.closure)
        _, drafted = await self._stage("scheme", content, SchemeDraft, check, spec.pages)
        fixed = FixedScheme(shown=shown, page=drafted.pages.spec)
        return stored.keep_scheme(self.context.workspace, spec, fixed)

    async def _tests(self, schemed: Spec, shown: str | None) -> Spec:
        spec = self.spec
        await self.context.on_host(partial(static.check_alone, schemed, self.closure))
        content = [self._heading(), self._dependencies()]
        content.append(_tagged("controlled_spec.md", spec.pages.spec))
        if "scheme" in spec.informal:
            content.append(_tagged("outline_of_the_scheme", showing.outline(schemed)))
        content.append(_tagged("tests.md", spec.pages.tests))
        if "tests" not in spec.informal:
            content.append("The tests are formal already, so only the monitors are to be written.")
        check = partial(static.check_tests, spec, schemed, closure=self.closure)
        workspace = self.context.workspace
        kept = stored.recall_tests(workspace.root, spec, shown)
        draft, whole = await self._stage("tests", content, TestsDraft, check, schemed.pages, kept)
        stored.keep_tests(workspace, spec, shown, draft)
        return whole

    async def _stage(
        self,
        part: Part,
        content: Sequence[str],
        kind: type[D],
        check: Callable[[D], Spec],
        before: Pages,
        kept: D | None = None,
    ) -> tuple[D, Spec]:
        """All that a repair says comes from what this stage's writer has seen already.

        ``kept`` was fixed for earlier prose. It stands if it still fits, and else it is mended.
        """
        repairs: list[Repair] = []
        outdated: list[str] = []
        again: list[str] = []
        while True:
            draft = kept or await self._ask("generate", part, [*content, *again], kind)
            if question := one_line(draft.question):
                raise self._stop("prose_unclear", part, f"the model asks: {question}")
            try:
                drafted = await self.context.on_host(partial(check, draft))
            except WeatherproofError as error:
                skill, problem = "compiler", error.problem
            else:
                added = drafted.pages.spec.removeprefix(before.spec)
                added += drafted.pages.tests.removeprefix(before.tests)
                written = [*content, _tagged("to_check", added)]
                review = await self._ask("verify", f"{part}_verify", written, Review)
                if not (faults := list(filter(None, map(one_line, review.faults)))):
                    return draft, drafted
                skill, problem = "verify", Problem(reason="unfaithful", message=" ".join(faults))
            repair = self._repair(skill, problem, len(repairs) + 1)
            if kept:  # no failure of the model's, so it uses up no try
                kept, outdated = None, [_OUTDATED.format(why=repair.details)]
            elif repair.retry_count < MAX_RETRIES:
                repairs.append(repair)
                self.context.ledger.record(RepairStarted(spec_id=self.spec.spec_id, repair=repair))
            else:
                message = f"a model failed {MAX_RETRIES} times to formalise the {part}"
                raise self._stop("repairs_exhausted", part, message, [*repairs, repair])
            again = [_tagged("last_draft", draft.model_dump_json()), *outdated]
            again += [_tagged("repair", repair.model_dump_json()) for repair in repairs]

    def _repair(self, skill: str, problem: Problem, count: int) -> Repair:
        """With the line at fault and no path, so that it is the same wherever the spec lies."""
        line = problem.location and (problem.location.excerpt()[0]).strip()
        notes = [note.replace(f"{self.spec.directory}/", "") for note in problem.notes]
        details = "; ".join([problem.message + f", in: {line}" * bool(line), *notes])
        return Repair(
            skill=skill,
            check=problem.reason,
            stage="compile",
            details=one_line(details),
            remediation_hint=problem.hint,
            retry_count=count,
        )

    def _stop(
        self, reason: str, part: Part, message: str, repairs: Sequence[Repair] = ()
    ) -> WeatherproofError:
        hint = "say more in the prose, or write the blocks yourself; `--force` asks afresh"
        notes = [f"try {r.retry_count}, {r.skill}: {r.details} [{r.check}]" for r in repairs]
        where = Location(path=str(self.spec.directory / _FILES[part]))
        return WeatherproofError(reason, message, where, hint, tuple(notes))

    def _ask(
        self, substep: SubstepName, name: str, content: Sequence[str], kind: type[M]
    ) -> Awaitable[M]:
        guides = () if kind is Sorting else (load_prompt("language").text,)
        prompt = load_prompt(f"compile_{name}.v1", *guides)
        fresh = self.afresh and substep == "generate"  # an objection is never asked for again
        return self.context.leaves.ask(
            self.spec.spec_id, "compile", substep, prompt, content, kind, fresh=fresh
        )

    def _heading(self) -> str:
        return f"The spec is the {self.spec.metadata.spec_kind} `{self.spec.spec_id}`."

    def _dependencies(self) -> str:
        return _tagged("dependencies", showing.dependencies(self.spec, self.closure))


def _tagged(tag: str, text: str) -> str:
    return f"<{tag}>\n{text.strip().replace(f'</{tag}>', f'< /{tag}>')}\n</{tag}>"
