import psutil
import pytest

from tests.support import example_events
from tidegraph.pipelines.errors import SettingsError
from tidegraph.pipelines.graph import EventLog
from tidegraph.pipelines.models import model_class, model_settings
from tidegraph.pipelines.prepare import prepare
from tidegraph.pipelines.training import host, memory

UNLIMITED_V1 = 9223372036854771712


@pytest.fixture(scope="module")
def dataset():
    return prepare(example_events())


def job(name, **settings):
    return model_class(name), model_settings(name, {"device": "cpu"} | settings)


@pytest.mark.parametrize(
    ("cgroups", "files", "expected"),
    [
        (None, {}, None),
        ("0::/", {"memory.max": "max"}, None),
        ("0::/", {"memory.max": 500}, 500),
        ("0::/jobs/a:b", {"jobs/a:b/memory.max": 300, "jobs/memory.max": 400, "jobs/c/memory.max": 1}, 300),
        ("0::/jobs/own", {"jobs/own/memory.max": "max", "jobs/memory.max": 400}, 400),
        ("4:memory:/", {"memory/memory.limit_in_bytes": UNLIMITED_V1}, None),
        ("4:memory:/docker/not-mounted", {"memory/memory.limit_in_bytes": 200}, 200),
        (
            "5:cpu:/other\n4:hugetlb,memory:/jobs/own\n0::/",
            {
                "memory/jobs/own/memory.limit_in_bytes": UNLIMITED_V1,
                "memory/jobs/memory.limit_in_bytes": 100,
                "memory/other/memory.limit_in_bytes": 1,
            },
            100,
        ),
    ],
)
def test_the_limit_is_the_lowest_from_the_own_cgroup_up(cgroups, files, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(host, "OWN_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(host, "CGROUP_ROOT", tmp_path)
    for name, content in (files | ({"cgroup": cgroups} if cgroups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert host.memory_limit() == (expected or psutil.virtual_memory().total)


def test_every_job_is_checked_from_one_count_of_the_pairs(dataset, monkeypatch):
    counts, pair_keys = [], EventLog.pair_keys
    monkeypatch.setattr(EventLog, "pair_keys", lambda *call: counts.append(1) or pair_keys(*call))
    with pytest.raises(SettingsError, match="`dimensions`"):
        memory.check_memory(dataset, job("ranker"), job("tgc"), job("tgn", dimensions=10**6))
    assert len(counts) == 1


def test_jobs_need_not_fit_together_and_an_evaluation_doubles_the_tallies(dataset, monkeypatch):
    monkeypatch.setattr(memory, "tally_bytes", lambda *_: 10**9)
    jobs = [job("ranker", max_memory="2GB")] * 2
    memory.check_memory(dataset, *jobs)
    with pytest.raises(SettingsError, match=r"needs about 2\.7 GB"):
        memory.check_memory(dataset, *jobs, evaluated=True)
