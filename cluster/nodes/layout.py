"""Decide which Ray nodes a sites file asks for, and by which address they will find their head."""

import ipaddress
import os
import socket
import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from weatherproof.cluster.nodes.launcher import LOOPBACK, require_same_versions
from weatherproof.cluster.nodes.routes import Call, allocation
from weatherproof.schemas.clusters import Host, Request, Route
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.sites import Site


@dataclass(frozen=True)
class PlannedNode:
    site: str
    route: Route
    cpus: int
    wants_gpus: bool


@dataclass(frozen=True)
class Layout:
    head: Route
    head_address: str
    nodes: tuple[PlannedNode, ...]


def lay_out(sites: Mapping[str, Site], head: Site | None, head_address: str | None) -> Layout:
    """Asks every machine about itself, so that a wrong one is found before anything is started."""
    job, allotted = allocation() or (None, {})
    places: list[tuple[str, Route]] = []
    for name, site in sites.items():
        route = _route(site)
        if site.host is None and job is not None:
            steps = (Route(python=route.python, slurm_job=job, slurm_node=n) for n in allotted)
            places += [(name, step) for step in steps]
        else:
            places.append((name, route))
    head_route = _route(head or Site())
    if head_route.host is None and (batch_node := os.environ.get("SLURMD_NODENAME")) in allotted:
        # It ends with the job, and `down` on any login node can then tell that it has.
        head_route = Route(python=head_route.python, slurm_job=job, slurm_node=batch_node)
    hosts = _describe([head_route, *(route for _, route in places)])
    nodes = []
    for name, route in places:
        site = sites[name]
        if route.slurm_node is None:
            cpus = site.slots or hosts[route].cores
        else:  # Ray would count all the cores of the machine
            cpus = min(allotted[route.slurm_node], site.slots or sys.maxsize)
        nodes.append(PlannedNode(name, route, cpus, "gpu" in site.executes))
    return Layout(head_route, head_address or choose_address(head_route, hosts), tuple(nodes))


def choose_address(head: Route, hosts: Mapping[Route, Host]) -> str:
    """Taken from the connections that have just been made, so that nothing has to be probed."""
    if head.host is not None:
        found = [hosts[head].address]
    else:
        away = (host for route, host in hosts.items() if route.host or route.slurm_job)
        callers = [host.caller for host in away]
        found = [caller for caller in callers if caller is None or not _is_loopback(caller)]
        if not found:
            return LOOPBACK
        found = [caller for caller in found if caller and _is_ours(caller)]
    if found and found[0]:
        return found[0]
    raise WeatherproofError(
        "cluster_unreachable",
        "cannot tell by which address the other nodes can reach the head",
        hint="behind a jump host or NAT, put the head among them with `--head SITE`, "
        "or give its address with `--head-address`",
    )


def _route(site: Site) -> Route:
    python = site.python or ("python3" if site.host else sys.executable)
    return Route(python=python, host=site.host, ssh_config=site.ssh_config)


def _describe(routes: Iterable[Route]) -> dict[Route, Host]:
    with ExitStack() as stack:
        calls = [stack.enter_context(Call(route, Request())) for route in dict.fromkeys(routes)]
        replies = {call.route: call.reply() for call in calls}
    hosts = {}
    for route, reply in replies.items():
        assert reply.host is not None
        require_same_versions(f"`{route.python}` on {route}", reply.host.versions)
        hosts[route] = reply.host
    return hosts


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def _is_ours(address: str) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as trial:
            trial.bind((address, 0))
    except OSError:
        return False
    return True
