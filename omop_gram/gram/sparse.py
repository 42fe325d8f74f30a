"""Sums of chosen rows, with a backward pass as cheap as the forward one."""

from dataclasses import dataclass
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
        entries = np.arange(len(rows.values))
        flipped = sparse.csr_array((entries, rows.values, rows.offsets), shape=(len(rows), width)).tocsc()
        self.by_row = Bags(indices(rows.offsets, device), indices(rows.values, device))
        self.by_column = Bags(indices(flipped.indptr, device), indices(flipped.indices, device))
        self.column_order = indices(flipped.data, device)

    def sum(self, table: Tensor, weights: Tensor | None = None) -> Tensor:
        return _Sum.apply(self, table, weights)


def indices(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array.astype(np.int64, copy=False)).to(device, non_blocking=True)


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
            by_table = pattern.by_column.sum(grad, None if weights is None else weights[pattern.column_order])
        if ctx.needs_input_grad[2]:
            by_weights = pattern.by_row.products(grad, table)
        return None, by_table, by_weights
