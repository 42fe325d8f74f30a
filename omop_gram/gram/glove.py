"""Starting embeddings from how often codes and their ancestors share a visit."""

import numpy as np
import torch
from scipy import sparse

from omop_gram.gram.arrays import Ragged
from omop_gram.gram.sparse import Bags, indices
from omop_gram.gram.training import best_device

STEPS = 40
RATE = 0.15


def cooccurrence(visits: Ragged, ancestors: Ragged) -> sparse.csr_array:
    """M: over visits, count(i) × count(j) for different nodes, each code bringing its ancestors along."""
    codes, nodes = visits.matrix(len(ancestors)), ancestors.matrix(int(ancestors.values.max(initial=0)) + 1)
    together = sparse.csr_array(nodes.T @ (codes.T @ codes) @ nodes)  # pairs of codes first: far fewer than of nodes
    together.setdiag(0)
    together.eliminate_zeros()
    together.sort_indices()
    return together


def glove(together: sparse.csr_array, width: int, seed: int) -> np.ndarray:
    """Minimises the sum of w(M_ij) (e_i · e_j + b_i + b_j − log M_ij)², by AdaGrad on all pairs at once."""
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
    return values[:, :-1].cpu().numpy() * (np.diff(together.indptr) > 0)[:, None]
