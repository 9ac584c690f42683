"""What sets a cluster apart from all others, beyond chance. Its name is made from these."""

from typing import Any

import numpy as np
from scipy import sparse

from .attributes import FEWEST_HOLDERS, Tags
from .measures import tally

LEAST_LIFT = 2.0  # over the other clusters' members
LEAST_T = 4.0  # Student's t. It is high because the clusters were drawn to make such differences large.
LEAST_SHARE_OF_PICKS = 0.03
LEAST_IN_CATEGORY, LEAST_WITH_WORD = 0.4, 0.1  # as shares of the members
PHRASE_BONUS = 0.6  # for each further word: "hot water bottle" says more than "water"
MOST_OVERLAP = 0.5  # of the nodes that have a tag, with those that have a tag already chosen
MOST_TAGS, MOST_CANDIDATES, MOST_PARTNERS = 3, 30, 5


def own_tags(tags: Tags, members: np.ndarray, labels: np.ndarray, k: int) -> list[list[dict[str, Any]]]:
    """By cluster, what its members are."""
    least = np.array([LEAST_IN_CATEGORY if "column" in tag else LEAST_WITH_WORD for tag in tags.tags])
    found = _overrepresented(tags.held[members], labels, k, least)
    return [_varied(tags, *own) for own in found]


def picked_tags(
    tags: Tags, picks: sparse.csr_array, labels: np.ndarray, k: int
) -> list[list[dict[str, Any]]]:
    """By cluster, what its members pick. `picks` is [members, nodes], and each of its rows adds up to 1."""
    found = _overrepresented(picks @ tags.held, labels, k, LEAST_SHARE_OF_PICKS)
    return [_varied(tags, *own) for own in found]


def picked_nodes(picks: sparse.csr_array, labels: np.ndarray, k: int) -> list[np.ndarray]:
    """By cluster, the nodes that its members favour.

    Where shares differ too widely between members to prove that, the number of members who pick a node may.
    """
    proven, favoured = (_overrepresented(picks, labels, k, 0, least_t) for least_t in (LEAST_T, 0))
    widespread = _overrepresented(picks.sign(), labels, k, 0)
    return [
        np.concatenate([sure, likely[np.isin(likely, np.setdiff1d(wide, sure))]])[:MOST_PARTNERS]
        for (sure, _), (likely, _), (wide, _) in zip(proven, favoured, widespread, strict=True)
    ]


def _overrepresented(
    shares: sparse.csr_array, labels: np.ndarray, k: int, least: float | np.ndarray, least_t: float = LEAST_T
) -> list[tuple[np.ndarray, np.ndarray]]:
    """By cluster, the columns of `shares` [members, columns] with their strength, share × ln lift, strongest first.

    Every member counts alike, so one heavy buyer cannot name a segment.
    """
    by_cluster, sizes = (
        tally(labels, np.arange(len(labels)), (k, len(labels))),
        np.bincount(labels, minlength=k),
    )
    moments = [sparse.csr_array(each, dtype=np.float64) for each in (shares, shares.power(2), shares > 0)]
    sums, totals = [by_cluster @ each for each in moments], [each.sum(0) for each in moments]
    found = []
    for cluster, size in enumerate(sizes):
        columns = sums[0][[cluster]].indices
        total, squares, holders = (each[[cluster]][:, columns].toarray()[0] for each in sums)
        others = max(len(labels) - size, 1)
        mean, rest = total / size, (totals[0][columns] - total).clip(0) / others
        inside, outside = squares / size - mean**2, (totals[1][columns] - squares) / others - rest**2
        # Welch's variance or the pooled one, whichever is larger: a few members may all lack a thing by chance.
        variance = np.maximum(inside / size + outside / others, inside / others + outside / size)
        lift = mean / (rest + mean / others)  # finite where no other member has it
        clear = (lift >= LEAST_LIFT) & (mean - rest >= least_t * np.sqrt(variance.clip(0)))
        kept = np.flatnonzero(
            clear & (mean >= np.broadcast_to(least, shares.shape[1])[columns]) & (holders >= FEWEST_HOLDERS)
        )
        strength = mean[kept] * np.log(lift[kept])
        order = np.lexsort([columns[kept], -strength])[:MOST_CANDIDATES]
        found.append((columns[kept][order], strength[order]))
    return found


def _varied(tags: Tags, candidates: np.ndarray, strength: np.ndarray) -> list[dict[str, Any]]:
    """The strongest few that do not say the same thing twice. A category goes before the words that it covers."""
    words = [set() if "column" in tags.tags[tag] else _stems(tags.tags[tag]["value"]) for tag in candidates]
    bonus = np.array([len(own) - 1 if own else 2 for own in words]) * PHRASE_BONUS
    holders, chosen = tags.held[:, candidates], list[int]()
    both = (holders.T @ holders).toarray()
    for place in np.argsort(-strength * (1 + bonus), kind="stable"):
        if not any(
            words[place] & words[other]
            or both[place, other] > MOST_OVERLAP * min(both[place, place], both[other, other])
            for other in chosen
        ):
            chosen.append(place)
    return [tags.tags[candidates[place]] for place in chosen[:MOST_TAGS]]


def _stems(phrase: str) -> set[str]:
    return {word.removesuffix("s") for word in phrase.split()}
