"""Choose one version of every spec that some roots need, and put them in building order."""

import heapq
from collections.abc import Callable, Iterable, Sequence

from weatherproof.conductor.planning.catalog import Catalog
from weatherproof.kernels.reading import SPEC_FILES, satisfies
from weatherproof.schemas.errors import Location, WeatherproofError
from weatherproof.schemas.specs import DEPENDENCY_SECTIONS, Dependency, Metadata, Spec

Request = tuple[Spec, Dependency]
"""Who asks, and for what."""


def resolve(catalog: Catalog, roots: Sequence[Spec]) -> dict[str, Spec]:
    """By id, dependencies before dependents. A root stands for its id, whatever else exists."""
    pinned = _pin(roots)
    chosen = _choose(catalog, pinned)
    order, cycle = depth_first(pinned, lambda spec_id: chosen[spec_id].dependencies)
    if cycle:
        names = [cycle[-1].spec_id, *(edge.spec_id for edge in cycle)]
        shown = names if len(names) <= 12 else [*names[:6], "...", *names[-5:]]
        raise WeatherproofError(
            "dependency_cycle",
            "these specs depend on each other: " + " -> ".join(shown),
            cycle[-1].location,
            "remove one of these dependencies, or move what they share to a new component",
        )
    for spec_id in order:
        _refuse_selected_twice(chosen[spec_id], chosen)
    return {spec_id: chosen[spec_id] for spec_id in order}


def _pin(roots: Sequence[Spec]) -> dict[str, Spec]:
    pinned: dict[str, Spec] = {}
    for root in roots:
        if (first := pinned.setdefault(root.spec_id, root)).digest != root.digest:
            raise WeatherproofError(
                "version_conflict",
                f"`{root.spec_id}` was asked for both from here and from {first.directory}",
                Location(path=str(root.directory / SPEC_FILES[0])),
                "a run holds one version of each spec, so run them one at a time",
            )
    return pinned


def _choose(catalog: Catalog, pinned: dict[str, Spec]) -> dict[str, Spec]:
    """Dependents choose first, so every constraint on an id is known when its turn comes."""

    def possible(spec_id: str) -> Sequence[Dependency]:
        if spec_id in pinned:
            return pinned[spec_id].dependencies
        return [edge for spec in _readable(catalog, spec_id) for edge in spec.dependencies]

    rank = {spec_id: -n for n, spec_id in enumerate(depth_first(pinned, possible)[0])}
    # Where one version depends on a spec that depends on another version, no order hears every
    # request in time. Those that came too late are heard first in a further round.
    late: dict[str, list[Request]] = {}
    while True:
        chosen, requests, errors = _round(catalog, pinned, rank, late)
        unmet = [
            (spec_id, request)
            for spec_id, spec in chosen.items()
            for request in requests[spec_id]
            if not satisfies(spec.metadata.spec_version, request[1].version_constraint)
        ]
        if not unmet:
            break
        for spec_id, request in unmet:
            if spec_id in pinned:
                root = pinned[spec_id]
                raise _no_version(requests[spec_id], [root.metadata], f"in {root.directory}")
            late.setdefault(spec_id, []).append(request)
    if errors:
        raise errors[0]
    for spec_id, spec in chosen.items():
        for request in requests[spec_id]:
            _refuse_kind(request, spec.metadata)
    return chosen


def _round(
    catalog: Catalog, pinned: dict[str, Spec], rank: dict[str, int], late: dict[str, list[Request]]
) -> tuple[dict[str, Spec], dict[str, list[Request]], list[WeatherproofError]]:
    requests: dict[str, list[Request]] = {spec_id: [] for spec_id in pinned}
    waiting = sorted((rank[spec_id], spec_id) for spec_id in pinned)
    chosen: dict[str, Spec] = {}
    errors: list[WeatherproofError] = []
    while waiting:
        _, spec_id = heapq.heappop(waiting)
        try:
            spec = pinned.get(spec_id) or _highest(catalog, requests[spec_id])
        except WeatherproofError as error:
            errors.append(error)
            continue
        chosen[spec_id] = spec
        for edge in spec.dependencies:
            if edge.spec_id not in requests:
                requests[edge.spec_id] = list(late.get(edge.spec_id, ()))
                heapq.heappush(waiting, (rank[edge.spec_id], edge.spec_id))
            requests[edge.spec_id].append((spec, edge))
    return chosen, requests, errors


def _readable(catalog: Catalog, spec_id: str) -> list[Spec]:
    """Every version that could be chosen. The error of any other is raised if it is wanted."""
    specs = []
    try:
        entries = catalog.versions(spec_id)
    except WeatherproofError:
        return []
    for entry in entries:
        try:
            specs.append(catalog.read(entry))
        except WeatherproofError:
            continue
    return specs


def _highest(catalog: Catalog, requests: list[Request]) -> Spec:
    first = requests[0][1]
    entries = catalog.versions(first.spec_id)
    if not entries:
        raise catalog.unknown(first.spec_id, first.location)
    for entry in entries:
        version = entry.metadata.spec_version
        if all(satisfies(version, edge.version_constraint) for _, edge in requests):
            return catalog.read(entry)
    where = f"in the {entries[0].origin}"
    raise _no_version(requests, [entry.metadata for entry in entries], where)


def _no_version(requests: list[Request], offered: list[Metadata], where: str) -> WeatherproofError:
    versions = left = [metadata.spec_version for metadata in offered]
    # Blame a request that fails alone, or else the one that rules out the last version.
    unmet = [r for r in requests if not any(satisfies(v, r[1].version_constraint) for v in left)]
    for asker, edge in unmet or requests:  # noqa: B007
        if not (left := [v for v in left if satisfies(v, edge.version_constraint)]):
            break
    notes = [
        f"`{spec.spec_id}` asks for {other.version_constraint} at {other.location}"
        for spec, other in requests
        if other.version_constraint
    ]
    return WeatherproofError(
        "version_unsatisfied" if unmet else "version_conflict",
        f"`{asker.spec_id}` asks for `{edge.spec_id}` {edge.version_constraint}, "
        + ("and there is no such version" if unmet else "and no such version suits the others"),
        edge.location,
        "widen a constraint, or supply a version that meets them all",
        (*notes[:20], f"{where}: {', '.join(versions)}"),
    )


def _refuse_kind(request: Request, found: Metadata) -> None:
    asker, edge = request
    name, kind = f"`{edge.spec_id}`", found.spec_kind
    if kind == "problem" != asker.metadata.spec_kind:
        message = f"{name} is a problem, and only a problem can depend on one"
        hint = "move what you need from it to a component"
    elif kind == asker.metadata.spec_kind == "profile":
        message = f"{name} is a profile, and a profile cannot depend on another"
        hint = "list the components here, or both profiles in the problem"
    elif kind != edge.spec_kind:
        message = f"{name} is listed under `{DEPENDENCY_SECTIONS[edge.spec_kind]}`, "
        message += f"but its kind is `{kind}`"
        hint = f"list it under `{DEPENDENCY_SECTIONS[kind]}` as `{kind}_id: {edge.spec_id}`"
    else:
        return
    raise WeatherproofError("dependency_kind", message, edge.location, hint)


def _refuse_selected_twice(spec: Spec, chosen: dict[str, Spec]) -> None:
    selections = [(edge.spec_id, edge, "directly") for edge in spec.dependencies]
    selections += [
        (inner.spec_id, edge, f"through the profile `{edge.spec_id}`")
        for edge in spec.dependencies
        if edge.spec_kind == "profile"
        for inner in chosen[edge.spec_id].dependencies
        if inner.spec_kind == "component"
    ]
    earlier: dict[str, str] = {}
    for spec_id, edge, how in selections:
        if spec_id in earlier:
            raise WeatherproofError(
                "selected_twice",
                f"`{spec.spec_id}` selects `{spec_id}` twice: {earlier[spec_id]}, and {how} here",
                edge.location,
                "keep one of the two",
            )
        earlier[spec_id] = f"{how} on line {edge.location.line}"


def depth_first(
    roots: Iterable[str], edges: Callable[[str], Sequence[Dependency]]
) -> tuple[list[str], list[Dependency]]:
    """Ids, each after all that it leads to; and the edges of the first cycle met, if any."""
    order: list[str] = []
    cycle: list[Dependency] = []
    finished: set[str] = set()
    for root in sorted(roots):
        if root in finished:
            continue
        stack, depth = [(root, iter(edges(root)))], {root: 0}
        trail: list[Dependency] = []
        while stack:
            spec_id, pending = stack[-1]
            if (edge := next(pending, None)) is None:
                stack.pop()
                del trail[-1:], depth[spec_id]
                finished.add(spec_id)
                order.append(spec_id)
            elif edge.spec_id in depth:
                cycle = cycle or [*trail[depth[edge.spec_id] :], edge]
            elif edge.spec_id not in finished:
                depth[edge.spec_id] = len(stack)
                trail.append(edge)
                stack.append((edge.spec_id, iter(edges(edge.spec_id))))
    return order, cycle
