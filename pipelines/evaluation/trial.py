"""One contestant of a comparison. As a main module it takes the path of a `Trial` in JSON."""

import json
import resource
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..graph import Dataset
from ..models import model_settings
from ..recommending import fit_prepared
from .evaluate import evaluate_from

MEASURES = ("ndcg_at_10", "mrr")
RESULT = "result.json"


class Trial(BaseModel):
    model: str
    varied: dict[str, Any]
    settings: dict[str, Any]
    measure: str
    sample: int | None
    dataset: Path
    folder: Path  # receives `model` and RESULT

    @property
    def label(self) -> str:
        return " ".join([self.model, *(f"{name}={value}" for name, value in self.varied.items())])

    def write(self) -> Path:
        path = self.folder.with_suffix(".json")
        path.write_text(self.model_dump_json(), "utf-8")
        return path

    def run(self) -> None:
        dataset, started = Dataset.load(self.dataset), time.perf_counter()
        fitted = fit_prepared(dataset, self.model, model_settings(self.model, self.settings))
        seconds, peak = time.perf_counter() - started, _peak_mb()
        fitted.save(self.folder / "model")
        model, rules = fitted.model, fitted.eligibility
        test = evaluate_from(model, rules, dataset.validation_stop, self.sample)
        # Each model stops early by a measure of its own, so all are judged again by one, with no test event in sight.
        model.attach(model.history.with_log(model.history.log[: dataset.validation_stop]))
        result = {
            "validation": evaluate_from(model, rules, dataset.train_stop, self.sample).metrics[self.measure],
            "validation_measure": self.measure,
            "seconds": seconds,
            "peak_mb": peak,
            "epochs": [asdict(epoch) for epoch in fitted.training.epochs],
            "metrics": test.metrics,
            "baselines": test.baselines,
            "evaluation": test.summary(),
        }
        (self.folder / RESULT).write_text(json.dumps(result), "utf-8")


def _peak_mb() -> float:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # Linux's getrusage would report the parent's peak if that was higher.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


if __name__ == "__main__":
    Trial.model_validate_json(Path(sys.argv[1]).read_bytes()).run()
