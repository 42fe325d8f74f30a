"""GRAM as section 2 of the paper gives it. The numbers in brackets are those of its equations."""

import torch
from torch import Tensor, nn

from omop_gram.gram import kernels
from omop_gram.gram.batches import Batch, Codes
from omop_gram.gram.settings import ModelSettings


class Attention(nn.Module):
    """How much each code draws on itself and on each of its ancestors."""

    def __init__(self, embedding: int, width: int) -> None:
        super().__init__()
        self.child = nn.Linear(embedding, width)  # the half of W that meets e_i, and b
        self.ancestor = nn.Linear(embedding, width, bias=False)  # the half that meets e_j
        self.u = nn.Parameter(torch.empty(width).uniform_(-(width**-0.5), width**-0.5))

    def forward(self, e: Tensor, codes: Codes, low: torch.dtype | None) -> Tensor:  # (nodes, embedding) -> (pairs,)
        # (3) f(e_i, e_j) = u · tanh(W [e_i ; e_j] + b)
        f = kernels.tanh_(kernels.linear_of_pairs(e, codes.halves_of_pair, self.child, self.ancestor, low)) @ self.u
        # (2) alpha_ij is the softmax of f over code i's pairs.
        return _softmax_within(f, codes.pair_code, codes.count)


class Gram(nn.Module):
    """Embeds `nodes` codes and ancestors, and gives `outputs` logits.

    Beyond the paper, `visit_context` numbers stand beside each visit and `context` numbers beside the last state.
    Saved models store the weights under the names of these attributes.
    """

    def __init__(
        self, settings: ModelSettings, nodes: int, outputs: int, visit_context: int = 0, context: int = 0
    ) -> None:
        super().__init__()
        self.basic = nn.Parameter(torch.empty(nodes, settings.embedding).uniform_(-0.1, 0.1))  # e
        self.attention = Attention(settings.embedding, settings.attention) if settings.attends else None
        self.gru = kernels.PackedGru(settings.embedding + visit_context, settings.hidden)
        self.dropout = kernels.Dropout(settings.dropout)
        self.output = nn.Linear(settings.hidden + context, outputs)

    def forward(self, batch: Batch, presence: Tensor | None = None) -> Tensor:
        """Logits after each history's last visit (histories, outputs)."""
        return self.after(self.states(batch, presence)[batch.last], batch.context)

    def represent(self, codes: Codes) -> tuple[Tensor, Tensor | None]:
        """Each code's g (codes, embedding), and its alpha for itself and each ancestor (pairs,)."""
        e = self.basic.index_select(0, codes.nodes)
        alpha = self.attention(e, codes, self._low) if self.attention else None
        return codes.pairs_of_code.sum(e, alpha), alpha  # (1) g_i = sum over j of alpha_ij e_j

    def states(self, batch: Batch, presence: Tensor | None = None) -> Tensor:
        """h (visits, hidden). `presence` scales each code of each visit, so that its gradient explains the output."""
        g, _ = self.represent(batch.codes)
        v = kernels.tanh_(batch.codes_of_visit.sum(g, presence))  # (4) v_t = tanh(G x_t)
        return self.gru.states(_beside(v, batch.visit_context), batch.sizes, self._low)  # (4) h = RNN(v)

    def after(self, h: Tensor, context: Tensor) -> Tensor:
        """(4) W h + b, for the states that end some histories. The task adds the sigmoid or softmax, and loss (5)."""
        return self.output(_beside(self.dropout(h), context))

    def after_each_visit(self, batch: Batch) -> Tensor:
        """The same for every state (visits, outputs), without a history's context, which describes its last visit."""
        return kernels.linear(self.dropout(self.states(batch)), self.output.weight, self.output.bias, self._low)

    @property
    def device(self) -> torch.device:
        return self.basic.device

    @property
    def _low(self) -> torch.dtype | None:
        """Training may round its products to a shorter type. Scoring never does."""
        return kernels.product_type(self.device, self.gru.hidden_size) if self.training else None


def _softmax_within(scores: Tensor, group: Tensor, groups: int) -> Tensor:
    zeros = scores.new_zeros(groups)
    highest = zeros.scatter_reduce(0, group, scores.detach(), "amax", include_self=False)
    odds = (scores - highest.index_select(0, group)).exp()
    return odds / zeros.index_add(0, group, odds).index_select(0, group)


def _beside(values: Tensor, context: Tensor) -> Tensor:
    return torch.cat([values, context.to(values.dtype)], 1) if context.shape[1] else values
