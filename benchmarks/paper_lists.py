"""Each paper's model with its defaults, beside the best baseline and beside itself without its embeddings.

`python -m benchmarks.paper_lists DATA LOG MODEL...` leaves out a log's last 15%, which is for choosing settings.
"""

import sys
from pathlib import Path

from benchmarks.logs import read_log
from benchmarks.measure import print_table
from tidegraph.pipelines.evaluation.evaluate import evaluate_from
from tidegraph.pipelines.models import model_settings
from tidegraph.pipelines.recommending import fit_prepared, prepare_for

MODELS = ("tgn", "jodie", "dyrep", "dysat", "tgc")
# Each log's first so many events, and its task.
TASKS = {
    "uci": (60_000, {}),
    "wikipedia": (60_000, {}),
    "movietweetings": (50_000, {"allow_seen": False}),
    "online-retail": (100_000, {}),
}
HEADER = [
    "Log",
    "Model",
    "MRR",
    "Without embeddings",
    "Best baseline",
    "NDCG@10",
    "Without embeddings",
    "Best baseline",
]
SAMPLE = 1500


def row(data: Path, log: str, model: str, share: float = 1.0) -> list[str]:
    """A star marks a gain whose 95% interval is above 0."""
    (count, task), events = TASKS[log], read_log(data, log)
    settings = model_settings(model, task)
    dataset = prepare_for(events[: round(share * min(count, len(events)))], settings, test=0.15)
    fitted = fit_prepared(dataset, model, settings)
    judged = evaluate_from(fitted.model, fitted.eligibility, dataset.validation_stop, SAMPLE)
    figures = []
    for metric, own in judged.embeddings.items():
        best = max(rule[metric] for rule in judged.baselines.values())
        figures += [
            f"{own['with']:.3f}{'*' * (own['interval'][0] > 0)}",
            f"{own['without']:.3f}",
            f"{best:.3f}",
        ]
    return [log, model, *figures]


def run(data: Path) -> None:
    print_table(HEADER, (row(data, log, model) for log in TASKS for model in MODELS))


if __name__ == "__main__":
    print_table(HEADER, (row(Path(sys.argv[1]), sys.argv[2], model, 0.85) for model in sys.argv[3:]))
