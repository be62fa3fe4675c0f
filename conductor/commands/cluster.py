"""``weatherproof cluster up``, ``status`` and ``down``."""

import shlex
import socket
from enum import StrEnum
from typing import Annotated
from urllib.parse import urlsplit

import typer
from rich.table import Table

import weatherproof
from weatherproof.conductor.commands import output, shared
from weatherproof.schemas.clusters import DEFAULT_CLUSTER, SITE_LABEL, ClusterState

_EXIT_CODES = {"up": 0, "degraded": 1, "down": 2}


class Action(StrEnum):
    UP = "up"
    STATUS = "status"
    DOWN = "down"


def command(
    action: Annotated[Action, typer.Argument(help="What to do.", metavar="ACTION")],
    *,
    name: Annotated[
        str, typer.Option("--name", help="The cluster's name.", metavar="NAME")
    ] = DEFAULT_CLUSTER,
    sites: shared.Sites = None,
    site: Annotated[
        list[str] | None,
        typer.Option(help="Start nodes only for this site. Repeatable.", metavar="NAME"),
    ] = None,
    head: Annotated[
        str | None,
        typer.Option(help="Start the head on this site's host, and not here.", metavar="SITE"),
    ] = None,
    head_address: Annotated[
        str | None, typer.Option(help="The address by which nodes reach the head.", metavar="IP")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Start, inspect or stop a Ray cluster.

    Its nodes are the sites with `transport: ray`.
    """
    with shared.refusing(as_json=as_json):
        state = weatherproof.ray_cluster(
            action.value,
            name=name,
            sites=sites,
            site=site,
            head=head,
            head_address=head_address,
        )
    if as_json:
        output.emit_json(state)
    else:
        _show(state, already=action != Action.STATUS and not state.changed)
    for problem in state.problems:
        output.aside(f"warning: {problem}")
    raise shared.FinishedError(0 if action == Action.DOWN else _EXIT_CODES[state.status])


def _show(state: ClusterState, *, already: bool) -> None:
    where = f", at {state.address}" if state.address and state.status != "down" else ""
    output.say(f"cluster `{state.name}` is {state.status}{' already' * already}{where}")
    if state.nodes:
        table = Table("node", "host", "address", "cpus", "gpus", "state", box=None, pad_edge=False)
        for node in state.nodes:
            label = f"{SITE_LABEL}={node.site}" if node.site else "head" if node.head else "-"
            amounts = (f"{n:g}" if node.address else "-" for n in (node.cpus, node.gpus))
            condition = "alive" if node.alive else "dead"
            if not node.address and state.status != "down":
                condition = "unknown"
            cells = (label, node.hostname, node.address or "-", *amounts, condition)
            table.add_row(*map(output.local, cells))
        output.console().print(table)
    if state.dashboard_url and state.dashboard_host:
        port = urlsplit(state.dashboard_url).port
        tunnel = shlex.join(["ssh", "-N", "-L", f"{port}:127.0.0.1:{port}", state.dashboard_host])
        here = state.dashboard_host == socket.gethostname()
        output.say(f"dashboard: {state.dashboard_url}")
        output.say(f"  {'from another machine, ' * here}first run: {tunnel}")
        output.say(f"  sign in with the `token` in {state.record}")
        output.say(
            f"use it: weatherproof {'run' if here else 'submit'} SPEC --address {state.name}"
        )
