"""A case and its states may be large, so they travel and are hashed without further copies."""

import pickle

import pytest

from weatherproof.schemas.base import content_id, file_id
from weatherproof.schemas.jobs import Job, JobResult

FILES = {"case.bin": bytes(range(256)) * 4096, "empty": b""}
PARCELS = [
    Job(job_id="one", kind="run", commands=(("./runner",),), files=FILES, threads=2),
    JobResult(ending="finished", commands=(), outputs=FILES),
]


@pytest.mark.parametrize("parcel", PARCELS, ids=["job", "result"])
def test_files_stay_out_of_the_pickle_that_ray_makes(parcel):
    buffers = []
    pickled = pickle.dumps(parcel, 5, buffer_callback=buffers.append)
    assert len(pickled) < 1000
    back = pickle.loads(pickled, buffers=buffers)
    assert repr(back) == repr(parcel)
    for protocol in (4, 5):
        assert repr(pickle.loads(pickle.dumps(parcel, protocol))) == repr(parcel)


@pytest.mark.parametrize("name", FILES)
def test_a_file_has_the_id_of_its_bytes(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name])
    assert file_id(tmp_path / name) == content_id(FILES[name])
