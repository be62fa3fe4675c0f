"""A run's figures, drawn from its events and exported by Ray on each node's ``/metrics``."""

from weatherproof.schemas import events

_WAIT_SEC: list[float] = [0.1, 1, 10, 60, 300, 1800, 3600, 4 * 3600, 24 * 3600]


class Metrics:
    """Give it every event. Ray can take none before it has started, so those are held."""

    def __init__(self) -> None:
        self._held: list[events.Event] = []
        self._instruments: _Instruments | None = None

    def record(self, event: events.Event) -> None:
        self._held.append(event)
        if isinstance(event, events.RayStarted):
            self._instruments = _Instruments()
        elif isinstance(event, events.RunFinished):
            self._instruments = None  # Ray has been stopped
        if self._instruments is not None:
            for held in self._held:
                self._instruments.count(held)
            self._held.clear()


class _Instruments:
    def __init__(self) -> None:
        from ray.util.metrics import Counter, Histogram

        self._jobs = Counter("weatherproof_jobs", "Jobs started.", ("site", "kind"))
        self._waits = Histogram(
            "weatherproof_queue_wait_seconds",
            "A site's wait for its allocation, or a job's for its site and slots.",
            _WAIT_SEC,
            ("site", "waiter"),
        )
        self._signals = Counter(
            "weatherproof_signals", "Runs stopped by a critic.", ("site", "check", "expected")
        )
        self._hits = Counter("weatherproof_cache_hits", "Nodes that needed no work.", ("site",))

    def count(self, event: events.Event) -> None:
        match event:
            case events.JobStarted():
                self._jobs.inc(tags={"site": event.site, "kind": event.kind})
                self._waits.observe(event.waited_sec, {"site": event.site, "waiter": "job"})
            case events.SiteReady():
                self._waits.observe(event.waited_sec, {"site": event.site, "waiter": "site"})
            case events.CriticSignal():
                expected = str(event.expected).lower()
                tags = {"site": event.site, "check": event.finding.type, "expected": expected}
                self._signals.inc(tags=tags)
            case events.NodeFinished(cached=True):
                self._hits.inc(tags={"site": event.site})
