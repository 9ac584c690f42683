import pytest

from tidegraph.storage.releases import Memory
from tidegraph.tasks.remembering import ORIGINS, combine

KEPT = {"model": "tgn", "heads": 4, "where": "n > 0", "allow_seen": False, "cluster_settings": {"epochs": 1}}


def without(*names):
    return {name: value for name, value in KEPT.items() if name not in names}


@pytest.mark.parametrize(
    ("config", "flags", "expected"),
    [
        (None, {}, KEPT),
        (None, {"where": "n > 1"}, KEPT | {"where": "n > 1"}),
        (None, {"where": "", "allow_seen": None}, without("where", "allow_seen")),
        (None, {"model": "tgn"}, KEPT),
        (None, {"model": "jodie"}, without("heads") | {"model": "jodie"}),
        (None, {"cluster_settings": {"seed": 1}}, KEPT | {"cluster_settings": {"epochs": 1, "seed": 1}}),
        (None, {"cluster_model": "tgn"}, without("cluster_settings") | {"cluster_model": "tgn"}),
        ({"goal": "a", "epochs": 2}, {"goal": "b"}, {"goal": "b", "epochs": 2}),
    ],
)
def test_a_config_file_replaces_what_is_remembered_and_flags_beat_both(config, flags, expected):
    assert combine(Memory(settings=KEPT), config, flags).values == expected


def test_a_lists_file_is_found_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = combine(Memory(), None, {"allow": "a.txt", "block": ["POST", {"file": "b.txt"}]}).values
    assert values == {"allow": str(tmp_path / "a.txt"), "block": ["POST", {"file": str(tmp_path / "b.txt")}]}


CONFIG, FLAGS = {"where": "new", "top_k": 5}, {"epochs": 9}


@pytest.mark.parametrize(
    ("nights", "expected"),
    [
        ([(CONFIG, FLAGS)] * 3, {"where": "old", "top_k": 5}),
        ([(None, {}), (CONFIG, {})], {"where": "old", "top_k": 5}),
        ([(CONFIG | {"top_k": 7}, FLAGS | {"device": "cpu"})], {"where": "old", "top_k": 7, "device": "cpu"}),
        ([(CONFIG, {"epochs": 3}), (CONFIG, {})], {"where": "old", "top_k": 5, "epochs": 3}),
        ([(CONFIG | {"goal": "g"}, FLAGS)], CONFIG | FLAGS | {"goal": "g"}),
    ],
)
def test_a_rollback_stands_until_the_user_changes_a_setting(nights, expected):
    given = combine(Memory(), CONFIG, FLAGS).memory.given
    memory = Memory(settings={"where": "old"}, given=given, overruled=["config", "flags"])
    for config, flags in nights:
        combined = combine(memory, config, flags)
        memory = combined.memory.model_copy(update={"settings": combined.values})
    assert combined.values == expected


def test_a_run_by_hand_is_no_change_to_a_deployment():
    given = combine(Memory(), None, FLAGS, "deployment").memory.given
    memory = combine(Memory(given=given, overruled=list(ORIGINS)), None, {"seed": 1}).memory
    assert combine(memory, None, FLAGS, "deployment").values == {}
