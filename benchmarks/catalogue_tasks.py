"""The protocols of the recommender literature, each as events with a cut between training and test."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import tidegraph
from benchmarks.logs import read_log
from tidegraph.pipelines.evaluation.ranks import rank_true_targets
from tidegraph.pipelines.graph.arrays import sample, slices
from tidegraph.pipelines.metrics import ndcg
from tidegraph.pipelines.recommending import Policy
from tidegraph.pipelines.signals.nearest import largest

K = 10
RANKED_EVENTS = 10_000
UNSEEN = {"allow_seen": False}


@dataclass(frozen=True)
class Task:
    earlier: tidegraph.Events
    later: tidegraph.Events
    settings: dict[str, Any]
    metric: str = "ndcg"

    def fit(self, **settings: Any) -> tidegraph.Recommender:
        return tidegraph.fit(self.earlier, **self.settings | settings)

    @cached_property
    def wanted(self) -> dict[str, set[str]]:
        """By source, its test targets. Those that it has seen are left out where they may not be recommended."""
        earlier, later = (_pairs(events) for events in (self.earlier, self.later))
        if not self.settings.get("allow_seen", True):
            later = later[~pd.MultiIndex.from_frame(later).isin(pd.MultiIndex.from_frame(earlier))]
        return later.groupby("source")["target"].agg(set).to_dict()

    def score_lists(self, lists: dict[str, list[str]]) -> float:
        wanted = self.wanted
        hits = np.zeros((len(wanted), K), bool)
        for row, (source, targets) in enumerate(wanted.items()):
            hits[row, : len(lists[source])] = [target in targets for target in lists[source]]
        relevant = np.array([len(targets) for targets in wanted.values()])
        return float(np.mean(ndcg(hits, relevant) if self.metric == "ndcg" else hits.sum(1) / relevant))

    def score(self, model: tidegraph.Recommender) -> float:
        if self.metric == "mrr":
            return self._mrr(model.copy())
        time = self.later.clock.written(self.later.table["time"][0].as_py())
        lists = model.recommend(list(self.wanted), K, time).to_pandas()
        return self.score_lists(lists.groupby("source")["target"].agg(list).to_dict())

    def _mrr(self, model: tidegraph.Recommender) -> float:
        start = len(model.model.history)
        model.observe(self.later)
        slots = 2 * sample(
            np.arange(start, len(model.model.history)), RANKED_EVENTS, np.random.default_rng(0)
        )
        policy = Policy.of(model.model, model.eligibility)
        return float(np.mean(1 / rank_true_targets({"model": model.model}, policy, slots)["model"]))


class Sequences:
    """A task's training events as peers take them: numbered from 0, and each user's together in order of time."""

    def __init__(self, task: Task) -> None:
        rows = (
            task.earlier.table.select(["source", "target"]).to_pandas().sort_values("source", kind="stable")
        )
        (self.user, self._users), (self.item, self.item_ids) = (pd.factorize(rows[end]) for end in rows)
        self.task, self.items = task, len(self.item_ids)
        self._seen = sparse.csr_array((np.ones(len(rows), bool), (self.user, self.item)))

    def score(self, scores_of: Callable[[np.ndarray], np.ndarray]) -> float:
        """`scores_of` gives [users, items]. Seen items are left out."""
        users, lists = self._users.get_indexer(list(self.task.wanted)), []
        for part in slices(len(users), 1000):
            scores = np.where(self._seen[users[part]].toarray(), -np.inf, scores_of(users[part]))
            lists += self.item_ids.to_numpy()[largest(scores.astype(np.float32), K)].tolist()
        return self.task.score_lists(dict(zip(self.task.wanted, lists, strict=True)))


def _pairs(events: tidegraph.Events) -> pd.DataFrame:
    return events.table.select(["source", "target"]).to_pandas().drop_duplicates()


def last_of_each(
    rows: pd.DataFrame, held_back: int, **settings: Any
) -> tuple[tidegraph.Events, tidegraph.Events]:
    """Each user's last `step` is the test. Histories are aligned at their ends, so that all tests share a time.

    With `held_back=1` the step before it is the test, which is for choosing settings.
    """
    to_go = rows.groupby("user")["step"].transform("max") - rows["step"]
    rows = rows.assign(time=to_go.max() - to_go)[to_go >= held_back][["user", "item", "time"]]
    events = tidegraph.read_events(rows, graph="bipartite", time_unit="steps", keep_outliers=True, **settings)
    return events.split(int(rows["time"].max()))


def leave_one_out(rows: pd.DataFrame, held_back: int, **settings: Any) -> Task:
    """Test items that training lacks are dropped."""
    earlier, later = last_of_each(rows, held_back, **settings)
    known = later.table["target"].to_pandas().isin(earlier.table["target"].to_pandas())
    return Task(earlier, replace(later, table=later.table.filter(known.to_numpy())), UNSEEN | {"horizon": 0})


def by_time(events: tidegraph.Events, held_back: int, settings: dict[str, Any], metric: str = "ndcg") -> Task:
    """The cut is at 85% of the events or, with `held_back=1`, at 70%."""
    times = events.table["time"].to_numpy()
    cut, stop = np.searchsorted(
        times, times[[int(len(times) * (0.85 - 0.15 * held_back)), int(len(times) * 0.85)]]
    )
    stop = stop if held_back else len(times)
    if horizon := events.clock.duration(settings["horizon"]):
        stop = min(stop, np.searchsorted(times, times[cut] + horizon))
    return Task(events[:cut], events[cut:stop], settings, metric)


def beauty_items(data: Path) -> dict[str, Any]:
    return {"nodes": data / "amazon-beauty" / "items.csv.gz", "node_text": ["title", "attribute_ids"]}


def beauty(data: Path, held_back: int = 0, **settings: Any) -> Task:
    rows = pd.read_csv(data / "amazon-beauty" / "events.csv.gz")
    return leave_one_out(rows.rename(columns={"position": "step"}), held_back, **settings)


def movielens(data: Path, held_back: int = 0) -> Task:
    rows = pd.read_csv(data / "movielens" / "ratings.csv.gz").sort_values("timestamp", kind="stable")
    rows = rows.rename(columns={"userId": "user", "movieId": "item"})
    return leave_one_out(rows.assign(step=rows.groupby("user").cumcount()), held_back)


def tafeng(data: Path, held_back: int = 0) -> Task:
    rows = pd.read_csv(data / "tafeng" / "baskets.csv.gz").rename(columns={"basket": "step"})
    return Task(*last_of_each(rows, held_back), {"horizon": 0}, "recall")


TASKS = {
    "amazon-beauty, last item, with its item table": lambda data, back: beauty(
        data, back, **beauty_items(data)
    ),
    "amazon-beauty, last item": beauty,
    "movielens, last item": movielens,
    "tafeng, last basket": tafeng,
    "yoochoose, next event": lambda data, back: by_time(
        read_log(data, "yoochoose"), back, {"horizon": 0}, "mrr"
    ),
    "amazon-beauty, 30 days, with its item table": lambda data, back: by_time(
        read_log(data, "amazon-beauty", **beauty_items(data)), back, UNSEEN | {"horizon": "30d"}
    ),
    "amazon-beauty, 30 days": lambda data, back: by_time(
        read_log(data, "amazon-beauty"), back, UNSEEN | {"horizon": "30d"}
    ),
    "online-retail, 14 days": lambda data, back: by_time(
        read_log(data, "online-retail"), back, UNSEEN | {"horizon": "14d"}
    ),
}
