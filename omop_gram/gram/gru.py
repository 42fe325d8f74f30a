"""A GRU over packed visits."""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from omop_gram.gram.arithmetic import SPARE_ROWS, linear, lowered, tanh_

aten = torch.ops.aten


class PackedGru(nn.GRU):
    def states(self, visits: Tensor, sizes: list[int], low: torch.dtype | None = None) -> Tensor:
        """The state after each visit, `lowered` on a CPU. `sizes` counts the histories still running at each time."""
        if visits.is_cuda:
            return self.builtin_states(visits, sizes)
        input_weight, state_weight, input_bias, state_bias = self.parameters()
        gate_bias, candidate_bias = state_bias.split(2 * self.hidden_size)
        bias = input_bias + nn.functional.pad(gate_bias, (0, self.hidden_size))
        inputs = linear(lowered(visits, low), input_weight, bias)
        return _Recurrence.apply(inputs, state_weight.to(inputs.dtype), candidate_bias.to(inputs.dtype), sizes)

    def builtin_states(self, visits: Tensor, sizes: list[int]) -> Tensor:
        """cuDNN's kernel has a backward pass only in training mode, which changes nothing else in a single layer."""
        self.train(torch.is_grad_enabled())
        return self(PackedSequence(visits, torch.tensor(sizes)))[0].data


class _Recurrence(torch.autograd.Function):
    """`nn.GRU`'s equations, with all that does not depend on the previous step moved out of the loops.

    On a CPU, autograd's small operations at each step cost more than the matrix products. `inputs` is used up.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]) -> Tensor:
        terms, width, starts = inputs.detach(), weight.shape[1], [0, *accumulate(sizes)]
        candidates, states = terms[:, 2 * width :].clone(), terms.new_zeros(len(terms), width)
        terms[:, 2 * width :] = bias
        transposed, previous = weight.T.contiguous(), terms.new_zeros(sizes[0], width)
        steps = _by_time(sizes, terms, terms[:, : 2 * width], *terms.chunk(3, 1), candidates, states)
        for time, (term, gates, reset, update, recurrent, candidate, state) in enumerate(steps):
            if time:
                _add_product(term, states, starts[time - 1], transposed)
            gates.sigmoid_()
            tanh_(candidate.addcmul_(reset, recurrent))
            previous = torch.lerp(candidate, previous[: sizes[time]], update, out=state)
        ctx.sizes, ctx.starts = sizes, starts
        ctx.save_for_backward(weight, terms, candidates, states)
        return states

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None, None]:
        (weight, terms, candidates, states), sizes, starts = ctx.saved_tensors, ctx.sizes, ctx.starts
        reset, update, recurrent = (part.clone() for part in terms.chunk(3, 1))  # whole rows are quicker
        previous = _previous(states, sizes)

        # How each state moves with the three recurrent terms. The loop multiplies them by the state's gradient.
        by_candidate = aten.tanh_backward(torch.ones_like(update).sub_(update), candidates)
        by_reset = aten.sigmoid_backward(recurrent.mul_(by_candidate), reset)
        by_update = aten.sigmoid_backward(previous - candidates, update)
        slopes = torch.stack([by_reset, by_update, reset.mul_(by_candidate)], 1)
        slopes[starts[-1] :] = 0

        grad, by_terms = grad.clone(memory_format=torch.contiguous_format), slopes.flatten(1)
        steps = _by_time(sizes, grad, grad[:, None], slopes, update)
        for time in reversed(range(len(sizes))):
            state_grad, broadcast, slope, gate = steps[time]
            slope.mul_(broadcast)
            if time:
                earlier = steps[time - 1][0][: sizes[time]].addcmul_(state_grad, gate)
                _add_product(earlier, by_terms, starts[time], weight)

        by_weight = by_bias = None
        if ctx.needs_input_grad[1]:
            by_weight, by_bias = by_terms.T @ previous, slopes[:, 2].sum(0)
        slopes[:, 2] = by_candidate.mul_(grad)  # the inputs' third part does not pass the reset gate
        return by_terms, by_weight, by_bias, None


def _by_time(sizes: list[int], *parts: Tensor) -> list[tuple[Tensor, ...]]:
    cuts = [*sizes, len(parts[0]) - sum(sizes)]
    return list(zip(*(part.split_with_sizes(cuts) for part in parts), strict=True))[:-1]


def _previous(states: Tensor, sizes: list[int]) -> Tensor:
    """The state before each visit."""
    rows = np.arange(len(states))
    rows[sizes[0] : sum(sizes)] -= np.repeat(np.array(sizes)[:-1], sizes[1:])
    previous = states.index_select(0, torch.from_numpy(rows))
    previous[: sizes[0]] = 0
    return previous


def _add_product(total: Tensor, values: Tensor, start: int, weight: Tensor) -> None:
    """Of the rows from `start` on. In bfloat16 a few more are multiplied, so that there are few shapes."""
    rows = total.shape[0]
    spare = -rows % SPARE_ROWS
    if spare and weight.dtype == torch.bfloat16:
        total.add_(values[start : start + rows + spare].mm(weight)[:rows])
    else:
        total.addmm_(values[start : start + rows], weight)
