"""``weatherproof mcp``."""

from importlib import metadata
from pathlib import Path

from weatherproof.conductor.commands import shared
from weatherproof.schemas.errors import WeatherproofError


def command(
    *,
    site: shared.Site = None,
    sites: shared.Sites = None,
    specs: shared.Specs = None,
    workspace: shared.WorkspaceFolder = Path("workspace"),
) -> None:
    """Serve probe, check and run to a coding agent.

    It speaks MCP, over standard input and output.
    """
    with shared.refusing(as_json=False):
        _need_the_sdk()
    from weatherproof.conductor.serving.server import serve

    given = {"site": site, "sites": sites, "specs": specs, "workspace": workspace}
    serve({name: str(value) for name, value in given.items() if value is not None})


def _need_the_sdk() -> None:
    try:
        found = metadata.version("mcp")
    except metadata.PackageNotFoundError:
        found = "none"
    if not found.startswith("2."):
        raise WeatherproofError(
            "mcp_missing",
            f"this needs version 2 of the MCP SDK, and {found} is installed",
            hint="install Weatherproof with its extra: `pip install '.[mcp]'` in its source folder",
        )
