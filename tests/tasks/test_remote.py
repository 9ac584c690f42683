"""Ray is imported inside the tests, once the cluster's environment is set."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import pyarrow as pa
import pytest

import tidegraph
from tests.cluster import two_nodes
from tests.services import contents, eventually, free_port, write_part
from tidegraph.pipelines.errors import SettingsError
from tidegraph.pipelines.recommending import shards
from tidegraph.storage.pyfunc import Package
from tidegraph.storage.releases import require_release
from tidegraph.storage.tracking import Tracker
from tidegraph.storage.workspace import Workspace


@pytest.fixture(scope="module")
def address():
    with two_nodes() as (address, _):
        yield address


@pytest.fixture
def joined(address):
    from tidegraph.tasks.remote.cluster import connected

    with connected(address, Path(__file__), writing=False):
        yield


def watch_workers(monkeypatch, folder):
    """They note what they do in `folder`. One dies with a shard in hand."""

    def note(name, *facts):
        with (folder / name).open("a") as file:
            print(json.dumps(facts), file=file)

    def work(config):
        from tidegraph.pipelines.training import loop
        from tidegraph.tasks.remote import training

        def epoch(objective, workers, optimiser, number, on_step, run_epoch=loop._run_epoch):
            result = run_epoch(objective, workers, optimiser, number, on_step)
            if not hasattr(objective, "training"):  # the encoder's, on the first worker alone
                return result
            weights = sum(float(each.sum()) for each in objective.model.state_dict().values())
            note(
                f"rank-{workers.rank}",
                number,
                result.validation,
                weights,
                len(objective.training["next_event"]),
            )
            return result

        loop._run_epoch = epoch
        training._work(config)

    def recommend(*arguments):
        from tidegraph.tasks.remote import cluster, recommending

        table = recommending._recommend(*arguments)
        if not (folder / "killed").exists():
            (folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        note("shards", cluster.this_node(), recommending._loaded.cache_info().misses)
        # The shards are so small that one node could finish them all while the other's worker starts.
        (folder / f"node-{Path(cluster.this_node()).name}").touch()
        deadline = time.monotonic() + 120
        while len(list(folder.glob("node-*"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.1)
        return table

    monkeypatch.setattr("tidegraph.tasks.remote.training._work", work)
    monkeypatch.setattr("tidegraph.tasks.remote.recommending._recommend", recommend)
    return lambda name: [json.loads(line) for line in (folder / name).read_text().splitlines()]


def test_a_run_is_as_good_as_in_one_process_though_a_worker_dies(
    address, team_prefect, cli, tmp_path, monkeypatch
):
    def mrr():
        later = tidegraph.read_events([write_part(tmp_path / f"{part}.csv", part) for part in range(1, 5)])
        return tidegraph.evaluate(Package(require_release(workspace).package).recommender, later).metrics[
            "mrr"
        ]

    workspace, notes = Workspace(tmp_path / "w"), watch_workers(monkeypatch, tmp_path)
    monkeypatch.setattr(shards, "NODES_IN_SHARD", 5)
    place = ["--workspace", workspace.path, "--json"]
    recipe = ["--set=epochs=3", "--set=validation=0", "--set=queries=600", "--set=clustering=false"]
    recipe += ["--set=encoder=attention", "--set=encoder_settings.epochs=2"]
    cli("run", write_part(tmp_path / "0.csv", 0), *recipe, "--set=sample=60", *place)
    alone = mrr()
    cli("run", "--set=retrain_after=0", "--ray-address", address, *place)

    assert (tmp_path / "killed").exists()
    assert notes("rank-0") == notes("rank-1") and notes("rank-0")[-1][-1] == 600 / 2
    nodes, loads = zip(*notes("shards"), strict=True)
    assert len(set(nodes)) == 2 and set(loads) == {1}
    lists = shards.all_recommendations(Package(require_release(workspace).package).recommender, 10)
    assert cli("recommend", *place)["recommendations"] == [
        row | {"source_name": None} for row in pa.concat_tables(lists).to_pylist()
    ]

    assert not any(address.encode() in content for content in contents(workspace.path).values())
    assert not cli("run", "--set=retrain_after=null", *place)[
        "published"
    ]  # without the address it is the same run
    assert mrr() == pytest.approx(alone, rel=0.08)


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

    from tidegraph.tasks.remote.cluster import RayNodes
    from tidegraph.tasks.remote.trials import spread

    closed = f"http://127.0.0.1:{free_port()}/api"
    with (
        temporary_settings({PREFECT_API_URL: closed}),
        spread([tmp_path / "absent.json"], RayNodes.alive()) as [finish],
    ):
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


@pytest.mark.parametrize(
    ("device", "gpus", "expected"),
    [
        ("auto", [1, 2], ("auto", 1)),
        ("cuda:1", [2, 2], ("cuda", 1)),
        ("cpu", [1, 1], ("cpu", 0)),
        ("auto", [1, 0], ("cpu", 0)),
    ],
)
def test_a_worker_reserves_a_gpu_only_to_use_it_and_outlives_its_task(
    address, device, gpus, expected, monkeypatch
):
    import ray

    from tidegraph.tasks.remote.cluster import RayNodes

    nodes = [
        {"Alive": True, "NodeID": name, "NodeManagerHostname": name, "Resources": {"CPU": 2, "GPU": count}}
        for name, count in zip("ab", gpus, strict=True)
    ]
    monkeypatch.setattr(ray, "nodes", lambda: nodes)
    ray_nodes = RayNodes.alive(device)
    task = ray.remote(**ray_nodes.task_options)(lambda: None)
    assert (ray_nodes.device, task._num_gpus, task._max_calls) == (*expected, 0)


def test_cuda_is_refused_on_nodes_without_a_gpu(joined, tmp_path):
    from tidegraph.tasks.remote.recommending import spread_recommendations

    with pytest.raises(SettingsError, match="needs a GPU on every Ray node"):
        next(spread_recommendations(Package(tmp_path), 10, "cuda"))


def test_a_shard_worker_loads_the_model_on_the_device_it_is_given(address, tmp_path):
    from tidegraph.tasks.remote.recommending import _recommend

    with pytest.raises(SettingsError, match="'cuda:99' is not available"):
        _recommend(tmp_path, "cuda:99", "call", 1, pa.array(["a"]), 10, {})


def test_a_cancelled_flow_stops_waiting_for_the_workers(joined):
    from prefect.exceptions import TerminationSignal
    from prefect.utilities.engine import capture_sigterm

    from tidegraph.tasks.remote.cluster import RayNodes

    driver, node = os.getpid(), RayNodes.alive().nodes.popitem()
    with capture_sigterm(), pytest.raises(TerminationSignal):
        RayNodes(dict([node]), 1, "cpu").ask(
            lambda: (time.sleep(0.2), os.kill(driver, signal.SIGTERM), time.sleep(20))
        )


def test_an_address_that_cannot_be_used_is_refused_before_any_work(
    address, cli, tmp_path, monkeypatch, request
):
    run = ["run", "never-read.csv", "--ray-address"]
    assert "Cannot join the Ray cluster" in cli(*run, f"127.0.0.1:{free_port()}", code=1)
    request.getfixturevalue("team_prefect")  # one refusal with an embedded server is enough
    assert "HOST:PORT" in cli(*run, "ray://127.0.0.1:10001", code=2)
    for name in [name for name in sys.modules if name.startswith("tidegraph.tasks.remote")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "tidegraph[ray]" in cli(*run, address, code=2)
    assert not list(tmp_path.iterdir())
