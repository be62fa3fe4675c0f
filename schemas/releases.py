"""``release.json``, which says what a release is, and ``catalog.json``, which lists them."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from weatherproof.schemas.base import Model
from weatherproof.schemas.precision import Precision
from weatherproof.schemas.specs import SpecKind
from weatherproof.schemas.tuning import Options
from weatherproof.schemas.verdicts import Producer

Inside = Annotated[str, Field(pattern=r"^\w[\w.+!-]*(/\w[\w.+!-]*)*$")]
"""A path that cannot leave its folder."""


class ReleasedSpec(Model):
    spec_id: str
    spec_kind: SpecKind
    spec_version: str
    digest: str
    status: Literal["pass", "warn"]


class ReleasedCase(Model):
    """How one case ended. ``baseline/NAME.npz`` has its fields as ``arr_0`` and on, in this order.

    They are float64, in SI units, with no halo, and with x as the last index.
    """

    values: dict[str, str]
    """As ``tests.md`` wrote them; ``from`` is the file that the case starts from."""
    step: int
    time: float
    dt: float
    fields: tuple[str, ...]


class Release(Model):
    release_version: Literal[1] = 1
    release_id: str
    spec_id: str
    spec_kind: SpecKind
    spec_version: str
    target: str
    precision: Precision
    producer: Producer
    weatherproof: str
    promoted: str
    """The time, in UTC."""
    compiler: str
    """With its version and flags."""
    cpu: str | None
    device: str | None
    tuned: Options = {}
    """The options of ``tune``'s winner, if it was built with them."""
    source_id: str
    ports_id: str = ""
    """Hashes the names and order of what its kernel and monitors take and give."""
    basis: str
    """That of the verdict from which it was promoted."""
    closure: tuple[ReleasedSpec, ...]
    warnings: tuple[str, ...] = ()
    """Those that ``--allow-warn`` accepted."""
    caveats: tuple[str, ...] = ()
    cases: dict[str, ReleasedCase]


class CatalogEntry(Model):
    release_id: str
    spec_id: str
    spec_version: str
    target: str
    status: Literal["pass", "warn"]
    promoted: str
    path: Inside
    """From the folder of the catalog."""
    sha256: str
    """Of the release's ``SHA256SUMS``, which holds that of every other file."""


class ReleaseCatalog(Model):
    catalog_version: Literal[1] = 1
    releases: tuple[CatalogEntry, ...] = ()
    """Oldest first."""


class Promotion(Model):
    """What ``promote`` gives back."""

    status: Literal["pass", "warn"]
    spec_id: str
    target: str
    release_id: str
    path: Path
    created: bool
    """False if this very release was there already."""
    tuned: Options = {}
    warnings: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
