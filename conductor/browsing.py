"""``list`` and ``graph``: what specs there are, and what each rests on."""

from pathlib import Path
from typing import Literal

from weatherproof.conductor.planning.catalog import Catalog, Entry, Origin
from weatherproof.conductor.planning.closure import resolve
from weatherproof.conductor.planning.compiling import dependency_graph
from weatherproof.conductor.planning.project import PathLike, Project
from weatherproof.schemas.artifacts import GraphNode
from weatherproof.schemas.base import Model
from weatherproof.schemas.errors import Problem, WeatherproofError
from weatherproof.schemas.specs import Part, SpecKind


class ListedSpec(Model):
    spec_id: str
    spec_kind: SpecKind
    spec_version: str
    title: str
    domain: str
    family: str
    path: Path
    origin: Origin
    informal: tuple[Part, ...]
    """What it states only in prose."""


class SpecListing(Model):
    status: Literal["pass", "error"]
    specs: tuple[ListedSpec, ...]
    problems: tuple[Problem, ...]
    """What is wrong with any spec that cannot be read."""


class Member(GraphNode):
    informal: tuple[Part, ...]
    """What it states only in prose."""


class Graph(Model):
    spec_id: str
    nodes: tuple[Member, ...]


def list_specs(*, specs: PathLike | None = None) -> SpecListing:
    """The specs of the project and of the bundled library."""
    catalog = Project(specs).catalog
    entries = tuple(_described(catalog, entry) for entry in catalog.entries())
    problems = tuple(catalog.problems)
    return SpecListing(status="error" if problems else "pass", specs=entries, problems=problems)


def _described(catalog: Catalog, entry: Entry) -> ListedSpec:
    try:
        informal = catalog.read(entry).informal
    except WeatherproofError:
        informal = ()  # it is among the listing's problems
    about = entry.metadata.model_dump(include=set(ListedSpec.model_fields))
    return ListedSpec(**about, path=entry.directory, origin=entry.origin, informal=informal)


def graph(spec: PathLike, *, specs: PathLike | None = None) -> Graph:
    """A spec's closure, dependencies first. Each target's harness is implied, and not listed."""
    project = Project(specs)
    root = project.find(spec)
    closure = resolve(project.catalog, [root])
    nodes = dependency_graph(root, closure).nodes
    members = (Member(**dict(node), informal=closure[node.spec_id].informal) for node in nodes)
    return Graph(spec_id=root.spec_id, nodes=tuple(members))
