"""Starting embeddings from how often codes and their ancestors share a visit."""

import numpy as np
import torch
from scipy import sparse

from omop_gram.gram.kernels import Bags, indices
from omop_gram.gram.training import best_device
from omop_gram.ragged import Ragged, blocks

STEPS = 25
RATE = 0.15
SPREAD = 0.06  # that of the random embeddings which these replace
MOST_PAIRS = 3_000_000


def cooccurrence(visits: Ragged, ancestors: Ragged) -> sparse.csr_array:
    """M: over visits, count(i) * count(j) for different nodes, each code bringing its ancestors along.

    Codes with a hundred ancestors pair nearly every node with every other. So M is built a block of rows at a time,
    and beyond MOST_PAIRS the rarest pairs, which weigh least, are dropped.
    """
    width = int(ancestors.values.max(initial=0)) + 1
    codes, nodes = visits.matrix(len(ancestors)), ancestors.matrix(width)
    by_code = (nodes.T @ (codes.T @ codes)).tocsr()  # pairs of codes first: far fewer than of nodes
    together, least = sparse.csr_array((0, width), dtype=np.float32), 0.0
    for rows in blocks(np.full(width, width), 4 * MOST_PAIRS):
        part = by_code[rows] @ nodes
        part.data[part.indices == rows.repeat(np.diff(part.indptr))] = 0
        together = sparse.vstack([together, part], format="csr")
        if together.nnz > MOST_PAIRS:
            least = max(least, np.partition(together.data, -MOST_PAIRS)[-MOST_PAIRS])
        together.data[together.data <= least] = 0
        together.eliminate_zeros()
    together.sort_indices()
    return together


def glove(together: sparse.csr_array, width: int, seed: int) -> np.ndarray:
    """Minimises the sum of w(M_ij) (e_i · e_j + b_i + b_j - log M_ij)², by AdaGrad on all pairs at once."""
    device = best_device()
    pairs = Bags(indices(together.indptr, device), indices(together.indices, device))
    counts = torch.from_numpy(together.data).float().to(device)
    weights, targets = (counts / 100).pow(0.75).clamp(max=1), counts.log()

    # With a row of [e, b, 1] on the left and [e, 1, b] on the right, one product gives e_i · e_j + b_i + b_j.
    start = np.random.default_rng(seed).uniform(-0.1, 0.1, (together.shape[0], width + 1))
    values = torch.from_numpy(start).float().to(device)
    ones, squares = torch.ones_like(values[:, :1]), torch.full_like(values, 1e-8)
    for _ in range(STEPS):
        left, right = torch.cat([values, ones], 1), torch.cat([values[:, :-1], ones, values[:, -1:]], 1)
        grad = pairs.sum(right, weights * (pairs.products(left, right) - targets))[:, :-1]
        values.addcdiv_(grad, squares.addcmul_(grad, grad).sqrt(), value=-RATE)
    return values[:, :-1].cpu().numpy()


def starting_embeddings(visits: Ragged, ancestors: Ragged, width: int, seed: int) -> np.ndarray:
    """GloVe's vectors without their mean and first component, which say only how common a node is, and scaled down.

    As GloVe leaves them they saturate a visit's tanh, and on small data do worse than random ones.
    """
    together = cooccurrence(visits, ancestors)
    is_seen = np.diff(together.indptr) > 0
    start = np.random.default_rng(seed).normal(0, SPREAD, (len(is_seen), width))
    if is_seen.sum() > 2:
        vectors = glove(together, width, seed)[is_seen].astype(np.float64)
        vectors -= vectors.mean(0)
        first = np.linalg.eigh(vectors.T @ vectors)[1][:, -1]
        vectors -= np.outer(vectors @ first, first)
        start[is_seen] = vectors * (SPREAD / vectors.std())
    return start
