"""A GRU over packed visits."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from omop_gram.gram.arithmetic import lowered, lowered_linear, tanh_

aten = torch.ops.aten
_LOW_STEPS = 200  # hidden units, from which even one step's product is worth lowering


class PackedGru(nn.GRU):
    def states(self, visits: Tensor, sizes: list[int], low: torch.dtype | None = None) -> Tensor:
        """The state after each visit. `sizes` counts the histories still running at each time."""
        if visits.is_cuda:
            return self.builtin_states(visits, sizes)
        input_weight, state_weight, input_bias, state_bias = self.parameters()
        # A gate's two biases are simply added. The candidate's are not: the reset gate scales one.
        gate_bias, candidate_bias = state_bias.split(2 * self.hidden_size)
        bias = input_bias + nn.functional.pad(gate_bias, (0, self.hidden_size))
        inputs = lowered_linear(visits, input_weight, bias, low)
        return _Recurrence.apply(inputs, state_weight, candidate_bias, sizes, low)

    def builtin_states(self, visits: Tensor, sizes: list[int]) -> Tensor:
        """cuDNN's kernel has a backward pass only in training mode, which changes nothing else in a single layer."""
        self.train(torch.is_grad_enabled())
        return self(PackedSequence(visits, torch.tensor(sizes)))[0].data


class _Recurrence(torch.autograd.Function):
    """`nn.GRU`'s equations, with all that does not depend on the previous step moved out of the loops.

    On a CPU, autograd's small operations at each step cost more than the matrix products. Only the products are
    ever `low`: a rounded state would lose the small changes of a unit with a long memory.
    """

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, sizes: list[int], low: torch.dtype | None
    ) -> Tensor:
        width = weight.shape[1]
        # What the state's product is added to: both gates' inputs, and the bias in place of the candidate's.
        terms = inputs[: sum(sizes)].to(weight.dtype, copy=True)
        candidates, states = terms[:, 2 * width :].clone(), terms.new_empty(len(terms), width)
        terms[:, 2 * width :] = bias
        weight = weight.to(low) if low and width >= _LOW_STEPS else weight
        transposed, state = weight.T.contiguous(), terms.new_zeros(sizes[0], width)
        steps = _by_time(sizes, terms, terms[:, : 2 * width], *terms.chunk(3, 1), candidates, states)
        for time, (term, gates, reset, update, recurrent, candidate, new) in enumerate(steps):
            previous = state[: sizes[time]]
            if time:
                _add_product(term, previous, transposed)
            gates.sigmoid_()
            tanh_(candidate.addcmul_(reset, recurrent))
            state = torch.lerp(candidate, previous, update, out=new)
        ctx.sizes, ctx.low = sizes, low
        ctx.save_for_backward(weight, terms, candidates, states)
        return states

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None, None, None]:
        (weight, terms, candidates, states), sizes = ctx.saved_tensors, ctx.sizes
        (reset, update, recurrent), previous = terms.chunk(3, 1), _previous(states, sizes)

        # How each state moves with the three terms. The loop multiplies them by the state's gradient.
        slopes = torch.empty_like(terms)
        by_reset, by_update, by_recurrent = slopes.chunk(3, 1)
        by_candidate = aten.tanh_backward(1 - update, candidates)
        aten.sigmoid_backward(torch.mul(by_candidate, recurrent, out=by_reset), reset, grad_input=by_reset)
        aten.sigmoid_backward(torch.sub(previous, candidates, out=by_update), update, grad_input=by_update)
        torch.mul(by_candidate, reset, out=by_recurrent)

        grad = grad.clone(memory_format=torch.contiguous_format)
        steps = _by_time(sizes, grad, grad[:, None], slopes, slopes.view(len(slopes), 3, -1), update)
        for time in reversed(range(len(steps))):
            state_grad, broadcast, slope, stacked, gate = steps[time]
            stacked.mul_(broadcast)
            if time:
                _add_product(steps[time - 1][0][: sizes[time]].addcmul_(state_grad, gate), slope, weight)

        by_inputs, by_weight, by_bias = lowered(slopes, ctx.low), None, None
        if ctx.needs_input_grad[1]:
            by_weight, by_bias = (by_inputs.T @ lowered(previous, ctx.low)).to(grad.dtype), by_recurrent.sum(0)
        by_inputs[: len(grad)].chunk(3, 1)[2].copy_(by_candidate.mul_(grad))  # It does not pass the reset gate.
        return by_inputs, by_weight, by_bias, None, None


def _by_time(sizes: list[int], *parts: Tensor) -> list[tuple[Tensor, ...]]:
    return list(zip(*(part.split_with_sizes(sizes) for part in parts), strict=True))


def _previous(states: Tensor, sizes: list[int]) -> Tensor:
    """The state before each visit."""
    rows_back = np.repeat([0, *sizes[:-1]], sizes)
    previous = states.index_select(0, torch.from_numpy(np.arange(len(states)) - rows_back))
    previous[: sizes[0]] = 0
    return previous


def _add_product(total: Tensor, values: Tensor, weight: Tensor) -> None:
    if weight.dtype == total.dtype:
        total.addmm_(values, weight)
    else:
        total.add_((values.to(weight.dtype) @ weight).to(total.dtype))
