"""Write a scheme once; get fast code and a verdict with its evidence.

These names are the whole public API. Each is imported on first use, so that a command, or a Ray
worker, pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from weatherproof.actors.critics.own import register_critic
    from weatherproof.conductor.browsing import Graph, SpecListing, graph, list_specs
    from weatherproof.conductor.checking import (
        check_all,
        check_cfl,
        check_conservation,
        check_eligibility,
        check_multimodal_triangulation,
        check_narration_bijection,
        check_units,
        claim_match,
        figure_diff,
    )
    from weatherproof.conductor.integrity.notes import audit, learn
    from weatherproof.conductor.integrity.pruning import gc
    from weatherproof.conductor.integrity.verifying import verify
    from weatherproof.conductor.interfacing import interface
    from weatherproof.conductor.loading import load
    from weatherproof.conductor.probing import probe, rule_card
    from weatherproof.conductor.prose.accepting import accept
    from weatherproof.conductor.qualifying.specs import qualify
    from weatherproof.conductor.releases.promoting import promote
    from weatherproof.conductor.report.publishing import ReportFiles, report
    from weatherproof.conductor.running import run
    from weatherproof.conductor.scaffolding import new
    from weatherproof.conductor.simulating import Simulation, simulate
    from weatherproof.conductor.sites.clustering import ray_cluster
    from weatherproof.conductor.sites.surveying import SiteSurvey, probe_sites
    from weatherproof.conductor.submissions.following import Submission, jobs
    from weatherproof.conductor.submissions.submitting import submit
    from weatherproof.conductor.tuning.tuner import tune
    from weatherproof.conductor.watch.watching import watch
    from weatherproof.kernels.loaded import Kernel, State
    from weatherproof.schemas.clusters import ClusterState
    from weatherproof.schemas.errors import Problem, WeatherproofError
    from weatherproof.schemas.events import Event
    from weatherproof.schemas.findings import Finding
    from weatherproof.schemas.formal import Acceptance
    from weatherproof.schemas.integrity import Audit, Insight, Pruning, Verification
    from weatherproof.schemas.interface import Interface
    from weatherproof.schemas.probes import ProbeReport
    from weatherproof.schemas.qualification import Qualification
    from weatherproof.schemas.releases import Promotion
    from weatherproof.schemas.submissions import FetchedRun, JobState
    from weatherproof.schemas.tuning import TuneResult
    from weatherproof.schemas.verdicts import RunResult
    from weatherproof.schemas.watch_reports import WatchReport

__all__ = [
    "Acceptance",
    "Audit",
    "ClusterState",
    "Event",
    "FetchedRun",
    "Finding",
    "Graph",
    "Insight",
    "Interface",
    "JobState",
    "Kernel",
    "ProbeReport",
    "Problem",
    "Promotion",
    "Pruning",
    "Qualification",
    "ReportFiles",
    "RunResult",
    "Simulation",
    "SiteSurvey",
    "SpecListing",
    "State",
    "Submission",
    "TuneResult",
    "Verification",
    "WatchReport",
    "WeatherproofError",
    "accept",
    "audit",
    "check_all",
    "check_cfl",
    "check_conservation",
    "check_eligibility",
    "check_multimodal_triangulation",
    "check_narration_bijection",
    "check_units",
    "claim_match",
    "figure_diff",
    "gc",
    "graph",
    "interface",
    "jobs",
    "learn",
    "list_specs",
    "load",
    "new",
    "probe",
    "probe_sites",
    "promote",
    "qualify",
    "ray_cluster",
    "register_critic",
    "report",
    "rule_card",
    "run",
    "simulate",
    "submit",
    "tune",
    "verify",
    "watch",
]

_HOMES = {
    "Acceptance": "schemas.formal",
    "Audit": "schemas.integrity",
    "ClusterState": "schemas.clusters",
    "Event": "schemas.events",
    "FetchedRun": "schemas.submissions",
    "Finding": "schemas.findings",
    "Graph": "conductor.browsing",
    "Insight": "schemas.integrity",
    "Interface": "schemas.interface",
    "JobState": "schemas.submissions",
    "Kernel": "kernels.loaded",
    "ProbeReport": "schemas.probes",
    "Problem": "schemas.errors",
    "Promotion": "schemas.releases",
    "Pruning": "schemas.integrity",
    "Qualification": "schemas.qualification",
    "ReportFiles": "conductor.report.publishing",
    "RunResult": "schemas.verdicts",
    "Simulation": "conductor.simulating",
    "SiteSurvey": "conductor.sites.surveying",
    "SpecListing": "conductor.browsing",
    "State": "kernels.loaded",
    "Submission": "conductor.submissions.following",
    "TuneResult": "schemas.tuning",
    "Verification": "schemas.integrity",
    "WatchReport": "schemas.watch_reports",
    "WeatherproofError": "schemas.errors",
    "accept": "conductor.prose.accepting",
    "audit": "conductor.integrity.notes",
    "check_all": "conductor.checking",
    "check_cfl": "conductor.checking",
    "check_conservation": "conductor.checking",
    "check_eligibility": "conductor.checking",
    "check_multimodal_triangulation": "conductor.checking",
    "check_narration_bijection": "conductor.checking",
    "check_units": "conductor.checking",
    "claim_match": "conductor.checking",
    "figure_diff": "conductor.checking",
    "gc": "conductor.integrity.pruning",
    "graph": "conductor.browsing",
    "interface": "conductor.interfacing",
    "jobs": "conductor.submissions.following",
    "learn": "conductor.integrity.notes",
    "list_specs": "conductor.browsing",
    "load": "conductor.loading",
    "new": "conductor.scaffolding",
    "probe": "conductor.probing",
    "probe_sites": "conductor.sites.surveying",
    "promote": "conductor.releases.promoting",
    "qualify": "conductor.qualifying.specs",
    "ray_cluster": "conductor.sites.clustering",
    "register_critic": "actors.critics.own",
    "report": "conductor.report.publishing",
    "rule_card": "conductor.probing",
    "run": "conductor.running",
    "simulate": "conductor.simulating",
    "submit": "conductor.submissions.submitting",
    "tune": "conductor.tuning.tuner",
    "verify": "conductor.integrity.verifying",
    "watch": "conductor.watch.watching",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'weatherproof' has no attribute {name!r}")
        return getattr(import_module(f"weatherproof.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
