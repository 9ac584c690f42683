import errno
import json
import os
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.logs import SECOND, rows
from tests.storage.events.logs import HEADER, MONDAY, TUESDAY, account, sql, stored_bytes, stored_text
from tidegraph.pipelines.errors import InputError, SettingsError
from tidegraph.pipelines.ingest import LogSettings
from tidegraph.storage.events import EventStore


def test_repeated_renamed_grown_and_truncated_files(ingest, store):
    assert account(ingest(MONDAY)) == (3, 0, 0)
    fingerprint = store.fingerprint()
    assert account(ingest(MONDAY)) == account(ingest(MONDAY, "copy.csv")) == (0, 3, 0)
    assert store.fingerprint() == fingerprint
    assert account(ingest(MONDAY + TUESDAY)) == (2, 3, 0)
    assert account(ingest("ann,tea,1,2.0\n" * 3 + "ann,tea,1,9\n")) == (2, 2, 0)
    assert store.totals().counts() == {"events": 7, "nodes": 5, "added": 0, "duplicates": 0, "rejected": 0}
    assert store.fingerprint() != fingerprint


@pytest.mark.parametrize(
    ("header", "content"),
    [
        ("PRICE;Time;Item;User\n", "2;1.0;tea;ann\n3,50;2;jam;bob\n"),
        ("user,item,time,price,shop\n", "ann,tea,1,2,Oslo\nbob,jam,2,3.5,Rome\n"),
        ("user,item,time,cost\n", "ann,tea,1,2\nbob,jam,2,3.5\n"),
        ("", "ann,tea,1,2\nbob,jam,2,3.5\n"),
        (
            "",
            '{"user": "ann", "item": "tea", "time": 1, "price": 2}\n'
            '{"user": "bob", "item": "jam", "time": 2, "price": 3.5}',
        ),
    ],
)
def test_another_export_of_the_same_rows_adds_nothing(ingest, header, content):
    ingest(MONDAY, source=1, target=2, time=3)
    assert account(ingest(content, "export.txt", header, source=1 if "PRICE" in header else None)) == (
        0,
        2,
        0,
    )


def test_half_a_last_line_gives_way_to_the_whole_one(ingest, store):
    header = "time,user,item\n"
    ingest("1,ann,tea\n2,bob,ja", header=header)
    assert ingest("1,ann,tea\n2,bob,jam\n3,cy,jam", header=header).replaced == 1
    assert ingest("1,ann,tea\n2,bob,jam\n3,cy,jam\n4,cy,tea\n", header=header).replaced == 0
    assert (store.read().table["target"].to_pylist(), store.totals().nodes) == (
        ["tea", "jam", "jam", "tea"],
        5,
    )


ROW = st.tuples(
    st.sampled_from(["1", "01", "2"]), st.sampled_from(["1", "2"]), st.integers(0, 2), st.sampled_from("xy")
)


@settings(max_examples=12)
@given(
    st.lists(st.lists(st.lists(ROW, min_size=1, max_size=8), min_size=1, max_size=2), min_size=1, max_size=3)
)
def test_a_row_is_stored_as_often_as_any_one_file_has_it(tmp_path_factory, ingests):
    store, expected = EventStore(tmp_path_factory.mktemp("store")), Counter()
    for files in ingests:
        frames = [pd.DataFrame(file, columns=["from", "to", "time", "note"]) for file in files]
        result = store.ingest(frames, LogSettings(one_export=False))
        for file in files:
            expected |= Counter(file)
        assert (result.read, result.events) == (sum(map(len, files)), expected.total())
        assert result.nodes == len({node for row in expected for node in row[:2]})
    stored = rows(store.read(), "source", "target", "time", "note")
    assert (
        Counter((source, target, ticks // SECOND, note) for source, target, ticks, note in stored) == expected
    )
    assert [row[2] for row in stored] == sorted(row[2] for row in stored)


def test_an_event_id_decides_instead(ingest, store):
    header = "id,user,item,time\n"
    assert account(ingest("1,ann,tea,1\n1,ann,tea,1\n2,ann,tea,1\n", header=header, event_id="id")) == (
        2,
        1,
        0,
    )
    assert account(ingest("2.0,ann,jam,7\n3,ann,tea,1\n", "b.csv", header)) == (1, 1, 0)
    assert ingest("2,ann,jam,7\n", "fix.csv", header, replace=True).events == 3
    assert rows(store.read(), "id", "target") == [("1", "tea"), ("3", "tea"), ("2", "jam")]


def test_unchanged_files_are_accounted_for_unread(ingest, store, tmp_path):
    ingest(MONDAY + ",tea,2,1\n")
    staged = store.stage(tmp_path / "log.csv", LogSettings(), tmp_path / "scratch")
    assert not list(staged.glob("*.parquet"))
    assert store.fingerprint(staged) == store.fingerprint()
    assert account(store.commit(staged)) == (0, 3, 1)
    assert len(store.history()) == 1


def test_rejects_are_kept_once_with_file_line_and_reason(ingest, store, tmp_path):
    content = MONDAY + ",tea,2,1\n,tea,2,1\nann,tea,soon,1\nann,tea\nann,tea,2,nan\n"
    for name in ("log.csv", "copy.csv"):
        result = ingest(content, name, max_rejected=0.5, features="price")
        assert (result.read, result.rejected, result.anonymous) == (8, 5, 2)
    assert sql(store, "SELECT DISTINCT file FROM rejected") == [(str(tmp_path / "log.csv"),)]
    assert sql(store, 'SELECT line, reason, "row" FROM rejected ORDER BY line') == [
        (5, "empty id", ",tea,2,1"),
        (6, "empty id", ",tea,2,1"),
        (7, "unreadable time", "ann,tea,soon,1"),
        (8, "wrong number of columns", "ann,tea"),
        (9, "feature is not a finite number", "ann,tea,2.0,nan"),
    ]


def test_nothing_is_created_before_the_commit(ingest, store, tmp_path):
    with pytest.raises(InputError):
        ingest(MONDAY + "ann,tea,soon,1\n")
    (tmp_path / "log.csv").write_text(HEADER + MONDAY)
    staged = store.stage(tmp_path / "log.csv", LogSettings(), tmp_path / "scratch")
    preview = store.write_event_file(staged / "all.parquet", staged=store.validate(staged))
    assert store.fingerprint(staged) != store.fingerprint()
    assert sql(store, "FROM events") == sql(store, "FROM rejected") == store.history() == []
    assert not store.folder.parent.exists()
    assert store.commit(staged).added == 3
    assert store.read().table.columns == next(iter(preview)).table.columns


def test_a_file_of_only_bad_rows_stops_however_small(store, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    (logs / "a.csv").write_text(HEADER + MONDAY * 100)
    (logs / "b.csv").write_text(HEADER + "ann,tea,soon,1\n")
    with pytest.raises(InputError, match=r"no usable row in .*b\.csv"):
        store.ingest(logs, LogSettings())
    (logs / "b.csv").write_text(HEADER)
    assert "No usable row in" in str(store.ingest(logs, LogSettings()))


def test_the_mapping_is_remembered_and_guarded(ingest, store):
    result = ingest("a,b,13/02/2024\n", header="x,y,z\n", source="x", target="y", graph="directed")
    assert "Inferred --time z" in str(result)
    ingest("01/03/2024,a,c\n", "next.csv", "Z,X,Y\n")
    assert sql(store, "SELECT source, target, time::DATE::VARCHAR FROM events")[1] == ("a", "c", "2024-03-01")
    assert ingest("a,d,2024-03-02\n", "new.csv", "x,y,when\n", time="when").events == 3
    for change in ({"source": "y", "target": "x"}, {"day_first": False}, {"timezone": "Asia/Tokyo"}):
        with pytest.raises(SettingsError, match="two readings"):
            ingest("a,b,2024-03-03\n", "other.csv", "x,y,z\n", **change)


def test_a_file_in_another_unit_does_not_join_the_store(ingest):
    ingest("ann,tea,1700000000000,1\n")
    with pytest.raises(InputError, match="far outside"):
        ingest("ann,tea,1700000060,1\n", "seconds.csv")


def test_a_log_that_starts_in_the_range_of_spreadsheet_dates_must_say_which_it_is(ingest):
    with pytest.raises(InputError, match="--time-unit excel"):
        ingest("ann,tea,45322,1\n")
    ingest(MONDAY)
    assert ingest("ann,tea,45322,1\n").added == 1


def test_features_graph_and_unit_can_change_without_the_logs(ingest, store):
    ingest("1,1,1,2.0,x\n", header="user,item,time,price,note\n")
    fingerprint = store.fingerprint()
    assert store.ingest([], LogSettings(features="price", graph="directed", time_unit="s")).nodes == 1
    events = store.read()
    assert (rows(events, "features"), events.graph, events.clock.calendar) == ([([2.0],)], "directed", True)
    assert store.fingerprint() != fingerprint
    with pytest.raises(SettingsError, match="line 2, has no finite number in note"):
        store.ingest([], LogSettings(features="note"))


def test_a_correction_replaces_its_time_range_and_can_be_undone(ingest, store):
    ingest(MONDAY + TUESDAY)
    before, fingerprint = store.read().table, store.fingerprint()
    result = ingest("dee,tea,2,1\ndee,tea,3,1\n", "fix.csv", replace=True)
    assert (result.replaced, result.events, result.nodes) == (2, 5, 5)
    assert store.read().table["source"].to_pylist() == ["ann", "ann", "dee", "dee", "cy"]
    ingest("dee,tea,2,1\n", "nothing new.csv")
    assert store.undo().events == 5
    assert (store.read().table, store.fingerprint()) == (before, fingerprint)
    with pytest.raises(InputError, match="no ingest to undo"):
        store.undo()


def test_undoing_the_first_ingest_forgets_its_mapping(ingest, store, tmp_path):
    ingest(MONDAY, source="item", target="user", graph="bipartite")
    store.undo()
    assert not store.exists()
    assert store.ingest(tmp_path / "log.csv", LogSettings()).added == 3
    assert store.mapping().source == "user"


def test_forget_removes_a_node_for_good(ingest, store, tmp_path):
    (nodes := tmp_path / "users.csv").write_text("user,name\nzoë q,Zoe Quist\nann,Ann\n")
    hers = "zoë q,tea,2,1\nzoë q,,2,1\nzoë q,tea,soon,1\n5,zoë q\n"
    ingest(MONDAY + hers, max_rejected=1, nodes=nodes)
    ingest(TUESDAY + "zoë q,jam,5,1\n", "next.csv")
    assert "zoë q" in stored_text(store)
    erased = store.forget("zoë q")
    assert (erased.side, erased.events, erased.rejected, store.totals().nodes) == ("source", 2, 3, 5)
    assert "zoë" not in stored_text(store) and "Quist" not in stored_text(store)
    assert store.undo().events == 3
    assert account(ingest(TUESDAY + hers, "again.csv", max_rejected=1, nodes=nodes)) == (2, 0, 4)
    assert "zoë" not in stored_text(store) and "Quist" not in stored_text(store)


def test_forgetting_a_user_spares_the_item_of_the_same_id(ingest, store):
    ingest("1,2,1,0\n2,1,2,1\n")
    assert store.forget("1").events == 1
    assert account(ingest("3,1,3,0\n1.0,3,4,0\n", "next.csv")) == (1, 0, 1)
    assert store.forget("1").events == 0
    assert store.forget("1", "target").events == 2


def test_forgetting_an_item_again_means_the_same_item(ingest, store):
    ingest(MONDAY)
    assert [store.forget("jam").side for _ in range(2)] == ["target", "target"]


def test_history(ingest, store):
    ingest("".join(f"ann,tea,{1700000000 + 60 * minute},1\n" for minute in range(20)))
    ingest("ann,tea,1700260340,1\nbob,tea,1700260400,1\n,tea,1700260400,1\n", "next.csv")
    first, second = json.loads(json.dumps(store.history()))
    assert (first["added"], first["new_node_share"], first["repeated_pair_share"], first["gaps"]) == (
        20,
        1,
        0.95,
        [],
    )
    assert (second["new_node_share"], second["repeated_pair_share"]) == (1 / 3, 0.5)
    assert second["rejects"] == {"empty id": 1}
    assert second["gaps"] == [{"start": first["last"], "end": second["first"], "length": "3 days"}]


def test_nodes_are_counted_over_many_ingests(ingest, monkeypatch):
    monkeypatch.setattr("tidegraph.storage.events.census._MAX_LISTS", 2)
    assert [ingest(f"u{day},tea,{day},1\nu0,tea,{day},2\n").nodes for day in range(5)] == [2, 3, 4, 5, 6]


def test_ingests_at_once_take_turns(store, tmp_path):
    staged = []
    for number in range(4):
        (path := tmp_path / f"{number}.csv").write_text(HEADER + MONDAY + f"u{number},tea,9,1\n")
        staged.append(store.stage(path, LogSettings(), tmp_path / f"scratch{number}"))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda each: EventStore(store.folder).commit(each), staged))
    assert sorted(result.added for result in results) == [1, 1, 1, 4]
    assert len(store.read()) == 7


def test_an_ingest_read_another_way_meanwhile_is_refused(ingest, store, tmp_path):
    (path := tmp_path / "swapped.csv").write_text(HEADER + TUESDAY)
    staged = store.stage(
        path, LogSettings(source="item", target="user", graph="directed"), tmp_path / "scratch"
    )
    ingest(MONDAY)
    with pytest.raises(InputError, match="run it again"):
        store.commit(staged)


@pytest.mark.parametrize("is_first", [False, True])
def test_a_kill_at_any_step_of_a_commit_leaves_the_store_whole(
    ingest, store, tmp_path, monkeypatch, is_first
):
    """A copy of the folder just before each change to it is what a kill at that moment would leave."""
    if not is_first:
        ingest(MONDAY)
        ingest("dee,tea,2,1\n", "fix.csv", replace=True)
        store.accept()
    before, copies = store.fingerprint(), []

    def after_a_copy(step):
        def copy_first(*arguments, **options):
            inside = any(Path(str(argument)).parent == store.folder for argument in arguments)
            if inside and Path(arguments[0]).exists():
                copies.append(shutil.copytree(store.folder, tmp_path / f"killed{len(copies)}"))
            return step(*arguments, **options)

        return copy_first

    with monkeypatch.context() as patch:
        for owner, name in ((os, "link"), (Path, "replace"), (Path, "unlink")):
            patch.setattr(owner, name, after_a_copy(getattr(owner, name)))
        ingest(TUESDAY + ",tea,4,1\n", "next.csv")
    assert {EventStore(copy).fingerprint() for copy in copies} == {before, store.fingerprint()}
    for killed in map(EventStore, copies):
        assert killed.damage(thorough=True) == []
        killed.ingest(tmp_path / "next.csv", LogSettings())
        assert killed.read().table == store.read().table
        killed.hold(["Any change tidies up."])
        assert len(stored_bytes(killed)) == len(stored_bytes(store))


@pytest.mark.parametrize("step", ["write_bytes", "write_text"])
def test_a_full_disk_changes_nothing(ingest, store, tmp_path, monkeypatch, step):
    ingest(MONDAY)
    (tmp_path / "next.csv").write_text(HEADER + TUESDAY)
    before, write = {path: path.read_bytes() for path in store.folder.iterdir()}, getattr(Path, step)

    def write_half(path, content, *given, **options):
        if step == "write_text" and path.parent != store.folder:
            return write(path, content, *given, **options)
        write(path, content[: len(content) // 2], *given, **options)
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
        patch.setattr(Path, step, write_half)
        store.ingest(tmp_path / "next.csv", LogSettings())
    assert {path: path.read_bytes() for path in store.folder.iterdir()} == before
    assert store.ingest(tmp_path / "next.csv", LogSettings()).events == 5


def test_a_later_format_is_never_overwritten(ingest, store):
    ingest(MONDAY)
    (store.folder / "manifest.json").write_text('{"format": 99}')
    for change in (lambda: ingest(TUESDAY), store.repair):
        with pytest.raises(InputError, match="Upgrade"):
            change()
    assert (store.folder / "manifest.json").read_text() == '{"format": 99}'


def test_a_late_part_of_an_export_repeats_none_of_the_others(store, tmp_path):
    (logs := tmp_path / "out").mkdir()
    for number in range(2):
        (logs / f"part-0000{number}-ab.csv").write_text(HEADER + MONDAY)
        assert store.ingest(logs, LogSettings()).added == 3
    assert store.ingest(shutil.copytree(logs, tmp_path / "again"), LogSettings()).added == 0


def test_an_order_cut_between_two_nights_keeps_its_products(ingest):
    header = "id,user,item,time\n"
    ingest("1,ann,tea,1\n", header=header, event_id="id")
    assert account(ingest("1,ann,tea,1\n1,ann,jam,1\n", "next.csv", header)) == (1, 1, 0)


def test_a_short_name_for_a_path_is_remembered(ingest):
    ingest('{"user": "a", "time": 1, "page": {"sku": "x"}}\n', "views.jsonl", "", target="sku")
    orders = (
        '{"user": "a", "time": 2, "page": {"sku": "y"}}\n{"user": "a", "time": 3, "cart": [{"sku": "z"}]}\n'
    )
    assert account(ingest(orders, "orders.jsonl", "")) == (2, 0, 0)


def test_a_time_format_cannot_reread_stored_times(ingest):
    ingest("ann,tea,24/03/04,1\n", day_first=True)
    with pytest.raises(SettingsError, match="two readings"):
        ingest("ann,tea,24/03/04,1\n", time_format="%y/%m/%d")
