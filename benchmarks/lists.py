"""What the sieve saves in time and costs in NDCG@10, with the same weights on the test events of a backtest."""

from pathlib import Path
from typing import Any

from benchmarks.logs import read_log
from benchmarks.measure import print_table, timed
from tidegraph.pipelines.evaluation.list_scores import score_lists_from
from tidegraph.pipelines.models import model_settings
from tidegraph.pipelines.recommending import fit_prepared, prepare_for

TASKS: dict[str, dict[str, Any]] = {
    "online-retail": {},
    "movietweetings": {"allow_seen": False},
    "mathoverflow": {},
    "amazon-beauty": {"allow_seen": False},
}
LISTS = 20_000


def row(data: Path, name: str) -> list[Any]:
    settings = model_settings("ranker", TASKS[name])
    dataset = prepare_for(read_log(data, name), settings, test=0.15)
    fitted = fit_prepared(dataset, "ranker", settings)
    sieve, ndcg, seconds = fitted.model.sieve, [], []
    for fitted.model.sieve in (None, sieve):
        ndcg.append(score_lists_from(fitted, dataset.validation_stop, LISTS).mean)
        fitted.recommend("a stranger")
        seconds.append(timed(fitted.recommend, reasons=True)[1])
    kept = (
        f"{int(sieve.kept)} of {int(sieve.candidates)}{', with searches' * int(sieve.searches)}"
        if sieve
        else "No sieve"
    )
    change = f"{ndcg[1] / ndcg[0] - 1:+.1%}"
    return [name, kept, *(f"{each:.4f}" for each in ndcg), change, *(f"{each:.2f}" for each in seconds)]


def run(data: Path) -> None:
    header = ["Log", "Kept", "NDCG@10 without", "With", "Change", "All lists without, s", "With"]
    print_table(header, (row(data, name) for name in TASKS))
