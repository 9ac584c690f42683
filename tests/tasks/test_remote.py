"""Ray is imported inside the tests, once the cluster's environment is set."""

import json
import os
import signal
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from tests.cluster import two_nodes
from tests.services import QUICK_FLAGS, contents, eventually, free_port, write_part
from tests.support import example_events
from tidegraph.pipelines.errors import SettingsError
from tidegraph.pipelines.evaluation.evaluate import evaluate_from
from tidegraph.pipelines.models import model_settings
from tidegraph.pipelines.serving import fit_prepared, load, prepare_for, shards
from tidegraph.storage.pyfunc import Package
from tidegraph.storage.releases import require_release
from tidegraph.storage.tracking import Tracker


@pytest.fixture(scope="module")
def address():
    with two_nodes() as address:
        yield address


@pytest.fixture
def joined(address):
    from tidegraph.tasks.remote.cluster import connected

    with connected(address, Path(__file__), writing=False):
        yield


def test_a_run_starts_warm_and_publishes_what_one_process_would_though_a_worker_dies(
    address, workspace, team_prefect, cli, tmp_path, monkeypatch
):
    def watched(*arguments):
        from tidegraph.tasks.remote import cluster, recommending

        table = recommending._recommend(*arguments)
        if "=1+1" in table["source"].to_pylist() and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        with (tmp_path / "shards").open("a") as file:
            print(cluster.this_node(), recommending._loaded.cache_info().misses, file=file)
        return table

    monkeypatch.setattr("tidegraph.tasks.remote.recommending._recommend", watched)
    monkeypatch.setattr(shards, "NODES_IN_SHARD", 10)
    run = ["run", write_part(tmp_path / "more.csv", 1), "--workspace", workspace.path, "--json", *QUICK_FLAGS]
    result = cli(*run, "--ray-address", address)

    params = Tracker(workspace).client.get_run(result["run_id"]).data.params
    assert params["warm_started"] == "True" and "ray_address" not in params
    assert not any(address.encode() in content for content in contents(workspace.releases).values())
    nodes, loads = zip(*map(str.split, (tmp_path / "shards").read_text().splitlines()), strict=True)
    assert (tmp_path / "killed").exists() and len(set(nodes)) == 2 and set(loads) == {"1"}
    alone = shards.all_recommendations(Package(require_release(workspace).package).recommender, 10)
    published = cli("recommend", "--workspace", workspace.path, "--json")["recommendations"]
    assert published == pa.concat_tables(alone).to_pylist()
    assert not cli(*run)["trained"]  # without the address it is the same run


def test_two_workers_learn_as_well_as_one_process_and_resume_after_a_kill(joined, tmp_path, monkeypatch):
    from tidegraph.tasks.remote.training import Fit, fit_together

    def watched(config):
        from tidegraph.pipelines.training import loop
        from tidegraph.tasks.remote import training

        run_epoch = loop._run_epoch

        def epoch(objective, team, optimiser, number, on_step):
            result = run_epoch(objective, team, optimiser, number, on_step)
            if number == 2 and team.rank == 1 and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            weights = sum(float(each.sum()) for each in objective.model.state_dict().values())
            seen = [number, result.validation, weights, len(objective.training["next_event"])]
            with (tmp_path / f"rank-{team.rank}").open("a") as file:
                print(json.dumps(seen), file=file)
            return result

        loop._run_epoch = epoch
        training._work(config)

    monkeypatch.setattr("tidegraph.tasks.remote.training._work", watched)
    settings = model_settings("ranker", {"epochs": 3, "queries": 1000})
    dataset, said = prepare_for(example_events(3000), settings, 0.2), []
    dataset.save(tmp_path / "data")
    fit_together(
        Fit("ranker", settings, tmp_path / "data", tmp_path / "last", None, tmp_path / "model"), said.append
    )

    assert sum("goes on" in line for line in said) == 1
    first, second = (
        [json.loads(line) for line in (tmp_path / f"rank-{rank}").read_text().splitlines()] for rank in (0, 1)
    )
    assert [number for number, *_ in first].count(1) == 1 and first[-1] == second[-1]
    assert (first[-1][0], first[-1][-1]) == (3, 500)
    together, alone = (
        evaluate_from(each.model, each.eligibility, dataset.validation_stop).metrics["mrr"]
        for each in (load(tmp_path / "model"), fit_prepared(dataset, "ranker", settings))
    )
    print(together, alone)
    assert together == pytest.approx(alone, rel=0.08)


def test_trials_run_on_both_nodes_and_one_may_fail(address, workspace, team_prefect, cli):
    from prefect import get_client

    flags = [
        "--grid=learning_rate=1e30,0.005",
        "--set=epochs=1",
        "--set=sample=60",
        f"--set=ray_address={address}",
    ]
    result = cli("compare", *flags, "--workspace", workspace.path, "--json")

    diverged, trained = result["trials"]
    assert "diverged" in diverged["error"] and result["winner"] == trained["label"] and trained["peak_mb"] > 0
    assert diverged["node"] != trained["node"]
    runs = [Tracker(workspace).client.get_run(trial["run_id"]) for trial in result["trials"]]
    assert [run.info.status for run in runs] == ["FAILED", "FINISHED"]
    with get_client(sync_client=True) as client:
        eventually(
            lambda: (
                sum(
                    run.name.startswith("trial-") and run.state.is_completed()
                    for run in client.read_task_runs()
                )
                == 2
            )
        )


def test_trials_run_where_the_workers_cannot_reach_prefect(joined, tmp_path):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from tidegraph.tasks.remote.trials import spread

    closed = f"http://127.0.0.1:{free_port()}/api"
    with temporary_settings({PREFECT_API_URL: closed}), spread([tmp_path / "absent.json"]) as [finish]:
        assert "absent.json" in finish()["error"]


def test_nodes_without_the_workspace_or_this_version_are_refused(joined, address, tmp_path, monkeypatch):
    from tidegraph.tasks.remote import cluster

    monkeypatch.chdir(tmp_path)
    (local := Path("only-here")).touch()  # the workers have another working folder
    with pytest.raises(SettingsError, match="every node mounts"), cluster.connected(address, local, False):
        pass
    driver = os.getpid()
    monkeypatch.setattr(cluster, "version", lambda _: "2.0" if os.getpid() == driver else "1.0")
    with (
        pytest.raises(SettingsError, match=r"has tidegraph 1\.0"),
        cluster.connected(address, tmp_path / local, False),
    ):
        pass


def test_an_address_that_cannot_be_used_is_refused_before_any_work(address, cli, tmp_path, monkeypatch):
    run = ["run", "never-read.csv", "--ray-address"]
    assert "Cannot join the Ray cluster" in cli(*run, f"127.0.0.1:{free_port()}", code=1)
    assert "HOST:PORT" in cli(*run, "ray://127.0.0.1:10001", code=2)
    for name in [name for name in sys.modules if name.startswith("tidegraph.tasks.remote")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "tidegraph[ray]" in cli(*run, address, code=2)
    assert not list(tmp_path.iterdir())
