"""The fastest forms of the operations that take most of a step."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

WIDE = 100  # from this many hidden units on, matrix products outweigh everything else
_ROWS = 128


def product_type(device: torch.device, hidden: int) -> torch.dtype | None:
    """bfloat16 doubles the speed of large products on a device that has it. All else stays in the weights' type."""
    if hidden < WIDE:
        return None
    on_gpu = device.type == "cuda"
    has_it = torch.cuda.get_device_capability(device)[0] >= 8 if on_gpu else torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if has_it else None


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
def tuned_for_training(device: torch.device, hidden: int) -> Iterator[None]:
    """TF32 products on a GPU; no denormals, which L2 breeds and CPUs crawl on."""
    precision = torch.get_float32_matmul_precision()
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")
    torch.set_flush_denormal(True)
    try:
        with threads_for(hidden):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_float32_matmul_precision(precision)


def tanh_(values: Tensor) -> Tensor:
    """In place, and without a gradient. On a CPU NumPy's is several times as fast."""
    if values.is_cuda:
        return values.tanh_()
    array = values.detach().numpy()
    np.tanh(array, out=array)
    return values


class Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        ctx.mark_dirty(tanh_(values))
        ctx.save_for_backward(values)
        return values

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(grad, *ctx.saved_tensors)


def linear(values: Tensor, weight: Tensor, bias: Tensor | None, low: torch.dtype | None) -> Tensor:
    """With the products in the type `low`, if one is given."""
    if low is None:
        return torch.nn.functional.linear(values, weight, bias)
    return _LowLinear.apply(values, weight, bias, low)


def lowered(values: Tensor, low: torch.dtype) -> Tensor:
    """With rows of zeros up to a round number, because each new shape compiles a kernel."""
    padded = values.new_empty(len(values) + -len(values) % _ROWS, values.shape[1], dtype=low)
    padded[: len(values)], padded[len(values) :] = values, 0
    return padded


class _LowLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, weight: Tensor, bias: Tensor | None, low: torch.dtype) -> Tensor:
        left, right = lowered(values, low), weight.to(low)
        ctx.save_for_backward(left, right)
        product = (left @ right.T)[: len(values)].to(values.dtype)
        return product if bias is None else product.add_(bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None]:
        left, right = ctx.saved_tensors
        low = lowered(grad, left.dtype)
        by_bias = grad.sum(0) if ctx.needs_input_grad[2] else None
        return (low @ right)[: len(grad)].to(grad.dtype), (low.T @ left).to(grad.dtype), by_bias, None
