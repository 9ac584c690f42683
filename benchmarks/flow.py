"""How long the commands take from a cold process, on the example log and on uci."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np

from .commands import call, serving, write_example
from .measure import print_table, timed

REQUESTS = 300
# The work of a run with no champion to face, without Prefect, MLflow or a workspace.
BARE_RUN = """
import gc, sys
gc.set_threshold(100_000)
from pathlib import Path
import tidegraph
from tidegraph.pipelines.evaluation.evaluate import evaluate_from
from tidegraph.pipelines.models import DEFAULT_MODEL, model_settings
from tidegraph.pipelines.prepare import prepare
from tidegraph.pipelines.reports import profile_log, write_artifacts, write_report
from tidegraph.pipelines.recommending import fit_prepared, prepare_for

log, folder = sys.argv[1], Path(sys.argv[2])
events, settings = tidegraph.read_events(log), model_settings(DEFAULT_MODEL, {})
dataset = prepare_for(events, settings, test=0.15)
model = fit_prepared(dataset, DEFAULT_MODEL, settings)
summary = evaluate_from(model.model, model.eligibility, dataset.validation_stop).summary()
model = fit_prepared(prepare(events), DEFAULT_MODEL, settings, validated=model.training)
tidegraph.cluster(events), model.recommend(reasons=True), model.embed(), model.save(folder / "model")
write_artifacts(folder, run={"model": DEFAULT_MODEL, "settings": {}}, profile=profile_log(events), evaluation=summary)
write_report(folder, folder / "report.html")
"""


def run(data: Path) -> None:
    with TemporaryDirectory() as folder:
        print_table(
            ["Command", "Seconds"],
            ([name, f"{seconds:.3g}"] for name, seconds in _timings(data, Path(folder))),
        )


def _timings(data: Path, folder: Path) -> Iterator[tuple[str, float]]:
    log, workspace = write_example(folder / "example.csv"), folder / "workspace"
    yield "--help", _python("-m", "tidegraph", "--help")
    yield "run, example log, new workspace", timed(call, workspace, "run", log)[1]
    yield "run with nothing new", timed(call, workspace, "run", log)[1]
    for name in ("published", "release.copy.json", "remembered.json"):
        (workspace / name).unlink()
    for name in ("events", "releases"):
        shutil.rmtree(workspace / name)
    warm, bare = timed(call, workspace, "run", log)[1], _python("-c", BARE_RUN, log, folder / "bare")
    yield "run, example log, databases already made", warm
    yield "of which orchestration, tracking and storage", warm - bare
    yield "recommend --for ID", timed(call, workspace, "recommend", "--for=user-1")[1]
    yield "HTTP top 10, 95th percentile", _latency(workspace)
    uci = [data / "uci/CollegeMsg.txt", "--source=1", "--target=2", "--time=3", "--graph=directed"]
    yield "run, uci, --model tgn, new workspace", timed(call, folder / "uci", "run", *uci, "--model=tgn")[1]


def _python(*arguments: object) -> float:
    return timed(subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True)[1]


def _latency(workspace: Path) -> float:
    with serving(workspace) as url, httpx.Client() as client:
        answers = [
            timed(client.post, url, json={"dataframe_records": [{"source": f"user-{source}"}]})
            for source in range(1, REQUESTS + 1)
        ]
    assert all(response.status_code == 200 for response, _ in answers)
    return float(np.quantile([seconds for _, seconds in answers], 0.95))
