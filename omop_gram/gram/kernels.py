"""What is here only for speed. Each kernel names the plain form that it equals, and the tests hold it to that.

A kernel's gain is how much longer training takes with the plain form in its place, in CPU time on one AMD EPYC core,
for a sample of the batches of `python -m benchmarks train hf`. Nothing here was timed on a GPU.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from omop_gram.ragged import Ragged

WIDE = 100  # From this many hidden units on, matrix products outweigh everything else.
_VERY_WIDE = 200  # From this many on, even the product of one step of the GRU is worth rounding.


@contextmanager
def threads_for(hidden: int) -> Iterator[None]:
    """One for a narrow network. More gain little, and on a busy machine their waiting costs ten times the work."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if hidden < WIDE else threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def tuned_for_training(hidden: int) -> Iterator[None]:
    """Leaves the host program's settings as they were, and its `fp32_precision` alone. Gain: 5%, from the memory."""
    flushes = sys.float_info.min / 2 == 0  # PyTorch has no way to ask.
    torch.set_flush_denormal(True)  # L2 shrinks unused weights to denormal numbers, on which some CPUs crawl.
    # glibc hands each step's memory back to the system, unless it has once freed a larger block (up to 32 MB).
    torch.empty(30 << 20, dtype=torch.uint8)
    try:
        with threads_for(hidden):
            yield
    finally:
        torch.set_flush_denormal(flushes)


def product_type(device: torch.device, hidden: int) -> torch.dtype | None:
    """The `low` of the kernels below: bfloat16 for a wide network on a device that has it. Gain: 50%."""
    on_gpu = device.type == "cuda"
    has_it = torch.cuda.get_device_capability(device)[0] >= 8 if on_gpu else torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if has_it and hidden >= WIDE else None


def linear(values: Tensor, weight: Tensor, bias: Tensor, low: torch.dtype | None) -> Tensor:
    """`functional.linear`, with the products in the type `low` if one is given."""
    rows = _lowered(values, low)
    return functional.linear(rows, weight.to(rows.dtype), bias.to(rows.dtype))[: len(values)].to(values.dtype)


def _lowered(values: Tensor, low: torch.dtype | None) -> Tensor:
    """In the type `low`, and with added rows of zeros, since each new shape compiles a product. Gain: 15%."""
    multiple = max(128, 2 ** len(values).bit_length() // 16)  # eight shapes from one power of two to the next
    return functional.pad(values.to(low), (0, 0, 0, -len(values) % multiple)) if low else values


def tanh_(values: Tensor) -> Tensor:
    """`Tensor.tanh_`, which on an AMD processor takes 4 to 14 times as long as NumPy's. Gain: 40%."""
    return values.tanh_() if values.is_cuda else _Tanh.apply(values)


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        _tanh_in_place(values.detach())
        ctx.mark_dirty(values)
        ctx.save_for_backward(values)
        return values

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(grad, *ctx.saved_tensors)


def _tanh_in_place(values: Tensor) -> None:
    np.tanh(array := values.numpy(), out=array)


class Dropout(nn.Dropout):
    """`nn.Dropout`, which on a CPU draws each number in double precision. Gain: 2%."""

    def forward(self, values: Tensor) -> Tensor:
        return values * torch.rand_like(values).ge_(self.p).div_(1 - self.p) if self.training else values


def indices(array: np.ndarray, device: torch.device, kind: type = np.int64) -> Tensor:
    """On the device, without waiting for it."""
    return torch.from_numpy(array.astype(kind, copy=False)).to(device, non_blocking=True)


@dataclass(frozen=True)
class Bags:
    """Where a sparse matrix has entries, by row."""

    offsets: Tensor
    columns: Tensor

    def sum(self, table: Tensor, weights: Tensor | None = None) -> Tensor:
        """The matrix, holding `weights` or ones, times `table`."""
        return functional.embedding_bag(
            self.columns, table, self.offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
        )

    def products(self, left: Tensor, right: Tensor) -> Tensor:
        """`left[row] · right[column]` for each entry, without gathering: the gradient of `sum` by its weights."""
        with torch.enable_grad():
            weights = right.new_ones(len(self.columns), requires_grad=True)
            return torch.autograd.grad(self.sum(right.detach(), weights), weights, left)[0]


class Pattern:
    """`Bags` that are also kept by column, since PyTorch's own backward pass sorts them on every call. Gain: 8%."""

    def __init__(self, rows: Ragged, width: int, device: torch.device) -> None:
        offsets, columns = rows.offsets.astype(np.int32), rows.values.astype(np.int32)
        entries = np.arange(len(columns), dtype=np.int32)
        flipped = sparse.csr_array((entries, columns, offsets), shape=(len(rows), width)).tocsc()
        moved = partial(indices, device=device, kind=np.int32)  # Patterns are most of a kept batch's memory.
        self.by_row = Bags(moved(offsets), moved(columns))
        self.by_column = Bags(moved(flipped.indptr), moved(flipped.indices))
        self.column_order = moved(flipped.data)

    def sum(self, table: Tensor, weights: Tensor | None = None) -> Tensor:
        """For each list, the sum of the rows of `table` that it names, each times its weight."""
        return _Sum.apply(self, table, weights)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, table: Tensor, weights: Tensor | None) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(table, weights)
        return pattern.by_row.sum(table.detach(), None if weights is None else weights.detach())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        pattern, (table, weights), grad = ctx.pattern, ctx.saved_tensors, grad.contiguous()
        by_table = by_weights = None
        if ctx.needs_input_grad[1]:
            by_column = None if weights is None else weights.index_select(0, pattern.column_order)
            by_table = pattern.by_column.sum(grad, by_column)
        if ctx.needs_input_grad[2]:
            by_weights = pattern.by_row.products(grad, table)
        return None, by_table, by_weights


def pair_halves(child: np.ndarray, ancestor: np.ndarray, nodes: int, device: torch.device) -> Pattern:
    """Pairs of nodes, as `linear_of_pairs` reads them: row 2n is node n as a child, and row 2n + 1 as an ancestor."""
    rows = np.column_stack([2 * child, 2 * ancestor + 1]).ravel()
    return Pattern(Ragged(np.arange(0, len(rows) + 1, 2), rows), 2 * nodes, device)


def linear_of_pairs(
    e: Tensor, pairs: Pattern, child: nn.Linear, ancestor: nn.Linear, low: torch.dtype | None
) -> Tensor:
    """`child(e[i]) + ancestor(e[j])` for each pair, with each node projected once and not once a pair. Gain: 45%."""
    weight, bias = torch.cat([child.weight, ancestor.weight]), functional.pad(child.bias, (0, child.out_features))
    return pairs.sum(linear(e, weight, bias, low).view(-1, child.out_features))


class PackedGru(nn.GRU):
    """`nn.GRU`. Gain: 40%."""

    def states(self, visits: Tensor, sizes: list[int], low: torch.dtype | None = None) -> Tensor:
        """The state after each visit. `sizes` counts the histories still running at each time."""
        if visits.is_cuda:
            return self.builtin_states(visits, sizes)
        input_weight, state_weight, input_bias, state_bias = self.parameters()
        # A gate's two biases are simply added. The candidate's are not: the reset gate scales one.
        gate_bias, candidate_bias = state_bias.split(2 * self.hidden_size)
        bias = input_bias + functional.pad(gate_bias, (0, self.hidden_size))
        visits = _lowered(visits, low)
        inputs = functional.linear(visits, input_weight.to(visits.dtype), bias.to(visits.dtype))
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
        weight = weight.to(low) if low and width >= _VERY_WIDE else weight
        transposed, state = weight.T.contiguous(), terms.new_zeros(sizes[0], width)
        steps = _by_time(sizes, terms, terms[:, : 2 * width], *terms.chunk(3, 1), candidates, states)
        for time, (term, gates, reset, update, recurrent, candidate, new) in enumerate(steps):
            previous = state[: sizes[time]]
            if time:
                _add_product(term, previous, transposed)
            gates.sigmoid_()
            _tanh_in_place(candidate.addcmul_(reset, recurrent))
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
        by_candidate = torch.ops.aten.tanh_backward(1 - update, candidates)
        torch.ops.aten.sigmoid_backward(torch.mul(by_candidate, recurrent, out=by_reset), reset, grad_input=by_reset)
        torch.ops.aten.sigmoid_backward(torch.sub(previous, candidates, out=by_update), update, grad_input=by_update)
        torch.mul(by_candidate, reset, out=by_recurrent)

        grad = grad.clone(memory_format=torch.contiguous_format)
        steps = _by_time(sizes, grad, grad[:, None], slopes, slopes.view(len(slopes), 3, -1), update)
        for time in reversed(range(len(steps))):
            state_grad, broadcast, slope, stacked, gate = steps[time]
            stacked.mul_(broadcast)
            if time:
                _add_product(steps[time - 1][0][: sizes[time]].addcmul_(state_grad, gate), slope, weight)

        by_inputs, by_weight, by_bias = _lowered(slopes, ctx.low), None, None
        if ctx.needs_input_grad[1]:
            by_weight, by_bias = (by_inputs.T @ _lowered(previous, ctx.low)).to(grad.dtype), by_recurrent.sum(0)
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
