"""However a file is spoilt, it gives a result, or an error that names it. Never a traceback."""

import json
import os
import random
import signal
from itertools import chain, takewhile

import pytest

from tests.fuzzing.subjects import SUBJECTS
from weatherproof.schemas.errors import WeatherproofError
from weatherproof.schemas.findings import Finding

EXAMPLES = int(os.environ.get("WEATHERPROOF_FUZZ_EXAMPLES", "30"))
PATIENCE_SEC = 30
"""Of processor time, for one file. Most take milliseconds."""
FOUND = {"evidence": [1, 5, 42], "netcdf_telemetry": [35], "program_output": [89, 166]}
FOUND["saved_fields"] = [35, 10094]
"""Seeds that have shown a fault."""


@pytest.fixture
def _patience():
    before = signal.signal(signal.SIGPROF, lambda *_: pytest.fail("this seems never to end"))
    yield
    signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, before)


@pytest.mark.usefixtures("_patience")
@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:numpy.ndarray size:RuntimeWarning")
@pytest.mark.filterwarnings("ignore:WARNING. (valid_range|missing_value) not used")
@pytest.mark.parametrize("name", SUBJECTS)
def test_a_spoilt_file_is_read_or_refused(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    read, refusals = 0, {}
    until_one_is_read = takewhile(lambda _: not read, range(EXAMPLES, EXAMPLES + 500))
    for seed in chain(range(EXAMPLES), FOUND.get(name, ()), until_one_is_read):
        print("seed", seed)
        signal.setitimer(signal.ITIMER_PROF, PATIENCE_SEC)
        try:
            findings = SUBJECTS[name](random.Random(seed))
        except WeatherproofError as error:
            refusals[seed] = json.loads(error.problem.model_dump_json())
            continue
        read += 1
        for one in findings or ():
            said = one.model_dump_json() if isinstance(one, Finding) else json.dumps(one)
            assert "Traceback" not in said
    assert not {seed: problem for seed, problem in refusals.items() if not problem["location"]}
    assert read, "every file was refused, so its sample may be unsound"
