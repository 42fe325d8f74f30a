"""A GRU over packed visits."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from omop_gram.gram.arithmetic import linear, lowered, tanh_

_LOW_STEPS = 200  # hidden units, from which even one step's product is worth lowering


class PackedGru(nn.GRU):
    def states(self, visits: Tensor, sizes: list[int], low: torch.dtype | None = None) -> Tensor:
        """The state after each visit. `sizes` counts the histories still running at each time."""
        if visits.is_cuda:
            return self.builtin_states(visits, sizes)
        input_weight, state_weight, input_bias, state_bias = self.parameters()
        return _Recurrence.apply(linear(visits, input_weight, input_bias, low), state_weight, state_bias, sizes, low)

    def builtin_states(self, visits: Tensor, sizes: list[int]) -> Tensor:
        """cuDNN's kernel has a backward pass only in training mode, which changes nothing else in a single layer."""
        self.train(torch.is_grad_enabled())
        return self(PackedSequence(visits, torch.tensor(sizes)))[0].data


class _Recurrence(torch.autograd.Function):
    """`nn.GRU`'s equations, with all that does not depend on the previous step moved out of the loops.

    On a CPU, autograd's small operations at each step cost more than the matrix products.
    """

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, sizes: list[int], low: torch.dtype | None
    ) -> Tensor:
        width = weight.shape[1]
        recurrent = torch.empty_like(inputs)
        gates = inputs.new_empty(len(inputs), 2 * width)
        candidates, states = inputs.new_empty(len(inputs), width), inputs.new_empty(len(inputs), width)
        parts = (*inputs.split(2 * width, 1), recurrent, *recurrent.split(2 * width, 1), gates, *gates.chunk(2, 1))
        state, previous, transposed = inputs.new_zeros(sizes[0], width), [], weight.T.contiguous()
        ctx.sizes, ctx.low, ctx.low_steps = sizes, low, low if width >= _LOW_STEPS else None
        transposed = transposed.to(ctx.low_steps or weight.dtype)
        for step in zip(*(part.split(sizes) for part in (*parts, candidates, states)), strict=True):
            x_gates, x_candidate, h, h_gates, h_candidate, gate, reset, update, candidate, new = step
            previous.append(state[: new.shape[0]])
            if ctx.low_steps:
                h.copy_(previous[-1].to(low) @ transposed).add_(bias)
            else:
                torch.addmm(bias, previous[-1], transposed, out=h)
            torch.add(x_gates, h_gates, out=gate).sigmoid_()
            tanh_(torch.addcmul(x_candidate, reset, h_candidate, out=candidate))
            state = torch.lerp(candidate, previous[-1], update, out=new)
        ctx.save_for_backward(weight, torch.cat(previous), recurrent, gates, candidates)
        return states

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None, None, None]:
        weight, previous, recurrent, gates, candidates = ctx.saved_tensors
        (reset, update), width = gates.chunk(2, 1), weight.shape[1]

        # How each state moves with the three recurrent terms. The loop multiplies them by the state's gradient.
        slopes = torch.empty_like(recurrent)
        by_reset, by_update, by_recurrent = slopes.chunk(3, 1)
        kept = 1 - update
        by_candidate = torch.ops.aten.tanh_backward(kept, candidates)
        torch.mul(by_candidate, reset, out=by_recurrent)
        torch.mul(by_recurrent, recurrent[:, 2 * width :], out=by_reset).addcmul_(by_reset, reset, value=-1)
        torch.mul(kept.mul_(update), previous - candidates, out=by_update)

        grad = grad.clone(memory_format=torch.contiguous_format)
        parts = (grad, grad[:, None], slopes, slopes.view(-1, 3, width), update)
        steps = list(zip(*(part.split(ctx.sizes) for part in parts), strict=True))
        weight = weight.to(ctx.low_steps or weight.dtype)
        for time in reversed(range(len(steps))):
            state_grad, broadcast, slope, stacked, gate = steps[time]
            stacked.mul_(broadcast)
            if time:
                earlier = steps[time - 1][0][: gate.shape[0]].addcmul_(state_grad, gate)
                if ctx.low_steps:
                    earlier.add_((slope.to(ctx.low) @ weight).to(grad.dtype))
                else:
                    earlier.addmm_(slope, weight)

        by_weight = by_bias = None
        if ctx.needs_input_grad[1]:
            left, right = (lowered(each, ctx.low) if ctx.low else each for each in (slopes, previous))
            by_weight, by_bias = (left.T @ right).to(grad.dtype), slopes.sum(0)
        torch.mul(by_candidate, grad, out=by_recurrent)  # the inputs' third part does not pass the reset gate
        return slopes, by_weight, by_bias, None, None
