"""Whatever is damaged is named, stops a run, and can be repaired."""

import shutil

import pytest

from tests.services import FIRST_EVENTS, contents, rows, served, weights
from tidegraph.storage.errors import DamageError
from tidegraph.storage.releases import current_release
from tidegraph.tasks.setup import check_workspace

WEIGHTS = "published/model/data/content/recommender/weights.safetensors"
LISTS = "SELECT source, rank, target FROM recommendations"


def essentials(workspace):
    return weights(workspace), rows(workspace, LISTS), workspace.manifest(), current_release(workspace).memory


def delete(path):
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def truncate(path):
    path.write_bytes(path.read_bytes()[:20])


def flip(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def misdirect(path):
    path.unlink()
    path.symlink_to("releases/99")


def overwrite(path):
    path.unlink(missing_ok=True)
    path.write_text("{")


DAMAGE = [
    ("workspace.json", truncate),
    ("workspace.json", delete),
    ("remembered.json", overwrite),
    ("published", delete),
    ("published", misdirect),
    ("published", overwrite),
    ("releases", delete),
    ("published/release.json", truncate),
    ("published/release.json", delete),
    ("published/recommendations.parquet", truncate),
    (WEIGHTS, truncate),
    ("events/manifest.json", delete),
]


@pytest.mark.parametrize(("name", "spoil"), DAMAGE)
def test_status_names_the_damage_and_repair_brings_all_back(workspace, cli, name, spoil):
    place = ["--workspace", workspace.path]
    before = essentials(workspace)
    spoil(workspace.path / name)
    said = cli("status", *place, code=1)
    assert "tidegraph repair" in said and name.rpartition("/")[2].replace("releases", "published") in said
    assert cli("repair", *place, "--json")["repairs"]
    assert essentials(workspace) == before
    status = cli("status", *place, "--json")
    assert (status["champion"], status["events"], status["damage"]) == (1, FIRST_EVENTS, [])
    assert cli("repair", *place) == "Nothing is damaged.\n"


@pytest.mark.parametrize(("name", "spoil"), [DAMAGE[0], DAMAGE[4], DAMAGE[7], (WEIGHTS, flip)])
def test_damage_stops_a_run_but_no_rollback(workspace, cli, name, spoil):
    first = weights(workspace)
    spoil(workspace.path / name)
    with pytest.raises(DamageError, match="tidegraph repair"):
        check_workspace.fn(workspace)
    cli("promote", 1, "--workspace", workspace.path)
    assert weights(workspace) == first and rows(workspace, "SELECT action FROM runs") == [
        ("run",),
        ("promote",),
    ]


def test_a_damaged_champion_lets_no_candidate_through(workspace, night):
    truncate(workspace.path / WEIGHTS)
    with pytest.raises(DamageError, match=r"weights\.safetensors"):
        night(1, model="tgn", pair_history=False, epochs=1, learning_rate=1e-12)
    assert served(workspace).name == "ranker"


def test_with_no_whole_copy_repair_changes_nothing_and_says_so(workspace, cli):
    for path in workspace.path.rglob("weights.safetensors"):
        truncate(path)
    before = contents(workspace.releases)
    assert "no whole copy of version 1" in cli("repair", "--workspace", workspace.path, code=1)
    assert contents(workspace.releases) == before


def test_a_lost_store_is_not_silently_begun_again(workspace, first_run, cli):
    place = ["--workspace", workspace.path]
    delete(workspace.events)
    assert "tidegraph repair" in cli("ingest", first_run.log, *place, code=1)
    assert "Ingest the logs again" in cli("repair", *place)
    assert cli("ingest", first_run.log, *place, "--json")["events"] == FIRST_EVENTS
