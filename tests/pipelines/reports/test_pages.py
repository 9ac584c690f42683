"""The report and the leaderboard, in a browser. `format_1` holds artifacts as the first release wrote them."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest

from tests.browser import AWKWARD_IDS, check_on_a_phone, check_on_paper
from tests.support import STEPS, example_events
from tidegraph.pipelines.artifacts import read_artifact
from tidegraph.pipelines.errors import InputError
from tidegraph.pipelines.evaluation.evaluate import evaluate_from
from tidegraph.pipelines.models import model_settings
from tidegraph.pipelines.recommending import fit_prepared, prepare_for
from tidegraph.pipelines.reports import profile_log, write_artifacts, write_leaderboard, write_report

FORMAT_1 = Path(__file__).with_name("format_1")


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "artifacts")


def cells(page, selector):
    return [row.split("\t") for row in page.locator(f"{selector} tbody tr").all_inner_texts()]


def test_stored_artifacts_give_a_whole_report_offline(visit, stored):
    page = visit(write_report(stored, stored / "report.html"))
    evaluation = read_artifact(stored, "evaluation")

    next_event, horizon = page.locator(".verdict").all_inner_texts()
    assert f"MRR {evaluation['next_event']['metrics']['model']['mrr']:.3f}" in next_event
    assert evaluation["horizon"]["length"] in horizon
    assert "estimated" not in page.inner_text("#verdict")
    assert page.locator("section").evaluate_all("all => all.map(one => one.id)") == [
        "verdict", "promotion", "data", "training", "scores", "ingests", "run",
    ]  # fmt: skip
    drawn = page.locator(".plot").evaluate_all("all => all.map(one => one.querySelectorAll('.trace').length)")
    assert len(drawn) == 13
    assert min(drawn) > 0
    groups = evaluation["next_event"]["groups"]
    assert cells(page, "#breakdowns")[0][1] == f"{groups['repeated_pairs']['metrics']['model']['mrr']:.3f}"
    assert cells(page, "#gate") == [["300", "0.200", "0.210", "−0.030 to +0.010", "0.010"]]
    assert cells(page, "#rejects") == [["empty id", "2", "6"]]
    assert cells(page, "#own-measures") == [["Model", "31.2"], ["Median gap", "44.0"]]
    assert "in hours" in page.inner_text("#own-measures")
    assert "99.2%" in page.inner_text("#retrieval")
    assert ["Cluster churn", "4.0%"] in [row[:2] for row in cells(page, "#monitoring")]
    assert (stored / "report.html").stat().st_size < 2.5e6
    check_on_paper(page)


def test_a_fresh_run_without_calendar_or_horizon_has_a_report(visit, tmp_path):
    events = replace(example_events(400, "directed"), clock=STEPS)
    settings = model_settings("tgn", {"epochs": 2, "horizon": 0, "block": ["1", "2"]})
    dataset = prepare_for(events, settings, test=0.15)
    fitted = fit_prepared(dataset, "tgn", settings)
    summary = evaluate_from(fitted.model, fitted.eligibility, dataset.validation_stop, sample=20).summary()
    write_artifacts(tmp_path, run={"model": "tgn", "settings": settings.model_dump(mode="json")})
    write_artifacts(tmp_path, profile=profile_log(events, (dataset.train_stop, dataset.validation_stop)))
    write_artifacts(tmp_path, training=asdict(fitted.training), evaluation=summary, gate=None)

    page = visit(write_report(tmp_path, tmp_path / "report.html"))
    assert page.locator(".verdict h3").all_inner_texts() == ["Too little evidence to tell"]
    assert "UTC" not in page.inner_text("main")
    axes = page.locator("#data .plot").evaluate_all("all => all.map(one => one.layout.xaxis.type)")
    assert axes == ["linear"] * 3
    assert summary["next_event"]["ineligible"] > 0
    assert f"not eligible\n{summary['next_event']['ineligible']} (" in page.inner_text("#eligibility")
    assert "block\n2 ids" in page.inner_text("#run")


def test_a_report_on_a_phone_does_not_contradict_itself(visit, stored):
    run, evaluation, profile = (read_artifact(stored, name) for name in ("run", "evaluation", "profile"))
    points = len(evaluation["horizon"]["over_time"])
    evaluation["horizon"]["cut_offs"] = points + 1
    evaluation["embeddings"] = {"mrr": {"with": 0.31, "without": 0.3, "interval": [-0.01, 0.03]}}
    evaluation["next_event"]["estimated"] = True
    run |= {"added": 0, "settings": {"horizon": None, "learning_rate": 1e-5}}
    write_artifacts(stored, run=run, evaluation=evaluation)

    page = visit(write_report(stored, stored / "report.html"), phone=True)
    check_on_a_phone(page)
    assert "ranks are estimated" in page.inner_text("#verdict")
    assert "add nothing clear" in page.inner_text("#embeddings")
    assert f"{points + 1} cut-offs make {points} points" in page.inner_text("#scores")
    assert f"horizon\n{evaluation['horizon']['length']}, inferred" in page.inner_text("#run")
    assert "learning_rate\n0.00001" in page.inner_text("#run")
    assert "This run added no events" in page.inner_text("#ingests")
    assert page.locator("#ingests .tiles").count() == 0
    repeats = page.locator(".tiles div", has_text="repeat").all_inner_texts()
    assert repeats == [f"Repeat a pair\n{profile['repeats'] / profile['events']:.0%}"]


def test_users_text_stays_text_in_tables_labels_and_hovers(visit, stored):
    profile, ingests = read_artifact(stored, "profile"), read_artifact(stored, "ingests")
    profile["kinds"] = dict.fromkeys(AWKWARD_IDS, 5)
    profile["negatives"] = [{"column": AWKWARD_IDS[0], "events": 1, "blanks": 0}]
    ingests[-1] |= {"rejects": dict.fromkeys(AWKWARD_IDS, 1), "notes": AWKWARD_IDS}
    run = {"model": AWKWARD_IDS[0], "logs": list(AWKWARD_IDS), "settings": {"where": AWKWARD_IDS[1]}}
    write_artifacts(stored, profile=profile, ingests=ingests, run=run)

    page = visit(write_report(stored, stored / "report.html"))
    assert page.locator("main :is(script, img, a)").count() == 0
    assert page.title() == f"Link prediction with {AWKWARD_IDS[0]} · tidegraph"
    assert {row[0] for row in cells(page, "#rejects")} >= set(AWKWARD_IDS)
    kinds = page.locator("#data .plot").last
    assert kinds.locator(".ytick").all_text_contents() == list(AWKWARD_IDS)
    kinds.locator(".bars .point").nth(2).hover(force=True)
    assert kinds.locator(".hovertext").text_content() == f"{AWKWARD_IDS[2]}: 5"


def test_the_leaderboard_ranks_by_validation_and_keeps_failures(visit, stored):
    board = read_artifact(stored, "leaderboard")
    page = visit(write_leaderboard(board["entries"], stored / "leaderboard.html", board["winner"]))
    table = cells(page, "#standings")
    assert page.inner_text(".verdict h3") == "The winner is ranker"
    assert [row[0] for row in table[:2]] == ["ranker", "tgn note=<b>bold</b>"]
    assert table[1][-2:] == ["2.3 min", "1,040 MB"]
    assert [row[0].endswith("(baseline)") for row in table[2:]] == [True] * 4
    assert "Training diverged" in page.inner_text("#failed")
    assert page.locator(".plot[data-drawn]").count() == 4
    check_on_paper(page)


def test_artifacts_are_plain_json(tmp_path):
    write_artifacts(
        tmp_path, monitoring={"drift": float("nan"), "sources": np.int64(3), "range": np.arange(2)}
    )
    content = {"drift": None, "sources": 3, "range": [0, 1]}
    assert json.loads((tmp_path / "monitoring.json").read_text()) == {"format": 1, "content": content}


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "no run.json"), ('{"format": 1, "con', "damaged"), ('{"format": 2}', "later release")],
)
def test_unusable_artifacts_are_refused_with_the_cause(stored, text, message):
    path = stored / "run.json"
    path.unlink() if text is None else path.write_text(text)
    with pytest.raises(InputError, match=message):
        write_report(stored, stored / "report.html")
    assert not (stored / "report.html").exists()
