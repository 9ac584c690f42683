"""Features of the nodes between the source and the target: their partners, and the source's latest targets."""

from typing import NamedTuple

from ..compiled import inlined
from ..neighbourhood import FOLLOWS, PARTNER_RANK, PATHS, RANKED_PATHS, RARE_PATHS, Neighbourhood, mark_of
from ..pair_table import find
from ..tallies import IN, PARTNERS, Tallies


class Paths(NamedTuple):
    """Through each node's latest PARTNERS partners."""

    two_steps_count: float
    two_steps_ranked: float  # weighted by how recent each step is
    two_steps_rare: float  # weighted against middle nodes with many partners
    two_steps_wide: float  # through any partner in the source's last OWN_EVENTS events
    three_steps_count: float
    three_steps_ranked: float
    three_steps_rare: float


@inlined
def paths(tallies: Tallies, neighbourhood: Neighbourhood, target: int) -> Paths:
    """Longer paths meet in the middle: two steps from the source, and one back from the target."""
    wide, count, ranked, rare = 0.0, 0.0, 0.0, 0.0
    for rank in range(PARTNERS):
        middle = tallies.partners[target, rank]
        if not middle:
            break
        if neighbourhood.rows[middle]:
            marks = neighbourhood.marks[neighbourhood.rows[middle]]
            wide += marks[PARTNER_RANK] > 0
            count += marks[PATHS]
            ranked += marks[RANKED_PATHS] / (1 + rank)
            rare += marks[RARE_PATHS]
    marks = neighbourhood.marks[neighbourhood.rows[target]]
    return Paths(
        two_steps_count=marks[PATHS],
        two_steps_ranked=100.0 * marks[RANKED_PATHS],
        two_steps_rare=20.0 * marks[RARE_PATHS],
        two_steps_wide=wide,
        three_steps_count=count,
        three_steps_ranked=100 * ranked,
        three_steps_rare=20 * rare,
    )


class Transitions(NamedTuple):
    follows_last: float  # how often any source went from this source's last target to this target
    follows_last_share: float  # the same, as a share of that last target's events
    follows_latest: float  # a weighted sum of such counts over the source's LATEST_PICKS latest targets


@inlined
def transitions(tallies: Tallies, neighbourhood: Neighbourhood, previous: int, target: int) -> Transitions:
    followed = 1.0 * tallies.followed[find(tallies.transitions, previous, target) if previous else 0]
    return Transitions(
        follows_last=followed,
        follows_last_share=100 * followed / (tallies.roles[previous, IN].events + 2),
        follows_latest=100.0 * mark_of(neighbourhood, target, FOLLOWS),
    )
