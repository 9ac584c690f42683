"""The starting embeddings z⁰, from products with the sparse graph of pairs. They take node2vec's place."""

import numpy as np
from scipy import sparse
from scipy.special import ive

from ...graph import UNKNOWN, EventLog
from ...graph.arrays import slices
from ...graph.pairs import are_first, first_of_pair
from ...jit import jit
from .products import aligned, product

BLOCK = 16  # dimensions that are kept uncorrelated; several independent blocks average out each other's luck
MOST_ROUNDS, FEWEST_ROUNDS = 60, 15
LAZINESS = 0.3  # damps the swing between the two sides of a bipartite graph
SHORTEST_DIFFUSION, LONGEST_DIFFUSION = 2.0, 2000.0
VARIANCE_KEPT = 0.3
DETAIL = 0.15  # the share of the undiffused positions that is added back
FULL_EFFORT_PAIRS = 2_000_000  # a larger graph gets fewer rounds
ROWS_AT_ONCE = 32_768  # so that what lies between two operations stays in cache


def starting_embeddings(
    log: EventLog, nodes: int, dimensions: int, half_life: float, rng: np.random.Generator
) -> np.ndarray:
    """[nodes, dimensions]. Nodes deep in a community lie far out, and those between communities near zero."""
    graph = pair_graph(log, nodes, half_life)
    degree = graph.sum(1)
    walk, mass = sparse.diags_array(1 / degree) @ graph, degree / degree.sum()
    effort = min(FULL_EFFORT_PAIRS / graph.nnz, 1)
    del graph
    spread = _spread(walk, mass, dimensions, max(round(MOST_ROUNDS * effort), FEWEST_ROUNDS), rng)
    embeddings = _diffused(walk, mass, spread, LONGEST_DIFFUSION * effort**2)
    embeddings += np.multiply(DETAIL, spread, out=spread)
    embeddings[UNKNOWN] = 0
    return embeddings


def pair_graph(log: EventLog, nodes: int, half_life: float) -> sparse.csr_array:
    """A pair weighs ln(1 + its events) times their mean recency.

    Events that share a time and a node, like a basket or a paper's authors, share the weight of one.
    """
    firsts = first_of_pair(log, undirected=True)
    is_first = are_first(firsts)
    pairs = (is_first.cumsum() - 1)[firsts]
    strengths = np.log1p(np.bincount(pairs, 1 / _burst_sizes(log.ends, log.time, nodes)))
    weights = strengths * np.bincount(pairs, recency(log, half_life)) / np.bincount(pairs)
    left, right = log.source[is_first], log.target[is_first]
    graph = sparse.csr_array(((weights * (left != right)).astype(np.float32), (left, right)), (nodes, nodes))
    graph = graph + graph.T
    alone = graph.sum(1) == 0  # a walk from such a node stays there
    return graph + sparse.diags_array(alone * np.float32(1e-9))


def recency(log: EventLog, half_life: float) -> np.ndarray:
    """1 for the newest event. It never reaches 0, so a node that has long been silent keeps its partners."""
    return np.exp2(np.maximum((log.time - log.time[-1]) / half_life, -20))


@jit
def _burst_sizes(ends: np.ndarray, time: np.ndarray, nodes: int) -> np.ndarray:
    """For each event, how many events its less busy end has at that very time."""
    sizes, busy, first = np.empty(len(time), np.int32), np.zeros(nodes, np.int32), 0
    for stop in range(1, len(time) + 1):
        busy[ends[stop - 1, 0]] += 1
        busy[ends[stop - 1, 1]] += 1
        if stop == len(time) or time[stop] != time[first]:
            for event in range(first, stop):
                sizes[event] = min(busy[ends[event, 0]], busy[ends[event, 1]])
            for event in range(first, stop):
                busy[ends[event, 0]] = busy[ends[event, 1]] = 0
            first = stop
    return sizes


def _spread(
    walk: sparse.csr_array, mass: np.ndarray, dimensions: int, rounds: int, rng: np.random.Generator
) -> np.ndarray:
    """Average each node with its partners, decorrelate, and put it back on the unit sphere, over and over.

    Without the last step this would find eigenvectors, which are mostly spent on small, tight cliques.
    """
    lazy = ((1 - LAZINESS) * walk + LAZINESS * sparse.eye_array(len(mass), dtype=np.float32)).tocsr()
    z = rng.standard_normal(dtype=np.float32, out=aligned((len(mass), dimensions)))
    halfway, firsts = aligned(z.shape), range(0, dimensions, BLOCK)
    for _ in range(rounds):
        product(lazy, product(lazy, z, halfway), z)
        z -= mass @ z
        for first in firsts:
            _whiten_to_sphere(z[:, first : first + BLOCK], mass)
    z /= len(firsts) ** 0.5
    return z


def _whiten_to_sphere(z: np.ndarray, mass: np.ndarray) -> None:
    variances, axes = np.linalg.eigh(sum(z[rows].T @ (z[rows] * mass[rows, None]) for rows in _chunks(z)))
    whitening = axes / np.sqrt(np.maximum(variances, 1e-5 * variances[-1] + 1e-20))
    for rows in _chunks(z):
        white = z[rows] @ whitening
        z[rows] = white / np.sqrt(np.einsum("ij,ij->i", white, white) + 1e-20)[:, None]


def _diffused(walk: sparse.csr_array, mass: np.ndarray, z: np.ndarray, longest: float) -> np.ndarray:
    """Diffuse until most of the variance is gone: briefly where communities mix, long where they barely touch."""
    z, elapsed = heat(walk, z, SHORTEST_DIFFUSION), SHORTEST_DIFFUSION
    while mass @ np.einsum("ij,ij->i", z, z) > VARIANCE_KEPT and elapsed < longest:
        z, elapsed = heat(walk, z, elapsed / 2), elapsed * 1.5
    return z


def heat(walk: sparse.csr_array, z: np.ndarray, time: float) -> np.ndarray:
    """exp(−time · (I − walk)) z by its Chebyshev series, which takes about 4√time products."""
    coefficients = (2 * ive(np.arange(int(4 * time**0.5) + 4), time)).tolist()
    total = np.empty_like(z)
    # The columns diffuse independently, so a large graph takes a few at a time to save memory.
    width = BLOCK if len(z) > ROWS_AT_ONCE else z.shape[1]
    for first in range(0, z.shape[1], width):
        total[:, first : first + width] = _series(walk, z[:, first : first + width], coefficients)
    return total


def _series(walk: sparse.csr_array, z: np.ndarray, coefficients: list[float]) -> np.ndarray:
    before, term, walked = (aligned(z.shape) for _ in range(3))
    before[:] = z
    total = coefficients[0] / 2 * before + coefficients[1] * product(walk, before, term)
    for coefficient in coefficients[2:]:
        product(walk, term, walked)
        for rows in _chunks(z):
            before[rows] = 2 * walked[rows] - before[rows]
            total[rows] += coefficient * before[rows]
        before, term = term, before
    return total


def _chunks(z: np.ndarray) -> list[slice]:
    return slices(len(z), ROWS_AT_ONCE)
