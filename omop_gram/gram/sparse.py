"""Sums of chosen rows, with a backward pass as cheap as the forward one."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from omop_gram.gram.arrays import Ragged


@dataclass(frozen=True)
class Bags:
    """The pattern of a sparse matrix, by row."""

    offsets: Tensor
    columns: Tensor

    def sum(self, table: Tensor, weights: Tensor | None = None) -> Tensor:
        """The matrix, holding `weights` or ones, times `table`."""
        return embedding_bag(
            self.columns, table, self.offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
        )

    def products(self, left: Tensor, right: Tensor) -> Tensor:
        """`left[row] · right[column]` for each entry, without gathering: the gradient of `sum` by its weights."""
        with torch.enable_grad():
            weights = right.new_ones(len(self.columns), requires_grad=True)
            return torch.autograd.grad(self.sum(right.detach(), weights), weights, left)[0]


class Pattern:
    """A sparse matrix's pattern both by row and by column."""

    def __init__(self, rows: Ragged, width: int, device: torch.device) -> None:
        offsets, columns = rows.offsets.astype(np.int32), rows.values.astype(np.int32)
        entries = np.arange(len(columns), dtype=np.int32)
        flipped = sparse.csr_array((entries, columns, offsets), shape=(len(rows), width)).tocsc()
        moved = partial(indices, device=device, kind=np.int32)  # Patterns are most of a kept batch's memory.
        self.by_row = Bags(moved(offsets), moved(columns))
        self.by_column = Bags(moved(flipped.indptr), moved(flipped.indices))
        self.column_order = moved(flipped.data)

    def sum(self, table: Tensor, weights: Tensor | None = None) -> Tensor:
        return _Sum.apply(self, table, weights)


def indices(array: np.ndarray, device: torch.device, kind: type = np.int64) -> Tensor:
    return torch.from_numpy(array.astype(kind, copy=False)).to(device, non_blocking=True)


def distinct_rows(table: Tensor, rows: Tensor) -> Tensor:
    return _DistinctRows.apply(table, rows)


class _DistinctRows(torch.autograd.Function):
    """PyTorch's own backward pass for `index_select` allows for repeats, and sorts."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor) -> Tensor:
        ctx.rows, ctx.shape = rows, table.shape
        return table.index_select(0, rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad.new_zeros(ctx.shape).index_copy_(0, ctx.rows, grad), None


class _Sum(torch.autograd.Function):
    """PyTorch's own backward pass for `embedding_bag` sorts the entries on every call."""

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
