"""What each encoder adds to the ranker on validation events, and what it costs. Test events are cut off first."""

from collections.abc import Iterator
from pathlib import Path
from time import process_time

import tidegraph
from benchmarks.logs import read_log
from benchmarks.measure import print_table
from benchmarks.protocols import fit_early_stopped, quantile_stops, tgb_mrr
from tidegraph.pipelines.models import MODELS

ENCODER_EPOCHS = 3


def rows(data: Path, name: str) -> Iterator[list[str]]:
    events = read_log(data, name)
    start, stop = quantile_stops(events)
    for encoder in ("none", "attention", *(model for model in MODELS if model != "ranker")):
        own = {"epochs": ENCODER_EPOCHS} if encoder in MODELS else {}
        settings = {"encoder": encoder, "encoder_settings": own}
        started = process_time()
        model = fit_early_stopped(events[:stop], "ranker", validation=1 - start / stop, horizon=0, **settings)
        fitted = process_time()
        mrr = tgb_mrr(model, start, 1000)
        yield [
            name,
            encoder,
            f"{mrr:.3f}",
            f"{fitted - started:.0f}",
            f"{process_time() - fitted:.0f}",
        ]


def run(data: Path) -> None:
    tidegraph.fit(read_log(data, "uci")[:1000], epochs=1)  # compiles the kernels
    header = ["Log", "Encoder", "Validation MRR", "Fit, CPU s", "1,000 rankings, CPU s"]
    print_table(header, rows(data, "uci"))
