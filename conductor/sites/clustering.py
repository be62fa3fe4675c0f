"""Bring a Ray cluster up over the sites, say how it is, and take it down."""

import ipaddress
import os
import secrets
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from weatherproof.cluster.nodes import record as ray_record
from weatherproof.cluster.nodes.layout import Layout, lay_out
from weatherproof.cluster.nodes.pool import no_gpu
from weatherproof.cluster.nodes.routes import Call, ask, has_ended
from weatherproof.schemas.clusters import (
    DEFAULT_CLUSTER,
    ClusterRecord,
    ClusterState,
    NodeReady,
    NodeState,
    RecordedNode,
    Request,
    Route,
    StartNode,
)
from weatherproof.schemas.errors import Problem, WeatherproofError, near_miss
from weatherproof.schemas.sites import Site, Sites, load_sites

_ACTIONS = ("up", "status", "down")


def ray_cluster(
    action: str,
    *,
    name: str = DEFAULT_CLUSTER,
    sites: str | os.PathLike[str] | None = None,
    site: str | Sequence[str] | None = None,
    head: str | None = None,
    head_address: str | None = None,
) -> ClusterState:
    """``up``, ``status`` or ``down``. The keywords after ``name`` are for ``up``."""
    if action not in _ACTIONS:
        hint = near_miss(action, _ACTIONS)
        raise WeatherproofError("usage", f"a cluster has no action `{action}`", hint=hint)
    if action != "up" and (site or head or head_address):
        raise WeatherproofError(
            "usage",
            f"`{action}` is for a whole cluster",
            hint="leave out `--site`, `--head` and `--head-address`; `--name` picks a cluster",
        )
    if action == "status":
        return _status(name)
    if action == "down":
        with ray_record.changing(name):
            return _down(name)
    known = load_sites(None if sites is None else Path(sites))
    chosen = _choose(known, [site] if isinstance(site, str) else site or ())
    with ray_record.changing(name):
        return _up(name, chosen, known.site(head) if head else None, _checked(head_address))


def _choose(known: Sites, names: Sequence[str]) -> dict[str, Site]:
    chosen = {name: known.site(name) for name in names}
    chosen = chosen or {name: one for name, one in known.sites.items() if one.transport == "ray"}
    others = [name for name, site in chosen.items() if site.transport != "ray"]
    if others or not chosen:
        raise WeatherproofError(
            "site_unsuitable",
            f"site `{others[0]}` is not made of Ray nodes" if others else "no site uses Ray nodes",
            hint="give a site `transport: ray` in sites.yaml",
        )
    return chosen


def _checked(address: str | None) -> str | None:
    try:
        return None if address is None else str(ipaddress.ip_address(address))
    except ValueError:
        hint = "give `--head-address` as numbers, like 10.0.0.5, with no port"
        raise WeatherproofError("usage", f"`{address}` is no IP address", hint=hint) from None


def _up(name: str, sites: dict[str, Site], head: Site | None, address: str | None) -> ClusterState:
    old = ray_record.read_record(name)
    if old is not None and old.complete and (state := _status(name)).status != "down":
        if missing := sorted(sites.keys() - {node.site for node in old.nodes}):
            raise WeatherproofError(
                "cluster_exists",
                f"cluster `{name}` is up already, and has no site `{missing[0]}`",
                hint="take it down first, or give the new one another `--name`",
            )
        return state
    layout = lay_out(sites, head, address)
    _down(name)  # what a reboot or a killed command has left
    with _taken_down_on_failure(name):
        _start(name, layout)
        state = _status(name)
        if state.problems:
            raise WeatherproofError.of(state.problems[0])
        for site in {node.site for node in layout.nodes if node.wants_gpus}:
            if not any(node.gpus for node in state.nodes if node.site == site):
                raise no_gpu(site)
    return state.model_copy(update={"changed": True})


def _start(name: str, layout: Layout) -> None:
    record = ClusterRecord(name=name, address="", token=secrets.token_hex(32), complete=False)

    def save(**changes: object) -> None:
        nonlocal record
        record = record.model_copy(update=changes)
        ray_record.write_record(record)

    def launch(starts: Sequence[tuple[Route, StartNode]]) -> list[NodeReady]:
        with ExitStack() as stack:
            calls, before = [], record.nodes
            for route, start in starts:
                # Slurm kills what a step leaves behind, so there the step itself stays.
                request = Request(start=start.model_copy(update={"detach": not route.slurm_job}))
                calls.append(stack.enter_context(Call(route, request)))
            for call, (route, start) in zip(calls, starts, strict=True):
                process = call.reply().process
                assert process is not None
                node = RecordedNode(site=start.site, route=route, process=process)
                save(nodes=(*record.nodes, node))
                call.keep()
            ready = [answer for call in calls if (answer := call.reply().ready)]
        pairs = zip(record.nodes[len(before) :], ready, strict=True)
        joined = (node.model_copy(update={"node_id": answer.node_id}) for node, answer in pairs)
        save(nodes=(*before, *joined))
        return ready

    (head,) = launch([(layout.head, StartNode(token=record.token, ip=layout.head_address))])
    save(address=head.address, dashboard_url=head.dashboard_url)
    worker = StartNode(token=record.token, join=head.address)
    launch(
        [
            (
                node.route,
                worker.model_copy(
                    update={
                        "site": node.site,
                        "cpus": node.cpus,
                        "gpus": None if node.wants_gpus else 0,
                    }
                ),
            )
            for node in layout.nodes
        ]
    )
    save(complete=True)


@contextmanager
def _taken_down_on_failure(name: str) -> Iterator[None]:
    try:
        yield
    except BaseException as cause:
        try:
            _down(name)
        except WeatherproofError as error:
            notes = (
                f"it was being taken down after: {str(cause) or 'an interrupt'}",
                *error.problem.notes,
            )
            raise WeatherproofError.of(error.problem.model_copy(update={"notes": notes})) from cause
        raise


def _status(name: str) -> ClusterState:
    record = ray_record.read_record(name)
    if record is None:
        return ClusterState(name=name, status="down")
    head = record.nodes[0]
    seen: tuple[NodeState, ...] = ()
    problems: list[Problem] = []
    try:
        ended = has_ended(head.route)
        if not ended and not record.address:
            problems.append(_incomplete(name))
        elif not ended:
            seen = ask(head.route, Request(survey=record)).nodes or ()
    except WeatherproofError as error:
        problems.append(error.problem)
    unclaimed = {node.node_id: node for node in seen}  # some may have joined by other means
    nodes = []
    for node in record.nodes:
        where = node.process.hostname
        unseen = NodeState(site=node.site, head=node is head, hostname=where, alive=False)
        nodes.append(unclaimed.pop(node.node_id, unseen))
    if seen and not record.complete:
        problems.append(_incomplete(name))
    elif seen:
        problems += [_lost(node) for node in nodes if not node.alive]
    return ClusterState(
        name=name,
        status="degraded" if problems else "up" if seen else "down",
        address=record.address or None,
        dashboard_url=record.dashboard_url if seen else None,
        dashboard_host=head.route.host or head.process.hostname,
        record=str(ray_record.record_path(name)),
        nodes=(*nodes, *unclaimed.values()),
        problems=tuple(problems),
    )


def _incomplete(name: str) -> Problem:
    return Problem(
        reason="cluster_incomplete",
        message=f"cluster `{name}` has been started or stopped only in part",
        hint="unless one is still running, run `cluster up` or `cluster down` again",
    )


def _lost(node: NodeState) -> Problem:
    return Problem(
        reason="node_lost",
        message=f"the node of site `{node.site}` on {node.hostname} is dead",
        hint="to start it again, run `cluster down` and then `cluster up`",
    )


def _down(name: str) -> ClusterState:
    record = ray_record.read_record(name)
    if record is None:
        return ClusterState(name=name, status="down")
    ray_record.write_record(record := record.model_copy(update={"complete": False}))
    together = [node for node in record.nodes[1:] if not node.route.host]
    with ThreadPoolExecutor(32) as threads:
        trouble = dict(zip(together, threads.map(_stop, together), strict=True))
    refused: dict[str, WeatherproofError] = {}
    for node in reversed(record.nodes):  # the head last, and one login at a time
        if node not in trouble:
            trouble[node] = _stop(node, refused)
    if left := tuple(node for node in record.nodes if trouble[node]):
        # The head stays on record, stopped or not: it is the one that `status` asks.
        kept = tuple(dict.fromkeys((record.nodes[0], *left)))
        ray_record.write_record(record.model_copy(update={"nodes": kept}))
        raise WeatherproofError(
            "cluster_incomplete",
            f"cluster `{name}` may still run on "
            + ", ".join(dict.fromkeys(str(node.route) for node in left)),
            hint="run `cluster down` again when that is mended; "
            f"if the machine is gone for good, remove {ray_record.record_path(name)}",
            notes=tuple(note for node in left for note in trouble[node]),
        )
    ray_record.remove_record(name)
    return ClusterState(name=name, status="down", changed=True)


def _stop(
    node: RecordedNode, refused: dict[str, WeatherproofError] | None = None
) -> tuple[str, ...]:
    """Why it may still be running. A refused login is not tried again: that locks accounts."""
    refused = {} if refused is None else refused
    where, host = f"process {node.process.pid} on {node.process.hostname}", node.route.host or ""
    error = refused.get(host)
    if error is None:
        try:
            if has_ended(node.route):
                return ()
            survivors = ask(node.route, Request(stop=node.process)).survivors or ()
            return tuple(f"{where}: process {pid} outlived SIGKILL" for pid in survivors)
        except WeatherproofError as failure:
            error = failure
    if error.problem.reason.startswith("ssh_"):
        refused[host] = error
    return (f"{where}: {error.problem.message} [{error.problem.reason}]", *error.problem.notes)
