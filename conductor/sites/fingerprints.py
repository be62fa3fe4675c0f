"""What a workspace remembers of each site, so that a cached run need not contact it."""

import platform
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import get_args

from weatherproof.conductor.planning.project import Placement
from weatherproof.conductor.store.workspace import Workspace, read_record
from weatherproof.schemas.base import content_id
from weatherproof.schemas.jobs import Fingerprint, Language
from weatherproof.schemas.sites import Site

Fingerprints = dict[tuple[str, str], Fingerprint]
"""By site and toolchain."""

_UNSEEN = "not yet seen"


class SiteMemory:
    def __init__(self, workspace: Workspace, address: str | None) -> None:
        self._workspace, self._address = workspace, address

    def _path(self, name: str, site: Site, toolchain: str) -> Path:
        # A site with no host of its own is another site from each machine, or on each cluster.
        whereabouts = "" if site.host else platform.node()
        if site.transport == "ray":
            from weatherproof.cluster.nodes.record import find_cluster

            whereabouts = find_cluster(self._address).address
        keys = site.model_dump_json(exclude={"queue_timeout_sec", "link_timeout_sec"})
        return (
            self._workspace.root
            / "sites"
            / f"{name}-{toolchain}-{content_id(keys, whereabouts)}.json"
        )

    def _recall(self, name: str, site: Site, toolchain: str) -> Fingerprint | None:
        path = self._path(name, site, toolchain)
        return read_record(path, Fingerprint) if path.exists() else None

    def remember(self, site: Site, fingerprint: Fingerprint) -> None:
        self._workspace.replace(
            self._path(fingerprint.site, site, fingerprint.toolchain), fingerprint
        )

    def refresh(
        self, site: Site, probed: Fingerprint, languages: Collection[Language]
    ) -> Fingerprint:
        """Remember what a probe found, and keep what it could not see or did not look for."""
        known = self._recall(probed.site, site, probed.toolchain)
        if site.scheduler != "none":
            # The probe saw the login node. No verdict may be reused on the strength of that.
            machine = known.machine if known else probed.machine.model_copy(update={"cpu": _UNSEEN})
            probed = probed.model_copy(update={"machine": machine})
        if known:
            others = (other for other in get_args(Language) if other not in languages)
            probed = probed.model_copy(update={other: known.compiler(other) for other in others})
        self.remember(site, probed)
        return probed

    def recall(self, placements: Iterable[Placement]) -> Fingerprints:
        places = {placement.key: placement.site for placement in placements}
        known = {key: self._recall(key[0], site, key[1]) for key, site in places.items()}
        return {key: fingerprint for key, fingerprint in known.items() if fingerprint}


def fingerprint_for(
    placement: Placement, fingerprints: Mapping[tuple[str, str], Fingerprint]
) -> Fingerprint | None:
    """None until the site has been probed for the target's compiler."""
    known, language = fingerprints.get(placement.key), placement.language
    return known if known and (language is None or known.compiler(language)) else None
