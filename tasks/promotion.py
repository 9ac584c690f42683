"""Promoting a version by hand, which is also how to roll back."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from ..pipelines.clustering import Clustering
from ..pipelines.errors import InputError
from ..pipelines.graph import Schema
from ..pipelines.ingest import LogSettings
from ..pipelines.recommending import Eligibility, Recommender
from ..pipelines.recommending.id_lists import read_ids
from ..pipelines.recommending.saved import Description, describe
from ..pipelines.training.settings import TASK, IdFile, IdList, NamedList, files_of
from ..storage.entries import Entry
from ..storage.errors import DamageError
from ..storage.events import EventStore
from ..storage.pyfunc import Package
from ..storage.registry import Registry
from ..storage.releases import Memory, Release, TrainingClock, drop_old_releases, last_known_release
from ..storage.remembered import recall
from ..storage.repair import repair_manifest, repair_settings
from ..storage.tracking import Tracker, tracking_place
from ..storage.workspace import Workspace
from .config import read_config
from .feed import held_message, hold_if_unusual
from .prepared import Prepared, drop_history
from .publishing import clock_at, package_path, publish_release, register_package
from .remembering import CONFIG, ORIGINS, digest_given
from .scoring import Scores
from .settings import AllSettings, Machine
from .setup import recipe_of, resources
from .step import say
from .wording import differences


def promote(
    workspace: Workspace,
    number: int,
    pin: bool = False,
    machine: Machine | None = None,
    config: str | None = None,
) -> Entry:
    """Serve a version's weights under its rules. It needs nothing of the current release, which may be damaged."""
    machine = machine or Machine()
    with workspace.require().writing(), resources(workspace, machine):
        previous = last_known_release(workspace)
        for done in (*repair_manifest(workspace, previous), *repair_settings(workspace, previous)):
            say(done)
        registry, memory = Registry(Tracker(workspace)), recall(workspace, previous)
        version = registry.version(number)
        if (folder := registry.fetch(version, workspace.scratch / "fetched")) is None:
            raise InputError(f"The files of version {number} have been deleted. Promote another version.")
        package = Package(folder)
        saved = describe(package.saved_model)
        settings, eligibility = _restored(saved, memory, previous, machine)
        _restore_columns(workspace.store, saved.schema)
        store, served = _on_checked_events(workspace, previous, package, settings, eligibility)
        champion, weights_of = number, int(version.tags.get("weights_of", number))
        clustering, fingerprint, totals = _latest_clustering(previous), store.fingerprint(), store.totals()
        with registry.tracker.run("promote") as run_id:
            is_stale = version.tags["fingerprint"] != fingerprint or eligibility != saved.eligibility
            if is_stale or (clustering and not package.clustering):
                parts = *_saved_parts(workspace, served, clustering), package.scores
                champion = register_package(workspace, run_id, *parts, weights_of, fingerprint=fingerprint)
                folder = package_path(workspace)
            entry = Entry(
                run_id=run_id,
                version=champion,
                as_of=served.newest,
                action="promote",
                model=saved.name,
                promoted=True,
                champion=champion,
                champion_model=saved.name,
                weights_of=weights_of,
                pinned=pin,
                reason=f"Version {number} was promoted by hand{' and pinned' * pin}.",
                events=totals.events,
                nodes=totals.nodes,
            )
            scores, earlier = Scores.read(package.scores), previous.entries if previous else []
            # A challenger or a winner has only a backtest's weights, so the next run fits its recipe.
            was_served = any(each.weights_of == weights_of for each in earlier) or saved.training.refit
            release = Release(
                registry=tracking_place(),
                name=registry.name,
                top_k=settings.run.top_k,
                memory=_overruling(memory, settings, config),
                training_clock=clock_at(entry, store)
                if was_served
                else TrainingClock(newest=entry.as_of, events=0),
                scored=scores.scored if scores else None,
                entries=[*earlier, entry],
                number=previous.number if previous else 0,
            )
            del served
            drop_history()
            publish_release(workspace, release, folder, machine)
        registry.follow(release)
        drop_old_releases(workspace)
        for change in differences(AllSettings.parse(memory.settings).remembered(), settings.remembered()):
            say(f"Restored: {change}")
        return entry


def _overruling(memory: Memory, settings: AllSettings, config: str | None) -> Memory:
    """A config file that no run has recorded, as after an upgrade, counts as it is now."""
    unrecorded = {CONFIG: digest_given(read_config(config))} if config else {}
    return Memory(settings=settings.remembered(), given=unrecorded | memory.given, overruled=list(ORIGINS))


def _restore_columns(store: EventStore, schema: Schema) -> None:
    """The kind of graph, the features and whether there are kinds belong to the version's task."""
    if store.held() or (mapping := store.mapping()) is None:
        return
    wanted = {"graph": schema.graph, "features": schema.feature_names} | (
        {} if schema.kinds else {"kind": ""}
    )
    if changes := {
        name: value for name, value in wanted.items() if (value or None) != (getattr(mapping, name) or None)
    }:
        store.ingest([], LogSettings.parse(changes))
        say(f"Restored: how the log is read ({', '.join(changes)})")


def _restored(
    saved: Description, memory: Memory, previous: Release | None, machine: Machine
) -> tuple[AllSettings, Eligibility]:
    """The version's recipe, task and filters, with today's block list on top of its own."""
    today = AllSettings.parse(memory.settings | {"device": machine.device})
    rules = saved.settings.model_dump(include={*TASK, "allow_self", "allow_seen"})
    rules["lists"] = {
        name: _restored_list(own, saved.settings.lists[name]) for name, own in saved.eligibility.lists.items()
    }
    rules["allow"] = _as_named(saved.settings.allow, saved.eligibility.allow)
    if previous and not all(file.is_file() for file in files_of(today.model.block)):
        say("Today's block file is missing, so the ids that were last read from it stay blocked.")
        blocked = describe(previous.saved_model).eligibility.block
    else:
        blocked = read_ids(today.model.block or ())
    known = set(blocked)
    own = _as_named(
        saved.settings.block, tuple(name for name in saved.eligibility.block if name not in known)
    )
    settings = today.with_recipe(recipe_of(saved), **rules, block=_joined(today.model.block, own))
    as_read = settings.model.model_copy(update={"block": _joined(blocked, own)})
    return settings, Eligibility.read(as_read)


def _restored_list(as_read: NamedList, as_set: NamedList) -> NamedList:
    return as_read.model_copy(
        update={key: _as_named(getattr(as_set, key), ids) for key, ids in as_read.id_lists().items()}
    )


def _as_named(listed: IdList | None, ids: IdList | None) -> IdList | None:
    """A list's files go on being read afresh. Where one is gone, the ids saved with the version stand in."""
    return listed if listed is not None and all(file.is_file() for file in files_of(listed)) else ids


def _joined(first: IdList | None, second: IdList | None) -> IdList | None:
    if not first or not second or first == second:
        return first or second or None
    entries: list[Any] = [
        entry
        for listed in (first, second)
        for entry in ([IdFile(file=listed)] if isinstance(listed, Path) else listed)
    ]
    return tuple({entry if isinstance(entry, IdFile) else str(entry): entry for entry in entries}.values())


def _on_checked_events(
    workspace: Workspace,
    previous: Release | None,
    package: Package,
    settings: AllSettings,
    eligibility: Eligibility,
) -> tuple[EventStore, Recommender]:
    """Events that came since the last run face the feed check here, and held ones are left out."""

    def bound_to(store: EventStore) -> tuple[Prepared, Recommender]:
        prepared = Prepared.write(store, workspace, settings.model, None)
        return prepared, prepared.bind(package.saved_model, settings.model, eligibility)

    if not (causes := workspace.store.held()):
        prepared, served = bound_to(workspace.store)
        if not (causes := hold_if_unusual(workspace, prepared, previous, served) if previous else []):
            workspace.store.accept()
            return workspace.store, served
    say(f"The held events are left out. {held_message(causes)}")
    return workspace.store.accepted(), bound_to(workspace.store.accepted())[1]


def _latest_clustering(previous: Release | None) -> Clustering | None:
    """Clusters are not rolled back. A damaged release has none to hand on."""
    with suppress(DamageError):
        return Package(previous.verified(thorough=True).package).clustering if previous else None
    return None


def _saved_parts(
    workspace: Workspace, served: Recommender, clustering: Clustering | None
) -> tuple[Path, Path | None]:
    served.save(model := workspace.scratch / "served")
    if clustering is None:
        return model, None
    clustering.extended(served.model.history).save(clusters := workspace.scratch / "clusters")
    return model, clusters
