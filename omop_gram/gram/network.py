"""The network: attention over ancestors, visits as sums of codes, a GRU, and a linear output."""

import torch
from torch import Tensor, nn

from omop_gram.gram.arithmetic import Tanh, linear, product_type
from omop_gram.gram.batches import Batch, Codes
from omop_gram.gram.gru import PackedGru
from omop_gram.gram.settings import Settings
from omop_gram.gram.sparse import distinct_rows


class Attention(nn.Module):
    """softmax over j of u · tanh(W [e_i ; e_j] + b), with W in halves so that each node is projected once."""

    def __init__(self, embedding: int, width: int) -> None:
        super().__init__()
        self.child = nn.Linear(embedding, width)
        self.ancestor = nn.Linear(embedding, width, bias=False)
        self.u = nn.Parameter(torch.empty(width).uniform_(-(width**-0.5), width**-0.5))

    def forward(self, basic: Tensor, codes: Codes, low: torch.dtype | None) -> Tensor:  # (nodes, embedding) -> (pairs,)
        # tanh(x) is 2 sigmoid(2x) - 1, which is quicker, and the softmax ignores the constant.
        weight = 2 * torch.cat([self.child.weight, self.ancestor.weight])
        bias = 2 * torch.cat([self.child.bias, torch.zeros_like(self.u)])
        halves = linear(basic, weight, bias, low).view(-1, len(self.u))
        scores = codes.halves_of_pair.sum(halves).sigmoid_() @ (2 * self.u)
        zeros = scores.new_zeros(codes.count)
        highest = zeros.scatter_reduce(0, codes.pair_code, scores.detach(), "amax", include_self=False)
        weights = (scores - highest.index_select(0, codes.pair_code)).exp()
        return weights / zeros.index_add(0, codes.pair_code, weights).index_select(0, codes.pair_code)


class Gram(nn.Module):
    def __init__(self, settings: Settings, nodes: int, outputs: int, visit_context: int = 0, context: int = 0) -> None:
        super().__init__()
        self.basic = nn.Parameter(torch.empty(nodes, settings.embedding).uniform_(-0.1, 0.1))
        self.attention = Attention(settings.embedding, settings.attention) if settings.attends else None
        self.gru = PackedGru(settings.embedding + visit_context, settings.hidden)
        self.dropout = settings.dropout
        self.output = nn.Linear(settings.hidden + context, outputs)

    @property
    def device(self) -> torch.device:
        return self.basic.device

    def represent(self, codes: Codes) -> tuple[Tensor, Tensor | None]:
        """Each code's g (codes, embedding), and its attention on itself and its ancestors (pairs,)."""
        basic = distinct_rows(self.basic, codes.nodes)
        attention = self.attention(basic, codes, self._low) if self.attention else None
        return codes.pairs_of_code.sum(basic, attention), attention

    def states(self, batch: Batch, presence: Tensor | None = None) -> Tensor:
        """(visits, hidden). `presence` scales each code of each visit, so that its gradient explains the output."""
        visits = Tanh.apply(batch.codes_of_visit.sum(self.represent(batch.codes)[0], presence))
        return self.gru.states(_beside(visits, batch.visit_context), batch.sizes, self._low)

    def after_last_visit(self, batch: Batch, presence: Tensor | None = None) -> Tensor:
        """Logits (histories, outputs)."""
        return self.after(self.states(batch, presence).index_select(0, batch.last), batch.context)

    def after(self, states: Tensor, context: Tensor) -> Tensor:
        return self.output(_beside(self._dropped(states), context))

    def after_each_visit(self, batch: Batch) -> Tensor:
        """Logits (visits, outputs). A history's own context has no place here: it describes the last visit."""
        return linear(self._dropped(self.states(batch)), self.output.weight, self.output.bias, self._low)

    @property
    def _low(self) -> torch.dtype | None:
        """Training may round its products. Scoring never does."""
        return product_type(self.device, self.gru.hidden_size) if self.training else None

    def _dropped(self, states: Tensor) -> Tensor:
        if not self.training:
            return states
        # Several times as fast on a CPU as `nn.Dropout`, which draws each number in double precision.
        return states * torch.rand_like(states).ge_(self.dropout).div_(1 - self.dropout)


def _beside(values: Tensor, context: Tensor) -> Tensor:
    return torch.cat([values, context.to(values.dtype)], 1) if context.shape[1] else values
