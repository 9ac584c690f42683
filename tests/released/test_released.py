"""What earlier releases stored must open whole. Each folder here was written by one format, and is never rewritten.

After a change of format, `python -m tests.released.test_released FOLDER` adds the new one's.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tidegraph
from tidegraph.pipelines.example import example_log
from tidegraph.pipelines.ingest import LogSettings
from tidegraph.pipelines.models import MODELS, model_class
from tidegraph.storage.events import EventStore, disk
from tidegraph.storage.events.manifest import Manifest

HERE = Path(__file__).parent
SIZES = ("dimensions", "time_dimensions", "static_dimensions", "code_dimensions", "hidden")
ENCODER = "attention"
LATER = {"user": ["user-1", "newcomer"], "item": ["item-2", "item-3"], "time": ["2024-04-01", "2024-04-02"]}


def scores(model):
    """Of known and unknown pairs, as saved and after more events."""
    sources, targets = ["user-1", "user-2", "newcomer", "user-3"], ["item-1", "item-2", "item-3", "novelty"]
    before = model.score(sources, targets)
    if model.model.heads.forecaster:
        before = np.append(before, model.forecast(sources)["events"])
        before = np.append(before, model.recommend(sources, 1)["score"])
    for name in model.eligibility.lists:
        before = np.append(before, model.recommend(sources, list=name)["score"])
    later = pd.DataFrame(LATER)
    model.observe(tidegraph.read_events(later.assign(price=3) if model.model.settings.value else later))
    return [*before.tolist(), *model.score(sources, targets).tolist()]


@pytest.mark.parametrize(
    "folder", sorted(HERE.glob("*/models/*/")), ids=lambda path: f"{path.parts[-3]}-{path.name}"
)
def test_a_released_model_gives_the_scores_it_gave(folder):
    expected = json.loads((folder.parent / "scores.json").read_text())[folder.name]
    np.testing.assert_allclose(scores(tidegraph.load(folder, "cpu")), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("folder", sorted(HERE.glob("*/events/")), ids=lambda path: path.parent.name)
def test_a_released_event_store_holds_its_events(folder):
    stored = EventStore(folder).read().table.select(["source", "target", "time"])
    assert stored == tidegraph.read_events(folder.parent / "log.csv").table.select(stored.column_names)


def write(folder):
    folder.mkdir()
    example_log(300).to_pandas().to_csv(folder / "log.csv", index=False)
    EventStore(folder / "events").ingest([str(folder / "log.csv")], LogSettings())
    manifest = disk.load(folder / "events").model_dump_json().replace(str(folder.resolve()), "/logs")
    disk.switch(Manifest.model_validate_json(manifest), folder / "events")
    events, expected = tidegraph.read_events(folder / "log.csv"), {}
    for name in MODELS:
        small = {size: 16 for size in SIZES if size in model_class(name).settings_type.model_fields}
        model = tidegraph.fit(events, name, epochs=1, batch_size=50, device="cpu", **small)
        model.save(folder / "models" / name)
        expected[name] = scores(model)
    expected["ranker-encoder"] = scores(write_ranker_with_all_inputs(folder))
    expected["ranker-lists"] = scores(write_ranker_with_all_heads(folder))
    expected["ranker-sieve"] = scores(write_ranker_with_a_sieve(folder))
    (folder / "models" / "scores.json").write_text(json.dumps(expected))


def write_ranker_with_all_inputs(folder):
    items = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 30))).add_prefix("f")
    table = items.assign(item=[f"item-{number}" for number in range(40)], name=["red mug", "blue mug"] * 20)
    events = tidegraph.read_events(folder / "log.csv", nodes=table, node_features=list(items))
    encoder = {"encoder": ENCODER, "encoder_settings": {"epochs": 1, "dimensions": 8}}
    model = tidegraph.fit(events, epochs=1, hidden=16, device="cpu", **encoder)
    model.save(folder / "models" / "ranker-encoder")
    return model


def write_ranker_with_all_heads(folder):
    log = example_log(2500).to_pandas().assign(price=np.arange(2500) % 7)
    lists = {"again": {"seen": "only", "not_within": "2d"}, "some": {"among": ["item-2", "item-3"], "k": 1}}
    model = tidegraph.fit(tidegraph.read_events(log), epochs=1, hidden=16, value="price", lists=lists)
    assert model.model.heads.rate
    model.save(folder / "models" / "ranker-lists")
    return model


def write_ranker_with_a_sieve(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tidegraph.pipelines.recommending.sifting.FEWEST_PAIRS", 0)
        events = tidegraph.read_events(example_log(2500, users=100, items=300))
        model = tidegraph.fit(events, epochs=1, hidden=16, candidates=200)
    assert model.model.sieve
    model.save(folder / "models" / "ranker-sieve")
    return model


if __name__ == "__main__":
    write(Path(sys.argv[1]))
