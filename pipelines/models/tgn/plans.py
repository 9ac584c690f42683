"""Which rows TGN reads, and how old they are. None of it depends on a weight."""

from typing import NamedTuple

import numpy as np

from ...graph import UNKNOWN, EventLog
from ...graph.arrays import grow, slices
from ...training.plans import Planned
from ..memory import MemoryModel
from .settings import TGNSettings

MESSAGES_AT_ONCE = 32_768


class Links(NamedTuple):
    events: Planned
    flags: Planned  # the event's kind, and last whether this end is its target
    elapsed: Planned


class Messages(NamedTuple):
    ends: Planned  # for each message its node, and then the partner
    links: Links


class Terms(NamedTuple):
    """Some of the messages of which means are taken."""

    messages: Messages
    owners: Planned  # their nodes' places in the inbox
    weights: Planned


class Inbox(NamedTuple):
    """What some nodes of a batch take in."""

    nodes: Planned
    keys: Planned  # of their signatures
    known: Planned  # 1 for a node that has had an event before
    mail: Messages | tuple[Terms, ...]


class Inputs(NamedTuple):
    nodes: Planned
    updated: Planned | None  # each node's place among those whose new memory has a gradient
    idle: Planned | None = None  # for the time embedding


class Neighbourhoods(NamedTuple):
    own: "Neighbourhoods | Inputs"
    neighbours: "Neighbourhoods | Inputs"
    places: Planned  # [nodes, count], among `neighbours`
    links: Links
    present: Planned


class Encoding(NamedTuple):
    top: Neighbourhoods | Inputs
    places: Planned  # of the nodes asked for, among those that are embedded, in order of appearance


class Planner(MemoryModel):
    settings: TGNSettings

    @property
    def depth(self) -> int:
        return self.settings.layers if self.settings.embedding in ("sum", "attention") else 0

    def plan_update(self, start: int, stop: int) -> tuple[Inbox, ...]:
        """A huge timestamp is taken in parts, the newest first."""
        newest_first = np.arange(2 * stop - 1, 2 * start - 1, -1)
        nodes, last, owners = self.batch_index.distinct(self.history.log.slot_nodes[newest_first])
        inboxes = []
        for part in slices(len(nodes), MESSAGES_AT_ONCE):
            mail: Messages | tuple[Terms, ...]
            if self.settings.aggregator == "last":
                mail = self.plan_messages(newest_first[last[part]], start)
            else:
                own = (owners >= part.start) & (owners < part.stop)
                mail = self._plan_mean(newest_first[own], owners[own] - part.start, start)
            inboxes.append(self.plan_inbox(nodes[part], mail, start))
        return tuple(inboxes)

    def plan_inbox(self, nodes: np.ndarray, mail: Messages | tuple[Terms, ...], position: int) -> Inbox:
        known = self.history.is_known(nodes, position).astype(np.float32)
        return Inbox(nodes.astype(np.int64), self.signature_keys(nodes), known[:, None], mail)

    def signature_keys(self, nodes: np.ndarray) -> np.ndarray:
        """A node that training never saw is keyed by its first slot, which does not depend on how events arrived."""
        return np.where(self.trained(nodes), nodes, -1 - self.history.first_slots(nodes))[:, None]

    def plan_messages(self, slots: np.ndarray, position: int) -> Messages:
        log = self.history.log
        ends = log.slot_nodes[np.column_stack([slots, slots ^ 1])]
        idle = self._idle(ends[:, 0], log.time[slots >> 1], position)
        return Messages(ends.ravel(), self._plan_links(slots, idle))

    def _plan_mean(self, slots: np.ndarray, owners: np.ndarray, position: int) -> tuple[Terms, ...]:
        weights = (1 / np.bincount(owners)).astype(np.float32)[owners, None]
        return tuple(
            Terms(self.plan_messages(slots[part], position), owners[part], weights[part])
            for part in slices(len(slots), MESSAGES_AT_ONCE)
        )

    def plan_encoding(
        self, nodes: np.ndarray, times: np.ndarray, updated: np.ndarray | None = None
    ) -> Encoding:
        """`updated` are the nodes whose memory has a gradient."""
        log = self.history.log
        if self.settings.neighbours_at == "event":
            top = self._plan_layer(nodes, times, log.position(times), self.depth, updated)
            return Encoding(top, np.arange(len(nodes)))
        if not self.schema.node_scaler.width:  # all nodes without an event yet have the same embedding
            nodes = nodes * self.history.is_known(nodes, self.position)
        distinct, _, places = self.batch_index.distinct(nodes)
        times = np.full(len(distinct), log.time[self.position - 1] if self.position else 0)
        positions = np.full(len(distinct), self.position)
        return Encoding(self._plan_layer(distinct, times, positions, self.depth, updated), places)

    def _plan_layer(
        self,
        nodes: np.ndarray,
        times: np.ndarray,
        positions: np.ndarray,
        depth: int,
        updated: np.ndarray | None,
    ) -> Neighbourhoods | Inputs:
        if depth == 0:
            inputs = self._plan_inputs(nodes, updated)
            if self.settings.embedding != "time":
                return inputs
            return inputs._replace(idle=self.schema.elapsed(self._idle(nodes, times, self.position))[:, None])
        log, count = self._readable_log, self.settings.neighbours
        slots = self.history.latest(nodes, positions, count)
        present = slots >= 0
        partners = np.where(present, log.slot_nodes[slots ^ 1], UNKNOWN).ravel()
        neighbours: Neighbourhoods | Inputs
        if depth == 1:  # a node's inputs are the same at any time, so they are read once
            partners, _, places = self.batch_index.distinct(partners)
            neighbours = self._plan_inputs(partners, updated)
        else:
            places = np.arange(len(partners))
            neighbours = self._plan_layer(
                partners, times.repeat(count), positions.repeat(count), depth - 1, updated
            )
        return Neighbourhoods(
            self._plan_layer(nodes, times, positions, depth - 1, updated),
            neighbours,
            places.reshape(slots.shape),
            self._plan_links(slots, (times[:, None] - log.time[slots >> 1]) * present),
            present.astype(np.float32),
        )

    def _plan_inputs(self, nodes: np.ndarray, updated: np.ndarray | None) -> Inputs:
        return Inputs(nodes, None if updated is None else self.batch_index.among(updated, nodes))

    def _plan_links(self, slots: np.ndarray, ticks: np.ndarray) -> Links:
        events, flags = slots >> 1, np.empty((*slots.shape, len(self.schema.kinds) + 1), np.float32)
        flags[..., :-1] = self.schema.one_hot(self._readable_log.kind[events])
        flags[..., -1] = slots & (not self.schema.undirected)
        return Links(events, flags, self.schema.elapsed(ticks))

    def _idle(self, nodes: np.ndarray, times: np.ndarray, position: int) -> np.ndarray:
        """Ticks since each node's memory was last updated; none for a new node."""
        last = self.history.latest(nodes, position, 1)[:, 0]
        return (times - self._readable_log.time[last // 2]) * (last >= 0)

    @property
    def _readable_log(self) -> EventLog:
        """An absent neighbour reads the last event and is then masked, so an emptied history needs one to read."""
        log = self.history.log
        return log if len(log) else EventLog(*(grow(column, 1) for column in vars(log).values()))
